"""Delete a dataset's forgotten records from every table. Hold all of the dataset's locks."""

from typing import NamedTuple, Self

import sqlalchemy as sa

from sap_assets.state.keep_out import KeptOut
from sap_assets.state.progress import Reading
from sap_assets.state.queries import in_batches
from sap_assets.state.tables import chunks, records, rejects
from sap_assets.state.tombstones import (
    blank_tombstones,
    deleted_keys,
    stored_keys,
    tombstone_downstream,
    tombstone_records,
)
from sap_assets.state.totals import forget_totals
from sap_assets.state.vectors import collect_vectors


class ForgottenRows(NamedTuple):
    """The IDs of forgotten rows: live records, rows set aside, and records that SAP deleted."""

    held: tuple[int, ...] = ()
    rejected: tuple[int, ...] = ()
    deleted: tuple[int, ...] = ()

    @classmethod
    def find(cls, db: sa.Connection, dataset: str, kept_out: KeptOut) -> Self:
        return cls(
            tuple(row for row, key in stored_keys(db, records, dataset) if key in kept_out),
            tuple(row for row, key in stored_keys(db, rejects, dataset) if key in kept_out),
            tuple(row for row, key in deleted_keys(db, dataset) if key in kept_out),
        )

    def delete(self, db: sa.Connection, dataset: str, entity_set: str, reading: Reading) -> None:
        """Delete these rows and all text of deleted records. The caller saves `reading`."""
        tombstone_records(db, reading, self.held)
        if reading.rows_not_stored is not None:
            reading.rows_not_stored += len(self.held)
        if reading.full_read:
            reading.full_read.bookmark = None  # It names the last key that was read.
        for batch in in_batches(self.rejected):
            db.execute(rejects.delete().where(rejects.c.id.in_(batch)))
        tombstone_downstream(db, dataset)
        for batch in in_batches(self.held + self.deleted):
            blank_tombstones(db, dataset, entity_set, chunks.c.record_id.in_(batch))
        collect_vectors(db, dataset)
        forget_totals(db, dataset)
