"""A cache for the most frequent metadata values among the records that a caller may see."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

_RESULTS_KEPT = 256


class CommonValue(NamedTuple):
    """One of a metadata key's most frequent values."""

    value: str
    """The value, as text."""
    records: int
    """How many of the caller's records have it."""


# For each metadata key, its values with the most frequent first.
CommonValues: TypeAlias = dict[str, Sequence[CommonValue]]


@dataclass
class _Entry:
    lock: threading.Lock
    version: object = None
    values: CommonValues | None = None


class CommonValueCache:
    """Keeps recent results, since counting reads every permitted record. Safe among threads."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._lock = threading.Lock()

    def get(
        self, access: Hashable, version: object, count: Callable[[], CommonValues]
    ) -> CommonValues:
        """The result for this access and version of the data. Equal calls wait for one count."""
        with self._lock:
            entry = self._entries.setdefault(access, _Entry(threading.Lock()))
            self._entries.move_to_end(access)
            if len(self._entries) > _RESULTS_KEPT:
                self._entries.popitem(last=False)
        with entry.lock:
            if entry.values is None or entry.version != version:
                entry.values, entry.version = count(), version
            return entry.values
