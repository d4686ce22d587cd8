"""The `embeddings` asset: one vector for each text that the model has not seen."""

from collections.abc import Iterator
from contextlib import closing
from typing import TypeAlias

import orjson
import sqlalchemy as sa

from sap_assets.embedding.embedder import load_embedder, model_id
from sap_assets.erasure.job import erase_first
from sap_assets.publishing.vector_feed import VectorFeed
from sap_assets.state.bulk import put_rows
from sap_assets.state.housekeeping import housekeeping_due, record_housekeeping
from sap_assets.state.model_files import forget_other_models, record_files
from sap_assets.state.progress import Chunking, Embedding, Publishing, part_step
from sap_assets.state.queries import count_rows, follow
from sap_assets.state.tables import chunks, vectors
from sap_assets.state.tables import progress as progress_rows
from sap_assets.state.totals import Total
from sap_assets.state.vectors import VECTOR_TYPE, collect_vectors, has_vector
from sap_assets.state.workspace import Outcome, Workspace

# Enough for the embedder to group texts of like length, and little to lose in a crash.
_BATCH = 512
# Unused vectors wait for the housekeeping, until this share of the chunks has changed.
_SHARE_WORTH_COLLECTING = 0.01
# Dataset, model, text hash and vector.
_Vector: TypeAlias = tuple[str, str, str, bytes]


def embed_chunks(workspace: Workspace) -> Outcome:
    """Embed the chunk texts that have no vector, and delete the vectors that are unused."""
    state, name, model = workspace.state, workspace.name, model_id(workspace.project)
    outcome = Outcome.counting("embedded", "deleted")
    erase_first(workspace)
    with workspace.working_on(Embedding.step), closing(VectorFeed(workspace, model)) as feed:
        with state.read() as db:
            chunking, progress = Chunking.load(db, name), Embedding.load(db, name)
        if progress.settings != model:
            cache = workspace.project.vector.model_cache_path
            progress.dimensions = load_embedder(model, cache).dimensions
        progress.adopt(model)
        with state.read() as db:
            total = _total_vectors(db, name, model, progress.done)
        for embedded, end in _embed_missing(workspace, model, progress.done):
            progress.done = end
            with state.write() as db:
                _store(db, workspace, model, embedded)
                progress.save(db, name)
            outcome.counts["embedded"] += len(embedded)
            feed.advance(end, len(embedded))
        with state.write() as db:
            outcome.counts["embedded"] += _pop_part_counts(db, name)
            outcome.counts["deleted"] = _drop_other_models(db, name, model)
            growth = outcome.counts["embedded"]
            if _is_time_to_collect(db, name, progress, chunking):
                # Without a change, a nightly run need not search at all.
                unused = collect_vectors(db, name) if progress.head != progress.done else 0
                outcome.counts["deleted"] += unused
                growth, progress.head = growth - unused, progress.done
                record_housekeeping(db, name, Embedding.step)
            progress.finish(db, name, chunking)
            outcome.total = total.save(db, f"{model} {progress.done}", growth)
    outcome.version, outcome.facts["model"] = f"{model} {progress.done}", model
    return outcome


def _total_vectors(db: sa.Connection, dataset: str, model: str, done: int) -> Total:
    mine = vectors.c.dataset == dataset, vectors.c.model == model
    return Total(db, dataset, "vectors", f"{model} {done}", lambda c: count_rows(c, vectors, *mine))


def _is_time_to_collect(
    db: sa.Connection, dataset: str, progress: Embedding, chunking: Chunking
) -> bool:
    """Whether to search all vectors for unused ones now. `head` is `done` as of the last search."""
    # A new epoch may come from a new mask or a removed field, whose old vectors must go at once.
    if chunking.epoch != progress.epoch:
        return True
    stored = Total.of_live_rows(db, dataset, chunks, chunking.head).now(db)
    is_much = progress.done - progress.head > _SHARE_WORTH_COLLECTING * stored
    return is_much or housekeeping_due(db, dataset, Embedding.step)


def is_pending(workspace: Workspace) -> bool:
    """Whether chunks or the model changed since the last embedding."""
    with workspace.state.read() as db:
        chunking, progress = Chunking.load(db, workspace.name), Embedding.load(db, workspace.name)
    return progress.is_behind(chunking, model_id(workspace.project))


