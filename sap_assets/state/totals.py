"""Running totals, so that a small change need not count a large table again.

A total is stored with the version of the rows that it counted, such as their last sequence. After
a crash or an erasure the rows have another version, and are counted afresh.
"""

from collections.abc import Callable
from typing import Self

import orjson
import sqlalchemy as sa

from sap_assets.state.bulk import put_rows
from sap_assets.state.queries import count_rows, is_live
from sap_assets.state.tables import progress

_PREFIX = "total:"


class Total:
    """One count of a dataset's rows. Load it under the step's lock, before the step writes."""

    def __init__(
        self,
        db: sa.Connection,
        dataset: str,
        subject: str,
        version: int | str,
        recount: Callable[[sa.Connection], int],
    ) -> None:
        self._key, self._recount = (dataset, _PREFIX + subject), recount
        mine = progress.c.dataset == dataset, progress.c.step == _PREFIX + subject
        content = db.scalar(sa.select(progress.c.content).where(*mine))
        counted, total = orjson.loads(content) if content else (None, None)
        self._before: int | None = total if counted == version else None

    @classmethod
    def of_live_rows(cls, db: sa.Connection, dataset: str, table: sa.Table, head: int) -> Self:
        """The rows that are no tombstones. `head` is the last sequence of the table's step."""
        live = is_live(table, dataset)
        return cls(db, dataset, table.name, head, lambda db: count_rows(db, table, live))

    @property
    def is_known(self) -> bool:
        return self._before is not None

    def now(self, db: sa.Connection, growth: int = 0) -> int:
        """The total, given the rows added less those deleted since it was loaded."""
        return self._recount(db) if self._before is None else self._before + growth

    def save(self, db: sa.Connection, version: int | str, growth: int) -> int:
        """Store the total for the rows' new version, and return it."""
        total = self.now(db, growth)
        content = orjson.dumps([version, total]).decode()
        put_rows(db, progress, progress.columns.keys(), [(*self._key, content)])
        return total


def forget_totals(db: sa.Connection, dataset: str) -> None:
    """Have everything counted afresh, after rows were deleted outside their step."""
    totals = progress.c.dataset == dataset, progress.c.step.startswith(_PREFIX)
    db.execute(progress.delete().where(*totals))
