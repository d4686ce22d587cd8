"""Turn a state database of today back into the first schema, to have it migrated again."""

import sqlalchemy as sa

_TABLES = (
    "identity progress records sightings rejects documents chunks vectors points forgotten "
    "refusals incidents outbox sap_assets_version rap_audit rap_audit_head rap_proposals"
)


def downgrade(db):
    for table in sa.inspect(db).get_table_names():
        if table not in _TABLES.split():
            db.exec_driver_sql(f"DROP TABLE {table}")
    db.exec_driver_sql("UPDATE sap_assets_version SET version_num = '0001'")
    # Format 1 rendered its documents without types, and so under another fingerprint.
    db.exec_driver_sql(
        """UPDATE progress SET content = replace(content, '"settings":"', '"settings":"1') """
        "WHERE step = 'documents'"
    )
