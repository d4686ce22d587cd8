"""The datasets of one search, each with its live collection and the condition on its records."""

from dataclasses import dataclass, replace

import sqlalchemy as sa

from sap_assets.access.permitted import Access
from sap_assets.config import Dataset
from sap_assets.errors import BadRequest, SyncDue, suggest
from sap_assets.index.dataset_keys import DatasetKeys
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.scoped_children import ScopedChildren
from sap_assets.index.where import Where, named_keys, parse_where
from sap_assets.knowledge.rendering import shared_metadata
from sap_assets.state.progress import Generation, Publishing, Rendering
from sap_assets.state.tables import metadata_values
from sap_assets.stores.base import Collection
from sap_assets.stores.filter_sql import text_of, value_test
from sap_assets.stores.filters import (
    EVERYTHING,
    NOTHING,
    And,
    Condition,
    Not,
    Or,
    Prefix,
    Within,
    all_of,
    any_of,
    given,
    keys_in,
    leaves_of,
)

# With more, Qdrant ranks without the prefix, and retrieval goes deeper until the limit is met.
_MOST_PREFIXED_VALUES = 10_000


@dataclass(frozen=True, eq=False)
class Target:
    """A dataset to search. `condition` joins the caller's access with what they ask for.

    While points merge scoped children it may admit more, and `view_condition` decides.
    """

    dataset: str
    collection: Collection
    collection_name: str
    model: str
    condition: Condition
    view_condition: Condition
    children: ScopedChildren | None = None
    lacks_vectors: bool = False


def open_targets(index: OpenIndex, access: Access, where: Where | None) -> list[Target]:
    """A target for each dataset in which a record could match. Raises if one needs a sync."""
    _refuse_unknown_keys(index, access, where)
    targets = []
    for name, live in index.live_generations(access.datasets).items():
        dataset = index.project.dataset(name)
        with index.state.read() as db:
            children = ScopedChildren.of(db, dataset, access.condition(name))
            merged = children.keys if children and not Publishing.load(db, name).has_views else ()
        asked = access.condition(name, _narrowing(index, dataset, live, where))
        condition = given(asked, shared_metadata(dataset))
        for key in keys_in(condition) - {*live.indexed_keys}:
            raise SyncDue(f"{name} cannot filter on '{key}' yet. Run `sap-assets sync {name}`.")
        if condition != NOTHING:
            collection = index.collection(name, live)
            wide = _without_negations(condition, set(merged)) if merged else condition
            targets.append(
                Target(
                    name,
                    collection,
                    live.name,
                    live.model,
                    wide,
                    condition,
                    children,
                    live.lacks_vectors,
                )
            )
    return targets


def _refuse_unknown_keys(index: OpenIndex, access: Access, where: Where | None) -> None:
    recipes = (index.project.dataset(name).recipe for name in access.datasets)
    known = {key for recipe in recipes for key in recipe.filter_keys}
    for key in named_keys(where):
        if known and key not in known:
            raise BadRequest(
                f"where: there is no metadata key {str(key)!r} in {', '.join(access.datasets)}. "
                + suggest(str(key), known)
            )


def _narrowing(
    index: OpenIndex, dataset: Dataset, live: Generation, where: Where | None
) -> Condition:
    """`where` for one dataset. No record meets a condition on a key that its dataset lacks."""
    if not where:
        return EVERYTHING
    if not where.keys() <= set(dataset.recipe.filter_keys):
        return NOTHING
    with index.state.read() as db:
        rendering = Rendering.load(db, dataset.name)
        keys = DatasetKeys(dataset, rendering.keys)
        condition = given(parse_where(keys, where), shared_metadata(dataset))
        for leaf in leaves_of(condition):
            if isinstance(leaf, Within) and live.ranged_keys.get(leaf.key) != leaf.type:
                raise keys.sync_due(leaf.key)
        return _with_prefixed_values(db, dataset.name, condition)


def _without_negations(condition: Condition, keys: set[str]) -> Condition:
    """Widen a condition for points that merge all children, so that none rules its record out."""
    if isinstance(condition, And | Or):
        join = all_of if isinstance(condition, And) else any_of
        return join(_without_negations(part, keys) for part in condition.parts)
    return EVERYTHING if isinstance(condition, Not) and keys_in(condition) & keys else condition


def _with_prefixed_values(db: sa.Connection, dataset: str, condition: Condition) -> Condition:
    """Give each prefix the stored values that start with it, unless they are too many."""
    if isinstance(condition, And):
        return And(tuple(_with_prefixed_values(db, dataset, part) for part in condition.parts))
    if not isinstance(condition, Prefix):
        return condition
    query = sa.select(text_of(metadata_values)).where(
        metadata_values.c.dataset == dataset,
        metadata_values.c.key == condition.key,
        value_test(condition, metadata_values, db.dialect),
    )
    values = tuple(db.scalars(query.distinct().limit(_MOST_PREFIXED_VALUES)))
    return replace(condition, values=values) if len(values) < _MOST_PREFIXED_VALUES else condition
