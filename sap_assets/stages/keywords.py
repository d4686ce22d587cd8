"""The `keywords` asset: when much is left to embed, publish the text without waiting for it."""

import sqlalchemy as sa

from sap_assets.embedding.embedder import load_embedder, model_id
from sap_assets.erasure.job import erase_first
from sap_assets.publishing.points import count_without_vector
from sap_assets.publishing.publisher import Publisher
from sap_assets.state.progress import Chunking, Embedding, Publishing
from sap_assets.state.tables import chunks
from sap_assets.state.vectors import has_vector
from sap_assets.state.workspace import Outcome, Workspace

# Fewer chunks are embedded within seconds, which is not worth writing their points twice.
LEAST_WAITING = 1000


def publish_keywords(workspace: Workspace) -> Outcome:
    """Write the text of every changed chunk to the collection, if many still lack a vector."""
    outcome = Outcome.counting("upserted", "deleted")
    if is_pending(workspace):
        erase_first(workspace)
        model = model_id(workspace.project)
        dimensions = load_embedder(model, workspace.project.vector.model_cache_path).dimensions
        with workspace.working_on(Publishing.step):
            if is_pending(workspace):  # Another run may have held the lock.
                planned = Embedding(settings=model, dimensions=dimensions)
                outcome = Publisher(workspace, planned).publish_words()
    with workspace.state.read() as db:
        outcome.total = count_without_vector(db, Publishing.load(db, workspace.name).live)
        outcome.version = str(Chunking.load(db, workspace.name).head)
    return outcome


def is_pending(workspace: Workspace) -> bool:
    """Whether the collection lacks text that would otherwise wait for a long embedding."""
    name, model = workspace.name, model_id(workspace.project)
    with workspace.state.read() as db:
        chunking, progress = Chunking.load(db, name), Publishing.load(db, name)
        live = progress.live
        # Another model's collection replaces the live one only when it is whole.
        if not chunking.epoch or (live and live.model != model):
            return False
        if live and (live.searchable_to, progress.epoch) == (chunking.head, chunking.epoch):
            return False
        return _is_much_left(db, name, model, live.done if live else 0)


def _is_much_left(db: sa.Connection, dataset: str, model: str, after: int) -> bool:
    """Whether at least `LEAST_WAITING` of the chunks after this sequence have no vector."""
    waiting = sa.select(chunks.c.sequence).where(
        chunks.c.dataset == dataset,
        chunks.c.sequence > after,
        ~chunks.c.deleted,
        ~sa.exists().where(has_vector(model)),
    )
    return db.scalar(waiting.offset(LEAST_WAITING - 1).limit(1)) is not None
