"""Say which datasets an answer leaves out, in words for someone who cannot mend the cause."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sap_assets.errors import Forbidden, SapAssetsError, SyncDue
from sap_assets.server.pages.columns import readable


class LeftOut(NamedTuple):
    """The datasets that were left out, and for each cause their names as one text."""

    names: Collection[str]
    not_permitted: str
    not_ready: str
    failing: str


def left_out(errors: Mapping[str, SapAssetsError]) -> LeftOut:
    names: tuple[list[str], ...] = ([], [], [])
    for name, error in errors.items():
        # Grants that are too old are both, and are no lack of access.
        cause = 1 if isinstance(error, SyncDue) else 0 if isinstance(error, Forbidden) else 2
        names[cause].append(readable(name))
    return LeftOut(errors.keys(), *map(", ".join, names))
