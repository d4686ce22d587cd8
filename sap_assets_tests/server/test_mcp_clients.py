"""Other people's MCP clients, signed in at npm's oidc-provider."""

import json
import os
import subprocess

import httpx
import pytest
from mcp.client.oauth import BrowserAuth

from sap_assets_tests.support.mcp import CALLS, LOOKUP_PATHS, assert_annas, post, sdk_answers
from sap_assets_tests.support.npm import npm_package
from sap_assets_tests.support.oidc import serving_with_provider

INSPECTOR_VERSION = "2.19.0"


@pytest.fixture
def signed_in(program, own_site):
    with serving_with_provider(program, own_site) as running:
        yield running


@pytest.fixture
def inspect(program, tmp_path):
    """Call one tool with MCP Inspector, on a server that its arguments name."""
    package = npm_package(program, "@modelcontextprotocol/inspector", INSPECTOR_VERSION)
    inspector = [program("node"), package.parents[1] / ".bin" / "mcp-inspector", "--cli"]

    def call(tool, *server):
        command = [*inspector, *server, "--method", "tools/call", "--tool-name", tool]
        for name, value in CALLS[tool].items():
            text = value if isinstance(value, str) else json.dumps(value)
            command += ["--tool-arg", f"{name}={text}"]
        # It keeps its settings in the home folder.
        environment = os.environ | {"HOME": str(tmp_path)}
        done = subprocess.run(
            command, env=environment, capture_output=True, encoding="utf-8", timeout=120
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["structuredContent"]

    return call


def test_the_sdks_client_goes_from_the_401_through_sign_in_to_every_tool(signed_in):
    server, provider = signed_in

    async def act_as_the_browser(url):
        async with httpx.AsyncClient(trust_env=False) as browser:
            authorization = (await browser.get(url)).headers["location"]
            await browser.get(provider.authorize(authorization, "anna"))

    auth = BrowserAuth("An assistant", open_url=act_as_the_browser)

    assert_annas(sdk_answers(f"{server.url}/mcp", auth=auth))


def test_inspector_calls_every_tool_as_the_tokens_user(signed_in, inspect):
    server, provider = signed_in
    tokens = provider.tokens("anna", resource=f"{server.url}/mcp")
    header = f"Authorization: Bearer {tokens['access_token']}"
    target = f"{server.url}/mcp", "--transport", "http", "--header", header

    assert_annas({tool: inspect(tool, *target) for tool in CALLS})
    assert post(server.bearer(tokens["id_token"]), "tools/list").status_code == 401
    assert post(server.bearer(tokens["access_token"], "MAX"), "tools/list").status_code == 403


def test_inspector_calls_a_tool_on_stdio(own_site, inspect, tmp_path):
    program, *arguments = own_site.command("mcp", "--as", "MAX")
    entry = {"command": program, "args": arguments, "env": LOOKUP_PATHS}
    settings = tmp_path / "mcp.json"
    settings.write_text(json.dumps({"mcpServers": {"sap": entry}}), encoding="utf-8")

    listed = inspect("list", "--config", settings, "--server", "sap")

    assert [record["title"] for record in listed["records"]] == ["Zeppelin pump", "Zeppelin valve"]
