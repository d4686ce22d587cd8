"""A Qdrant server or Qdrant Cloud, version 1.16 or later: the stamp is collection metadata."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np
import stamina
from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from sap_assets.config import project, read_secret
from sap_assets.errors import ConfigError, SapAssetsError, TransientError
from sap_assets.index import store
from sap_assets.index.server_requests import filter_of, id_batches, point_batches, query_request
from sap_assets.index.store import (
    DENSE,
    SPARSE,
    CollectionLost,
    Grant,
    IndexedKeys,
    Payload,
    Point,
    Scored,
    Terms,
    Vector,
)

P = ParamSpec("P")
R = TypeVar("R")

_STAMP = "sap_assets_owner"
_ATTEMPTS = 4
_FIRST_WAIT_SECONDS = 0.5
# Scanning is exact, and takes a few milliseconds up to 50,000 vectors of 384 dimensions, or up to
# 20,000 that a filter picks out. Qdrant counts in kilobytes.
_INDEXING_THRESHOLD_KB = 75_000
_FULL_SCAN_THRESHOLD_KB = 30_000
# A server's segments are larger than the embedded store's, so the same recall takes a wider search.
_SEARCH_BREADTH = 768


class _Absent(SapAssetsError):
    pass


class ServerStore(store.Store):
    def __init__(self, settings: project.Vector, url: str, owner: str) -> None:
        self._url = url
        self._owner = owner
        with warnings.catch_warnings():
            # The configuration allows plain HTTP only on loopback or by the user's choice.
            warnings.filterwarnings("ignore", "Api key is used with an insecure connection")
            self.client = QdrantClient(
                url=url,
                port=None,
                api_key=_api_key(settings, url),
                timeout=settings.timeout_seconds,
                check_compatibility=False,
            )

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

    def create(self, name: str, dimensions: int, indexed_keys: IndexedKeys) -> None:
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
            self.call(self.client.create_payload_index, name, f"metadata.{key}", keyword, wait=True)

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

    def call(self, request: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Every request we make can safely be sent twice."""

        @stamina.retry(
            on=TransientError,
            attempts=_ATTEMPTS,
            wait_initial=_FIRST_WAIT_SECONDS,
            wait_jitter=_FIRST_WAIT_SECONDS,
        )
        def ask_qdrant() -> R:
            try:
                return request(*args, **kwargs)
            except (UnexpectedResponse, ResponseHandlingException, QdrantException) as error:
                raise _explain(error, self._url) from None

        return ask_qdrant()

    def _create_if_absent(self, name: str, dimensions: int) -> None:
        if self.client.collection_exists(name):
            return  # An earlier attempt arrived, and its answer was lost.
        dense = models.VectorParams(size=dimensions, distance=models.Distance.COSINE)
        self.client.create_collection(
            name,
            vectors_config={DENSE: dense},
            sparse_vectors_config={SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
            hnsw_config=models.HnswConfigDiff(
                m=store.HNSW_LINKS,
                ef_construct=store.HNSW_BUILD_BREADTH,
                full_scan_threshold=_FULL_SCAN_THRESHOLD_KB,
                payload_m=0,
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

    def optimize(self) -> None:
        """A server does this by itself, in the background."""

    def count(self, *, exact: bool = True) -> int:
        return int(self._call(self._client.count, exact=exact).count)

    def retrieve(self, ids: Sequence[str]) -> dict[str, Point]:
        return {
            record.id: Point(record.id, np.array(record.vector[DENSE], np.float32), record.payload)
            for record in self._records(ids, with_vectors=[DENSE])
        }

    def payloads(self, ids: Sequence[str]) -> dict[str, Payload]:
        return {record.id: record.payload for record in self._records(ids, with_vectors=False)}

    def nearest(
        self, query: Vector | Terms, grants: Sequence[Grant], limit: int, *, exact: bool = False
    ) -> list[Scored]:
        if not grants:
            return []
        breadth = models.SearchParams(
            hnsw_ef=max(_SEARCH_BREADTH, limit),
            exact=exact,
            quantization=models.QuantizationSearchParams(ignore=exact, rescore=True),
            acorn=models.AcornSearchParams(
                enable=True, max_selectivity=store.ACORN_UP_TO_SELECTIVITY
            ),
        )
        request = query_request(query, filter=filter_of(grants), limit=limit, params=breadth)
        [answer] = self._call(self._client.query_batch_points, [request])
        return [Scored(point.id, point.score) for point in answer.points]

    def scores(self, query: Vector | Terms, ids: Sequence[str]) -> dict[str, float]:
        exactly = models.SearchParams(quantization=models.QuantizationSearchParams(ignore=True))
        scores: dict[str, float] = {}
        for batch in id_batches(ids):
            among = models.Filter(must=[models.HasIdCondition(has_id=batch)])
            request = query_request(query, filter=among, limit=len(batch), params=exactly)
            [answer] = self._call(self._client.query_batch_points, [request])
            scores |= {point.id: point.score for point in answer.points}
        return scores

    def rarities(self, terms: Sequence[int]) -> dict[int, float]:
        requests = [query_request({term: 1}, limit=1, with_vector=[SPARSE]) for term in terms]
        answers = self._call(self._client.query_batch_points, requests) if terms else []
        rarities = {}
        for term, answer in zip(terms, answers, strict=True):
            for point in answer.points:
                vector = point.vector[SPARSE]
                rarities[term] = point.score / vector.values[vector.indices.index(term)]
        return rarities

    def _records(self, ids: Sequence[str], with_vectors: bool | list[str]) -> Iterator[Any]:
        for batch in id_batches(ids):
            yield from self._call(self._client.retrieve, batch, with_vectors=with_vectors)

    def _update(self, request: Callable[..., Any], points: object) -> None:
        # A server that tires of waiting still answers 200.
        if self._call(request, points, wait=True).status != models.UpdateStatus.COMPLETED:
            raise TransientError(
                f"Qdrant did not finish a write to {self._name} in time. Finished work is kept. "
                "Try again, or raise timeout_seconds under [vector]."
            )

    def _call(self, request: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._stamp_seen = self._stamp_seen or self._server.is_ours(self._name)
        if not self._stamp_seen:
            raise CollectionLost(self._name)
        try:
            return self._server.call(request, self._name, *args, **kwargs)
        except _Absent:
            raise CollectionLost(self._name) from None


def _api_key(settings: project.Vector, url: str) -> str | None:
    """A generation may still be on an earlier server, which must not see this one's key."""
    if not settings.api_key_env or url != settings.url:
        return None
    key = read_secret(settings.api_key_env, "the Qdrant API key").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{settings.api_key_env} holds characters that no API key has. Check it.")
    return key


def _explain(error: Exception, url: str) -> SapAssetsError:
    """Without the server's own words, which can quote a payload."""
    status = error.status_code or 0 if isinstance(error, UnexpectedResponse) else None
    if status is None or status in (408, 429) or status >= 500:
        cause = f"HTTP {status}" if status else type(getattr(error, "source", error)).__name__
        return TransientError(
            f"Qdrant at {url} is not answering properly ({cause}). Finished work is kept. "
            "Check vector.url, and that the server is up and has disk space, then try again."
        )
    if status in (401, 403):
        return SapAssetsError(
            f"Qdrant at {url} refused access (HTTP {status}). Check the key that "
            "vector.api_key_env names: a sync needs one that may manage collections."
        )
    return (_Absent if status == 404 else SapAssetsError)(
        f"Qdrant at {url} refused a request (HTTP {status}). Check that vector.url is its REST "
        "address, usually on port 6333, and look at the server's log."
    )
