"""Foresee and explain the failures of the embedded store."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sap_assets.errors import SapAssetsError, TransientError

# Edge writes through memory maps, where a full disk kills the process instead of raising.
_SPARE_BYTES = 128 * 2**20


def require_space(folder: Path, needed: int = 0) -> None:
    """Raise unless the disk has `needed` bytes free, and a reserve."""
    if shutil.disk_usage(folder).free < needed + _SPARE_BYTES:
        raise TransientError(
            f"The disk that holds {folder.parent} is full. "
            "Finished work is kept. Free some space, then run this again."
        )


@contextmanager
def translated_errors(folder: Path) -> Iterator[None]:
    """Turn Edge's failures into our errors.

    Edge raises bare exceptions that can quote a payload, and its panics are not Exceptions.
    """
    try:
        yield
    except SapAssetsError:
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = error.strerror if isinstance(error, OSError) else type(error).__name__
        raise TransientError(
            f"The embedded index failed ({cause}). Finished work is kept. Check the disk's free "
            f"space and try again; if it persists, delete {folder} and run `sap-assets index`."
        ) from None
