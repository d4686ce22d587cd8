"""A Qdrant server or Qdrant Cloud, version 1.16 or later: the stamp is collection metadata."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from qdrant_client import models

from sap_assets.config.infrastructure import VectorSettings
from sap_assets.errors import ConfigError, SapAssetsError, TransientError
from sap_assets.stores import base as store
from sap_assets.stores.base import (
    DENSE,
    SPARSE,
    CollectionLost,
    DenseVector,
    IndexedKeys,
    Payload,
    Point,
    ScoredPoint,
    TermWeights,
)
from sap_assets.stores.filter_qdrant import number_paths, payload_path, to_qdrant
from sap_assets.stores.filters import Condition
from sap_assets.stores.server_connection import Connection, NotFound
from sap_assets.stores.server_requests import (
    id_batches,
    point_batches,
    query_request,
    vector_batches,
)

_STAMP = "sap_assets_owner"
# Scanning is exact, and takes a few milliseconds up to 50,000 vectors of 384 dimensions, or up to
# 20,000 that a filter picks out. Qdrant counts in kilobytes.
_INDEXING_THRESHOLD_KB = 37_500
_FULL_SCAN_THRESHOLD_KB = 15_000
# A server's segments are larger than the embedded store's, so the same recall takes a wider search.
_SEARCH_BREADTH = 512


class ServerStore(store.Store):
    def __init__(
        self, settings: VectorSettings, url: str, owner: str, secrets: Mapping[str, str]
    ) -> None:
        self._url = url
        self._owner = owner
        connection = Connection(settings, url, secrets)
        self.client, self.call = connection.client, connection.call
        # The server has a limit of its own on waiting, unless each write names ours.
        self.until_done: dict[str, Any] = {"wait": True, "timeout": settings.timeout_seconds}

    def close(self) -> None:
        self.client.close()

    def claim(self, alias: str) -> None:
        target = self._aliases().get(alias)
        for name in self._names():
            if name in (alias, target) or store.is_generation(name, alias):
                self._require_ours(name)

    def generations(self, alias: str) -> list[str]:
        names = (name for name in self._names() if store.is_generation(name, alias))
        return [name for name in names if self.is_ours(name)]

    def create(
        self, name: str, dimensions: int, indexed_keys: IndexedKeys, ranged_keys: Iterable[str] = ()
    ) -> None:
        self._require_ours(name)
        self.remove(name)
        self.call(self._create_if_absent, name, dimensions)
        if not self.is_ours(name):
            self.call(self.client.delete_collection, name)
            raise ConfigError(
                f"Qdrant at {self._url} keeps no collection metadata. Upgrade it to 1.16 or later."
            )
        for key, is_scope in indexed_keys.items():
            keyword = models.KeywordIndexParams(
                type=models.KeywordIndexType.KEYWORD, is_tenant=is_scope
            )
            field = payload_path(key)
            self.call(self.client.create_payload_index, name, field, keyword, **self.until_done)
        for path in number_paths(ranged_keys):
            number = models.PayloadSchemaType.FLOAT
            self.call(self.client.create_payload_index, name, path, number, **self.until_done)

    def publish(self, name: str, alias: str) -> None:
        if (target := self._aliases().get(alias)) == name:
            return
        switch = models.CreateAlias(collection_name=name, alias_name=alias)
        changes: list[Any] = [models.CreateAliasOperation(create_alias=switch)]
        if target:
            self._require_ours(target)
            old = models.DeleteAlias(alias_name=alias)
            changes.insert(0, models.DeleteAliasOperation(delete_alias=old))
        # The server applies the changes of one request together.
        self.call(self.client.update_collection_aliases, changes)

    def remove(self, name: str) -> None:
        if self.is_ours(name):
            self.call(self.client.delete_collection, name)

    def collection(self, name: str) -> "ServerCollection":
        return ServerCollection(self, name)

    def is_ours(self, name: str) -> bool:
        if not self.call(self.client.collection_exists, name):
            return False
        metadata = self.call(self.client.get_collection, name).config.metadata or {}
        return metadata.get(_STAMP) == self._owner

    def _create_if_absent(self, name: str, dimensions: int) -> None:
        if self.client.collection_exists(name):
            return  # An earlier attempt arrived, and its answer was lost.
        dense = models.VectorParams(
            size=dimensions, distance=models.Distance.COSINE, datatype=models.Datatype.FLOAT16
        )
        self.client.create_collection(
            name,
            vectors_config={DENSE: dense},
            sparse_vectors_config={SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
            hnsw_config=models.HnswConfigDiff(
                m=store.HNSW_LINKS,
                ef_construct=store.HNSW_BUILD_BREADTH,
                full_scan_threshold=_FULL_SCAN_THRESHOLD_KB,
            ),
            quantization_config=models.ScalarQuantization(
                scalar=models.ScalarQuantizationConfig(type=models.ScalarType.INT8)
            ),
            optimizers_config=models.OptimizersConfigDiff(
                indexing_threshold=_INDEXING_THRESHOLD_KB
            ),
            metadata={_STAMP: self._owner},
        )

    def _names(self) -> list[str]:
        return sorted(entry.name for entry in self.call(self.client.get_collections).collections)

    def _aliases(self) -> dict[str, str]:
        aliases = self.call(self.client.get_aliases).aliases
        return {entry.alias_name: entry.collection_name for entry in aliases}

    def _require_ours(self, name: str) -> None:
        if not self.is_ours(name) and self.call(self.client.collection_exists, name):
            raise SapAssetsError(
                f"The collection {name} at {self._url} was not built from this state database, and "
                "was left alone. Give the dataset another `collection`, or delete that one."
            )


class ServerCollection(store.Collection):
    def __init__(self, server: ServerStore, name: str) -> None:
        self._server = server
        self._client = server.client
        self._name = name
        self._stamp_seen = False

    def close(self) -> None:
        """The store owns the connection."""

    def write(self, upserts: Sequence[Point], deletes: Sequence[str]) -> None:
        for ids in id_batches(deletes):
            self._update(self._client.delete, models.PointIdsList(points=ids))
        for points in point_batches(upserts):
            self._update(self._client.upsert, points)

    def add_vectors(self, vectors: Mapping[str, DenseVector]) -> None:
        for batch in vector_batches(vectors):
            self._update(self._client.update_vectors, batch)

    def optimize(self) -> None:
        """A server does this by itself, in the background."""

    def count(self, *, exact: bool = True) -> int:
        return int(self._call(self._client.count, exact=exact).count)

    def retrieve(self, ids: Sequence[str]) -> dict[str, Point]:
        return {r.id: store.stored_point(r) for r in self._records(ids, with_vectors=[DENSE])}

    def payloads(self, ids: Sequence[str]) -> dict[str, Payload]:
        return {record.id: record.payload for record in self._records(ids, with_vectors=False)}

    def nearest(
        self,
        query: DenseVector | TermWeights,
        condition: Condition,
        limit: int,
        *,
        exact: bool = False,
    ) -> list[ScoredPoint]:
        breadth = models.SearchParams(
            hnsw_ef=max(_SEARCH_BREADTH, limit),
            exact=exact,
            quantization=models.QuantizationSearchParams(ignore=exact, rescore=True),
            acorn=models.AcornSearchParams(
                enable=True, max_selectivity=store.ACORN_UP_TO_SELECTIVITY
            ),
        )
        request = query_request(
            query, filter=to_qdrant(condition, models), limit=limit, params=breadth
        )
        [answer] = self._call(self._client.query_batch_points, [request])
        return [ScoredPoint(point.id, point.score) for point in answer.points]

    def scores(self, query: DenseVector | TermWeights, ids: Sequence[str]) -> dict[str, float]:
        exactly = models.SearchParams(quantization=models.QuantizationSearchParams(ignore=True))
        scores: dict[str, float] = {}
        for batch in id_batches(ids):
            among = models.Filter(must=[models.HasIdCondition(has_id=batch)])
            request = query_request(query, filter=among, limit=len(batch), params=exactly)
            [answer] = self._call(self._client.query_batch_points, [request])
            scores |= {point.id: point.score for point in answer.points}
        return scores

    def idfs(self, terms: Sequence[int]) -> dict[int, float]:
        requests = [query_request({term: 1}, limit=1, with_vector=[SPARSE]) for term in terms]
        answers = self._call(self._client.query_batch_points, requests) if terms else []
        idfs = {}
        for term, answer in zip(terms, answers, strict=True):
            for point in answer.points:
                vector = point.vector[SPARSE]
                idfs[term] = point.score / vector.values[vector.indices.index(term)]
        return idfs

    def _records(self, ids: Sequence[str], with_vectors: bool | list[str]) -> Iterator[Any]:
        for batch in id_batches(ids):
            yield from self._call(self._client.retrieve, batch, with_vectors=with_vectors)

    def _update(self, request: Callable[..., Any], points: object) -> None:
        """Send a write, and raise unless the server has completed it."""
        result = self._call(request, points, **self._server.until_done)
        # A server that tires of waiting still answers 200.
        if result.status != models.UpdateStatus.COMPLETED:
            raise TransientError(
                f"Qdrant did not finish a write to {self._name} in time. Finished work is kept. "
                "Try again, or raise timeout_seconds under [vector]."
            )

    def _call(self, request: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Send a request about this collection, after checking once that it is ours."""
        self._stamp_seen = self._stamp_seen or self._server.is_ours(self._name)
        if not self._stamp_seen:
            raise CollectionLost(self._name)
        try:
            return self._server.call(request, self._name, *args, **kwargs)
        except NotFound:
            raise CollectionLost(self._name) from None
