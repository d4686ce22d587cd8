"""The tables of the sync. Each step writes its own and reads those of the step before.

A step numbers its writes with a rising `sequence`, and a deleted row stays as an empty tombstone.
So the next step finds its work by asking for what came after the last sequence it finished.
Rows are linked by the record's integer ID: indexes on hashes would turn a load into random I/O.
"""

import sqlalchemy as sa

from sap_assets.state.column_types import HalfVector, TemplatedJson

metadata = sa.MetaData()

# SQLite numbers rows by itself only for a column declared INTEGER, which has 64 bits there.
RowId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# What the JSON of every document has in common. A chunk has more at its end.
_DOCUMENT = (
    '{"document_id":"%s","title":"%s","text":"%s","metadata":{"document_type":"%s","recipe":"%s},'
    '"citation":{"dataset":"%s","entity_set":"%s","key":{%s},"etag":%s,"scope_hash":"%s"'
)
_CHUNK = _DOCUMENT + ',"chunk_id":"%s","ordinal":%s,"record":%s'

# The database's own random ID.
identity = sa.Table("identity", metadata, sa.Column("id", sa.Text, primary_key=True))

progress = sa.Table(
    "progress",
    metadata,
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("step", sa.Text, primary_key=True),
    sa.Column("content", sa.Text, nullable=False),
)

records = sa.Table(
    "records",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("document_id", sa.Text, nullable=False),
    # This and the rest are null in a tombstone.
    sa.Column("raw_key", sa.Text),
    sa.Column("content", sa.Text),
    sa.Column("content_hash", sa.Text),
    sa.Column("scope_hash", sa.Text),
    sa.Index("records_by_key", "dataset", "raw_key", unique=True),
    sa.Index("records_by_sequence", "dataset", "sequence"),
    sqlite_autoincrement=True,
)

# The IDs of the known records in each page of a full read, for a later run that resumes it.
seen_records = sa.Table(
    "sightings",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    sa.Column("dataset", sa.Text, nullable=False, index=True),
    sa.Column("record_ids", sa.Text, nullable=False),
)

rejects = sa.Table(
    "rejects",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("raw_key", sa.Text),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Index("rejects_by_key", "dataset", "raw_key", unique=True),
)

documents = sa.Table(
    "documents",
    metadata,
    sa.Column("record_id", RowId, primary_key=True, autoincrement=False),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("deleted", sa.Boolean, nullable=False),
    sa.Column("key_lookup", sa.Text),
    sa.Column("content", TemplatedJson(_DOCUMENT + "}")),
    sa.Column("document_hash", sa.Text),
    sa.Index("documents_by_sequence", "dataset", "sequence", "deleted"),
    sa.Index("documents_by_key", "dataset", "key_lookup"),
)

# One row for each metadata value of a live document, for conditions, order and sums.
metadata_values = sa.Table(
    "metadata_values",
    metadata,
    sa.Column("record_id", sa.BigInteger, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    # Each view of a record has all of its own rows. Without scoped children there is one view.
    sa.Column("view_number", sa.Integer, primary_key=True),
    sa.Column("ordinal", sa.Integer, primary_key=True),
    sa.Column("dataset", sa.Text, nullable=False),
    # In a form that compares byte by byte. Null for what should be a number or a date, and is not.
    sa.Column("value", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")),
    # As a hit shows it, where that is not `value`.
    sa.Column("text", sa.Text),
    sa.Column("unit", sa.Text),
    sa.Index("metadata_by_value", "dataset", "key", "value", "record_id", "view_number"),
    sqlite_with_rowid=False,
)

# All chunks of a document share one sequence, so that `export` can give them as one line.
chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("record_id", sa.BigInteger, primary_key=True),
    sa.Column("ordinal", sa.Integer, primary_key=True),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("deleted", sa.Boolean, nullable=False),
    sa.Column("document_id", sa.Text, nullable=False),
    sa.Column("text_hash", sa.Text),
    sa.Column("content_hash", sa.Text),
    # The point's payload; in a tombstone, the citation alone.
    sa.Column("content", TemplatedJson(_CHUNK + "}"), nullable=False),
    sa.Index("chunks_by_sequence", "dataset", "sequence", "deleted", "text_hash"),
)

vectors = sa.Table(
    "vectors",
    metadata,
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("text_hash", sa.Text, primary_key=True),
    sa.Column("vector", HalfVector, nullable=False),
)

# What each Qdrant collection holds. A null hash marks a write that may or may not have happened.
points = sa.Table(
    "points",
    metadata,
    sa.Column("collection", sa.Text, primary_key=True),
    sa.Column("record_id", sa.BigInteger, primary_key=True),
    sa.Column("ordinal", sa.Integer, primary_key=True),
    sa.Column("content_hash", sa.Text),
    sqlite_with_rowid=False,
)

forgotten = sa.Table(
    "forgotten",
    metadata,
    sa.Column("secret", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("request", sa.Text, primary_key=True),
    sa.Column("origin", sa.Text, primary_key=True),
    sa.Column("fields", sa.Text, nullable=False),
)

erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("content", sa.Text, nullable=False),
)

refusals = sa.Table(
    "refusals",
    metadata,
    sa.Column("system", sa.Text, primary_key=True),
    sa.Column("credential_digest", sa.Text, nullable=False),
    sa.Column("attempt", sa.Text, nullable=False),
)

drills = sa.Table(
    "drills",
    metadata,
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("closed", sa.Boolean, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
)

incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("subject", sa.Text, primary_key=True),
    # Null while all is well.
    sa.Column("cause", sa.Text),
    sa.Column("observed_at", sa.Double, nullable=False),
)

# Alerts that the webhook has not accepted yet.
outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    sa.Column("body", sa.Text, nullable=False),
)
