"""The embedded store: one Qdrant Edge shard per generation, in index/<generation>/<owner>/."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import qdrant_edge as edge

from sap_assets.config.recipes import RESERVED_METADATA
from sap_assets.errors import SapAssetsError, TransientError
from sap_assets.state.queries import in_batches
from sap_assets.stores import base as store
from sap_assets.stores import edge_layout, edge_payload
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
from sap_assets.stores.edge_failures import require_space, translated_errors
from sap_assets.stores.filter_qdrant import number_paths, to_qdrant
from sap_assets.stores.filters import Condition
from sap_assets.stores.handover import FairLock, KeptOpen
from sap_assets.stores.long_paths import remove_tree
from sap_assets.stores.sparse import document_vector

# Sealing copies a segment. This covers a point with a long text and 2,048 dimensions.
_BYTES_PER_POINT = 16 * 2**10
# Each opening decodes the last update in the log.
_POINTS_PER_UPDATE = 100
_POINTS_PER_SAMPLE = 25


class EdgeStore(store.Store):
    def __init__(self, data_dir: Path, owner: str, wait_seconds: float) -> None:
        self._root = data_dir / "index"
        self._lock_folder = data_dir / "locks"
        self._owner = owner
        self._wait_seconds = wait_seconds

    def close(self) -> None:
        """Only collections hold anything open."""

    def claim(self, alias: str) -> None:
        for name in self._names(alias):
            self._require_ours(name)

    def generations(self, alias: str) -> list[str]:
        return [name for name in self._names(alias) if self._is_ours(name)]

    def create(
        self, name: str, dimensions: int, indexed_keys: IndexedKeys, ranged_keys: Iterable[str] = ()
    ) -> None:
        self._require_ours(name)
        self.remove(name)
        folder = self._root / name / self._owner
        with translated_errors(folder), self._lock(name).hold():
            folder.mkdir(parents=True)
            require_space(folder)
            shard = edge.EdgeShard.create(str(folder), edge_layout.shard_settings(dimensions))
            try:
                for key, is_scope in indexed_keys.items():
                    if key not in RESERVED_METADATA:  # Those are the same in every point.
                        shard.update(edge_layout.metadata_index(key, is_scope=is_scope))
                for path in number_paths(ranged_keys):
                    shard.update(edge_layout.number_index(path))
                shard.flush()
            finally:
                shard.close()

    def publish(self, name: str, alias: str) -> None:
        """Only we read this store, and the state database names the live generation."""

    def remove(self, name: str) -> None:
        folder = self._root / name
        with translated_errors(folder), self._lock(name).hold():
            if folder.exists() and self._is_ours(name):
                remove_tree(folder)

    def collection(self, name: str) -> "EdgeCollection":
        return EdgeCollection(name, self._root / name / self._owner, self._lock(name))

    def _lock(self, name: str) -> FairLock:
        return FairLock(self._lock_folder, name, self._wait_seconds)

    def _names(self, alias: str) -> list[str]:
        names = (folder.name for folder in self._root.glob("*/"))
        return sorted(name for name in names if store.is_generation(name, alias))

    def _is_ours(self, name: str) -> bool:
        """Whether we own a collection. The owner is a folder's name, which no crash can lose."""
        return all(folder.name == self._owner for folder in (self._root / name).glob("*/"))

    def _require_ours(self, name: str) -> None:
        if not self._is_ours(name):
            raise SapAssetsError(
                f"{self._root / name} was built from another state database, and was left alone. "
                "If that database is gone, delete the folder; otherwise choose another data_dir."
            )


