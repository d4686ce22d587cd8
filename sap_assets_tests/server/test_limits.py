"""What keeps the server fit to run: Host and Origin, headers, limits and the log."""

import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from sap_assets.index.search import Searcher
from sap_assets.server.logs import SafeFormatter
from sap_assets.server.service import WORKERS
from sap_assets_tests.support.serve import KEYS, serving

SEARCH = {"query": "pump"}


def with_table(site, table):
    return site.write(f"{site.path.read_text(encoding='utf-8')}\n{table}\n")


@pytest.mark.parametrize("path", ["/healthz", "/", "/mcp", "/api/datasets", "/static/base.css"])
def test_a_foreign_host_or_origin_is_refused_and_every_answer_has_our_headers(server, path):
    anna = server.program("ANNA")
    answers = [
        anna.get(path, headers={"Host": h}) for h in ("example.com", "localhost.example.com")
    ]
    for origin in ("https://example.com", "null", "http://127.0.0.1:1"):
        answers.append(anna.get(path, headers={"Origin": origin}))
    assert [answer.status_code for answer in answers] == [421, 421, 403, 403, 403]
    answers.append(anna.get(path, headers={"Origin": server.url}))
    assert answers[-1].status_code in (200, 405)
    for answer in answers:
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert answer.headers["cache-control"] == "no-store" or path.startswith("/static")


def test_behind_a_proxy_the_public_name_passes_and_cookies_need_tls(own_site):
    with serving(with_table(own_site, '[serve]\nurl = "https://search.example.com"')) as server:
        anna = server.browser("ANNA")
        anna.headers["Host"] = "search.example.com"

        def sign_out(origin):
            return anna.post("/auth/sign-out", data={"csrf": anna.csrf}, headers={"Origin": origin})

        assert sign_out("http://search.example.com").status_code == 403
        cookie = sign_out("https://search.example.com").headers["set-cookie"]
        assert cookie.startswith("__Host-") and "Secure" in cookie


def test_a_large_body_is_refused_whether_or_not_it_says_its_length(server):
    for content in (b" " * 300_000, iter([b" " * 100_000] * 3)):
        assert server.program("ANNA").post("/api/search", content=content).status_code == 413


def test_headers_without_end_are_refused(server):
    address = "127.0.0.1", server.nobody().base_url.port
    with socket.create_connection(address, timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ".ljust(131_073, b"x"))
        assert connection.recv(12) in (b"HTTP/1.1 400", b"HTTP/1.1 431")


def test_a_body_that_never_comes_is_not_awaited_on_a_public_path(server):
    address = "127.0.0.1", server.nobody().base_url.port
    head = b"GET /auth/signed-out HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
    with socket.create_connection(address, timeout=60) as connection:
        connection.sendall(head)
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_a_caller_over_the_rate_is_told_to_wait_and_others_are_not(own_site):
    with serving(with_table(own_site, "[serve.limits]\nrequests_per_minute = 2")) as server:
        answers = [server.program(user).get("/api/datasets") for user in ("ANNA", "MAX", "ANNA")]
        assert [answer.status_code for answer in answers] == [200, 200, 429]
        assert 1 <= int(answers[-1].headers["retry-after"]) <= 60
        assert server.program(client="plant").get("/api/datasets").status_code == 200


def test_a_caller_with_slow_calls_cannot_starve_the_rest(own_site, monkeypatch):
    released, count = threading.Event(), Searcher.count

    def slow_count(*arguments, **options):
        assert released.wait(60)
        return count(*arguments, **options)

    def flood(client, calls):
        """Send these calls at once, and return the one answer that does not wait."""
        sent = [pool.submit(client.post, "/api/count", json={"dataset": "items"}) for _ in calls]
        waiting.extend(sent)
        return next(as_completed(sent)).result()

    monkeypatch.setattr(Searcher, "count", slow_count)
    table, waiting = "[serve.limits]\nconcurrent_per_caller = 10\nconcurrent_requests = 12", []
    with serving(with_table(own_site, table)) as server, ThreadPoolExecutor(14) as pool:
        try:
            assert flood(server.program("ANNA"), range(11)).status_code == 429
            assert server.browser("MAX").post("/api/search", json=SEARCH).json()["hits"]
            assert flood(server.program(client="plant"), range(3)).json()["error"] == "busy"
            assert server.nobody().get("/healthz").json() == {"status": "ok"}
        finally:
            released.set()
        assert sorted(call.result().status_code for call in waiting) == [200] * 12 + [429, 503]


def test_many_callers_that_wait_for_common_values_hold_up_no_search(own_site, monkeypatch):
    released, datasets = threading.Event(), Searcher.datasets

    def slow_datasets(*arguments, **options):
        assert released.wait(60)
        return datasets(*arguments, **options)

    monkeypatch.setattr(Searcher, "datasets", slow_datasets)
    table = f"[serve.limits]\nconcurrent_per_caller = {WORKERS}"
    with serving(with_table(own_site, table)) as server, ThreadPoolExecutor(20) as pool:
        try:
            for client in (server.program("ANNA"), server.program(client="plant")):
                sent = [pool.submit(client.get, "/api/datasets") for _ in range(WORKERS + 1)]
                assert next(as_completed(sent)).result().status_code == 429
            assert server.browser("MAX").post("/api/search", json=SEARCH, timeout=20).json()["hits"]
        finally:
            released.set()


def test_a_failure_is_logged_by_its_place_and_never_by_its_words(server, monkeypatch, caplog):
    def fail(_, query, **options):
        logging.getLogger("library").warning("Cannot handle %s", query)
        raise KeyError(query)

    monkeypatch.setattr(Searcher, "search", fail)
    monkeypatch.setattr(caplog.handler, "formatter", SafeFormatter())
    response = server.program("ANNA").post("/api/search", json=SEARCH)
    assert (response.status_code, response.json()["error"]) == (500, "internal")
    assert "KeyError" in caplog.text and "in fail" in caplog.text
    for secret in ("pump", KEYS["backend"]):
        assert secret not in caplog.text + response.text
