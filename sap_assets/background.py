"""Run a blocking call so that its caller can stop waiting for it."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")

# Only the main thread gets Ctrl-C. It sets this event to pass that on to the threads it started.
STOP: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
POLL_SECONDS = 0.05


def raise_if_stopped() -> None:
    """Raise KeyboardInterrupt if the command that started this thread was interrupted."""
    if (stop := STOP.get()) and stop.is_set():
        raise KeyboardInterrupt


class _StoppableFuture(Future[T]):
    def result(self, timeout: float | None = None) -> T:
        if STOP.get() is None:
            return super().result(timeout)
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while wait([self], POLL_SECONDS).not_done and time.monotonic() < deadline:
            raise_if_stopped()
        return super().result(0)


def in_background(call: Callable[[], T]) -> Future[T]:
    """Starts `call` on a daemon thread. An executor's thread would hold up the process's exit."""
    future: Future[T] = _StoppableFuture()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future
