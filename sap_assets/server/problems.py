"""The HTTP status and the words for each error."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from sap_assets.errors import BadRequest, Forbidden, NotFound, SapAssetsError, SyncDue

_KINDS = (
    (SyncDue, 503, "sync_due"),
    (BadRequest, 400, "bad_request"),
    (Forbidden, 403, "forbidden"),
    (NotFound, 404, "not_found"),
)


@dataclass(eq=False)
class Problem(Exception):
    """A refusal. Raise one in a route, and the caller gets it as JSON or as a page."""

    status: int
    # A fixed word that programs can test for.
    code: str
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, error: SapAssetsError) -> "Problem":
        for kind, status, code in _KINDS:
            if isinstance(error, kind):
                return cls(status, code, str(error))
        seconds = getattr(error, "retry_after", None)
        headers = {"Retry-After": str(math.ceil(seconds))} if seconds else {}
        return cls(503, "unavailable", str(error), headers)
