"""Decide a user's access from the stored grants, for an index that stays open."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from sap_assets.access.combinations import ScopeValues, StoredCombinations, permitted_condition
from sap_assets.access.grants import GrantsRead
from sap_assets.access.permitted import Access
from sap_assets.access.users import User, grants_refusal, read_user, today
from sap_assets.config import Dataset, Project
from sap_assets.errors import Forbidden
from sap_assets.state.database import State
from sap_assets.state.drills import closed_datasets
from sap_assets.stores.filters import NOTHING, Condition

_USERS_KEPT = 500


@dataclass
class _CachedUser:
    """A user, and for each dataset the combinations last checked, with the resulting condition."""

    user: User
    conditions: dict[str, tuple[frozenset[ScopeValues], Condition]] = field(default_factory=dict)
    grants_are_due: bool = False


class UserAccess:
    """Asks the database on every call what has changed, so a revocation applies at once."""

    def __init__(self, project: Project, state: State) -> None:
        self._project, self._state = project, state
        self._combinations = {d.name: StoredCombinations(d) for d in project.select()}
        self._cache: dict[tuple[str, str, str], _CachedUser] = {}

    def access(
        self, name: str, datasets: Sequence[Dataset], *, even_if_closed: bool = False
    ) -> Access:
        """What the user may see. Raises `Forbidden` for a dataset that the drill has closed."""
        conditions: dict[str, Condition] = {}
        refusals = {}
        with self._state.snapshot() as db:
            cached, closed = self._load(db, name), closed_datasets(db)
            for dataset in datasets:
                is_closed = dataset.name in closed and not even_if_closed
                if refusal := cached.user.refusal_for(dataset, is_closed=is_closed):
                    if is_closed:
                        raise Forbidden(f"{dataset.name}: {refusal}")
                    conditions[dataset.name], refusals[dataset.name] = NOTHING, refusal
                else:
                    conditions[dataset.name] = self._condition(db, cached, dataset)
        return Access(conditions, cached.user.name, refusals, cached.grants_are_due)

    def _load(self, db: sa.Connection, name: str) -> _CachedUser:
        read = GrantsRead.load(db)
        if (refusal := grants_refusal(self._project, read)) or read is None:
            return _CachedUser(User(self._project, name, refusal), grants_are_due=True)
        key = read.version, today(self._project), name
        if (cached := self._cache.get(key)) is None:
            cached = _CachedUser(read_user(self._project, db, name))
            # A new dict each time, since other threads may be reading the old one.
            kept = list(self._cache.items())[-_USERS_KEPT:]
            self._cache = {k: v for k, v in kept if k[:2] == key[:2]} | {key: cached}
        return cached

    def _condition(self, db: sa.Connection, cached: _CachedUser, dataset: Dataset) -> Condition:
        checks, keys = cached.user.checks(dataset), dataset.recipe.scope_keys
        if all(check.admits_any(key) for check in checks for key in keys):
            return permitted_condition(checks, keys, ())
        combinations = self._combinations[dataset.name].current(db)
        known = cached.conditions.get(dataset.name)
        if known is None or known[0] is not combinations:
            known = combinations, permitted_condition(checks, keys, combinations)
            cached.conditions[dataset.name] = known
        return known[1]
