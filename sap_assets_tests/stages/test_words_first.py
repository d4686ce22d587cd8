"""A long load is searchable by its words at once, and gets its vectors as they are made."""

import shutil
from itertools import count

import dagster as dg
import pytest

from sap_assets import Searcher
from sap_assets.errors import SapAssetsError, SyncDue
from sap_assets.index.evaluation import Case, evaluate
from sap_assets.publishing import points, vector_feed
from sap_assets.publishing.audit import audit_collection
from sap_assets.stages import embeddings, keywords
from sap_assets.stages.chunks import cut_chunks
from sap_assets.stages.collection import publish_collection
from sap_assets.stages.documents import render_documents
from sap_assets.stages.embeddings import embed_chunks, embed_part
from sap_assets.stages.keywords import publish_keywords
from sap_assets.state.progress import Publishing
from sap_assets.state.workspace import Workspace
from sap_assets.stores import edge_layout
from sap_assets.stores.edge import EdgeCollection
from sap_assets_tests.support.crashes import (
    crash_after_embedding,
    crash_at_commit,
    crash_at_upsert,
)
from sap_assets_tests.support.dagster import deployment
from sap_assets_tests.support.project import ITEM_RECIPE, Site
from sap_assets_tests.support.qdrant import memory_qdrant
from sap_assets_tests.support.standin import items

NAMES = {
    "00001": "Bicycle",
    "00002": "Centrifugal pump",
    "00003": "Office chair",
    "00004": "Gate valve",
    "00005": "Automobile",
}
UP_TO_WORDS = render_documents, cut_chunks, publish_keywords
OTHER_MODEL = '[vector]\nmodel = "all-MiniLM-L6-v2-fp32"'


@pytest.fixture(autouse=True)
def _five_rows_are_many(sap, monkeypatch):
    monkeypatch.setattr(keywords, "LEAST_WAITING", 3)
    monkeypatch.setattr(vector_feed, "VECTORS_PER_WRITE", 2)
    monkeypatch.setattr(embeddings, "_BATCH", 2)
    monkeypatch.setattr(points, "_BATCH", 3)
    rename(sap, NAMES)


@pytest.fixture(params=["embedded", "server"])
def either_store(request, sap, site, monkeypatch):
    is_server = request.param == "server"
    tables = f'[vector]\nurl = "{memory_qdrant(monkeypatch).url}"' if is_server else ""
    return site.with_items(sap, tables=tables)


def rename(sap, names):
    for key, name in names.items():
        sap.update("Items", key, Name=name)


def run(site, *steps):
    with site.workspace() as workspace:
        return [step(workspace) for step in steps][-1]


def publish_words(site):
    site.read()
    return run(site, *UP_TO_WORDS)


def titles(site, query="spare part", **options):
    return [hit.title for hit in site.search(query, limit=10, **options)]


def with_vector(site):
    return sorted(titles(site, method="dense"))


def assert_whole(site, sap):
    names = sorted(row["Name"] for row in sap.rows("Items"))
    with Searcher(site.path) as searcher:
        for method in ("dense", "bm25"):
            hits = searcher.search("spare part", limit=10, method=method)
            assert (sorted(hit.title for hit in hits), hits.meaning_pending) == (names, [])
    assert site.status().pending_step is None
    assert run(site, audit_collection) == (len(names), len(names), None)


def test_every_way_of_asking_works_before_the_first_vector(either_store):
    site = either_store
    assert publish_words(site).total == 5

    with Searcher(site.path) as searcher:
        for dataset in (None, "items"):
            hits = searcher.search("valve", dataset=dataset)
            assert (hits[0].title, hits.meaning_pending) == ("Gate valve", ["items"])
        assert searcher.search("valve", method="dense") == []
        assert searcher.list("items").total == searcher.count("items").total == 5
        assert searcher.get("items", {"ID": "5"}).record.title == "Automobile"
        report = evaluate(searcher, [Case(query="chair", expected=["00003"])])
        assert (report.summary["hit_at_1"], report.meaning_pending) == (1, ["items"])
    assert run(site, audit_collection).fault is None


def test_the_command_line_says_that_meaning_is_pending_until_it_is_not(sap, site):
    publish_words(site.with_items(sap))

    assert "Meaning is still being indexed for items" in site.cli("search", "valve").err
    assert site.cli("search", "valve", "--json").json["meaning_pending"] == ["items"]
    assert "5 of 5 chunks are found only by their words" in site.cli("checkpoint").out
    explained = site.cli("explain", "items", "ID=00004", "--json").json
    assert explained["state"] == "served"
    assert "only its words find it" in explained["reason"]

    site.index()

    assert site.cli("search", "valve").err == ""
    assert site.cli("checkpoint", "--json").json["datasets"]["items"]["meaning_pending"] == 0
    assert "words" not in site.cli("explain", "items", "ID=00004").out


