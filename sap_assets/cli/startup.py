"""Keep the garbage collector out of the way while modules load."""

import gc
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
