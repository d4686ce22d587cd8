"""Rows to serve, and whole processes to time."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

import psutil
from platformdirs import user_cache_path

from sap_assets_tests.support.project import Site
from sap_assets_tests.support.standin import entity_set, standin

PEER = "sap-knowledge-pipeline[fastembed]==0.1.0a4"
CACHE = user_cache_path("sap-assets-benchmarks")
PLANTS = [f"{number}000" for number in range(10)]
RECIPE = """
title_fields = ["Name"]
fields = ["Name", "Description"]
metadata = [{ source = "Plant", key = "plant", scope = true }]
"""
ITEMS = entity_set("Items", "ID", "ID Name Description Plant")


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    # Without mapped files, which the system takes back when it needs the room.
    private_mb: float
    output: object


class Figure(NamedTuple):
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def verdict(self):
        if self.at_least is not None:
            return (
                f"at least {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
            )
        if self.at_most is not None:
            return f"at most {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        return ""


def read_shop(data, name):
    with (data / "abt-buy" / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="|", quoting=csv.QUOTE_NONE))


def product_rows(data, count, *, short=False):
    """Abt's products over and over. A number in each name makes every text distinct."""
    for number, product in zip(range(count), cycle(read_shop(data, "abt.csv"))):
        name = " ".join(product["name"].split()[:4]) if short else product["name"]
        yield {
            "ID": f"{number:08}",
            "Name": f"{name} {number}",
            "Description": None if short else product["description"],
            "Plant": PLANTS[number // 7 % len(PLANTS)],
        }


@contextmanager
def served(rows):
    """One V4 service in pages of 1,000, and a folder to work in."""
    with standin(ITEMS, tracking="delta") as sap, tempfile.TemporaryDirectory() as folder:
        sap.load("Items", rows)
        yield sap, Path(folder)


def new_site(sap, folder, tables=""):
    return Site(folder).with_items(sap, recipe=RECIPE, tables=tables)


def change_ten(sap, count):
    label = token_hex(4)
    for number in range(0, count, count // 10):
        sap.update("Items", f"{number:08}", Name=f"Changed {label} {number}")


def measure(*command):
    """The process's last line of output must be JSON."""
    peak = private = 0
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        command = [str(part) for part in command]
        with psutil.Popen(command, stdout=output) as child, suppress(psutil.NoSuchProcess):
            while child.poll() is None:
                memory = child.memory_info()
                peak = max(peak, memory.rss)
                private = max(private, memory.rss - getattr(memory, "shared", 0))
                time.sleep(0.01)
        seconds = time.perf_counter() - started
        if child.returncode:
            sys.exit(f"Failed: {command}")
        output.seek(0)
        return Run(seconds, peak / 2**20, private / 2**20, json.loads(output.readlines()[-1]))


def measure_sync(site, **expected):
    run = measure(*site.command("sync", "--json"))
    result = run.output["datasets"]["items"]
    assert result.items() >= expected.items(), result
    return run._replace(output=result)


def measure_worker(*arguments):
    return measure(sys.executable, "-m", "benchmarks.workers", *arguments)


def measure_peer(*arguments):
    return measure(
        _peer_python(), Path(__file__).with_name("peer.py"), CACHE / "models", *arguments
    )


def middle(runs):
    runs = sorted(runs, key=lambda run: run.seconds)
    return runs[len(runs) // 2]


def _peer_python():
    """The peer pins an older fastembed, so it gets an environment of its own."""
    home = CACHE / "peer"
    python = home / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", PEER], check=True)
        (home / "installed").touch()
    return python
