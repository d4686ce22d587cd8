"""A chunk's payload as the embedded store holds it.

Only we read that store, so the fields that no filter needs go into one list, without their names.
"""

from sap_assets.stores.base import Payload

_PACKED = "_"
# Stored shards depend on this order.
_FIELDS = "document_id", "title", "text", "scope_hash", "ordinal", "record"
_CITATION = "dataset", "entity_set", "key", "etag"


def pack(payload: Payload) -> Payload:
    """Shorten a payload. Its `chunk_id` is left out, since that is the point's ID."""
    rest = payload.copy()
    del rest["chunk_id"]
    citation = rest.pop("citation")
    rest[_PACKED] = [rest.pop(name) for name in _FIELDS] + [citation[name] for name in _CITATION]
    return rest


def unpack(point_id: str, stored: Payload) -> Payload:
    """Restore a payload in place. Format 1 stored them whole."""
    if values := stored.pop(_PACKED, None):
        stored.update(zip(_FIELDS, values, strict=False), chunk_id=point_id)
        stored["citation"] = dict(zip(_CITATION, values[len(_FIELDS) :], strict=True))
    return stored
