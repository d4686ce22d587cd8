"""Compare a Qdrant collection with our record of it."""

import math
import time
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from sap_assets.errors import SyncDue
from sap_assets.publishing.points import is_point_of, point_of
from sap_assets.state.housekeeping import housekeeping_due, record_housekeeping
from sap_assets.state.progress import Chunking, Generation, Progress, Publishing
from sap_assets.state.tables import chunks, points, vectors
from sap_assets.state.totals import Total
from sap_assets.state.vectors import has_vector
from sap_assets.state.workspace import Workspace
from sap_assets.stores.base import Collection, CollectionLost, Payload, Point
from sap_assets.stores.filter_qdrant import ROUNDED
from sap_assets.stores.kinds import open_store

# Reading every point back would cost more than the rest of a run, so each compares a few hundred,
# and the daily housekeeping a share that gets through them all in a month.
_LEAST_COMPARED = 500
_LEAST_COMPARED_DAILY = 4000
_DAYS_PER_ROUND = 30
_BATCH = 500


class Audit(NamedTuple):
    """How many points there are, how many were compared, and what was wrong, if anything."""

    points: int
    compared: int = 0
    fault: str | None = None


class _PassedAudit(Progress):
    """The last audit that found nothing wrong."""

    step = "audit"

    collection: str = ""
    points: int = 0
    compared: int = 0


def audit_collection(workspace: Workspace, since: float = math.inf) -> Audit:
    """Audit the live collection, and record a fault so that the sensor starts the repair.

    If it has passed an audit after the time `since`, return that one: opening it again is slow.
    """
    state, name = workspace.state, workspace.name
    with workspace.working_on(Publishing.step):
        with state.read() as db:
            progress, last = Publishing.load(db, name), _PassedAudit.load(db, name)
        if (live := progress.live) is None:
            raise SyncDue(f"{name} has no collection yet. Run `sap-assets sync {name}`.")
        is_recent = since <= (last.finished_at or 0) <= time.time()
        if is_recent and last.collection == live.name and not progress.rebuild_pending:
            return Audit(last.points, last.compared)
        try:
            with (
                open_store(workspace.project, live.store, state.id) as store,
                store.collection(live.name) as collection,
            ):
                result = audit(workspace, progress, live, collection, everything=False)
        except CollectionLost:
            result = Audit(0, fault="The collection is missing or cannot be read.")
        if progress.rebuild_pending and not result.fault:
            result = result._replace(fault="The collection still waits to be rebuilt.")
        progress.rebuild_pending = result.fault is not None
        with state.write() as db:
            progress.save(db, name)
    return result


def audit(
    workspace: Workspace,
    progress: Publishing,
    generation: Generation,
    collection: Collection,
    *,
    everything: bool,
) -> Audit:
    """Count all points, and compare the next share of them. Moves `progress.audited_to` on."""
    name = workspace.name
    with workspace.state.read() as db:
        is_thorough = everything or housekeeping_due(db, name, Publishing.step)
        certain, possible = count_points(db, name, generation, afresh=is_thorough)
    # An exact count visits every point, so it waits for a doubt or for the housekeeping.
    if is_thorough or not certain <= (found := collection.count(exact=False)) <= possible:
        found = collection.count()
    if not certain <= found <= possible:
        return Audit(found, fault=f"The collection has {found:,} points instead of {certain:,}.")
    daily = certain if everything else max(_LEAST_COMPARED_DAILY, certain // _DAYS_PER_ROUND)
    share = daily if is_thorough else _LEAST_COMPARED
    if share >= certain:
        progress.audited_to = 0
    compared, are_same = _compare(workspace, progress, generation, collection, share)
    if not are_same:
        return Audit(found, compared, "Points were changed or removed by something else.")
    with workspace.state.write() as db:
        if is_thorough:
            record_housekeeping(db, name, Publishing.step)
        _PassedAudit(
            collection=generation.name, points=found, compared=compared, finished_at=time.time()
        ).save(db, name)
    return Audit(found, compared)


def count_points(
    db: sa.Connection, dataset: str, generation: Generation, *, afresh: bool = False
) -> tuple[int, int]:
    """How many points the collection has by our record: without pending ones, and with them."""
    head = Chunking.load(db, dataset).head
    total = Total.of_live_rows(db, dataset, chunks, head)
    if generation.done == head and total.is_known and not afresh:
        return total.now(db), total.now(db)
    counting = sa.select(sa.func.count(points.c.content_hash), sa.func.count())
    certain, possible = db.execute(counting.where(points.c.collection == generation.name)).one()
    return certain, possible


def _compare(
    workspace: Workspace,
    progress: Publishing,
    generation: Generation,
    collection: Collection,
    share: int,
) -> tuple[int, bool]:
    """Compare the next `share` points. Returns how many it compared, and whether all were right."""
    compared, may_start_over = 0, progress.audited_to > 0
    while compared < share:
        expected, progress.audited_to = _next_points(workspace, generation, progress.audited_to)
        if not progress.audited_to:
            if not may_start_over:
                break
            may_start_over = False
        actual = collection.retrieve([point.id for point in expected]) if expected else {}
        compared += len(expected)
        if not all(_is_same(point, actual.get(point.id)) for point in expected):
            return compared, False
    return compared, True


def _next_points(
    workspace: Workspace, generation: Generation, after: int
) -> tuple[list[Point], int]:
    """The points of the records after this one, and where to go on: at 0, when there are none."""
    ahead = (
        sa.select(points.c.record_id)
        .where(points.c.collection == generation.name, points.c.record_id > after)
        .order_by(points.c.record_id)
    )
    # As joins, these would have PostgreSQL go through all points for each batch.
    written = sa.select(points.c.content_hash).where(is_point_of(generation)).scalar_subquery()
    vector = sa.select(vectors.c.vector).where(has_vector(generation.model)).scalar_subquery()
    query = sa.select(chunks.c.content, vector).where(chunks.c.content_hash == written)
    with workspace.state.read() as db:
        if not (ids := db.scalars(ahead.limit(_BATCH)).all()):
            return [], 0
        rows = db.execute(query.where(chunks.c.record_id.in_(ids))).all()
    return [point_of(content, stored, generation) for content, stored in rows if stored], ids[-1]


def _is_same(expected: Point, actual: Point | None) -> bool:
    if actual is None or _comparable(actual.payload) != _comparable(expected.payload):
        return False
    if expected.dense is None or actual.dense is None:
        return expected.dense is actual.dense
    # Qdrant normalises what it stores.
    lengths = np.linalg.norm(expected.dense) * np.linalg.norm(actual.dense)
    return bool(expected.dense @ actual.dense > 0.999 * lengths)


def _comparable(payload: Payload) -> Payload:
    """Without the numbers whose last digit Qdrant may change in reading them."""
    return payload | {ROUNDED: ROUNDED in payload}
