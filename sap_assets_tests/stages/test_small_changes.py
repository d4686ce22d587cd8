"""A small change costs the same at any size, and what it leaves undone is done within a day."""

import time
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import sqlalchemy as sa

from sap_assets.connections.sign_in import signed_in
from sap_assets.embedding.embedder import Embedder
from sap_assets.operations.steps import steps_of
from sap_assets.publishing import audit
from sap_assets.stages.reading.reader import read_source
from sap_assets.state.queries import count_rows
from sap_assets.state.refusals import Attempt
from sap_assets.state.tables import vectors
from sap_assets.stores.base import Point
from sap_assets.stores.edge import EdgeCollection
from sap_assets.stores.filters import EVERYTHING
from sap_assets_tests.support.crashes import crash_at_commit
from sap_assets_tests.support.project import ITEM_RECIPE, Site
from sap_assets_tests.support.standin import ITEMS, items, standin

SCOPED = ITEM_RECIPE + 'metadata = [{ source = "Plant", key = "plant", scope = true }]'


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    """Made-up vectors, and audits that are small beside a few hundred rows."""
    chance = np.random.default_rng(0)
    monkeypatch.setattr(Embedder, "embed", lambda _, texts: chance.random((len(texts), 384), "f4"))
    monkeypatch.setattr(audit, "_BATCH", 10)
    monkeypatch.setattr(audit, "_LEAST_COMPARED", 10)


@contextmanager
def loaded(folder, rows):
    with standin(ITEMS, tracking="delta") as sap:
        sap.load("Items", items(rows))
        site = Site(folder).with_items(sap, recipe=SCOPED)
        site.sync()
        site.sync()
        yield sap, site


@contextmanager
def counting_work():
    """Count the state database's steps, and what is asked of the store."""
    work = Counter()

    def count_steps(db):
        if db.engine.url.database.endswith("state.db"):
            db.connection.set_progress_handler(lambda: work.update(steps=10), 10)

    def counted(name, amount):
        method = getattr(EdgeCollection, name)

        def call(*arguments, **options):
            work[name] += amount(*arguments[1:], **options)
            return method(*arguments, **options)

        return mock.patch.object(EdgeCollection, name, call)

    sa.event.listen(sa.Engine, "engine_connect", count_steps)
    try:
        with (
            counted("_open_shard", lambda: 1),
            counted("count", lambda exact=True: int(exact)),
            counted("retrieve", len),
        ):
            yield work
    finally:
        sa.event.remove(sa.Engine, "engine_connect", count_steps)


def stored_vectors(site):
    with site.workspace() as workspace, workspace.state.read() as db:
        return count_rows(db, vectors)


def a_day_later():
    return mock.patch("time.time", lambda now=time.time: now() + 24 * 3600)


def test_a_small_sync_does_the_same_work_at_five_times_the_rows(tmp_path):
    def work_at(rows):
        with loaded(tmp_path / str(rows), rows) as (sap, site):
            sap.update("Items", "00200", Name="Renamed", Plant=None)
            sap.delete("Items", "00201")
            sap.insert("Items", ID="99999", Name="New", Plant="1000")
            with counting_work() as work:
                result = site.cli("sync", "--json").json["datasets"]["items"]
        assert (result["documents"], result["without_scope_value"]) == (rows, 1)
        return work

    small, large = work_at(400), work_at(2000)

    # A single scan would take at least two steps for each further row.
    assert 0 < large.pop("steps") < small.pop("steps") + 1600
    assert large == small == {"_open_shard": 1, "count": 0, "retrieve": 10}


def test_unused_vectors_go_within_a_day_or_with_a_full_read_or_an_erasure(tmp_path):
    with loaded(tmp_path, 600) as (sap, site):

        def after_a_change(name, **options):
            sap.update("Items", "00001", Name=name)
            site.sync(**options)
            return stored_vectors(site)

        assert after_a_change("First") == 601
        assert after_a_change("Second", force_full=True) == 600
        assert after_a_change("Third") == 601
        assert site.cli("forget", "items", "ID=00002").status == 0
        assert stored_vectors(site) == 599
        assert after_a_change("Fourth") == 600
        with a_day_later():
            site.index()
        assert stored_vectors(site) == 599


def test_a_missing_point_is_noticed_at_once_and_a_changed_one_within_a_day(tmp_path):
    with loaded(tmp_path, 300) as (_, site):
        last = site.payloads()[-1]["chunk_id"]
        with site.collection() as collection:
            point = collection.retrieve([last])[last]
            collection.write([Point(last, -point.dense, point.payload)], [])
        assert not site.index()["repaired"]
        with a_day_later():
            assert site.index()["repaired"]

        site.index()
        with site.collection() as collection:
            collection.write([], [last])
        assert site.index()["repaired"]


def test_the_check_reports_only_an_audit_from_its_own_run(tmp_path):
    with loaded(tmp_path, 30) as (_, site), site.workspace() as workspace:
        with site.collection() as collection:
            collection.write([], [collection.nearest(np.ones(384, "f4"), EVERYTHING, 1)[0].id])

        assert audit.audit_collection(workspace, since=time.time()).fault


def test_totals_are_exact_after_a_crash_at_any_commit(tmp_path):
    with loaded(tmp_path, 30) as (sap, site):
        for commit in range(14):
            sap.insert("Items", ID=f"9{commit:04}", Name=f"New {commit}")
            with crash_at_commit(commit, after=True):
                site.sync()
            with site.workspace() as workspace:
                read = read_source(workspace, signed_in(workspace, Attempt()))
                outcomes = [step.run(workspace) for step in later_steps(workspace)]

            assert {outcome.total for outcome in (read, *outcomes)} == {31 + commit}
            assert outcomes[0].counts["without_scope_value"] == 1 + commit


def later_steps(workspace):
    return [s for s in steps_of(workspace.project, workspace.dataset)[1:] if s.name != "keywords"]