def test_sync_publishes_the_words_before_it_embeds(sap, site, monkeypatch):
    site.with_items(sap)
    embed_missing, found = embeddings._embed_missing, []

    def search_first(*arguments):
        found.extend(titles(site))
        return embed_missing(*arguments)

    monkeypatch.setattr(embeddings, "_embed_missing", search_first)

    assert site.cli("sync").status == 0
    assert sorted(found) == sorted(NAMES.values())
    assert_whole(site, sap)


def test_vectors_reach_the_index_while_embedding_goes_on(sap, either_store):
    site = either_store
    publish_words(site)

    with crash_after_embedding(batches=1):
        run(site, embed_chunks)

    assert {"Bicycle", "Centrifugal pump"} == set(with_vector(site))
    assert site.search("cycling")[0].title == "Bicycle"
    assert site.search("cycling").meaning_pending == ["items"]
    assert site.sync()["embedded"] == 3
    assert_whole(site, sap)


def test_a_workers_share_of_the_vectors_reaches_the_index_too(sap, either_store, monkeypatch):
    site = either_store
    monkeypatch.setattr(vector_feed, "VECTORS_PER_WRITE", 1)
    publish_words(site)

    first = run(site, lambda workspace: embed_part(workspace, 1, 2))

    assert 0 < first == len(with_vector(site)) < 5
    site.index()
    assert_whole(site, sap)


def test_a_record_scores_the_same_with_and_without_its_vector(either_store):
    site = either_store
    publish_words(site)
    with crash_after_embedding(batches=1):
        run(site, embed_chunks)
    meanwhile = {hit.title: hit.score for hit in site.search("spare part for a car")}

    site.index()

    whole = {hit.title: hit.score for hit in site.search("spare part for a car")}
    assert meanwhile == pytest.approx(whole, abs=0.02)
    assert next(iter(meanwhile)) == "Automobile"


def test_a_small_change_writes_its_point_once(sap, site, monkeypatch):
    site.with_items(sap).sync()
    rename(sap, {"00001": "Tricycle", "00002": "Piston pump"})
    write, written = EdgeCollection.write, []

    def recording(collection, upserts, deletes):
        written.extend(point.dense is not None for point in upserts)
        write(collection, upserts, deletes)

    monkeypatch.setattr(EdgeCollection, "write", recording)
    site.sync()

    assert written == [True, True]


def test_a_changed_text_never_keeps_the_old_texts_vector(sap, either_store):
    site = either_store
    site.sync()
    rename(sap, {"00001": "Kettle", "00002": "Ladder", "00003": "Violin"})
    sap.delete("Items", "00004")

    publish_words(site)

    assert with_vector(site) == ["Automobile"]
    assert sorted(titles(site)) == ["Automobile", "Kettle", "Ladder", "Violin"]
    rename(sap, {"00001": "Bicycle"})
    site.sync()
    assert_whole(site, sap)


def test_a_row_that_changes_during_a_long_load_does_not_wait_for_its_end(sap, site):
    publish_words(site.with_items(sap))
    rename(sap, {"00001": "Kettle"})

    assert publish_words(site).counts["upserted"] == 1
    assert titles(site, "kettle") == ["Kettle"]


def test_a_selection_without_keywords_ends_with_a_whole_collection(sap, site):
    names = "pages", "documents", "chunks", "embeddings", "collection"

    with deployment(site.with_items(sap)) as dagster:
        assert dagster.run(asset_selection=[dg.AssetKey(["items", n]) for n in names]).success

    assert_whole(site, sap)


def test_another_models_collection_goes_live_only_when_it_is_whole(sap, site):
    site.with_items(sap).sync()
    old = site.status().publishing.live
    site.with_items(sap, tables=OTHER_MODEL)

    with crash_after_embedding(batches=1):
        site.sync()

    assert site.status().publishing.live == old
    assert len(with_vector(site)) == 5
    site.sync()
    assert site.status().publishing.live.model != old.model
    assert_whole(site, sap)


def test_a_removed_field_leaves_search_with_the_words_and_the_disk_with_the_vectors(sap, site):
    sap.update("Items", "00001", Text="Confidential")
    site.with_items(sap).sync()
    site.with_items(sap, recipe=ITEM_RECIPE.replace('"Text", ', ""))
    with pytest.raises(SyncDue):
        site.search("bicycle")

    publish_words(site)

    assert "Confidential" not in site.search("bicycle")[0].text
    run(site, embed_chunks, publish_collection)
    assert site.files_holding("Confidential") == []
    assert site.status().pending_step is None


def test_forgetting_meanwhile_erases_the_record_and_keeps_the_others_searchable(sap, site):
    publish_words(site.with_items(sap))

    assert site.cli("forget", "items", "ID=00003").status == 0

    assert site.files_holding("Office chair") == []
    assert len(titles(site)) == 4
    site.sync()
    assert len(with_vector(site)) == 4


def test_a_collection_that_is_lost_meanwhile_does_not_stop_the_embedding(sap, site):
    publish_words(site.with_items(sap))
    shutil.rmtree(site.data_dir / "index")
    said = []

    with site.workspace() as w:
        outcome = embed_chunks(Workspace(w.project, w.dataset, w.state, announce=said.append))

    assert outcome.counts["embedded"] == 5
    assert ["is missing or cannot be read" in text for text in said] == [True]
    assert site.sync()["repaired"] == 1
    assert_whole(site, sap)


