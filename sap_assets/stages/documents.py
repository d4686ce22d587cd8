"""The `documents` asset: render each record that changed."""

from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from sap_assets.config import Dataset
from sap_assets.config.fingerprints import fingerprint
from sap_assets.erasure.job import erase_first
from sap_assets.errors import SyncDue
from sap_assets.knowledge.identity import digest, key_lookup, key_text
from sap_assets.knowledge.rendering import Renderer
from sap_assets.knowledge.typed_metadata import MetadataKey, ValueLister, metadata_keys
from sap_assets.knowledge.views import ScopedPaths
from sap_assets.stages.scope_gaps import ScopeGaps
from sap_assets.state.bulk import put_rows
from sap_assets.state.metadata_values import replace_values, rows_of
from sap_assets.state.progress import Reading, Rendering
from sap_assets.state.queries import follow
from sap_assets.state.tables import documents, records
from sap_assets.state.totals import Total
from sap_assets.state.workspace import Outcome, Workspace

_COLUMNS = "record_id", "dataset", "sequence", "deleted", "key_lookup", "content", "document_hash"
_RECORDS = sa.select(
    records.c.id,
    records.c.document_id,
    records.c.content,
    records.c.scope_hash,
    documents.c.document_hash,
).outerjoin(documents, documents.c.record_id == records.c.id)


def render_documents(workspace: Workspace) -> Outcome:
    """Render the records that changed since the last run, and store their documents."""
    state, name = workspace.state, workspace.name
    outcome = Outcome.counting("added", "changed", "deleted")
    erase_first(workspace)
    with workspace.working_on(Rendering.step):
        with state.read() as db:
            reading, progress = Reading.load(db, name), Rendering.load(db, name)
        _require_readable(workspace, reading)
        renderer = Renderer(workspace.dataset, reading.paths, reading.labels)
        keys, settings = _keys_and_settings(workspace.dataset, reading, progress)
        lister = ValueLister(workspace.dataset, reading.paths, keys)
        progress.adopt(settings)
        with state.read() as db:
            total = Total.of_live_rows(db, name, documents, progress.head)
            gaps = ScopeGaps(db, workspace, progress)
        # A key that is new or has changed is served only once every document has it.
        progress.keys = {name: key for name, key in progress.keys.items() if keys.get(name) == key}
        for rows, end in follow(
            state, records, name, _RECORDS, after=progress.done, meter=workspace.meter
        ):
            progress.done = end
            written = _render(name, rows, renderer, progress, outcome)
            values = _values(name, rows, lister, renderer.scoped)
            with state.write() as db, gaps.tracking(db, [row.id for row in rows]):
                put_rows(db, documents, _COLUMNS, written)
                replace_values(db, [row.id for row in rows if row.document_hash], values)
                progress.save(db, name)
        progress.keys, progress.has_views = keys, bool(renderer.scoped)
        with state.write() as db:
            progress.finish(db, name, reading)
            outcome.total = total.save(db, progress.head, outcome.growth)
            gaps.report(db, outcome)
    outcome.version = str(progress.head)
    return outcome


def is_pending(workspace: Workspace) -> bool:
    """Whether records or the recipe changed since the last rendering."""
    with workspace.state.read() as db:
        reading, progress = Reading.load(db, workspace.name), Rendering.load(db, workspace.name)
    keys, settings = _keys_and_settings(workspace.dataset, reading, progress)
    return progress.is_behind(reading, settings) or progress.keys != keys


def wording_of(dataset: Dataset, labels: dict[str, str]) -> str:
    """A fingerprint of the settings that decide a document's text."""
    return fingerprint(dataset.settings.recipe, dataset.recipe, labels)


def _keys_and_settings(
    dataset: Dataset, reading: Reading, progress: Rendering
) -> tuple[dict[str, MetadataKey], str]:
    """The metadata keys to store, and a fingerprint of them and of the wording."""
    keys = metadata_keys(dataset, reading.types, progress.keys)
    # Keys that format 1 stored leave its fingerprint as it was.
    typed = {name: key for name, key in keys.items() if key.settings}
    settings = wording_of(dataset, reading.labels) + (fingerprint(typed) if typed else "")
    has_views = any(
        m.scope and len(reading.paths.get(m.source, ())) > 1 for m in dataset.recipe.metadata
    )
    return keys, settings + " views" * has_views


def _require_readable(workspace: Workspace, reading: Reading) -> None:
    """Raise unless the stored records were read under settings that still fit."""
    stored, current, name = reading.fingerprints, workspace.fingerprints, workspace.name
    if stored is None:
        raise SyncDue(f"{name} has no records yet. Run `sap-assets sync {name}`.")
    if current.narrows(stored) or current.fields != stored.fields:
        raise SyncDue(
            f"{name}: the settings changed in a way that needs SAP's rows again. "
            f"Run `sap-assets sync {name}`."
        )


def _render(
    dataset: str,
    rows: Sequence[Sequence[Any]],
    renderer: Renderer,
    progress: Rendering,
    outcome: Outcome,
) -> list[tuple[Any, ...]]:
    """The rows to write: each document that differs, and a tombstone for each deleted one."""
    written = []
    for record_id, document_id, record, scope_hash, stored_hash in rows:
        if record is None:
            if stored_hash is not None:
                written.append(_tombstone(dataset, record_id, progress))
                outcome.counts["deleted"] += 1
            continue
        key, fields, etag = orjson.loads(record)
        document = renderer.render(key, fields, etag)
        if renderer.scoped:
            views = renderer.scoped.views(document_id, fields)
            document["views"] = [renderer.render_view(view) for view in views]
        content = orjson.dumps({"document_id": document_id, **document, "scope_hash": scope_hash})
        if (document_hash := digest(content)) != stored_hash:
            lookup, sequence = key_lookup(key_text(key)), progress.next_sequence()
            written.append(
                (record_id, dataset, sequence, False, lookup, content.decode(), document_hash)
            )
            outcome.counts["changed" if stored_hash else "added"] += 1
    return written


def _values(
    dataset: str, rows: Sequence[Sequence[Any]], lister: ValueLister, scoped: ScopedPaths
) -> list[tuple[Any, ...]]:
    """The metadata values of all live records. They can change while the document does not."""
    values = []
    for record_id, document_id, record, scope_hash, _ in rows:
        if record is not None:
            fields = orjson.loads(record)[1]
            views = scoped.views(document_id, fields) if scoped else []
            listed = lister.values([view.fields for view in views] or [fields])
            values += rows_of(dataset, record_id, scope_hash, views, listed)
    return values


def _tombstone(dataset: str, record_id: int, progress: Rendering) -> tuple[Any, ...]:
    return record_id, dataset, progress.next_sequence(), True, None, None, None
