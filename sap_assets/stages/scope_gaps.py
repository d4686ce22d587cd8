"""Count the documents that lack a scope value, which no ordinary value of a filter can grant."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import sqlalchemy as sa

from sap_assets.state.progress import Rendering
from sap_assets.state.tables import metadata_values
from sap_assets.state.totals import Total
from sap_assets.state.workspace import Outcome, Workspace

_Keys = tuple[str, ...]


class ScopeGaps:
    """Running totals of the documents that have each scope key, and that have them all."""

    def __init__(self, db: sa.Connection, workspace: Workspace, progress: Rendering) -> None:
        self._dataset, self._keys = workspace.name, tuple(workspace.dataset.recipe.scope_keys)
        self._progress = progress
        self._growth: Counter[_Keys] = Counter()
        self._totals = {
            keys: Total(
                db, self._dataset, f"scoped:{keys}", self._version, partial(self._count, keys)
            )
            for keys in {*((key,) for key in self._keys), self._keys} - {()}
        }

    @contextmanager
    def tracking(self, db: sa.Connection, record_ids: Sequence[int]) -> Iterator[None]:
        """Follow what the block does to the metadata values of these records."""
        known = [keys for keys, total in self._totals.items() if total.is_known]
        self._growth.subtract({keys: self._count(keys, db, record_ids) for keys in known})
        yield
        self._growth.update({keys: self._count(keys, db, record_ids) for keys in known})

    def report(self, db: sa.Connection, outcome: Outcome) -> None:
        """Save the totals, and add a count and a notice to the outcome if a value is lacking."""
        lacking = {
            keys: outcome.total - total.save(db, self._version, self._growth[keys])
            for keys, total in self._totals.items()
        }
        if count := lacking.get(self._keys):
            names = " or ".join(key for key in self._keys if lacking[key,])
            outcome.counts["without_scope_value"] = count
            outcome.notices.append(
                f"{count:,} of {outcome.total:,} records have no value for {names}. They are shown "
                "only under BLANK or ANY, a grant of * or of the blank, or open_if_blank."
            )

    @property
    def _version(self) -> str:
        return f"{self._progress.settings} {self._progress.done} {self._progress.head}"

    def _count(self, keys: _Keys, db: sa.Connection, among: Sequence[int] | None = None) -> int:
        """How many records have a value for each of the keys."""
        row = metadata_values.c
        mine = row.dataset == self._dataset if among is None else row.record_id.in_(among)
        having = [sa.select(row.record_id).where(mine, row.key == key).distinct() for key in keys]
        ids = sa.intersect(*having).subquery()
        return db.execute(sa.select(sa.func.count()).select_from(ids)).scalar_one()
