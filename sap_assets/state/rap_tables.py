"""The tables of the RAP scenario."""

import sqlalchemy as sa

from sap_assets.state.tables import metadata

proposals = sa.Table(
    "rap_proposals",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("state", sa.Text, nullable=False, index=True),
    # Changed only by erasure. Its hash is in the audit trail.
    sa.Column("content", sa.Text, nullable=False),
)

# Only erasure changes a row. Each hash covers its row, the hash of the row before included.
audit = sa.Table(
    "rap_audit",
    metadata,
    sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("at", sa.Text, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("proposal", sa.Integer, index=True),
    sa.Column("content", sa.Text, nullable=False),
    sa.Column("previous", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Index("rap_audit_by_event", "event", "sequence"),
)

# One row: where the trail ends. A chain alone looks whole when its last rows are cut off.
audit_head = sa.Table(
    "rap_audit_head",
    metadata,
    sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("hash", sa.Text, nullable=False),
)

# How many passwords in a row SAP has refused, or may have refused, for an approver.
password_failures = sa.Table(
    "rap_password_failures",
    metadata,
    # A digest of the system and the user's name.
    sa.Column("account", sa.Text, primary_key=True),
    sa.Column("failures", sa.Integer, nullable=False),
)
