"""Install the built wheel in a new environment outside the checkout, and use it as a newcomer.

Pass a requirement, such as git+file:///path/to/clone, to try that instead of the wheel.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import suppress
from pathlib import Path

import httpx

ROOT = Path(__file__).resolve().parents[1]
QUERY = "{ assetNodes { assetKey { path } assetMaterializations(limit: 1) { runId } } }"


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
        if (count := materialised_in_the_ui(program, folder)) != 25:
            sys.exit(f"The UI shows {count} materialised assets instead of the 25 that sync made.")
    print("The installed package works.")


main()
