"""Turn a state database of today back into the first schema, to have it migrated again."""

import sqlalchemy as sa

from sap_assets.state.tables import chunks, documents, vectors

_TABLES = (
    "identity progress records sightings rejects documents chunks vectors points forgotten "
    "refusals incidents outbox sap_assets_version rap_audit rap_audit_head rap_proposals"
)


def downgrade(db):
    for column in (documents.c.content, chunks.c.content, vectors.c.vector):
        in_full = sa.bindparam("in_full", type_=column.type.impl_instance)
        key = list(column.table.primary_key)
        for value, *place in db.execute(sa.select(column, *key)).all():
            update = column.table.update().where(sa.tuple_(*key) == tuple(place))
            db.execute(update.values({column: in_full}), {"in_full": value})
    for table in sa.inspect(db).get_table_names():
        if table not in _TABLES.split():
            db.exec_driver_sql(f"DROP TABLE {table}")
    db.exec_driver_sql("ALTER TABLE documents RENAME COLUMN document_hash TO content_hash")
    db.exec_driver_sql("UPDATE sap_assets_version SET version_num = '0001'")
    # Format 1 rendered its documents without types, and so under another fingerprint.
    db.exec_driver_sql(
        """UPDATE progress SET content = replace(content, '"settings":"', '"settings":"1') """
        "WHERE step = 'documents'"
    )
