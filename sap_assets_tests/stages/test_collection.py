"""The collection is repaired, replaced without a gap, and never someone else's."""

import shutil

import pytest

from sap_assets.errors import SapAssetsError, SyncDue
from sap_assets.publishing import audit
from sap_assets.publishing.audit import audit_collection
from sap_assets.stages.chunks import cut_chunks
from sap_assets.stages.collection import publish_collection
from sap_assets.stages.documents import render_documents
from sap_assets.stages.embeddings import embed_chunks
from sap_assets.stores.base import Point
from sap_assets_tests.support.crashes import FIRST_PAGE, Crash, crash_at_commit, crash_at_upsert
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.qdrant import memory_qdrant

STRANGER = "00000000-0000-0000-0000-000000000001"
OTHER_MODEL = '[vector]\nmodel = "all-MiniLM-L6-v2-fp32"'


def tamper(site, how, position=0):
    victim = site.payloads()[position]["chunk_id"]
    with site.collection() as collection:
        point = collection.retrieve([victim])[victim]
        upserts, deletes = {
            "point removed": ([], [victim]),
            "point added": ([Point(STRANGER, point.dense, point.payload)], []),
            "point swapped": ([Point(STRANGER, point.dense, point.payload)], [victim]),
            "text changed": ([Point(victim, point.dense, point.payload | {"text": "Wrong"})], []),
            "vector changed": ([Point(victim, -point.dense, point.payload)], []),
        }[how]
        collection.write(upserts, deletes)


def run(site, *steps):
    with site.workspace() as workspace:
        return [step(workspace) for step in steps][-1]


@pytest.mark.parametrize("store", ["embedded", "server"])
@pytest.mark.parametrize(
    "how", ["point removed", "point added", "point swapped", "text changed", "vector changed"]
)
def test_an_altered_collection_is_noticed_and_repaired(sap, site, monkeypatch, store, how):
    tables = f'[vector]\nurl = "{memory_qdrant(monkeypatch).url}"' if store == "server" else ""
    site.with_items(sap, tables=tables).sync()
    before = site.payloads()
    tamper(site, how)

    assert run(site, audit_collection).fault
    assert site.status().pending_step == "collection"

    assert site.sync()["embedded"] == 0
    assert site.payloads() == before
    assert run(site, audit_collection).fault is None


@pytest.mark.parametrize("how", ["deleted", "garbled"])
def test_a_lost_collection_is_rebuilt_from_stored_vectors(sap, site, how):
    site.with_items(sap).sync()
    before = site.payloads()
    if how == "deleted":
        shutil.rmtree(site.data_dir / "index")
    for file in (site.data_dir / "index").rglob("*.json"):
        file.write_bytes(b"garbled")

    result = site.sync()

    assert (result["repaired"], result["embedded"]) == (1, 0)
    assert site.payloads() == before


def test_audits_take_turns_until_every_point_was_compared(sap, site, monkeypatch):
    monkeypatch.setattr(audit, "_LEAST_COMPARED", 2)
    monkeypatch.setattr(audit, "_LEAST_COMPARED_DAILY", 2)
    monkeypatch.setattr(audit, "_BATCH", 1)
    site.with_items(sap).sync()
    tamper(site, "text changed", position=-1)

    assert [site.sync()["repaired"] for _ in range(3)] == [0, 0, 1]


def test_a_deletion_survives_an_outage_of_the_store(sap, site, monkeypatch):
    qdrant = memory_qdrant(monkeypatch)
    site.with_items(sap, tables=f'[vector]\nurl = "{qdrant.url}"').sync()
    sap.delete("Items", "00002")

    with qdrant.down(), pytest.raises(SapAssetsError):
        site.sync()
    site.sync()

    assert "00002" not in site.indexed()


