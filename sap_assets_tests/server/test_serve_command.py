import re
import signal
import socket
import subprocess

import httpx
import pytest

from sap_assets_tests.support.oidc import add_oidc
from sap_assets_tests.support.servers import started, wait_for


@pytest.fixture
def local_site(own_site):
    return own_site.write(own_site.path.read_text(encoding="utf-8").partition("[serve.")[0])


def is_refused(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_the_printed_link_works_the_log_tells_no_secret_and_a_stop_lets_a_request_finish(
    local_site,
):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with started(local_site.command("serve", "--port", 0), **pipes) as server:
        link = httpx.URL(next(line for line in server.stdout if "token=" in line).strip())
        token, address = link.params["token"], (link.host, link.port)
        with httpx.Client(base_url=link.copy_with(query=None), trust_env=False) as http:
            assert "Pick a user" in http.get(link, follow_redirects=True).text
            http.headers.update({"Authorization": f"Bearer {token}", "X-Act-As": "ANNA"})
            assert "Water pump" in http.get("/", params={"q": "cold liquid"}).text

        body = b'{"query": "cold liquid"}'
        head = f"POST /api/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
        head += f"Authorization: Bearer {token}\r\nX-Act-As: ANNA\r\nExpect: 100-continue\r\n\r\n"
        with socket.create_connection(address) as late, late.makefile("rb") as answer:
            late.sendall(head.encode())
            assert b"100 Continue" in answer.readline()
            server.send_signal(signal.SIGTERM)
            wait_for(lambda: is_refused(address))
            late.sendall(body)
            assert b"Water pump" in answer.read()
        _, log = server.communicate(timeout=60)
    assert server.returncode == 0
    assert re.search(r"POST /api/search 200, \d+ ms, the link's holder", log)
    assert not re.search(f"{token}|cold|Water|Traceback", log)


@pytest.mark.parametrize(
    ("table", "options", "said"),
    [
        ("", ["--host", "0.0.0.0"], "has no sign-in"),
        ("", ["--host", ""], "has no sign-in"),
        ('[serve]\nurl = "https://search.example.com"', [], "has no sign-in"),
        ('[serve]\nurl = "http://search.example.com"', [], "unencrypted"),
        ('[serve]\nurl = "https://example.com/search"', [], "must end after the host"),
        ('[serve.clients.a]\nkey_env = "K"', [], "say what this client may see"),
        ('[serve.clients.a]\nkey_env = "K"\nfilters = [{ plant = "1" }]', [], "needs datasets"),
        ('[serve.clients.a]\nkey_env = "K"\nuser = "A"\nacts_for_users = true', [], "only one"),
        ("[serve.limits]\nconcurrent_requests = 8", [], "shut out the rest"),
    ],
)
def test_a_server_that_would_be_unsafe_does_not_start(local_site, table, options, said):
    local_site.write(local_site.path.read_text(encoding="utf-8") + table)
    done = local_site.cli("serve", "--port", 0, *options)
    assert (done.status, said in done.err) == (2, True), done.err


def test_a_sign_in_for_users_needs_their_grants(site, sap):
    done = add_oidc(site.with_items(sap), sap.origin).cli("serve", "--port", 0)
    assert (done.status, "no [access] table" in done.err) == (2, True)


def test_a_port_in_use_is_a_clear_error(local_site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = local_site.cli("serve", "--port", taken.getsockname()[1])
    assert (done.status, "Choose another with --port" in done.err) == (2, True)
