"""The records that a caller may see and asks for, as SQL. Lists, counts and `get` start here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import orjson
import sqlalchemy as sa

from sap_assets.access.permitted import Access
from sap_assets.errors import SyncDue
from sap_assets.index.dataset_keys import DatasetKeys
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.scoped_children import ScopedChildren
from sap_assets.index.where import Where, parse_where
from sap_assets.knowledge.rendering import Renderer, shared_metadata
from sap_assets.state.keep_out import load_keep_out
from sap_assets.state.metadata_values import RECORD_KEY
from sap_assets.state.origins import origins_of
from sap_assets.state.progress import Reading, Rendering
from sap_assets.state.serving import require_current, unerased_records, withdrawn_records
from sap_assets.state.tables import documents, metadata_values, records
from sap_assets.stores.filter_sql import is_among, to_sql, value_test, view_test
from sap_assets.stores.filters import (
    And,
    Condition,
    Leaf,
    Not,
    OneOf,
    Or,
    Prefix,
    Within,
    all_of,
    given,
    keys_in,
    matches,
)

_Query = sa.Select[*tuple[Any, ...]]
_FIRST = metadata_values.alias("first")
# Counting further than this would cost more than a better start could save.
_MOST_COUNTED = 20_000


@dataclass(frozen=True)
class Selection:
    """The matching records of one dataset, at one moment."""

    db: sa.Connection
    keys: DatasetKeys
    condition: Condition
    rendering: Rendering
    left_out: list[int]
    # What the caller asked for, apart from their access.
    where: Condition
    children: ScopedChildren | None = None
    # The versions of views that have changed since they were rendered.
    withdrawn_views: tuple[str, ...] = ()
    # Records that changed scope since they were rendered, to one that the caller may see too.
    moved: Sequence[int] = ()

    def require_whole(self) -> None:
        """Raise `SyncDue` if a match is missing only because its changed child is not rendered."""
        if not self.children or not self.withdrawn_views:
            return
        was_match = all_of([self.condition, OneOf(RECORD_KEY, self.withdrawn_views)])
        matched = to_sql(was_match, records.c.id, self.db.dialect) & self._is_served(records.c.id)
        if self.children.has_unrendered_view(self.db, self.rendering.done, matched):
            name = self.keys.dataset.name
            raise SyncDue(
                f"{name} is being updated, and lists and totals would be incomplete. Ask again "
                f"when the sync has ended. If none is running, run `sap-assets index {name}`."
            )

    def includes(self, record_id: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        """Whether the document with this ID is among them."""
        condition = all_of([self.condition, *self._is_current()])
        return to_sql(condition, record_id, self.db.dialect) & self._is_served(record_id)

    def ids(self) -> _Query:
        """A query for their IDs."""
        query, may_repeat = self._matching_rows()
        query = query.with_only_columns(_FIRST.c.record_id)
        return query.distinct() if may_repeat or self.children else query

    def views(self) -> _Query:
        """A query for the record ID and view number of each of their views that matches."""
        query, may_repeat = self._matching_rows()
        return query.distinct() if may_repeat else query

    def documents(self, record_ids: Sequence[int]) -> list[dict[str, Any]]:
        """The documents of these selected records, as far as the caller may see them."""
        if self.children:
            visible = self.children.load(self.db, record_ids)
            return [visible[record_id].document for record_id in record_ids]
        query = sa.select(documents.c.record_id, documents.c.content)
        contents = dict(self.db.execute(query.where(documents.c.record_id.in_(record_ids))).all())
        return [orjson.loads(contents[record_id]) for record_id in record_ids]

    def documents_among(self, ids: _Query) -> list[dict[str, Any]]:
        """The documents that the caller may see of a few records, for a selection without `where`.

        Scoped children are judged as last read, so an edit of one does not hide its record.
        """
        [record_id] = ids.selected_columns
        if not self.children:
            return self.documents(self.db.scalars(ids.where(self.includes(record_id))).all())
        served = self.db.scalars(ids.where(self._is_served(record_id))).all()
        return [visible.document for visible in self.children.load(self.db, served).values()]

    def _matching_rows(self) -> tuple[_Query, bool]:
        """Start from the index entries of the most selective part, in which a view may repeat."""
        parts = _parts(self.condition)
        starts = [leaf for part in parts if (leaf := self._indexed_leaf(part))]
        start = self._most_selective(starts) if starts else None
        rest = all_of([*(part for part in parts if part != start), *self._is_current()])
        tests = view_test(rest, _FIRST, self.db.dialect), self._is_served(_FIRST.c.record_id)
        return self._entries(start).where(*tests), start is not None

    def count(self, ids: _Query) -> int:
        return self.db.execute(sa.select(sa.func.count()).select_from(ids.subquery())).scalar_one()

    def _is_current(self) -> list[Condition]:
        return [Not(OneOf(RECORD_KEY, self.withdrawn_views))] if self.withdrawn_views else []

    def _is_served(self, record_id: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        is_kept = ~is_among(record_id, self.left_out, self.db.dialect)
        if self.children:
            return is_kept
        is_current = record_id.not_in(withdrawn_records(self.keys.dataset.name, self.rendering))
        return (is_current | is_among(record_id, self.moved, self.db.dialect)) & is_kept

    def _entries(self, leaf: Leaf | None) -> _Query:
        """The views that meet the leaf, or all. A view may repeat."""
        query = sa.select(_FIRST.c.record_id, _FIRST.c.view_number).where(
            _FIRST.c.dataset == self.keys.dataset.name
        )
        if leaf is None:
            return query.where(_FIRST.c.key == RECORD_KEY)
        is_text = not self.keys.stored[leaf.key].type.has_order
        test = value_test(leaf, _FIRST, self.db.dialect, is_text=is_text)
        return query.where(_FIRST.c.key == leaf.key, test)

    def _indexed_leaf(self, part: Condition) -> Leaf | None:
        """A leaf that the index can answer, and that every record meets which meets `part`."""
        if isinstance(part, OneOf | Within | Prefix):
            return part
        if not isinstance(part, Or) or not part.parts:
            return None
        grants = [{p.key: p for p in _parts(g) if isinstance(p, OneOf)} for g in part.parts]
        shared = [key for key in grants[0] if all(key in grant for grant in grants)]
        leaves = [OneOf(key, tuple(v for g in grants for v in g[key].values)) for key in shared]
        return self._most_selective(list(leaves)) if leaves else None

    def _most_selective(self, leaves: list[Leaf]) -> Leaf:
        best, fewest = leaves[0], _MOST_COUNTED
        for leaf in leaves if len(leaves) > 1 else ():
            if (count := self.count(self._entries(leaf).limit(fewest))) < fewest:
                best, fewest = leaf, count
        return best


@contextmanager
def select_records(
    index: OpenIndex, access: Access, name: str, where: Where | None = None
) -> Iterator[Selection]:
    """Open a snapshot of the dataset's documents. Raises `SyncDue` if they may not be served."""
    dataset = index.project.dataset(name)
    kept_out = load_keep_out(index.state, index.project.data_dir).of(origins_of(dataset))
    with index.state.snapshot() as db:
        rendering = Rendering.load(db, name)
        require_current(db, name, index.fingerprints[name], rendering.epoch)
        keys = DatasetKeys(dataset, rendering.keys)
        asked = parse_where(keys, where)
        condition = given(access.condition(name, asked), shared_metadata(dataset))
        for key in keys_in(condition):
            keys.get(key, "filters")
        forgotten = unerased_records(db, name, kept_out)
        selection = Selection(db, keys, condition, rendering, forgotten, asked)
        if children := ScopedChildren.of(db, dataset, access.condition(name)):
            yield _with_children(selection, children)
        else:
            yield replace(selection, moved=_still_permitted(selection, access.condition(name)))


