"""Call the MCP tools: by plain JSON-RPC, or through the official SDK's client."""

import json
import os

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

# Clients start a server with few variables. These let it find this checkout and the model.
LOOKUP_PATHS = {
    n: os.environ[n] for n in ("PYTHONPATH", "HOME", "XDG_CACHE_HOME") if n in os.environ
}
# Arguments with which each tool answers on the server tests' project.
CALLS = {
    "search": {"query": "pump"},
    "fetch": {"id": "suppliers?ID=S1"},
    "list": {"dataset": "items"},
    "count": {"dataset": "items", "by": ["kind"], "sum": "price"},
    "datasets": {"dataset": "items"},
}


def post(http, method, **params):
    """The HTTP response to one request."""
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    accept = {"Accept": "application/json, text/event-stream"}
    return http.post("/mcp", json=message, headers=accept)


def call(http, tool, **arguments):
    return post(http, "tools/call", name=tool, arguments=arguments).json()["result"]


def answer(http, tool, **arguments):
    """A tool's structured answer, which its text must equal."""
    result = call(http, tool, **arguments)
    assert not result.get("isError"), result
    assert [json.loads(part["text"]) for part in result["content"]] == [result["structuredContent"]]
    return result["structuredContent"]


def failure(http, tool, **arguments):
    result = call(http, tool, **arguments)
    assert result["isError"], result
    return result["content"][0]["text"]


async def _call_every_tool(transport, mode):
    async with Client(transport, mode=mode) as client:
        assert "use `count`" in client.instructions
        tools = (await client.list_tools()).tools
        results = {t.name: await client.call_tool(t.name, CALLS[t.name]) for t in tools}
    return {name: result.structured_content for name, result in results.items()}


def sdk_answers(server, mode="auto", **http_options):
    """Each tool's answer, checked against its schema. `server` is a URL or a command."""

    async def run():
        if not isinstance(server, str):
            return await _call_every_tool(server, mode)
        async with httpx2.AsyncClient(trust_env=False, timeout=60, **http_options) as http:
            return await _call_every_tool(streamable_http_client(server, http_client=http), mode)

    return anyio.run(run)


def assert_annas(answers):
    """The answers to `CALLS` hold all of plant 1000, and nothing of plant 2000."""
    assert answers.keys() == CALLS.keys()
    assert "Water pump" in [result["title"] for result in answers["search"]["results"]]
    assert [related["total"] for related in answers["fetch"]["related"]] == [2]
    assert answers["list"]["total"] == 3
    assert [group["sum"] for group in answers["count"]["groups"]] == ["0.3", "1250"]
    assert answers["datasets"]["datasets"][0]["metadata"][0]["common_values"] == ["1000"]
    assert not any(word in json.dumps(answers) for word in ("Zeppelin", "blimp", "CHF", "7777.77"))
