"""What only the server store has to cope with: other people's collections, and HTTP."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from qdrant_client import models

from sap_assets.config.infrastructure import VectorSettings
from sap_assets.errors import ConfigError, SapAssetsError, TransientError
from sap_assets.standin.serving import serve
from sap_assets.stores import server, server_connection
from sap_assets_tests.support.certificates import Authority
from sap_assets_tests.support.points import DIMENSIONS, point
from sap_assets_tests.support.qdrant import memory_qdrant

KEY = "very-secret-key"
NAME = "items-0000000a"


@pytest.fixture
def qdrant(monkeypatch):
    return memory_qdrant(monkeypatch)


@pytest.fixture
def store(qdrant):
    return server.ServerStore(VectorSettings(url=qdrant.url), qdrant.url, "us", os.environ)


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers.get("api-key"), body))
        answers = self.server.answers
        status, result = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status)
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(json.dumps({"result": result}).encode())

    do_PUT = do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def http(monkeypatch):
    """The real client, against a server that gives `answers` in turn and repeats the last."""
    monkeypatch.setenv("QDRANT_KEY", KEY)
    monkeypatch.setattr(server_connection, "_FIRST_WAIT_SECONDS", 0)
    with HTTPServer(("127.0.0.1", 0), Scripted) as http:
        http.requests, http.url = [], f"http://127.0.0.1:{http.server_port}"
        http.retry_after = None
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        settings = VectorSettings(url=http.url, api_key_env="QDRANT_KEY")
        with server.ServerStore(settings, http.url, "us", os.environ) as http.store:
            yield http
        http.shutdown()


def test_the_alias_follows_the_published_generation(qdrant, store):
    for name in (NAME, "items-0000000b"):
        store.create(name, DIMENSIONS, {})
        store.publish(name, "items")
        [alias] = qdrant.client.get_aliases().aliases
        assert (alias.alias_name, alias.collection_name) == ("items", name)


def test_a_users_own_collection_or_alias_of_that_name_is_refused(qdrant, store):
    qdrant.client.create_collection("mine", vectors_config={})
    alias = models.CreateAlias(collection_name="mine", alias_name="items")
    qdrant.client.update_collection_aliases([models.CreateAliasOperation(create_alias=alias)])

    for name in ("mine", "items"):
        with pytest.raises(SapAssetsError, match="Give the dataset another `collection`"):
            store.claim(name)
    store.remove("mine")
    assert qdrant.client.collection_exists("mine")


def test_a_server_too_old_for_the_stamp_is_named(qdrant, store, monkeypatch):
    create = qdrant.client.create_collection
    monkeypatch.setattr(
        qdrant.client, "create_collection", lambda name, metadata, **rest: create(name, **rest)
    )
    with pytest.raises(SapAssetsError, match=r"1\.16"):
        store.create(NAME, DIMENSIONS, {})
    assert qdrant.client.get_collections().collections == []


def test_a_brief_outage_is_ridden_out(http):
    http.answers = [(503, None), (429, None), (200, {"collections": []})]
    assert http.store.generations("items") == []
    assert [key for _, key, _ in http.requests] == [KEY] * 3


def test_a_rate_limit_is_waited_out_for_as_long_as_the_server_asks(http, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    http.answers, http.retry_after = [(429, None), (200, {"collections": []})], "17"

    assert http.store.generations("items") == []
    assert pauses == [17]


@pytest.mark.parametrize(
    ("status", "tries", "advice"),
    [(500, 4, "try again"), (200, 4, "Check vector.url"), (401, 1, "api_key"), (400, 1, "REST")],
)
def test_a_failure_names_the_next_step_and_repeats_nothing_from_the_server(
    http, caplog, status, tries, advice
):
    http.answers = [(status, f"you sent {KEY}")]

    with pytest.raises(SapAssetsError, match=advice) as failure:
        http.store.generations("items")

    assert len(http.requests) == tries
    assert KEY not in f"{failure.value} {[vars(record) for record in caplog.records]}"
    assert failure.value.__cause__ is None


def test_the_key_does_not_go_to_a_former_server(http):
    http.answers = [(200, {"collections": []})]
    settings = VectorSettings(url=f"{http.url}/new", api_key_env="QDRANT_KEY")

    with server.ServerStore(settings, http.url, "us", os.environ) as former:
        former.generations("items")

    assert [key for _, key, _ in http.requests] == [None]


def test_writes_wait_and_stay_far_below_the_request_limit(http, monkeypatch):
    monkeypatch.setattr(http.store, "is_ours", lambda name: True)
    http.answers = [(200, {"status": "completed"})]

    http.store.collection(NAME).write([point(n, note="x" * 100_000) for n in range(100)], [])

    assert all("wait=true" in path and len(body) < 8e6 for path, _, body in http.requests)
    assert all("timeout=60" in path for path, _, _ in http.requests)
    assert sum(len(json.loads(body)["points"]) for _, _, body in http.requests) == 100


def test_a_write_that_the_server_only_acknowledged_is_not_done(http, monkeypatch):
    monkeypatch.setattr(http.store, "is_ours", lambda name: True)
    http.answers = [(200, {"status": "acknowledged"})]

    with pytest.raises(TransientError, match="did not finish"):
        http.store.collection(NAME).write([point(1)], [])


def test_a_server_under_a_private_ca_needs_ca_file_and_says_so_at_once(tmp_path):
    def qdrant(_environ, start_response):
        start_response("200 OK", [])
        return [json.dumps({"result": {"collections": []}}).encode()]

    def generations(**settings):
        with server.ServerStore(VectorSettings(url=url, **settings), url, "us", {}) as store:
            return store.generations("items")

    authority = Authority(tmp_path)
    with serve(qdrant, tls=authority.server_context()) as url:
        with pytest.raises(SapAssetsError, match=r"not trusted.*vector\.ca_file") as caught:
            generations()
        with pytest.raises(ConfigError, match="ca_file"):
            generations(ca_file=tmp_path / "missing.pem")
        assert generations(ca_file=authority.file) == []
    assert not isinstance(caught.value, TransientError)