@pytest.mark.parametrize("is_noticed", [False, True])
def test_a_lost_collection_gets_its_words_back_before_the_embedding(sap, site, is_noticed):
    publish_words(site.with_items(sap))
    shutil.rmtree(site.data_dir / "index")
    if is_noticed:
        assert run(site, audit_collection).fault
        assert site.status().pending_step == "keywords"

    with crash_after_embedding(batches=0):
        site.index()

    assert len(titles(site)) == 5
    site.index()
    assert_whole(site, sap)


def test_a_repair_that_came_with_the_words_is_reported(sap, site):
    site.with_items(sap).sync()
    shutil.rmtree(site.data_dir / "index")
    rename(sap, {"00001": "Kettle", "00002": "Ladder", "00003": "Violin"})

    assert site.cli("sync", "--json").json["datasets"]["items"]["repaired"]
    assert_whole(site, sap)


def test_embedding_does_not_wait_for_a_run_that_holds_the_collection(sap, site):
    publish_words(site.with_items(sap))

    with site.workspace() as other, other.lock(Publishing.step):
        assert run(site, embed_chunks).counts["embedded"] == 5

    assert with_vector(site) == []


def test_words_are_not_published_over_another_databases_collection(sap, tmp_path, monkeypatch):
    server = f'[vector]\nurl = "{memory_qdrant(monkeypatch).url}"'
    production = Site(tmp_path / "production").with_items(sap, tables=server)
    production.sync()

    with pytest.raises(SapAssetsError, match="not built from this state database"):
        publish_words(Site(tmp_path / "test").with_items(sap, tables=server))

    assert_whole(production, sap)


@pytest.mark.parametrize("is_first_load", [True, False])
def test_a_crash_at_any_commit_and_then_a_revert_end_equal_to_sap(
    sap, site, monkeypatch, is_first_load
):
    # Unlike a shard, this store opens in no time.
    site.with_items(sap, tables=f'[vector]\nurl = "{memory_qdrant(monkeypatch).url}"').sync()
    for number in count():
        if is_first_load:
            assert site.cli("drop", "items").status == 0
        rename(sap, {key: f"{name} {number}" for key, name in NAMES.items()})
        site.read()
        run(site, render_documents, cut_chunks)
        finished = False
        with crash_at_commit(number, after=False):
            finished = run(site, publish_keywords, embed_chunks, publish_collection)
        rename(sap, {"00001": "Bicycle", "00004": "Gate valve"})

        assert site.sync()["repaired"] == 0
        assert_whole(site, sap)
        if finished:
            break
    assert number > 12


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("step", [publish_keywords, embed_chunks])
def test_a_crash_at_a_write_of_words_or_vectors_loses_nothing(sap, site, step, after):
    site.with_items(sap).read()
    run(site, *UP_TO_WORDS[: 2 if step is publish_keywords else 3])

    with crash_at_upsert(after=after, method="add_vectors" if step is embed_chunks else "write"):
        run(site, step)

    if step is publish_keywords:
        with pytest.raises(SyncDue):  # A part of the records must not pass for all.
            site.search("part")
    else:
        assert len(titles(site)) == 5
    assert site.sync()["repaired"] == 0
    assert_whole(site, sap)


def test_a_point_that_a_crash_lost_on_getting_its_vector_is_written_whole(sap, site, monkeypatch):
    publish_words(site.with_items(sap))

    def lose_them(collection, vectors):
        collection.write([], list(vectors))

    with monkeypatch.context() as patch:
        patch.setattr(EdgeCollection, "add_vectors", lose_them)
        with crash_at_upsert(after=True, method="add_vectors"):
            run(site, embed_chunks)
    assert len(titles(site)) == 3

    run(site, embed_chunks)

    assert len(with_vector(site)) == 4
    assert site.sync()["repaired"] == 0
    assert_whole(site, sap)


def test_segments_that_were_sealed_without_vectors_do_not_stay_on_disk(sap, tmp_path, monkeypatch):
    monkeypatch.setattr(edge_layout, "SEGMENT_POINTS", 100)
    monkeypatch.setattr(edge_layout, "LEAST_SEALED_POINTS", 4)
    monkeypatch.setattr(points, "_BATCH", 100)
    monkeypatch.setattr(embeddings, "_BATCH", 100)
    sap.load("Items", list(items(300))[5:])

    def segments_after(least_waiting):
        monkeypatch.setattr(keywords, "LEAST_WAITING", least_waiting)
        site = Site(tmp_path / str(least_waiting)).with_items(sap)
        site.sync()
        assert len(site.payloads()) == 300
        return len(list(site.data_dir.glob("index/*/*/segments/*")))

    # The words fill three segments. One more may come of where the last one ends.
    assert segments_after(3) <= segments_after(1000) + 1
