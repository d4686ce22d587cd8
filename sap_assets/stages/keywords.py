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
    # Also when no text is new, so that a lost collection need not wait for the embedding.
    if _words_go_first(workspace):
        erase_first(workspace)
        model = model_id(workspace.project)
        dimensions = load_embedder(model, workspace.project.vector.model_cache_path).dimensions
        with workspace.working_on(Publishing.step):
            if _words_go_first(workspace):  # Another run may have held the lock.
                planned = Embedding(settings=model, dimensions=dimensions)
                outcome = Publisher(workspace, planned).publish_words()
    with workspace.state.read() as db:
        outcome.total = count_without_vector(db, Publishing.load(db, workspace.name).live)
        outcome.version = str(Chunking.load(db, workspace.name).head)
    return outcome


def is_pending(workspace: Workspace) -> bool:
    """Whether the collection lacks text that would otherwise wait for a long embedding."""
    with workspace.state.read() as db:
        chunking, progress = Chunking.load(db, workspace.name), Publishing.load(db, workspace.name)
    reached = progress.live and (progress.live.searchable_to, progress.epoch)
    is_behind = progress.rebuild_pending or reached != (chunking.head, chunking.epoch)
    return is_behind and _words_go_first(workspace)


def _words_go_first(workspace: Workspace) -> bool:
    """Whether text may be published, and at least `LEAST_WAITING` chunks have no vector."""
    name, model = workspace.name, model_id(workspace.project)
    with workspace.state.read() as db:
        live = Publishing.load(db, name).live
        # Another model's collection replaces the live one only when it is whole.
        if not Chunking.load(db, name).epoch or (live and live.model != model):
            return False
        waiting = sa.select(chunks.c.sequence).where(
            chunks.c.dataset == name,
            chunks.c.sequence > (live.done if live else 0),
            ~chunks.c.deleted,
            ~sa.exists().where(has_vector(model)),
        )
        return db.scalar(waiting.offset(LEAST_WAITING - 1).limit(1)) is not None
