"""First loads, nightly comparisons, deltas and searches. Each function yields its figures."""

import json
from itertools import cycle
from statistics import mean, median

import numpy as np
import sqlalchemy as sa

from benchmarks.beside_release import RELEASE, check_out, load_with
from benchmarks.first_loads import watched_load
from benchmarks.harness import (
    PLANTS,
    Figure,
    change_ten,
    measure,
    measure_peer,
    measure_sync,
    measure_worker,
    middle,
    new_site,
    read_shop,
)
from sap_assets.embedding.embedder import load_embedder
from sap_assets.state.tables import chunks, vectors
from sap_assets.state.vectors import VECTOR_TYPE, has_vector
from sap_assets.stores.filters import OneOf

FULL_PRECISION = "all-MiniLM-L6-v2-fp32"
_LOAD_ROUNDS, _DELTA_ROUNDS = 3, 7


def small(loads):
    """10,000 rows: words first, and the whole load beside the last release and the peer."""
    ours, released = [loads.get(loads.small)], []
    sap, rows = ours[0].sap, loads.small
    tree = check_out(loads.scratch() / "release")
    # In turns, since a machine's speed drifts.
    for turn in range(_LOAD_ROUNDS):
        ours += [watched_load(sap, loads.scratch(), rows)] if turn else []
        released.append(load_with(tree, new_site(sap, loads.scratch()), rows)[0])
        yield Figure(f"round {turn + 1}, this tree: seconds", ours[-1].run.seconds)
        yield Figure(f"round {turn + 1}, {RELEASE}: seconds", released[-1].seconds)
    load = sorted(ours, key=lambda each: each.run.seconds)[len(ours) // 2]
    yield from _describe_load(load)
    found_after = median(each.found_after for each in ours)
    yield from _words_first(found_after, load.run, at_most=0.25)
    ratio = load.run.seconds / middle(released).seconds
    yield Figure(f"first load over that of {RELEASE}", ratio, at_most=1.2)

    measure_peer("download")
    peer = measure_peer("load", sap.url, loads.scratch())
    assert peer.output == rows
    yield Figure("peer: seconds", peer.seconds)
    yield Figure("peer: peak MB", peer.peak_mb)
    ratio = peer.seconds / found_after
    yield Figure("found by a word: speed over the peer's load", ratio, at_least=20)
    yield Figure("speed over the peer's", peer.seconds / load.run.seconds, at_least=5)
    yield Figure("peak memory over the peer's", load.run.peak_mb / peer.peak_mb, at_most=0.333)


def large(loads):
    """100,000 rows: words first, memory, the nightly comparison and searches."""
    tenth, load = loads.get(loads.small).run, loads.get(loads.large)
    yield from _describe_load(load)
    yield from _words_first(load.found_after, load.run, at_most=0.2)
    ratio = load.run.private_mb / tenth.private_mb
    yield Figure(f"peak memory over that at {loads.small:,}", ratio, at_most=1.5)
    yield from _searches(loads.data, load.site, loads.scratch())
    yield from _nightly(load)


def huge(loads):
    """A million short rows: disk, small changes, searches and the nightly comparison."""
    load = loads.get(loads.huge, short=True)
    yield from _describe_load(load)
    yield from _words_first(load.found_after, load.run)
    per_million = _bytes(load.site, "**/*") / 1e9 * 1_000_000 / load.rows
    yield Figure("GB on disk for a million rows", per_million, at_most=4)
    yield from _deltas(loads.get(loads.small, short=True), load)
    yield from _searches(loads.data, load.site, loads.scratch())
    yield Figure("search process: seconds", middle(map(_search_once, [load.site] * 5)).seconds)
    yield from _nightly(load)


def full_precision(loads):
    """10,000 rows with the model that the peer uses."""
    load_embedder(FULL_PRECISION, None)
    int8 = loads.get(loads.small)
    site = new_site(int8.sap, loads.scratch(), f'[vector]\nmodel = "{FULL_PRECISION}"')
    run = measure_sync(site, embedded=int8.rows)
    yield Figure("full precision: seconds", run.seconds)
    yield Figure("full precision: peak MB", run.peak_mb)
    yield Figure("time over the default's", run.seconds / int8.run.seconds)


def bare(loads):
    """100,000 rows beside a bare fastembed loop, the peer's store and a bare import."""
    load, folder = loads.get(loads.large), loads.scratch()
    _dump(load.site, folder)
    loop = measure_worker("bare_loop", folder)
    assert loop.output == load.rows
    yield Figure("bare fastembed loop: seconds", loop.seconds)
    yield Figure("speed over the bare loop's", loop.seconds / load.run.seconds, at_least=0.85)
    ours = yield from _searches(loads.data, load.site, folder)
    peer = measure_peer("search", folder).output
    yield Figure("peer's scoped search: median ms", peer * 1000)
    yield Figure("search speed over the peer's", peer / ours, at_least=50)
    yield from _search_process(load.site)


def _describe_load(load):
    yield Figure(f"first load of {load.rows:,} rows: seconds", load.run.seconds)
    for step, seconds in load.run.output["seconds"].items():
        yield Figure(f"{step}: seconds", seconds)
    yield Figure("peak private MB", load.run.private_mb)
    yield Figure("peak MB, mapped files included", load.run.peak_mb)
    for name, pattern in (("state", "state.db*"), ("index", "index/**/*")):
        yield Figure(f"{name}: MB on disk", _bytes(load.site, pattern) / 1e6)


def _bytes(site, pattern):
    return sum(path.stat().st_blocks * 512 for path in site.data_dir.glob(pattern))


def _words_first(found_after, run, at_most=None):
    yield Figure("last row found by a word: seconds", found_after)
    yield Figure("found by a word over the whole load", found_after / run.seconds, at_most=at_most)


def _changed_sync(load, mode):
    change_ten(load.sap, load.rows)
    return measure_sync(load.site, mode=mode, changed=10, embedded=10)


def _deltas(few, many):
    for load in (few, many):
        measure_sync(load.site)  # A kept folder may be due for its daily comparison.
    rounds = [[_changed_sync(load, "delta") for load in (few, many)] for _ in range(_DELTA_ROUNDS)]
    runs = [middle(each) for each in zip(*rounds, strict=True)]
    for load, run in zip((few, many), runs, strict=True):
        yield Figure(f"delta of 10 rows at {load.rows:,}: seconds", run.seconds)
        for step, seconds in run.output["seconds"].items():
            yield Figure(f"  {step}: seconds", seconds)
    ratio = runs[1].seconds / runs[0].seconds
    yield Figure(f"delta at {many.rows:,} over that at {few.rows:,}", ratio, at_most=1.3)


def _nightly(load):
    """A comparison of every row, with its housekeeping."""
    load.site.replace('recipe = "item"', 'recipe = "item"\nreconcile_every = "0s"')
    nightly = _changed_sync(load, "full")
    load.site.replace('\nreconcile_every = "0s"', "")
    yield Figure("nightly comparison: seconds", nightly.seconds)
    yield Figure("nightly over first load", nightly.seconds / load.run.seconds, at_most=0.03)


def _searches(data, site, folder):
    """Buy's names for Abt's products, each within one plant of ten."""
    names = [product["name"] for product in read_shop(data, "buy.csv")[::4]]
    queries = list(zip(names, cycle(PLANTS)))
    (folder / "queries.json").write_text(json.dumps(queries), encoding="utf-8")
    typical, slow, _ = measure_worker("search", site.path, folder).output
    yield Figure("scoped search: median ms", typical * 1000)
    yield Figure("scoped search: 95th percentile ms", slow * 1000)
    for scopes in (1, 3, 5, 10):
        yield Figure(
            f"recall@10, {scopes} plants of 10", _recall(site, names, scopes), at_least=0.98
        )
    return typical


def _recall(site, queries, scopes):
    embedder, shares = load_embedder(site.status().publishing.live.model, None), []
    plants = OneOf("plant", tuple(PLANTS[:scopes]))
    with site.collection() as collection:
        for vector in map(embedder.embed_query, queries[::2]):
            exact = collection.nearest(vector, plants, 10, exact=True)
            found = collection.nearest(vector, plants, 50)[:10]
            shares.append(len({p.id for p in exact} & {p.id for p in found}) / 10)
    return mean(shares)


def _search_once(site):
    return measure(*site.command("search", "wireless router", "--filter", "plant=1000", "--json"))


def _search_process(site):
    pairs = [(_search_once(site), measure_worker("load_model")) for _ in range(15)]
    ours, bare = (middle(runs).seconds for runs in zip(*pairs, strict=True))
    yield Figure("search process: seconds", ours)
    yield Figure("importing fastembed and loading the model: seconds", bare)
    yield Figure("search process over that", ours / bare, at_most=1.5)


def _dump(site, folder):
    """The chunks and their vectors, for the bare loop and the peer's store."""
    joined = has_vector(site.status().publishing.live.model)
    query = sa.select(chunks.c.content, vectors.c.vector).join(vectors, joined)
    with site.workspace() as workspace, workspace.state.read() as db:
        rows = db.execute(query.order_by(chunks.c.record_id)).all()
    (folder / "chunks.jsonl").write_text("".join(f"{row[0]}\n" for row in rows), encoding="utf-8")
    np.save(folder / "vectors.npy", [np.frombuffer(row[1], VECTOR_TYPE) for row in rows])
