"""The files in deploy/, with the real nginx and systemd's own checks."""

import socket
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from sap_assets_tests.support.certificates import Authority
from sap_assets_tests.support.mcp import assert_annas, sdk_answers
from sap_assets_tests.support.outside import ROOT
from sap_assets_tests.support.serve import KEYS
from sap_assets_tests.support.servers import free_port

AS_ANNA = {"Authorization": f"Bearer {KEYS['backend']}", "X-Act-As": "ANNA"}
MAIN_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log other.log;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    include site.conf;
}
"""


def deployed(file, replacements):
    """A file's text, with an operator's own names and paths put in."""
    text = (ROOT / "deploy" / file).read_text(encoding="utf-8")
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


@contextmanager
def listening(command, port, log):
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            deadline = time.monotonic() + 120
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None, log.read_text(encoding="utf-8")
                assert time.monotonic() < deadline
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def nginx_command(program, folder, ports, authority):
    certificate = authority.issue("server")
    replacements = {
        "127.0.0.1:8080": f"127.0.0.1:{ports['serve']}",
        "listen 80;": f"listen 127.0.0.1:{ports['http']};",
        "listen 443": f"listen 127.0.0.1:{ports['https']}",
        "/etc/ssl/sap-assets": certificate.parent,
        "/var/log/nginx": folder,
    }
    (folder / "site.conf").write_text(deployed("nginx/sap-assets.conf", replacements), "utf-8")
    (folder / "nginx.conf").write_text(MAIN_CONFIGURATION, "utf-8")
    nginx = program("nginx", *Path("/usr/sbin").glob("nginx"))
    return [nginx, "-p", folder, "-c", "nginx.conf", "-e", "main.log"]


def test_nginx_passes_the_api_mcp_and_pages_over_tls_and_logs_no_secret(
    program, own_site, tmp_path
):
    ports = {name: free_port() for name in ("serve", "http", "https")}
    url, authority = f"https://127.0.0.1:{ports['https']}", Authority(tmp_path)
    own_site.write(f'{own_site.path.read_text("utf-8")}[serve]\nurl = "{url}"')
    trust = ssl.create_default_context(cafile=authority.file)
    nginx = nginx_command(program, tmp_path, ports, authority)
    serve = own_site.command("serve", "--port", ports["serve"])
    headers = AS_ANNA | {"Origin": url, "Referer": f"{url}/?q=canary", "Cookie": "other=canary"}

    with (
        listening(nginx, ports["https"], tmp_path / "nginx.log"),
        httpx.Client(base_url=url, verify=trust, headers=headers, trust_env=False) as http,
    ):
        assert http.get("/auth/callback?code=canary").status_code == 502
        with listening(serve, ports["serve"], tmp_path / "serve.log"):
            check_routes(http)
            answers = sdk_answers(f"{url}/mcp", headers=headers, verify=trust)
        plain = http.get(f"http://127.0.0.1:{ports['http']}/?q=canary")

    assert_annas(answers)
    assert answers["fetch"]["url"] == f"{url}/records/suppliers?ID=S1"
    assert plain.headers["location"] == "https://search.example.com/?q=canary"
    logs = "".join(file.read_text(encoding="utf-8") for file in tmp_path.glob("*.log"))
    assert 'POST "/api/search" 200' in logs
    assert "POST /mcp 200" in logs
    assert 'GET "/auth/callback" 502' in logs
    assert not [word for word in ("canary", "Water", KEYS["backend"]) if word in logs]


def check_routes(http):
    search = {"url": "/api/search", "json": {"query": "water pump canary"}}
    assert http.post(**search).json()["hits"][0]["title"] == "Water pump"
    page = http.get("/?q=water+pump+canary", timeout=60)
    assert "Water" in page.text
    assert page.headers["strict-transport-security"]
    assert http.post(**search, headers={"Authorization": "Bearer canary"}).status_code == 401
    assert http.post(**search, headers={"Origin": "https://other.example"}).status_code == 403
    assert http.post(**search, headers={"Host": "other.example"}).status_code == 421
    assert http.post("/api/search?q=canary", content=bytes(300_000)).status_code == 413


@pytest.mark.parametrize("check", [["verify"], ["security", "--offline=true", "--threshold=20"]])
def test_systemd_finds_the_units_valid_and_hardened(program, tmp_path, check):
    programs = {"/opt/sap-assets/bin": Path(sys.executable).parent}
    for unit in (ROOT / "deploy" / "systemd").glob("*.service"):
        (tmp_path / unit.name).write_text(deployed(f"systemd/{unit.name}", programs), "utf-8")
    units = sorted(tmp_path.glob("*.service"))

    done = subprocess.run([program("systemd-analyze"), *check, *units], capture_output=True)

    assert (len(units), done.returncode, done.stderr) == (3, 0, b"")
