"""Stored vectors: one for each dataset, model and text."""

import sqlalchemy as sa

from sap_assets.state.queries import is_live
from sap_assets.state.tables import chunks, vectors

VECTOR_TYPE = "<f4"


def has_vector(model: str) -> sa.ColumnElement[bool]:
    """The condition that joins a chunk to its vector."""
    return sa.and_(
        vectors.c.dataset == chunks.c.dataset,
        vectors.c.model == model,
        vectors.c.text_hash == chunks.c.text_hash,
    )


def collect_vectors(db: sa.Connection, dataset: str) -> int:
    """Delete the vectors of texts that no chunk has any longer. Hold the embeddings lock."""
    stored = sa.select(vectors.c.text_hash).where(vectors.c.dataset == dataset)
    unused = stored.except_(sa.select(chunks.c.text_hash).where(is_live(chunks, dataset)))
    doomed = vectors.c.dataset == dataset, vectors.c.text_hash.in_(unused)
    return db.execute(vectors.delete().where(*doomed)).rowcount
