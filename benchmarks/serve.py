"""Searches through the HTTP API by 8 clients, beside one Searcher in this process."""

import http.client
import json
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import quantiles
from threading import Event
from typing import NamedTuple

from benchmarks.exact import ITEMS, RECIPE, ROWS, order_rows
from benchmarks.harness import PLANTS, Figure, measure_sync, read_shop
from sap_assets import Searcher
from sap_assets_tests.support.grants import read
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.serve import BACKEND, KEYS, write_keys
from sap_assets_tests.support.servers import free_port
from sap_assets_tests.support.standin import standin

CLIENTS = 8
_ACCESS = '[access]\nkind = "file"\nfile = "grants.csv"\n'
_USERS = [f"USER{plant}" for plant in PLANTS]
# The two sides take turns, so that a busy moment slows them alike.
_ROUNDS, _ROUND_SECONDS = 4, 5
_START_SECONDS = 120


class Call(NamedTuple):
    seconds: float
    succeeded: bool


def serve(data, rows=ROWS):
    """Each search is a user's, who may see a tenth of the rows, and is put in the access log."""
    queries = [product["name"] for product in read_shop(data, "buy.csv")]
    with standin(ITEMS, tracking="delta") as sap, tempfile.TemporaryDirectory() as folder:
        sap.load("Items", order_rows(data, rows))
        site = _synced_site(sap, Path(folder), rows)
        with _serving(site) as port:
            clients = partial(_clients, port, _Questions(queries))
            yield from _idle(site, clients, _Questions(queries))
            changed = range(0, rows, 100)
            for number in changed:
                sap.update("Items", f"{number:08}", Name=f"Changed item {number}")
            yield from _during_a_sync(site, clients, len(changed))


class _Questions:
    """The same endless queries and users for both sides. Safe among threads."""

    def __init__(self, queries):
        self._pairs = cycle(list(zip(queries, cycle(_USERS))))

    def take(self):
        return next(self._pairs)


def _synced_site(sap, folder, rows):
    site = Site(folder).with_items(sap, recipe=RECIPE, tables=_ACCESS + BACKEND)
    grants = [f"{user},items,{plant}" for user, plant in zip(_USERS, PLANTS, strict=True)]
    (folder / "grants.csv").write_text("\n".join(["user,dataset,plant", *grants]), "utf-8")
    write_keys(site)
    read(site)
    measure_sync(site, added=rows)
    return site


def _idle(site, clients, questions):
    direct, served = [], []
    for _ in range(_ROUNDS):
        direct.append(_in_process(site, questions))
        served.append(_for_a_round(clients))
    calls = [call for calls, _ in served for call in calls]
    alone = sum(count for count, _ in direct) / sum(seconds for _, seconds in direct)
    together = sum(call.succeeded for call in calls) / sum(seconds for _, seconds in served)
    yield Figure("one Searcher: searches a second", alone)
    yield Figure(f"{CLIENTS} clients: searches a second", together)
    yield Figure(f"{CLIENTS} clients over one Searcher", together / alone, at_least=0.7)
    yield from _quality("idle", calls)


def _in_process(site, questions):
    """The number of searches in a round, and its seconds. Opening the index is left out."""

    def search():
        query, user = questions.take()
        assert searcher.search(query, user=user)

    with Searcher(site.path) as searcher:
        for _ in _USERS:
            search()
        count, started = 0, time.perf_counter()
        while (seconds := time.perf_counter() - started) < _ROUND_SECONDS:
            search()
            count += 1
    return count, seconds


def _for_a_round(clients):
    """The clients' calls and their seconds, once the server has opened the index again."""
    with clients():
        time.sleep(1)
    started = time.perf_counter()
    with clients() as calls:
        time.sleep(_ROUND_SECONDS)
    return calls, time.perf_counter() - started


def _during_a_sync(site, clients, changed):
    with clients() as calls:
        sync = measure_sync(site, changed=changed)
    yield Figure(f"sync of {changed:,} changed rows: seconds", sync.seconds)
    yield Figure("during the sync: searches a second", len(calls) / sync.seconds)
    yield from _quality("during the sync", calls)


def _quality(when, calls):
    seconds = [call.seconds for call in calls]
    yield Figure(f"{when}: 95th percentile, ms", quantiles(seconds, n=20)[-1] * 1000)
    yield Figure(f"{when}: slowest, ms", max(seconds) * 1000)
    yield Figure(f"{when}: errors", sum(not call.succeeded for call in calls), at_most=0)


@contextmanager
def _clients(port, questions):
    """Search without a pause until the block ends. The list then holds every call."""
    calls, stop = [], Event()

    def keep_searching():
        # http.client keeps its connection, and takes little of the cores that the server needs.
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            while not stop.is_set():
                started = time.perf_counter()
                succeeded = _search(connection, *questions.take())
                calls.append(Call(time.perf_counter() - started, succeeded))

    with ThreadPoolExecutor(CLIENTS) as threads:
        running = [threads.submit(keep_searching) for _ in range(CLIENTS)]
        try:
            yield calls
        finally:
            stop.set()
        for client in running:
            client.result()


def _search(connection, query, user):
    """Whether hits came back. A refusal, an empty answer and a lost connection are errors."""
    headers = {
        "Authorization": f"Bearer {KEYS['backend']}",
        "X-Act-As": user,
        "Content-Type": "application/json",
    }
    try:
        connection.request("POST", "/api/search", json.dumps({"query": query}).encode(), headers)
        response = connection.getresponse()
        body = response.read()
    except (OSError, http.client.HTTPException):
        connection.close()
        return False
    return response.status == 200 and bool(json.loads(body)["hits"])


@contextmanager
def _serving(site):
    port = free_port()
    with (
        (site.path.parent / "serve.log").open("w+", encoding="utf-8") as log,
        subprocess.Popen(site.command("serve", "--port", port), stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"serve did not start: {Path(log.name).read_text('utf-8')}")
                time.sleep(0.1)
            yield port
        finally:
            server.terminate()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