def test_another_state_database_cannot_take_over_a_collection(sap, tmp_path, monkeypatch):
    server = f'[vector]\nurl = "{memory_qdrant(monkeypatch).url}"'
    production = Site(tmp_path / "production").with_items(sap, tables=server)
    production.sync()
    sap.delete("Items", "00002")
    test = Site(tmp_path / "test").with_items(sap, tables=server)

    with pytest.raises(SapAssetsError, match="not built from this state database"):
        test.sync()
    assert test.cli("drop", "items").status == 0

    assert len(production.indexed()) == 5


def test_a_collection_whose_creation_was_cut_short_is_made_again(sap, site, monkeypatch):
    qdrant, indexed = memory_qdrant(monkeypatch), []

    def index_after_one_crash(name, field, *settings, **options):
        indexed.append(field)
        if len(indexed) == 1:
            raise Crash

    monkeypatch.setattr(qdrant.client, "create_payload_index", index_after_one_crash)
    site.with_items(sap, tables=f'[vector]\nurl = "{qdrant.url}"')
    with pytest.raises(Crash):
        site.sync()
    site.sync()

    assert indexed[1:] == ["metadata.document_type", "metadata.recipe"]
    assert len(qdrant.client.get_collections().collections) == 1


def test_the_collection_is_left_alone_before_the_first_complete_read(sap, site):
    sap.behaviour.page_size = 2
    site.with_items(sap)
    with crash_at_commit(FIRST_PAGE, after=True):
        site.read()

    with pytest.raises(SyncDue, match="no complete read"):
        site.index()
    assert not (site.data_dir / "index").exists()


def test_the_collection_alone_waits_for_vectors_but_applies_deletions(sap, site):
    site.with_items(sap).sync()
    sap.update("Items", "00001", Name="Turbine")
    sap.delete("Items", "00002")
    site.read()

    outcome = run(site, render_documents, cut_chunks, publish_collection)

    assert (outcome.counts["waiting"], outcome.counts["deleted"]) == (1, 1)
    assert site.status().pending_step == "embeddings"
    assert site.index()["upserted"] == 1
    assert site.status().pending_step is None


def test_search_answers_from_the_old_model_until_the_new_collection_is_whole(sap, site):
    site.with_items(sap).sync()
    old = site.status().publishing.live
    site.with_items(sap, tables=OTHER_MODEL)

    assert len(site.search("spare part")) == 5
    assert run(site, cut_chunks, embed_chunks).counts["embedded"] == 5
    with crash_at_upsert(after=True):
        site.sync()
    assert site.status().publishing.live.name == old.name
    assert len(site.search("spare part")) == 5

    assert site.sync()["embedded"] == 0
    new = site.status().publishing.live
    assert new.model != old.model
    assert [folder.name for folder in (site.data_dir / "index").iterdir()] == [new.name]
    assert len(site.search("spare part")) == 5
    assert run(site, embed_chunks).counts["deleted"] == 5


def test_a_new_tokeniser_rebuilds_the_collection_once_and_embeds_nothing(sap, site, monkeypatch):
    site.with_items(sap).sync()
    old = site.status().publishing.live
    monkeypatch.setattr("sap_assets.publishing.publisher.TOKENISER_VERSION", 99)
    assert site.status().pending_step == "collection"
    assert len(site.search("spare part")) == 5

    result = site.sync()

    assert (result["embedded"], result["upserted"]) == (0, 5)
    assert site.status().publishing.live.name != old.name
    assert site.status().pending_step is None


def test_a_move_to_a_server_embeds_nothing_and_removes_the_embedded_copy(sap, site, monkeypatch):
    site.with_items(sap).sync()
    qdrant = memory_qdrant(monkeypatch)

    result = site.with_items(sap, tables=f'[vector]\nurl = "{qdrant.url}"').sync()

    assert result["embedded"] == 0
    assert qdrant.client.count("sap_items").count == 5
    assert not list((site.data_dir / "index").iterdir())


def test_dropping_a_renamed_dataset_spares_its_successors_collection(sap, site):
    site.with_items(sap, dataset='collection = "parts"').sync()
    site.replace("datasets.items", "datasets.renamed").sync()

    assert site.cli("drop", "items").status == 0

    assert len(site.search("spare part")) == 5
