"""Show a record that has scoped children as far as one caller may see it.

This works from the record as last read, so a child that moved or went is withdrawn at once.
"""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

import orjson
import sqlalchemy as sa

from sap_assets.config import Dataset
from sap_assets.knowledge.rendering import Renderer
from sap_assets.knowledge.views import View
from sap_assets.state.metadata_values import RECORD_KEY
from sap_assets.state.progress import Reading
from sap_assets.state.tables import metadata_values, records
from sap_assets.stores.filters import Condition, matches

_RECORDS = sa.select(records.c.id, records.c.document_id, records.c.content)
_STREAMED = {"yield_per": 1000}


class Visible(NamedTuple):
    """A document with the permitted children alone, and each permitted view's metadata."""

    document: dict[str, Any]
    metadata_by_version: dict[str, dict[str, Any]]


class ScopedChildren:
    """One dataset's records under one caller's access."""

    def __init__(self, dataset: Dataset, renderer: Renderer, permitted: Condition) -> None:
        self._name, self._renderer, self._permitted = dataset.name, renderer, permitted

    @classmethod
    def of(cls, db: sa.Connection, dataset: Dataset, permitted: Condition) -> Self | None:
        """None for a dataset that has no scope under a path."""
        if not any(entry.scope and "/" in entry.source for entry in dataset.recipe.metadata):
            return None
        reading = Reading.load(db, dataset.name)
        renderer = Renderer(dataset, reading.paths, reading.labels)
        return cls(dataset, renderer, permitted) if renderer.scoped else None

    @property
    def keys(self) -> set[str]:
        """The metadata keys whose values come from scoped children."""
        return self._renderer.child_keys

    def load(self, db: sa.Connection, record_ids: Collection[int]) -> dict[int, Visible]:
        """Those of the records of which the caller may see something."""
        found = {}
        for record_id, document_id, content in db.execute(
            _RECORDS.where(records.c.id.in_(record_ids))
        ):
            if views := self._permitted_views(document_id, content):
                key, fields, etag = orjson.loads(content)
                places = {place for view, _ in views for place in view.places}
                kept = self._renderer.scoped.keep(fields, places)
                document = {"document_id": document_id, **self._renderer.render(key, kept, etag)}
                found[record_id] = Visible(document, {v.version: held for v, held in views})
        return found

    def withdrawn_views(self, db: sa.Connection, rendered_to: int) -> tuple[str, ...]:
        """The versions of the rendered views that a later read has changed or removed."""
        changed = records.c.dataset == self._name, records.c.sequence > rendered_to
        current = {
            view.version
            for _, *record in db.execute(_RECORDS.where(*changed), execution_options=_STREAMED)
            for view, _ in self._permitted_views(*record)
        }
        row, ids = metadata_values.c, sa.select(records.c.id).where(*changed)
        rendered = sa.select(row.text).where(row.record_id.in_(ids), row.key == RECORD_KEY)
        return tuple(version for version in db.scalars(rendered) if version not in current)

    def has_unrendered_view(
        self, db: sa.Connection, rendered_to: int, among: sa.ColumnElement[bool]
    ) -> bool:
        """Whether a later read gave one of these records a new or changed permitted view."""
        changed = records.c.dataset == self._name, records.c.sequence > rendered_to, among
        row, ids = metadata_values.c, sa.select(records.c.id).where(*changed)
        versions = sa.select(row.text).where(row.record_id.in_(ids), row.key == RECORD_KEY)
        rendered = set(db.scalars(versions))
        with db.execute(_RECORDS.where(*changed), execution_options=_STREAMED) as rows:
            views = (view for _, *record in rows for view, _ in self._permitted_views(*record))
            return any(view.version not in rendered for view in views)

    def hidden_records(self, db: sa.Connection) -> list[int]:
        """The IDs of the records with no permitted view. This reads the whole dataset."""
        rows = db.execute(
            _RECORDS.where(records.c.dataset == self._name), execution_options=_STREAMED
        )
        return [record_id for record_id, *record in rows if not self._permitted_views(*record)]

    def _permitted_views(
        self, document_id: str, content: str | None
    ) -> list[tuple[View, dict[str, Any]]]:
        if content is None:
            return []
        views = self._renderer.scoped.views(document_id, orjson.loads(content)[1])
        described = ((view, self._renderer.metadata(view.fields)) for view in views)
        return [(view, held) for view, held in described if matches(self._permitted, held)]
