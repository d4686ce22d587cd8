"""Delete rows ahead of the steps that own them. Hold all of the dataset's locks."""

from collections.abc import Iterator, Sequence

import orjson
import sqlalchemy as sa

from sap_assets.state.metadata_values import replace_values
from sap_assets.state.progress import Chunking, Reading, Rendering
from sap_assets.state.tables import chunks, documents, records


def tombstone_records(db: sa.Connection, progress: Reading, record_ids: Sequence[int]) -> None:
    """Leave only a tombstone. The caller saves `progress` in the same transaction."""
    if record_ids:
        emptied = records.update().values(
            raw_key=None, content=None, content_hash=None, scope_hash=None
        )
        db.execute(
            emptied.where(records.c.id == sa.bindparam("record_id")),
            [{"record_id": i, "sequence": progress.next_sequence()} for i in record_ids],
        )


def tombstone_downstream(db: sa.Connection, name: str) -> None:
    """Delete the documents and chunks of each of the dataset's deleted records."""
    gone = sa.select(records.c.id).where(records.c.dataset == name, records.c.raw_key.is_(None))
    rendering, chunking = Rendering.load(db, name), Chunking.load(db, name)
    rendered = sa.select(documents.c.record_id).where(~documents.c.deleted)
    for record_id in db.scalars(rendered.where(documents.c.record_id.in_(gone))).all():
        emptied = documents.update().values(
            deleted=True, key_lookup=None, content=None, document_hash=None
        )
        mine = documents.c.record_id == record_id
        db.execute(emptied.where(mine).values(sequence=rendering.next_sequence()))
        replace_values(db, [record_id])
        rendering.save(db, name)
    cut = sa.select(chunks.c.record_id, chunks.c.content).where(~chunks.c.deleted)
    for record_id, content in db.execute(
        cut.where(chunks.c.ordinal == 0, chunks.c.record_id.in_(gone))
    ).all():
        # Only the first chunk's tombstone stands for the document.
        left = sa.case((chunks.c.ordinal == 0, citation_left_by(content)), else_="{}")
        emptied = chunks.update().values(
            deleted=True, text_hash=None, content_hash=None, content=left
        )
        mine = (chunks.c.record_id == record_id) & ~chunks.c.deleted
        db.execute(emptied.where(mine).values(sequence=chunking.next_sequence()))
        chunking.save(db, name)


def citation_left_by(chunk: str) -> str:
    """What `export` says of a deleted document."""
    return orjson.dumps({"citation": orjson.loads(chunk)["citation"] | {"etag": None}}).decode()


def blank_citation(dataset: str, entity_set: str) -> dict[str, object]:
    return {"dataset": dataset, "entity_set": entity_set, "key": {}, "etag": None}


def blank_tombstones(
    db: sa.Connection, dataset: str, entity_set: str, *conditions: sa.ColumnElement[bool]
) -> None:
    """Take the key out of the citation that a deleted document leaves for `export`."""
    content = orjson.dumps({"citation": blank_citation(dataset, entity_set)}).decode()
    deleted = chunks.c.dataset == dataset, chunks.c.deleted, *conditions
    db.execute(chunks.update().where(*deleted).values(content=content))


def stored_keys(
    db: sa.Connection, table: sa.Table, dataset: str
) -> Iterator[tuple[int, dict[str, str | int | bool]]]:
    """The ID and raw key of each record or rejected row."""
    query = sa.select(table.c.id, table.c.raw_key).where(
        table.c.dataset == dataset, table.c.raw_key.is_not(None)
    )
    for row_id, raw_key in db.execute(query, execution_options={"yield_per": 10_000}):
        yield row_id, orjson.loads(raw_key)


def deleted_keys(
    db: sa.Connection, dataset: str
) -> Iterator[tuple[int, dict[str, str | int | bool]]]:
    """The ID and cited key of each deleted record whose chunk still has one."""
    gone = sa.select(records.c.id).where(records.c.dataset == dataset, records.c.raw_key.is_(None))
    query = sa.select(chunks.c.record_id, chunks.c.content).where(
        chunks.c.ordinal == 0, chunks.c.record_id.in_(gone)
    )
    for record_id, content in db.execute(query, execution_options={"yield_per": 10_000}):
        if key := orjson.loads(content)["citation"]["key"]:
            yield record_id, key


def has_deletions_after(db: sa.Connection, dataset: str, sequence: int) -> bool:
    later = records.c.dataset == dataset, records.c.sequence > sequence
    return bool(db.scalar(sa.select(sa.exists().where(*later, records.c.raw_key.is_(None)))))
