"""How the process starts: quickly, and able to be stopped."""

import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def mostly_imports() -> Iterator[None]:
    """Scanning what imports make, now or at exit, takes a tenth of their time and frees nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def stay_stoppable() -> None:
    """A script's background job ignores SIGINT, and Dagster would copy that to SIGTERM."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
