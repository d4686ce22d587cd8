"""Bring one Qdrant collection in line with the chunks.

A point may be written before its vector exists. It then stays recorded as pending until it has the
vector too. A write replaces all of a point, its old vector included.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa

from sap_assets.knowledge.identity import chunk_id
from sap_assets.state.bulk import put_rows
from sap_assets.state.progress import Generation, Publishing
from sap_assets.state.queries import count_rows, follow
from sap_assets.state.tables import chunks, points, vectors
from sap_assets.state.vectors import VECTOR_TYPE, has_vector
from sap_assets.state.workspace import Outcome, Workspace
from sap_assets.stores.base import Collection, Point
from sap_assets.stores.filter_qdrant import number_payload

_BATCH = 2000
_Rows = Sequence[sa.Row[*tuple[Any, ...]]]


def is_point_of(generation: Generation) -> sa.ColumnElement[bool]:
    """The condition that joins a chunk to our record of its point."""
    return sa.and_(
        points.c.collection == generation.name,
        points.c.record_id == chunks.c.record_id,
        points.c.ordinal == chunks.c.ordinal,
    )


def point_of(content: str, vector: bytes | None, generation: Generation) -> Point:
    """The point for a stored chunk and its stored vector, if it has one yet."""
    payload = orjson.loads(content)
    payload |= number_payload(payload["metadata"], generation.ranged_keys)
    dense = None if vector is None else np.frombuffer(vector, VECTOR_TYPE)
    return Point(payload["chunk_id"], dense, payload)


def count_without_vector(db: sa.Connection, generation: Generation | None) -> int:
    """How many points of a collection are found by their words alone."""
    if not (generation and generation.lacks_vectors):
        return 0
    mine = points.c.collection == generation.name
    return count_rows(db, points, mine, points.c.content_hash.is_(None))


@dataclass
class PointWriter:
    """Writes changed chunks to one collection. Hold the collection's lock.

    `generation` must be part of `progress`, which is saved after each batch.
    """

    workspace: Workspace
    progress: Publishing
    generation: Generation
    collection: Collection
    outcome: Outcome = field(default_factory=lambda: Outcome.counting("upserted", "deleted"))

    def write_whole(self) -> int:
        """Write the chunks that have a vector, and return how many still wait for one."""
        generation, waiting = self.generation, 0
        for rows, end in self._batches(_changed_chunks(generation), generation.done):
            ready = [row for row in rows if row.deleted or row.vector is not None]
            waiting += len(rows) - len(ready)
            self._write(ready)
            if not waiting:
                generation.done = end
            self._record(ready)
        generation.lacks_vectors &= waiting > 0
        return waiting

    def write_words(self) -> None:
        """Write every chunk whose text the collection lacks, with its vector if there is one."""
        generation = self.generation
        for rows, end in self._batches(_changed_chunks(generation), generation.searchable_to):
            if not generation.lacks_vectors and any(not r.deleted and not r.vector for r in rows):
                generation.lacks_vectors = generation.words_intact = True
            self._write(rows)
            generation.words_done = end
            self._record(rows)

    def add_vectors(self, *, after: int, until: int) -> None:
        """Complete the points of the chunks between two sequences that have got their vector."""
        generation = self.generation
        query = _changed_chunks(generation).where(vectors.c.vector.is_not(None))
        for rows, end in self._batches(query, max(after, generation.done), is_metered=False):
            if rows and generation.words_intact and rows[-1].sequence <= generation.words_done:
                self._write_vectors(rows)
            else:
                self._write(rows)
            self._record(rows)
            if end >= until:
                break

    def _batches(
        self, query: sa.Select[*tuple[Any, ...]], after: int, *, is_metered: bool = True
    ) -> Iterator[tuple[_Rows, int]]:
        state, name = self.workspace.state, self.workspace.name
        meter = self.workspace.meter if is_metered else None
        return follow(state, chunks, name, query, after=after, size=_BATCH, meter=meter)

    def _write(self, rows: _Rows) -> None:
        """Replace or delete the rows' points."""
        upserts = [point_of(r.content, r.vector, self.generation) for r in rows if not r.deleted]
        deletes = [chunk_id(r.document_id, r.ordinal) for r in rows if r.deleted]
        if rows:
            with self._marked(rows):
                self.collection.write(upserts, deletes)

    def _write_vectors(self, rows: _Rows) -> None:
        """Add vectors to points that hold these rows' text, at a third of the cost of a write."""
        ids = (chunk_id(row.document_id, row.ordinal) for row in rows)
        dense = (np.frombuffer(row.vector, VECTOR_TYPE) for row in rows)
        with self._marked(rows):
            self.collection.add_vectors(dict(zip(ids, dense, strict=True)))

    @contextmanager
    def _marked(self, rows: _Rows) -> Iterator[None]:
        """Record that the block is about to change these points, and that a crash may lose them."""
        generation = self.generation
        was_intact, generation.words_intact = generation.words_intact, False
        with self.workspace.state.write() as db:
            _mark_pending(db, generation, rows)
            self.progress.save(db, self.workspace.name)
        yield
        generation.words_intact = was_intact

    def _record(self, rows: _Rows) -> None:
        """Record what was written, together with the progress."""
        deletes = [row for row in rows if row.deleted]
        whole = [row for row in rows if row.vector is not None]
        with self.workspace.state.write() as db:
            _mark_done(db, self.generation, whole, deletes)
            self.progress.save(db, self.workspace.name)
        self.outcome.counts["upserted"] += len(rows) - len(deletes)
        self.outcome.counts["deleted"] += len(deletes)


def _changed_chunks(generation: Generation) -> sa.Select[*tuple[Any, ...]]:
    """The query for chunks whose point must be written or deleted, with their vectors."""
    must_go = chunks.c.deleted & points.c.record_id.is_not(None)
    must_come = ~chunks.c.deleted & chunks.c.content_hash.is_distinct_from(points.c.content_hash)
    return (
        sa.select(chunks, vectors.c.vector)
        .outerjoin(points, is_point_of(generation))
        .outerjoin(vectors, has_vector(generation.model))
        .where(must_go | must_come)
    )


def _mark_pending(db: sa.Connection, generation: Generation, rows: _Rows) -> None:
    """Record that these points are about to change.

    Without this, a crash after the write and then a revert in SAP would leave the wrong text.
    """
    pending = [(generation.name, row.record_id, row.ordinal, None) for row in rows]
    put_rows(db, points, points.columns.keys(), pending)


def _mark_done(db: sa.Connection, generation: Generation, upserts: _Rows, deletes: _Rows) -> None:
    done = [(generation.name, row.record_id, row.ordinal, row.content_hash) for row in upserts]
    put_rows(db, points, points.columns.keys(), done)
    if deletes:
        gone = points.delete().where(
            points.c.collection == generation.name,
            points.c.record_id == sa.bindparam("record"),
            points.c.ordinal == sa.bindparam("place"),
        )
        db.execute(gone, [{"record": row.record_id, "place": row.ordinal} for row in deletes])
