"""What only the embedded store has to cope with: its files, and other processes."""

import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from sap_assets.errors import TransientError
from sap_assets.stores import edge_layout
from sap_assets.stores.base import CollectionLost, Point
from sap_assets.stores.edge import EdgeStore
from sap_assets.stores.filters import OneOf
from sap_assets.stores.sparse import query_terms
from sap_assets_tests.support.outside import ROOT
from sap_assets_tests.support.points import DIMENSIONS, point

NAME = "items-0000000a"
SMALL_SEGMENTS = {"SEGMENT_POINTS": 500, "LEAST_SEALED_POINTS": 100, "MOST_SCANNED_POINTS": 330}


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
from sap_assets.stores.edge import EdgeStore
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


def sealed_segments(folder):
    return len(list(folder.rglob("graph.bin")))


@pytest.fixture
def small_segments(monkeypatch):
    for name, points in SMALL_SEGMENTS.items():
        monkeypatch.setattr(edge_layout, name, points)


@pytest.mark.parametrize("companies", [1, 2, 5, 10])
def test_search_under_a_filter_keeps_its_recall_once_the_graph_is_built(
    small_segments, store, tmp_path, companies
):
    among, found = OneOf("company", tuple(map(str, range(companies)))), 0

    with store.collection(NAME) as collection:
        collection.write([point(n, company=str(n % 10)) for n in range(3000)], [])
        for query in (point(n).dense for n in range(5000, 5020)):
            exact = {scored.id for scored in collection.nearest(query, among, 10, exact=True)}
            found += len(
                exact & {scored.id for scored in collection.nearest(query, among, 50)[:10]}
            )

    assert sealed_segments(tmp_path) == 1
    assert found >= 0.98 * 200


def test_a_load_is_sealed_piece_by_piece_and_small_pieces_are_merged(
    small_segments, store, tmp_path
):
    # Qdrant sizes a segment by its larger kind of vector. One term keeps that the dense one.
    with store.collection(NAME) as collection:
        for first in range(0, 1500, 250):
            collection.write([point(n, "a") for n in range(first, first + 250)], [])
        assert sealed_segments(tmp_path) == 3

        for first in range(1500, 1950, 150):
            collection.write([point(n, "a") for n in range(first, first + 150)], [])
            collection.optimize()
        assert sealed_segments(tmp_path) == 4
        assert collection.count() == 1950


@pytest.mark.parametrize(("words", "sealed"), [(1, 0), (300, 1)])
def test_long_texts_fill_a_segment_sooner(
    small_segments, store, tmp_path, monkeypatch, words, sealed
):
    monkeypatch.setattr(edge_layout, "SEGMENT_TERMS", 40_000)
    points = [point(n, " ".join(map(str, range(words)))) for n in range(200)]
    with store.collection(NAME) as collection:
        collection.write([Point(p.id, None, p.payload) for p in points], [])
    assert sealed_segments(tmp_path) == sealed

    with store.collection(NAME) as collection:
        collection.add_vectors({p.id: p.dense for p in points})
        assert collection.count() == 200
        assert collection.has_filled_a_segment == bool(sealed)


def test_rewriting_every_point_piles_up_no_segments(small_segments, store, tmp_path):
    with store.collection(NAME) as collection:
        for turn in range(5):
            collection.write([point(n, title=str(turn)) for n in range(500)], [])

    assert sealed_segments(tmp_path) == 1


def test_sealed_points_can_be_changed_and_deleted(small_segments, store):
    changed, deleted = point(1, "Name: turbine", company="2"), point(2)
    with store.collection(NAME) as collection:
        collection.write([point(n, company="1") for n in range(500)], [])
        collection.write([changed], [deleted.id])

    with store.collection(NAME) as collection:
        for query in (changed.dense, query_terms("pump turbine")):
            left = {p.id for p in collection.nearest(query, OneOf("company", ("1",)), 1000)}
            assert (len(left), left & {changed.id, deleted.id}) == (498, set())
            assert [p.id for p in collection.nearest(query, OneOf("company", ("2",)), 5)] == [
                changed.id
            ]


SEALING_WRITER = f"""
from sap_assets.stores import edge_layout
vars(edge_layout).update({SMALL_SEGMENTS})
for turn in itertools.count(int(input())):
    rewritten = range(turn % 2 * 250, turn % 2 * 250 + 500)
    collection.write([point(n, title=str(turn)) for n in rewritten], [])
    print(turn, flush=True)
"""


def test_a_writer_killed_while_it_seals_loses_and_doubles_nothing(small_segments, store, tmp_path):
    ids, chance = [point(n).id for n in range(750)], random.Random(1)
    for first in range(0, 3000, 1000):
        with other_process(tmp_path, SEALING_WRITER) as writer:
            print(first, file=writer.stdin, flush=True)
            writer.stdout.readline()
            writer.stdout.readline()
            time.sleep(chance.uniform(0, 0.3))

        with store.collection(NAME) as collection:
            turns = [int(payload["title"]) for payload in collection.payloads(ids).values()]
            assert (len(turns), collection.count()) == (750, 750)
            assert min(turns) >= first

    with store.collection(NAME) as collection:
        collection.optimize()
    assert not any(tmp_path.rglob("segment_builder*"))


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


def test_a_short_point_takes_under_two_kilobytes(small_segments, tmp_path):
    store, random = EdgeStore(tmp_path, "us", wait_seconds=60), np.random.default_rng(0)
    store.create(NAME, 384, {"document_type": False, "recipe": False, "plant": True})
    metadata = {"document_type": "item", "recipe": "item", "plant": "1000"}
    titles = (f"Canon Digital EOS Rebel {100_000 + n}" for n in range(2000))
    points = [point(n, f"Name: {title}", title, **metadata) for n, title in enumerate(titles)]

    with store.collection(NAME) as collection:
        collection.write([Point(p.id, random.normal(size=384), p.payload) for p in points], [])

    (graph,) = tmp_path.rglob("graph.bin")  # The log and the open segment do not grow.
    files = (path for path in graph.parents[1].rglob("*") if path.is_file())
    # Files end in reserved space, which most file systems do not store.
    used = sum(len(file.read_bytes().rstrip(b"\0")) for file in files)
    assert 2 * 384 < used / len(points) < 2000
