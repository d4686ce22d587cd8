"""Points for tests of the stores, which need no model."""

import numpy as np

from sap_assets.knowledge.identity import chunk_id
from sap_assets.stores.base import Point

DIMENSIONS = 8


def point(number, text="Name: pump", title="", **metadata):
    dense = np.random.default_rng(number).normal(size=DIMENSIONS).astype(np.float32)
    identifier = chunk_id(f"document {number}", 0)
    key = {"ID": number, "IsActiveEntity": True}
    payload = {
        "chunk_id": identifier,
        "title": title,
        "text": text,
        "metadata": metadata,
        "citation": {"dataset": "items", "entity_set": "Items", "key": key, "etag": None},
        "document_id": f"document {number}",
        "scope_hash": "",
        "ordinal": 0,
        "record": number,
    }
    return Point(identifier, dense / np.linalg.norm(dense), payload)
