"""The `chunks` asset: cut each document that changed into the payloads of its points."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from sap_assets.config import Project
from sap_assets.config.fingerprints import fingerprint
from sap_assets.embedding.embedder import load_window, model_id
from sap_assets.erasure.job import erase_first
from sap_assets.knowledge.chunking import split_documents
from sap_assets.knowledge.identity import chunk_id, digest
from sap_assets.knowledge.rendering import views_of
from sap_assets.state.bulk import put_rows
from sap_assets.state.progress import Chunking, Reading, Rendering
from sap_assets.state.queries import follow
from sap_assets.state.tables import chunks, documents
from sap_assets.state.tombstones import blank_tombstones, citation_left_by
from sap_assets.state.totals import Total
from sap_assets.state.workspace import Outcome, Workspace


class _Chunk(NamedTuple):
    record_id: int
    ordinal: int
    deleted: bool
    document_id: str
    text_hash: str | None
    content_hash: str | None
    content: str


def cut_chunks(workspace: Workspace) -> Outcome:
    """Cut the documents that changed since the last run, and store their chunks."""
    state, name = workspace.state, workspace.name
    outcome = Outcome.counting("added", "changed", "deleted")
    query = sa.select(documents.c.record_id, documents.c.content)
    erase_first(workspace)
    with workspace.working_on(Chunking.step):
        with state.read() as db:
            rendering, progress = Rendering.load(db, name), Chunking.load(db, name)
            total = Total.of_live_rows(db, name, chunks, progress.head)
        progress.adopt(chunking_of(workspace.project))
        for rows, end in follow(
            state, documents, name, query, after=progress.done, meter=workspace.meter
        ):
            progress.done = end
            wanted = _cut(workspace.project, rows)
            with state.write() as db:
                _replace(db, name, wanted, progress, outcome)
                progress.save(db, name)
        with state.write() as db:
            key_is_hidden = workspace.dataset.recipe.transforms_any(
                Reading.load(db, name).key_fields
            )
            if key_is_hidden and rendering.epoch > progress.epoch:
                blank_tombstones(db, name, workspace.dataset.entity_set)
            progress.has_views = rendering.has_views
            progress.finish(db, name, rendering)
            outcome.total = total.save(db, progress.head, outcome.growth)
    outcome.version = str(progress.head)
    return outcome


def is_pending(workspace: Workspace) -> bool:
    """Whether documents or the chunking settings changed since the last cut."""
    with workspace.state.read() as db:
        rendering, progress = Rendering.load(db, workspace.name), Chunking.load(db, workspace.name)
    return progress.is_behind(rendering, chunking_of(workspace.project))


def chunking_of(project: Project) -> str:
    """A fingerprint of the settings that decide how documents are cut."""
    return fingerprint(project.chunking, model_id(project))


def _cut(project: Project, rows: Sequence[Sequence[Any]]) -> dict[int, list[_Chunk]]:
    """The chunks that each record should have: none for a deleted document."""
    wanted: dict[int, list[_Chunk]] = {record_id: [] for record_id, _ in rows}
    live = [(i, view) for i, content in rows if content for view in views_of(orjson.loads(content))]
    if not live:
        return wanted
    window = load_window(model_id(project), project.vector.model_cache_path)
    texts = [(document["title"], document["text"]) for _, document in live]
    split = split_documents(texts, project.chunking, window.fits)
    for (record_id, document), pieces in zip(live, split, strict=True):
        document_id = document["document_id"]
        for ordinal, text in enumerate(pieces, len(wanted[record_id])):
            place = {"chunk_id": chunk_id(document_id, ordinal), "ordinal": ordinal}
            content = orjson.dumps({**document, **place, "text": text, "record": record_id})
            hashes = digest(text.encode()), digest(content)
            wanted[record_id].append(
                _Chunk(record_id, ordinal, False, document_id, *hashes, content.decode())
            )
    return wanted


def _replace(
    db: sa.Connection,
    dataset: str,
    wanted: dict[int, list[_Chunk]],
    progress: Chunking,
    outcome: Outcome,
) -> None:
    """Write the chunks of each record whose chunks differ, with tombstones for surplus ones."""
    stored = defaultdict(list)
    query = sa.select(*(chunks.c[name] for name in _Chunk._fields)).where(~chunks.c.deleted)
    for row in db.execute(
        query.where(chunks.c.record_id.in_(wanted)).order_by(*chunks.primary_key)
    ):
        stored[row.record_id].append(_Chunk(*row))
    rows = []
    for record_id, new in wanted.items():
        if new == (old := stored[record_id]):
            continue
        sequence = progress.next_sequence()
        rows += [(*chunk, dataset, sequence) for chunk in (*new, *map(_tombstone, old[len(new) :]))]
        outcome.counts["added"] += len(new[len(old) :])
        outcome.counts["deleted"] += len(old[len(new) :])
        outcome.counts["changed"] += sum(a != b for a, b in zip(old, new, strict=False))
    put_rows(db, chunks, (*_Chunk._fields, "dataset", "sequence"), rows)


def _tombstone(chunk: _Chunk) -> _Chunk:
    # Only the first chunk's tombstone stands for the document.
    content = "{}" if chunk.ordinal else citation_left_by(chunk.content)
    return chunk._replace(deleted=True, text_hash=None, content_hash=None, content=content)
