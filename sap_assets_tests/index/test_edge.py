"""What only the embedded store has to cope with: its files, and other processes."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from sap_assets.errors import TransientError
from sap_assets.index.edge import EdgeStore
from sap_assets.index.store import CollectionLost, Point
from sap_assets_tests.support.outside import ROOT
from sap_assets_tests.support.points import DIMENSIONS, point

NAME = "items-0000000a"


@pytest.fixture
def store(tmp_path):
    store = EdgeStore(tmp_path, "us", wait_seconds=60)
    store.create(NAME, DIMENSIONS, {"company": True})
    with store.collection(NAME) as collection:
        collection.write([point(0, "Name: Zaphod")], [])
    return store


@contextmanager
def other_process(folder, body):
    code = f"""
import itertools, sys
from pathlib import Path
from sap_assets.index.edge import EdgeStore
from sap_assets_tests.support.points import point
collection = EdgeStore(Path(sys.argv[1]), "us", 60).collection({NAME!r})
{body}
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, folder], cwd=ROOT, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


ENDLESS_WRITER = """
for n in itertools.count(1):
    collection.write([point(n)], [])
    print(n, flush=True)
"""


def test_a_tireless_reader_and_a_tireless_writer_both_get_turns(store, tmp_path):
    counts = set()
    with other_process(tmp_path, ENDLESS_WRITER) as writer, store.collection(NAME) as reader:
        writer.stdout.readline()
        while len(counts) < 5 and writer.poll() is None:
            counts.add(reader.count())
    assert len(counts) == 5


def test_a_killed_writer_frees_the_lock_and_loses_no_finished_write(store, tmp_path):
    with other_process(tmp_path, ENDLESS_WRITER) as writer:
        finished = [point(int(writer.stdout.readline())).id for _ in range(20)]

    with store.collection(NAME) as collection:
        assert len(collection.retrieve(finished)) == 20
        collection.write([point(21, "Name: again")], finished)
        assert collection.payloads([point(21).id])[point(21).id]["text"] == "Name: again"


def test_removal_leaves_no_bytes_though_an_idle_process_has_the_shard_open(store, tmp_path):
    with other_process(tmp_path, "print(collection.count(), flush=True); input()") as reader:
        assert reader.stdout.readline() == "1\n"
        store.remove(NAME)

    assert list((tmp_path / "index").iterdir()) == []
    assert not any(b"Zaphod" in file.read_bytes() for file in tmp_path.rglob("*.*"))


def test_writers_in_several_threads_lose_nothing(store):
    def write(first):
        with store.collection(NAME) as collection:
            for number in range(first, first + 10):
                collection.write([point(number)], [])

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, (100, 200, 300)))
    with store.collection(NAME) as collection:
        assert collection.count() == 31


@pytest.mark.parametrize("damaged", ["edge_config.json", "segment.json", "config.json"])
def test_a_damaged_shard_is_lost_and_still_ours_to_remove(store, tmp_path, damaged):
    for file in tmp_path.rglob(damaged):
        file.write_bytes(b"\0\1")

    with pytest.raises(CollectionLost), store.collection(NAME) as collection:
        collection.count()
    store.claim("items")
    store.remove(NAME)
    assert store.generations("items") == []


def test_search_under_a_filter_keeps_its_recall_once_the_graph_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr("sap_assets.index.store.INDEXING_THRESHOLD_KB", 10)
    monkeypatch.setattr("sap_assets.index.store.FULL_SCAN_THRESHOLD_KB", 10)
    store = EdgeStore(tmp_path, "us", wait_seconds=60)
    store.create(NAME, DIMENSIONS, {"company": True})
    grants, found = [{"company": ["1", "2"]}], 0

    with store.collection(NAME) as collection:
        collection.write([point(n, company=str(n % 10)) for n in range(3000)], [])
        collection.optimize()
        for query in (point(n).dense for n in range(5000, 5020)):
            exact = {scored.id for scored in collection.nearest(query, grants, 10, exact=True)}
            found += len(
                exact & {scored.id for scored in collection.nearest(query, grants, 50)[:10]}
            )

    assert any(tmp_path.rglob("graph*.bin"))
    assert found >= 0.98 * 200


def test_a_full_disk_stops_writes_but_not_reads(store, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=4096))

    with store.collection(NAME) as collection:
        with pytest.raises(TransientError, match="is full"):
            collection.write([point(1)], [])
        assert collection.count() == 1


def test_a_failure_inside_the_engine_quotes_no_record(store):
    good = point(1, "Name: Zaphod")
    with store.collection(NAME) as collection:
        with pytest.raises(TransientError) as failure:
            collection.write([Point("Zaphod", good.dense, good.payload)], [])
        collection.write([good], [])

    assert "Zaphod" not in str(failure.value)
    assert failure.value.__suppress_context__