class EdgeCollection(store.Collection):
    def __init__(self, name: str, folder: Path, lock: FairLock) -> None:
        self._name = name
        self._folder = folder
        self._kept_open = KeptOpen(lock, self._open_shard)
        self._unsealed_points = self._unsealed_terms = 0

    def close(self) -> None:
        self._kept_open.close()

    def write(self, upserts: Sequence[Point], deletes: Sequence[str]) -> None:
        with self._writing([point.id for point in upserts]) as shard:
            if deletes:
                shard.update(edge.UpdateOperation.delete_points(list(deletes)))
            for points in in_batches(upserts, _POINTS_PER_UPDATE):
                shard.update(edge.UpdateOperation.upsert_points(list(map(_edge_point, points))))

    def add_vectors(self, vectors: Mapping[str, DenseVector]) -> None:
        with self._writing(list(vectors)) as shard:
            for ids in in_batches(list(vectors), _POINTS_PER_UPDATE):
                batch = [edge.PointVectors(i, {DENSE: vectors[i].tolist()}) for i in ids]
                shard.update(edge.UpdateOperation.update_vectors(batch))

    @contextmanager
    def _writing(self, ids: list[str]) -> Iterator[edge.EdgeShard]:
        """Yield the shard for a write of these points. Then flush it, and seal it if due."""
        with self._shard() as shard:
            require_space(self._folder)
            yield shard
            shard.flush()
            self._unsealed_points += len(ids)
            self._unsealed_terms += _estimate_terms(shard, ids)
        if (
            self._unsealed_points >= edge_layout.SEGMENT_POINTS
            or self._unsealed_terms >= edge_layout.SEGMENT_TERMS
        ):
            self.optimize()
            self.has_filled_a_segment = True

    def optimize(self) -> None:
        with self._shard() as shard:
            copied = min(shard.count(edge.CountRequest(exact=False)), edge_layout.SEGMENT_POINTS)
            require_space(self._folder, copied * _BYTES_PER_POINT)
            # Edge never removes the half-sealed copy that a killed run leaves.
            remove_tree(self._folder / "temp_segments", ignore_errors=True)
            if shard.optimize():
                shard.flush()
            self._unsealed_points = self._unsealed_terms = 0

    def count(self, *, exact: bool = True) -> int:
        with self._shard() as shard:
            return shard.count(edge.CountRequest(exact=exact))

    def retrieve(self, ids: Sequence[str]) -> dict[str, Point]:
        points = map(store.stored_point, self._records(ids, with_vector=[DENSE]))
        return {p.id: Point(p.id, p.dense, edge_payload.unpack(p.id, p.payload)) for p in points}

    def payloads(self, ids: Sequence[str]) -> dict[str, Payload]:
        records = self._records(ids, with_vector=False)
        return {str(r.id): edge_payload.unpack(str(r.id), r.payload) for r in records}

    def nearest(
        self,
        query: DenseVector | TermWeights,
        condition: Condition,
        limit: int,
        *,
        exact: bool = False,
    ) -> list[ScoredPoint]:
        breadth = edge.SearchParams(
            hnsw_ef=max(edge_layout.SEARCH_BREADTH, limit),
            exact=exact,
            quantization=edge.QuantizationSearchParams(ignore=exact, rescore=True),
            acorn=edge.AcornSearchParams(True, store.ACORN_UP_TO_SELECTIVITY),
        )
        request = edge.QueryRequest(
            limit, query=_edge_query(query), filter=to_qdrant(condition, edge), params=breadth
        )
        with self._shard() as shard:
            self._kept_open.note_search()
            return [ScoredPoint(str(point.id), point.score) for point in shard.query(request)]

    def scores(self, query: DenseVector | TermWeights, ids: Sequence[str]) -> dict[str, float]:
        if not ids:
            return {}
        exactly = edge.SearchParams(quantization=edge.QuantizationSearchParams(ignore=True))
        among = edge.Filter(must=[edge.HasIdCondition(set(ids))])
        request = edge.QueryRequest(
            len(ids), query=_edge_query(query), filter=among, params=exactly
        )
        with self._shard() as shard:
            return {str(point.id): point.score for point in shard.query(request)}

    def idfs(self, terms: Sequence[int]) -> dict[int, float]:
        idfs = {}
        with self._shard() as shard:
            for term in terms:
                request = edge.QueryRequest(1, query=_edge_query({term: 1}), with_vector=[SPARSE])
                found: list[Any] = shard.query(request)
                for point in found:
                    vector = point.vector[SPARSE]
                    idfs[term] = point.score / vector.values[vector.indices.index(term)]
        return idfs

    def _records(self, ids: Sequence[str], with_vector: bool | list[str]) -> list[Any]:
        with self._shard() as shard:
            return shard.retrieve(list(ids), with_payload=True, with_vector=with_vector)

    @contextmanager
    def _shard(self) -> Iterator[edge.EdgeShard]:
        """Yield the open shard, which is kept open for the next call."""
        with translated_errors(self._folder), self._kept_open.use() as shard:
            yield shard

    @contextmanager
    def _open_shard(self) -> Iterator[edge.EdgeShard]:
        """Load the shard from disk for the block. Raises `CollectionLost` if that fails."""
        if not self._folder.is_dir():
            raise CollectionLost(self._name)
        try:
            with translated_errors(self._folder):
                shard = edge.EdgeShard.load(str(self._folder))
        except TransientError:
            require_space(self._folder)
            raise CollectionLost(self._name) from None
        try:
            yield shard
        finally:
            with translated_errors(self._folder):
                shard.close()


def _edge_point(point: Point) -> edge.Point:
    vectors: dict[str, Any] = {SPARSE: document_vector(point.payload)}
    if point.dense is not None:
        vectors[DENSE] = point.dense.tolist()
    return edge.Point(point.id, vectors, edge_payload.pack(point.payload))


def _estimate_terms(shard: edge.EdgeShard, ids: list[str]) -> int:
    """About how many terms these stored points hold, from a sample of them."""
    sampled: list[Any] = ids[::_POINTS_PER_SAMPLE]
    found: list[Any] = shard.retrieve(sampled, with_payload=False, with_vector=[SPARSE])
    terms = sum(len(point.vector[SPARSE].indices) for point in found if SPARSE in point.vector)
    return terms * len(ids) // max(len(sampled), 1)


def _edge_query(query: DenseVector | TermWeights) -> edge.Query:
    if isinstance(query, np.ndarray):
        return edge.Query.Nearest(query.tolist(), DENSE)
    return edge.Query.Nearest(edge.SparseVector(list(query), list(query.values())), SPARSE)
