"""Share, among processes, a resource that is slow to open and allows one user at a time.

The holder keeps it open until another process waits for it. A waiter holds a second lock, the
queue, while it waits for the first. A holder that hands over must pass through the queue to return,
so it cannot overtake the waiter. The operating system frees both locks when a process dies.
"""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

from filelock import FileLock, Timeout

from sap_assets.errors import SapAssetsError
from sap_assets.state.locks import LockBusy

T = TypeVar("T")

_RETRY_SECONDS = 0.005
_POLL_SECONDS = 0.025
# Opening is slow, so keep the resource for at least twice that time before handing it over.
_MIN_HOLD_FACTOR = 2
# So many turns of other searchers within this time are more than a passing command.
_RIVAL_TURNS, _RIVAL_SECONDS = 3, 60


class FairLock:
    """A lock among processes whose holder can tell that another is waiting."""

    def __init__(self, folder: Path, name: str, wait_seconds: float) -> None:
        self._name = name
        self._wait_seconds = wait_seconds
        self._lock = FileLock(folder / f"{name}.open.lock", thread_local=False)
        self._queue_file = folder / f"{name}.queue.lock"
        self.searcher_file = folder / f"{name}.searcher"

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Hold the lock for the block. Raises `LockBusy` if the wait is too long."""
        deadline = time.monotonic() + self._wait_seconds
        try:
            with FileLock(self._queue_file).acquire(self._wait_seconds, _RETRY_SECONDS):
                self._lock.acquire(max(deadline - time.monotonic(), 0), _RETRY_SECONDS)
        except Timeout:
            raise LockBusy(self._name, self._wait_seconds) from None
        try:
            yield
        finally:
            self._lock.release()

    def has_waiter(self) -> bool:
        """Whether the holder should hand over: someone waits, or the lock folder is gone."""
        try:
            # Locking would make the folder again, after the user deleted data_dir.
            self._queue_file.parent.stat()
            with FileLock(self._queue_file, blocking=False):
                return False
        except OSError:  # Timeout is one.
            return True


class KeptOpen(Generic[T]):
    """A resource that opens on first use, and closes between uses when another process waits."""

    def __init__(self, lock: FairLock, opener: Callable[[], AbstractContextManager[T]]) -> None:
        self._lock = lock
        self._opener = opener
        self._in_use = threading.RLock()
        self._held = ExitStack()
        self._resource: T | None = None
        self._must_close = threading.Event()
        self._id, self._has_searched = secrets.token_hex(8), False
        self._rival_turns: deque[float] = deque(maxlen=_RIVAL_TURNS)

    @contextmanager
    def use(self) -> Iterator[T]:
        """Yield the resource to one thread at a time, opening it if need be."""
        with self._in_use:
            if self._must_close.is_set():
                self.close()
            if self._resource is None:
                self._resource = self._open()
            try:
                yield self._resource
            except BaseException:
                # What failed may be in any state. The next use starts from the disk.
                with suppress(SapAssetsError):
                    self.close()
                raise

    def note_search(self) -> None:
        """Call within `use`. Logs once if this keeps reopening because others search too."""
        if self._has_searched:
            return
        self._has_searched, file, now = True, self._lock.searcher_file, time.monotonic()
        with suppress(OSError):
            if file.exists() and file.read_text(encoding="ascii") != self._id:
                self._rival_turns.append(now)
            file.write_text(self._id, encoding="ascii")
        if len(self._rival_turns) == _RIVAL_TURNS and now - self._rival_turns[0] < _RIVAL_SECONDS:
            _suggest_serve()

    def close(self) -> None:
        """Close the resource and free the lock. The next use opens it again."""
        with self._in_use:
            self._must_close.set()
            self._resource, self._has_searched = None, False
            self._held.close()

    def _open(self) -> T:
        """Take the lock, open the resource, and watch for another process that wants it."""
        with ExitStack() as held:
            held.enter_context(self._lock.hold())
            started = time.monotonic()
            resource = held.enter_context(self._opener())
            self._held = held.pop_all()
        self._must_close = threading.Event()
        min_hold = (time.monotonic() - started) * _MIN_HOLD_FACTOR
        threading.Thread(
            target=self._close_when_wanted, args=(self._must_close, min_hold), daemon=True
        ).start()
        return resource

    def _close_when_wanted(self, must_close: threading.Event, min_hold: float) -> None:
        """In a background thread, wait until another process wants the lock, then close."""
        must_close.wait(min_hold)
        while not must_close.wait(_POLL_SECONDS):
            if self._lock.has_waiter():
                must_close.set()
        # Every write was flushed already, so a failure to close loses nothing.
        with self._in_use, suppress(SapAssetsError):
            if self._must_close is must_close:
                self.close()


@cache
def _suggest_serve() -> None:
    logging.getLogger(__name__).warning(
        "Several searchers are taking turns with the embedded index, and reopening it makes each "
        "search slow. Run one `sap-assets serve` and let them ask it, or use a Qdrant server."
    )
