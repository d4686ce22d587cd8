"""From version 0.1 to 0.2: metadata values, keep-out entries that can be lifted, and new tables.

Documents, chunks and vectors are not rewritten, since `column_types` reads their earlier form.
"""

import hashlib
import json
import re
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


_NUMBER_OR_DATE = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?|[0-9]{4}-[0-9]{2}([-T:.0-9]*Z?)")
_DOCUMENTS = sa.text(
    "SELECT record_id, dataset, content FROM documents "
    "WHERE record_id > :after AND content IS NOT NULL ORDER BY record_id LIMIT 1000"
)


def upgrade() -> None:
    # A step of version 0.1 that still runs must fail, or its documents would lack their values.
    op.execute("ALTER TABLE documents RENAME COLUMN content_hash TO document_hash")
    _add_metadata_values()
    _widen_keep_out_entries()
    _add_empty_tables()


def _widen_keep_out_entries() -> None:
    earlier = op.get_bind().exec_driver_sql("SELECT secret, digest FROM forgotten").all()
    op.drop_table("forgotten")
    forgotten = op.create_table(
        "forgotten",
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("fields", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("secret", "digest", "kind", "request", "origin"),
    )
    unknown = {"kind": "format_1", "request": "", "origin": "", "fields": ""}
    op.bulk_insert(forgotten, [{"secret": s, "digest": d, **unknown} for s, d in earlier])


def _add_empty_tables() -> None:
    op.create_table(
        "drills",
        sa.Column("dataset", sa.Text(), primary_key=True),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
    )
    op.create_table(
        "erasures",
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("dataset", "kind"),
    )
    op.create_table(
        "rap_password_failures",
        sa.Column("account", sa.Text(), primary_key=True),
        sa.Column("failures", sa.Integer(), nullable=False),
    )
    for table, key in (
        ("grant_reads", sa.Column("version", sa.Text(), primary_key=True)),
        ("grant_users", sa.Column("name", sa.Text(), primary_key=True)),
        (
            "grant_authorizations",
            sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        ),
    ):
        op.create_table(table, key, sa.Column("content", sa.Text(), nullable=False))


def _add_metadata_values() -> None:
    """Copy each document's metadata as text, so that lists and counts work before the next sync."""
    table = op.create_table(
        "metadata_values",
        sa.Column("record_id", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("view_number", sa.Integer(), nullable=False),
        sa.Column("ordinal", sa.Integer(), nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("value", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")),
        sa.Column("text", sa.Text()),
        sa.Column("unit", sa.Text()),
        sa.PrimaryKeyConstraint("record_id", "key", "view_number", "ordinal"),
        sqlite_with_rowid=False,
    )
    db, after = op.get_bind(), 0
    kinds: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    while documents := db.execute(_DOCUMENTS, {"after": after}).all():
        rows = [row for document in documents for row in _value_rows(*document)]
        for row in rows:
            kinds[row["dataset"]][row["key"]].add(_apparent_kind(row["value"]))
        db.execute(table.insert().values(view_number=0), rows)
        after = documents[-1].record_id
    op.create_index(
        "metadata_by_value", table.name, ["dataset", "key", "value", "record_id", "view_number"]
    )
    if after and db.dialect.name == "postgresql":
        op.execute("ANALYZE metadata_values")
    _record_keys(db, kinds)


def _value_rows(record_id: int, dataset: str, content: str) -> list[dict[str, Any]]:
    document, rows = json.loads(content), []
    for key, held in (document["metadata"] | {"": document["scope_hash"]}).items():
        if key in ("document_type", "recipe"):
            continue
        for ordinal, text in enumerate(held if isinstance(held, list) else [held]):
            row = {"record_id": record_id, "key": key, "ordinal": ordinal, "dataset": dataset}
            if len(text) > 200:
                digest = hashlib.sha256(text.encode()).hexdigest()[:32]
                rows.append(row | {"value": text[:200] + digest, "text": text})
            else:
                rows.append(row | {"value": text, "text": None})
    return rows


def _apparent_kind(text: str) -> str:
    return "digits" if text.isdigit() else "unknown" if _NUMBER_OR_DATE.fullmatch(text) else "text"


def _record_keys(db: sa.Connection, kinds: dict[str, dict[str, set[str]]]) -> None:
    """Note each dataset's keys in the progress of its documents, with what they seem to hold."""
    rows = db.exec_driver_sql(
        "SELECT dataset, step, content FROM progress WHERE step IN ('documents', 'collection')"
    )
    progress = {(dataset, step): json.loads(content) for dataset, step, content in rows}
    update = sa.text(
        "UPDATE progress SET content = :content WHERE dataset = :name AND step = :step"
    )
    for name, step in (place for place in progress if place[1] == "documents"):
        live = progress.get((name, "collection"), {}).get("live") or {}
        keys = {}
        for key in {*kinds[name], *live.get("indexed_keys", ())} - {"", "document_type", "recipe"}:
            kind = next((k for k in ("unknown", "text") if k in kinds[name][key]), "digits")
            keys[key] = {"type": {"kind": kind}}
        content = json.dumps(progress[name, step] | {"keys": keys})
        db.execute(update, {"content": content, "name": name, "step": step})
