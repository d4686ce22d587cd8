"""How a shard lies on disk, so that memory stays flat and time grows with the rows alone.

Qdrant writes new points into an open segment, whose indexes are held in memory and are rebuilt at
each opening. Optimising seals it: the indexes go to files, and the vectors get an HNSW graph. We
seal in pieces of a fixed size, and let Qdrant merge only those that are smaller.
"""

import math

import qdrant_edge as edge

from sap_assets.stores import base as store
from sap_assets.stores.base import DENSE, SPARSE
from sap_assets.stores.filter_qdrant import payload_path

# Larger segments are quicker to search, but sealing one takes more memory and holds searches up.
SEGMENT_POINTS = 40_000
# Long texts fill a segment sooner: while it is sealed, each term takes about 40 bytes of memory.
SEGMENT_TERMS = 4_000_000
LEAST_SEALED_POINTS = 4_000
# A filter that picks out no more points of a segment is answered by a scan. With a third of a full
# segment or less, the graph falls apart, and a tenth of the best hits would be lost.
MOST_SCANNED_POINTS = 18_000
# With half of this, a filter that is just too wide for a scan loses one best hit in twenty.
SEARCH_BREADTH = 384

# Qdrant empties the system's cache of a shard's files on closing it. Anything but this setting
# would read them all again at each opening.
_READ_ON_DEMAND = edge.Memory.Cold


def shard_settings(dimensions: int) -> edge.EdgeConfig:
    """The configuration of a new shard for vectors of this size."""

    def kilobytes(points: int) -> int:
        return math.ceil(points * dimensions * 2 / 1024)

    # Half precision ranks as full precision does, and is as quick to search as an int8 copy.
    half = edge.VectorStorageDatatype.Float16
    dense = edge.EdgeVectorParams(
        dimensions, edge.Distance.Cosine, datatype=half, memory=_READ_ON_DEMAND
    )
    sparse = edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf, memory=_READ_ON_DEMAND)
    return edge.EdgeConfig(
        vectors={DENSE: dense},
        sparse_vectors={SPARSE: sparse},
        hnsw_config=edge.HnswIndexConfig(
            store.HNSW_LINKS,
            store.HNSW_BUILD_BREADTH,
            kilobytes(MOST_SCANNED_POINTS),
            # Extra links for each metadata value take long to build, and a scan does as well.
            payload_m=0,
            memory=_READ_ON_DEMAND,
        ),
        optimizers=edge.EdgeOptimizersConfig(
            indexing_threshold=kilobytes(LEAST_SEALED_POINTS),
            max_segment_size=kilobytes(SEGMENT_POINTS),
            default_segment_number=2,
            vacuum_min_vector_number=LEAST_SEALED_POINTS // 4,
        ),
        id_tracker_memory=_READ_ON_DEMAND,
    )


def metadata_index(key: str, *, is_scope: bool) -> edge.UpdateOperation:
    """The operation that indexes a metadata key. Points of one scope are stored together."""
    keyword = edge.KeywordIndexParams(is_tenant=is_scope, memory=_READ_ON_DEMAND)
    return edge.UpdateOperation.create_field_index(payload_path(key), keyword)


def number_index(path: str) -> edge.UpdateOperation:
    """The operation that indexes a part of the payload for ranges."""
    number = edge.FloatIndexParams(memory=_READ_ON_DEMAND)
    return edge.UpdateOperation.create_field_index(path, number)
