"""What the sync and search need from Qdrant, embedded or on a server.

A dataset has one logical collection, its alias. Its points live in a generation, a physical
collection named `<alias>-<8 hex digits>` and stamped with the ID of its state database.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sap_assets.errors import SapAssetsError
from sap_assets.stores.filters import Condition

DENSE = "dense"
SPARSE = "bm25"

HNSW_LINKS = 16
HNSW_BUILD_BREADTH = 100
# A filter cuts the graph into islands. ACORN steps over the points between them.
ACORN_UP_TO_SELECTIVITY = 0.9

Payload = dict[str, Any]
# The metadata keys to index, each with whether it is a scope.
IndexedKeys = Mapping[str, bool]
# Term numbers with their weights.
TermWeights = Mapping[int, float]
DenseVector = NDArray[np.float32]


class CollectionLost(SapAssetsError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"The collection {name} is missing or cannot be read. "
            "Run `sap-assets index`, which rebuilds it from the stored vectors."
        )


@dataclass(frozen=True, slots=True, eq=False)
class Point:
    """A chunk as a store holds it: its ID, its embedding if it has one yet, and its payload."""

    id: str
    dense: DenseVector | None = field(repr=False)
    payload: Payload = field(repr=False)


class ScoredPoint(NamedTuple):
    id: str
    score: float


class _Closing(ABC):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...


class Collection(_Closing):
    """One generation. Safe among threads. Any method may raise `CollectionLost`."""

    # Whether the writes through this object were so many that it has optimised by itself.
    has_filled_a_segment = False

    @abstractmethod
    def write(self, upserts: Sequence[Point], deletes: Sequence[str]) -> None:
        """Delete points, then insert or replace others. Both are on disk when this returns."""

    @abstractmethod
    def add_vectors(self, vectors: Mapping[str, DenseVector]) -> None:
        """Give existing points their embedding, by ID. It is on disk when this returns."""

    @abstractmethod
    def optimize(self) -> None:
        """Build the HNSW index where it pays. Call it after a sync; it is otherwise quick."""

    @abstractmethod
    def count(self, *, exact: bool = True) -> int:
        """The number of points."""

    @abstractmethod
    def retrieve(self, ids: Sequence[str]) -> dict[str, Point]:
        """The points with these IDs, by ID. One that does not exist is left out."""

    @abstractmethod
    def payloads(self, ids: Sequence[str]) -> dict[str, Payload]:
        """As `retrieve`, without the cost of the vectors."""

    @abstractmethod
    def nearest(
        self,
        query: DenseVector | TermWeights,
        condition: Condition,
        limit: int,
        *,
        exact: bool = False,
    ) -> list[ScoredPoint]:
        """The best points that meet the condition, best first, by cosine or by BM25."""

    @abstractmethod
    def scores(self, query: DenseVector | TermWeights, ids: Sequence[str]) -> dict[str, float]:
        """Score these points as `nearest` would. One that cannot match at all is left out."""

    @abstractmethod
    def idfs(self, terms: Sequence[int]) -> dict[int, float]:
        """The inverse document frequency that `nearest` applies, for each term that occurs."""


class Store(_Closing):
    """Holds collections, and changes only those that are stamped with its owner's ID."""

    @abstractmethod
    def claim(self, alias: str) -> None:
        """Raise if a collection under this alias belongs to another state database."""

    @abstractmethod
    def generations(self, alias: str) -> list[str]:
        """The names of our own collections under this alias."""

    @abstractmethod
    def create(
        self, name: str, dimensions: int, indexed_keys: IndexedKeys, ranged_keys: Iterable[str] = ()
    ) -> None:
        """Create an empty collection, replacing one of ours with that name.

        `ranged_keys` are those of `indexed_keys` that also get an index for ranges.
        """

    @abstractmethod
    def publish(self, name: str, alias: str) -> None:
        """Point the alias at this generation, for other programs that read the store."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Delete a collection. Does nothing if it is absent or someone else's."""

    @abstractmethod
    def collection(self, name: str) -> Collection:
        """Access to a collection. A missing one raises `CollectionLost` on first use."""


def stored_point(record: Any) -> Point:
    """A point as either kind of Qdrant returns it."""
    dense = (record.vector or {}).get(DENSE)
    return Point(str(record.id), np.array(dense, np.float32) if dense else None, record.payload)


def is_generation(name: str, alias: str) -> bool:
    """Whether a collection's name is that of a generation of this alias."""
    return re.fullmatch(rf"{re.escape(alias)}-[0-9a-f]{{8}}", name) is not None
