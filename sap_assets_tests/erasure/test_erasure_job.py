"""An erasure is recorded before it is done, shows until it is, and any later step finishes it."""

import shutil
import time

import pytest

from sap_assets import Searcher
from sap_assets.errors import SyncDue
from sap_assets.operations.export import current_rows
from sap_assets_tests.support.crashes import crash_after_embedding, crash_at_commit, crash_at_upsert
from sap_assets_tests.support.erasure import PLANTED, due
from sap_assets_tests.support.qdrant import memory_qdrant
from sap_assets_tests.support.standin import ITEMS, items, standin

DAY = 24 * 3600
IMPATIENT = '[state]\nlock_timeout = "1s"'


@pytest.fixture
def sap():
    with standin(ITEMS) as service:
        service.load("Items", items(5))
        service.update("Items", "00003", Name=f"{PLANTED} Pumps")
        yield service


def shown(site):
    with site.workspace() as workspace:
        frames = [list(current_rows(workspace, asset)) for asset in ("documents", "chunks")]
    hits = [hit.text for query in (PLANTED, "00003") for hit in site.search(query, dataset="items")]
    return f"{frames} {hits} {site.cli('export', 'items').out}"


def test_an_older_state_database_does_not_bring_the_record_back(sap, site, tmp_path):
    site.with_items(sap).sync()
    before = shutil.copytree(site.data_dir, tmp_path / "before", ignore=lambda *_: ["index"])
    site.cli("forget", "items", "ID=00003")

    shutil.copy(before / "state.db", site.data_dir)

    assert PLANTED not in site.cli("export", "items").out
    assert due(site)
    assert site.index()["documents"] == 4
    assert PLANTED not in shown(site)
    assert site.files_holding(PLANTED) == due(site) == []


def test_a_forget_that_gives_up_waiting_is_announced_binding_and_finished_later(sap, site):
    site.with_items(sap, tables=IMPATIENT).sync()
    with Searcher(site.path) as searcher:
        assert PLANTED in searcher.search(PLANTED)[0].text
        with site.workspace() as workspace, workspace.lock("embeddings"):
            finished = site.cli("forget", "items", "ID=00003")
        assert PLANTED not in searcher.search(PLANTED)[0].text

    assert (finished.status, "waiting for another run" in finished.err) == (1, True)
    assert PLANTED not in shown(site)
    assert "not finished" in due(site)[0]
    site.read()
    assert site.files_holding(PLANTED) == due(site) == []


def test_a_forget_stopped_in_the_first_of_two_datasets_is_finished_in_both(sap, site):
    again = f'[datasets.again]\nsystem = "s4"\nservice = "{sap.path}"\nrecipe = "item"'
    site.with_items(sap, tables=again).sync("items")
    site.sync("again")
    with crash_at_upsert(after=True):
        site.cli("forget", "items", "ID=00003")
    assert len(due(site)) == 2

    site.sync("items")

    assert site.files_holding(PLANTED) == due(site) == []


def test_a_dataset_renamed_before_its_erasure_was_done_is_erased_all_the_same(sap, site):
    site.with_items(sap).sync()
    with crash_at_upsert(after=True):
        site.cli("forget", "items", "ID=00003")

    site.replace("datasets.items", "datasets.parts").read()

    assert "sap-assets drop items" in due(site)[0]
    site.index()
    assert site.files_holding(PLANTED) == due(site) == []
    result = site.replace("datasets.parts", "datasets.items").index()
    assert (result["embedded"], len(site.search("spare part"))) == (0, 4)


@pytest.mark.parametrize("commit", [0, 1])
def test_a_drop_that_is_killed_shows_and_is_finished_by_another_datasets_sync(sap, site, commit):
    site.with_items(sap).sync()
    with crash_at_commit(commit, after=True):
        site.cli("drop", "items")
    with pytest.raises(SyncDue):
        site.search(PLANTED)
    sap.delete("Items", "00003")
    site.replace("datasets.items", "datasets.parts")
    assert due(site) == ["Dropping items is not finished. Run `sap-assets drop items`."]

    site.sync()

    assert site.files_holding(PLANTED) == due(site) == []


@pytest.mark.parametrize("comes_back", [True, False])
def test_drop_erases_what_it_can_while_a_former_server_is_gone(sap, site, monkeypatch, comes_back):
    qdrant = memory_qdrant(monkeypatch)
    site.with_items(sap, tables=f'[vector]\nurl = "{qdrant.url}"').sync()
    site.with_items(sap)

    with qdrant.down():
        finished = site.cli("drop", "items")

    assert (finished.status, qdrant.url in finished.err) == (1, True)
    assert site.files_holding(PLANTED) == []
    assert qdrant.url in due(site)[0]
    if comes_back:
        site.sync()
        assert qdrant.client.get_collections().collections == []
    else:
        assert site.cli("drop", "items", "--server-gone").status == 0
    assert due(site) == []


@pytest.mark.parametrize("event", ["deleted", "blocked"])
def test_what_sap_took_away_is_gone_in_a_week_by_one_rebuild(sap, site, monkeypatch, event):
    site.with_items(sap).sync()
    start, names = time.time(), {site.status().publishing.live.name}
    if event == "deleted":
        sap.delete("Items", "00003")
    else:
        sap.update("Items", "00003", Blocked=True)

    for night in range(1, 8):
        monkeypatch.setattr(time, "time", lambda night=night: start + night * DAY)
        site.sync()
        names.add(site.status().publishing.live.name)
        assert due(site) == []

    assert site.files_holding(PLANTED) == []
    assert len(names) == 2


def test_a_deleted_record_is_gone_in_a_week_though_no_embedding_ends(sap, site, monkeypatch):
    site.with_items(sap).sync()
    start = time.time()
    sap.delete("Items", "00003")
    sap.update("Items", "00001", Name="Never embedded")

    for night in range(1, 8):
        monkeypatch.setattr(time, "time", lambda night=night: start + night * DAY)
        with crash_after_embedding(batches=0):
            site.sync()

    assert site.status().pending_step == "embeddings"
    assert site.files_holding(PLANTED) == []
    assert len(site.search("part", limit=10)) == 4


def test_deleted_records_that_have_stayed_too_long_show(sap, site, monkeypatch):
    site.with_items(sap).sync()
    sap.delete("Items", "00003")
    site.sync()

    later = time.time() + 8 * DAY
    monkeypatch.setattr(time, "time", lambda: later)

    assert "more than 7 days ago" in due(site)[0]


def test_a_weekly_dataset_does_not_leave_a_deleted_record_for_its_next_run(sap, site):
    site.with_items(sap, dataset='cron = "0 2 * * 0"').sync()
    sap.delete("Items", "00003")

    site.sync()

    assert site.files_holding(PLANTED) == []
