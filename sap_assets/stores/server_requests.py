"""Points and queries as a Qdrant server takes them, in requests that it accepts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from qdrant_client import models

from sap_assets.state.queries import in_batches
from sap_assets.stores.base import DENSE, SPARSE, DenseVector, Point, TermWeights
from sap_assets.stores.sparse import document_vector

_IDS_PER_REQUEST = 1000
# A server refuses requests above 32 MB unless it is configured otherwise.
_BYTES_PER_REQUEST = 4 * 2**20
_JSON_BYTES_PER_NUMBER = 24


def id_batches(ids: Sequence[str]) -> Iterator[list[Any]]:
    return map(list, in_batches(ids, _IDS_PER_REQUEST))


def point_batches(points: Sequence[Point]) -> Iterator[list[models.PointStruct]]:
    """Convert points for the server, in batches that stay under its limit on request size."""
    batch: list[models.PointStruct] = []
    size = 0
    for point in points:
        terms = document_vector(point.payload)
        sparse = models.SparseVector(indices=terms.indices, values=terms.values)
        vectors: dict[str, Any] = {SPARSE: sparse}
        if point.dense is not None:
            vectors[DENSE] = point.dense.tolist()
        batch.append(models.PointStruct(id=point.id, vector=vectors, payload=point.payload))
        numbers = len(vectors.get(DENSE, ())) + 2 * len(sparse.indices)
        size += len(orjson.dumps(point.payload)) + numbers * _JSON_BYTES_PER_NUMBER
        if size >= _BYTES_PER_REQUEST:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def vector_batches(vectors: Mapping[str, DenseVector]) -> Iterator[list[models.PointVectors]]:
    """Convert embeddings by point ID, in batches that stay under the same limit."""
    dimensions = max(map(len, vectors.values()), default=1)
    size = _BYTES_PER_REQUEST // (dimensions * _JSON_BYTES_PER_NUMBER)
    for ids in in_batches(list(vectors), size):
        yield [models.PointVectors(id=i, vector={DENSE: vectors[i].tolist()}) for i in ids]


def query_request(query: DenseVector | TermWeights, **options: Any) -> models.QueryRequest:
    """A request for the points nearest to a dense vector or to BM25 terms."""
    if isinstance(query, np.ndarray):
        return models.QueryRequest(query=query.tolist(), using=DENSE, with_payload=False, **options)
    sparse = models.SparseVector(indices=list(query), values=list(query.values()))
    return models.QueryRequest(query=sparse, using=SPARSE, with_payload=False, **options)