def _still_permitted(selection: Selection, permitted: Condition) -> list[int]:
    """The IDs of the records that changed scope since they were rendered, and stay permitted."""
    db, dataset = selection.db, selection.keys.dataset
    was_rendered = sa.exists().where(metadata_values.c.record_id == records.c.id)
    moved = withdrawn_records(dataset.name, selection.rendering).add_columns(records.c.content)
    moved = moved.where(records.c.content.is_not(None), was_rendered)
    if db.execute(moved.limit(1)).first() is None:
        return []
    reading = Reading.load(db, dataset.name)
    renderer = Renderer(dataset, reading.paths, reading.labels)
    return [
        record_id
        for record_id, content in db.execute(moved, execution_options={"yield_per": 1000})
        if matches(permitted, renderer.metadata(orjson.loads(content)[1]))
    ]


def _with_children(selection: Selection, children: ScopedChildren) -> Selection:
    db, rendering, dataset = selection.db, selection.rendering, selection.keys.dataset
    if rendering.has_views:
        withdrawn = children.withdrawn_views(db, rendering.done)
        return replace(selection, children=children, withdrawn_views=withdrawn)
    # The stored values still merge all children. So the records decide on access, and no
    # child's key can be used.
    own = {name: key for name, key in rendering.keys.items() if name not in children.keys}
    keys, asked = DatasetKeys(dataset, own), given(selection.where, shared_metadata(dataset))
    for key in keys_in(asked):
        keys.get(key, "where")
    left_out = selection.left_out + children.hidden_records(db)
    return replace(selection, keys=keys, condition=asked, left_out=left_out, children=children)


def _parts(condition: Condition) -> list[Condition]:
    """The conditions that this one joins by *and*."""
    if isinstance(condition, And):
        return [inner for part in condition.parts for inner in _parts(part)]
    return [condition]
