"""Browser sessions. They live in memory, and the cookie holds only a random ID."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


@dataclass(eq=False)
class Session:
    # None until the holder of the local link has picked one.
    user: str | None
    by_oidc: bool
    csrf_token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    # What pages keep between requests. It is dropped at sign-out, and when the session expires.
    state: dict[str, Any] = field(default_factory=dict, repr=False)


class ExpiringStore(Generic[_T]):
    """Values under random IDs. When it is full, the oldest goes. For the event loop only."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: dict[str, tuple[float, _T]] = {}

    def add(self, value: _T, seconds: float) -> str:
        if len(self._entries) >= self._capacity:
            del self._entries[next(iter(self._entries))]
        key = secrets.token_urlsafe(32)
        self._entries[key] = time.time() + seconds, value
        return key

    def get(self, key: str) -> _T | None:
        ends_at, value = self._entries.get(key, (0, None))
        return value if time.time() < ends_at else None

    def pop(self, key: str) -> _T | None:
        value = self.get(key)
        self._entries.pop(key, None)
        return value

    def drop_expired(self) -> None:
        now = time.time()
        self._entries = {key: entry for key, entry in self._entries.items() if now < entry[0]}

    def clear(self) -> None:
        self._entries.clear()