def embed_part(workspace: Workspace, part: int, parts: int) -> int:
    """Embed one worker's share of the texts, and return how many. `embed_chunks` follows."""
    model, count = model_id(workspace.project), 0
    with workspace.working_on(part_step(part)), closing(VectorFeed(workspace, model)) as feed:
        with workspace.state.read() as db:
            progress = Embedding.load(db, workspace.name)
        progress.adopt(model)
        for embedded, end in _embed_missing(workspace, model, progress.done, part, parts):
            with workspace.state.write() as db:
                _store(db, workspace, model, embedded)
                _add_to_part_count(db, workspace.name, part, len(embedded))
            count += len(embedded)
            feed.advance(end, len(embedded))
    return count


def _store(db: sa.Connection, workspace: Workspace, model: str, embedded: list[_Vector]) -> None:
    if embedded:
        digest = load_embedder(model, workspace.project.vector.model_cache_path).digest
        record_files(db, workspace.name, model, digest)
        put_rows(db, vectors, vectors.columns.keys(), embedded)


def _add_to_part_count(db: sa.Connection, dataset: str, part: int, count: int) -> None:
    """Count a part's vectors in the database, so that a killed worker's are reported too."""
    mine = progress_rows.c.dataset == dataset, progress_rows.c.step == part_step(part)
    count += int(db.scalar(sa.select(progress_rows.c.content).where(*mine)) or 0)
    put_rows(
        db, progress_rows, progress_rows.columns.keys(), [(dataset, part_step(part), str(count))]
    )


def _pop_part_counts(db: sa.Connection, dataset: str) -> int:
    """Return how many vectors the parts have made, and reset their counts."""
    of_parts = (
        progress_rows.c.dataset == dataset,
        progress_rows.c.step.startswith(f"{Embedding.step}."),
    )
    count = sum(map(int, db.scalars(sa.select(progress_rows.c.content).where(*of_parts))))
    db.execute(progress_rows.delete().where(*of_parts))
    return count


def _drop_other_models(db: sa.Connection, dataset: str, model: str) -> int:
    # The live collection may still need its model's vectors for a repair or an erasure.
    live = Publishing.load(db, dataset).live
    kept = [model, live.model if live else model]
    forget_other_models(db, dataset, kept)
    mine, found, deleted = vectors.c.dataset == dataset, "", 0
    # From one model to the next in the index, since NOT IN would visit every vector.
    first = sa.select(vectors.c.model).where(mine).order_by(vectors.c.model).limit(1)
    while found := db.scalar(first.where(vectors.c.model > found)) or "":
        if found not in kept:
            deleted += db.execute(vectors.delete().where(mine, vectors.c.model == found)).rowcount
    return deleted


def _embed_missing(
    workspace: Workspace, model: str, after: int, part: int = 0, parts: int = 1
) -> Iterator[tuple[list[_Vector], int]]:
    """Batches of new vectors, each with the chunk sequence that it completes."""
    query = sa.select(chunks.c.text_hash, chunks.c.content).where(
        ~chunks.c.deleted, ~sa.exists().where(has_vector(model))
    )
    if parts > 1:
        # Equal texts fall into one part, and no worker fetches another's.
        first, last = part * 16**4 // parts, (part + 1) * 16**4 // parts - 1
        prefix = sa.func.substr(chunks.c.text_hash, 1, 4)
        query = query.where(prefix.between(f"{first:04x}", f"{last:04x}"))
    state, name = workspace.state, workspace.name
    for rows, end in follow(
        state, chunks, name, query, after=after, size=_BATCH * parts, meter=workspace.meter
    ):
        texts = {text_hash: orjson.loads(content)["text"] for text_hash, content in rows}
        embedded = []
        if texts:
            embedder = load_embedder(model, workspace.project.vector.model_cache_path)
            matrix = embedder.embed(list(texts.values())).astype(VECTOR_TYPE, copy=False)
            embedded = [(name, model, h, v.tobytes()) for h, v in zip(texts, matrix, strict=True)]
        yield embedded, end
