"""Install the built wheel in a new environment outside the checkout, and use it as a newcomer.

Pass a requirement, such as git+file:///path/to/clone, to try that instead of the wheel.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

ROOT = Path(__file__).resolve().parents[1]
QUERY = "{ assetNodes { assetKey { path } assetMaterializations(limit: 1) { runId } } }"
QUESTION = {"query": "Rabatt für notebooks", "dataset": "quotations", "limit": 1}
ANNAS_HIT = "Becker Berlin"


def install(folder: Path) -> Path:
    if not (wanted := sys.argv[1:]):
        build = [sys.executable, "-m", "build", "--outdir", folder, ROOT]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        wanted = list(folder.glob("*.whl"))
    venv.create(folder / "env", with_pip=True)
    programs = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    # Without constraints, as users install it: this is what tries the newest Dagster.
    subprocess.run([programs / "python", "-m", "pip", "install", "--quiet", *wanted], check=True)
    return programs / "sap-assets"


def require(what: str, wanted: str, answer: str) -> None:
    if wanted not in answer:
        sys.exit(f"{what} lacks {wanted!r}:\n{answer}")
    print(f"{what} works.", flush=True)


@contextmanager
def started(program: Path, folder: Path, verb: str) -> Iterator[subprocess.Popen[str]]:
    print(f"$ sap-assets {verb}", flush=True)
    command, pipe = [program, *verb.split()], subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, encoding="utf-8") as child:
        try:
            yield child
        finally:
            child.terminate()


def try_the_server(program: Path, folder: Path) -> None:
    with started(program, folder, "serve --port 0") as server:
        link = next((line.strip() for line in server.stdout if "?token=" in line), None)
        if link is None:
            sys.exit("The server printed no link.")
        address, token = link.split("/?token=")
        with httpx.Client(
            base_url=address,
            headers={"Accept": "text/html", "Accept-Language": "de", "Origin": address},
            follow_redirects=True,
            trust_env=False,
            timeout=60,
        ) as browser:
            try_the_pages(browser, link)
        headers = {"Authorization": f"Bearer {token}", "X-Act-As": "ANNA"}
        answer = httpx.post(
            f"{address}/api/search", json=QUESTION, headers=headers, trust_env=False, timeout=60
        )
        require("The API", ANNAS_HIT, answer.raise_for_status().text)


def try_the_pages(browser: httpx.Client, link: str) -> None:
    def page(path: str, **params: str) -> str:
        return browser.get(path, params=params or None).raise_for_status().text

    csrf = re.search(r'name="csrf" value="(.+?)"', page(link))[1]
    browser.post("/auth/user", data={"user": "ANNA", "csrf": csrf}).raise_for_status()
    results = page("/", q=QUESTION["query"], dataset=QUESTION["dataset"])
    require("The search page", ANNAS_HIT, results)
    require("Its German wording", ">Suche<", results)
    stylesheet = browser.get(re.search(r'rel="stylesheet" href="(.+?)"', results)[1])
    require("The stylesheet", "text/css", stylesheet.headers["Content-Type"])
    require("The inbox", 'type="password"', page("/approvals"))


def try_mcp(program: Path, folder: Path) -> None:
    client = {"name": "try_wheel", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    with started(program, folder, "mcp --as ANNA") as server:

        def send(**message: object) -> None:
            line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
            print(line, file=server.stdin, flush=True)

        send(id=1, method="initialize", params=hello)
        require("MCP's greeting", "serverInfo", server.stdout.readline())
        send(method="notifications/initialized")
        send(id=2, method="tools/call", params={"name": "search", "arguments": QUESTION})
        require("MCP's search", ANNAS_HIT, server.stdout.readline())


def materialised_in_the_ui(program: Path, folder: Path) -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with subprocess.Popen([program, "ui", "--port", str(port)], cwd=folder) as ui:
        try:
            for _ in range(120):
                with suppress(httpx.TransportError):
                    url = f"http://127.0.0.1:{port}/graphql"
                    answer = httpx.post(url, json={"query": QUERY}, trust_env=False, timeout=60)
                    if nodes := answer.json()["data"]["assetNodes"]:
                        return sum(bool(node["assetMaterializations"]) for node in nodes)
                time.sleep(1)
            return 0
        finally:
            ui.terminate()


def main() -> None:
    # Otherwise the checkout could make up for a file that the package lacks.
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(prefix="sap assets é ", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        program = install(folder)
        for verb in (
            "init --demo",
            "sync",
            "search HT-1000 --limit 1",
            "rap drill",
            "access drill",
        ):
            print(f"$ sap-assets {verb}", flush=True)
            subprocess.run([program, *verb.split()], cwd=folder, check=True)
        try_the_server(program, folder)
        try_mcp(program, folder)
        if (count := materialised_in_the_ui(program, folder)) != 25:
            sys.exit(f"The UI shows {count} materialised assets instead of the 25 that sync made.")
    print("The installed package works.")


main()
