"""Turn a database's error into one of ours, which names the cause and quotes no row."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sap_assets.errors import TransientError


@contextmanager
def explaining_failure(database: str, advice: str) -> Iterator[None]:
    """Raise a `TransientError` that names `database` and the cause, and ends with `advice`."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        # PostgreSQL quotes the row on the lines after the first.
        cause = str(error.orig).partition("\n")[0]
        raise TransientError(f"{database} failed: {cause}. {advice}") from None
