"""What a caller may see, kept apart from what they ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sap_assets.errors import Forbidden, SapAssetsError, SyncDue
from sap_assets.stores.filters import EVERYTHING, NOTHING, Condition, all_of


class NoAccess(Forbidden):
    """Why a user gets nothing of a dataset. It is reported beside the empty answer."""


class GrantsDue(NoAccess, SyncDue):
    """No user gets anything until the grants have been read again."""


@dataclass(frozen=True)
class Access:
    """For each dataset, the condition that a record must meet for this caller to see it."""

    _permitted: Mapping[str, Condition]
    # Set if the caller is a user, with the reason for each dataset that gives them nothing at all.
    user: str | None = None
    refusals: Mapping[str, str] = field(default_factory=dict)
    grants_are_due: bool = False

    @property
    def datasets(self) -> list[str]:
        """The datasets for which access was decided, even if it is to none of their records."""
        return list(self._permitted)

    def errors(self) -> dict[str, SapAssetsError]:
        """The refusals, in the form in which results report a dataset that was left out."""
        kind = GrantsDue if self.grants_are_due else NoAccess
        return {name: kind(reason) for name, reason in self.refusals.items()}

    def condition(self, dataset: str, where: Condition = EVERYTHING) -> Condition:
        """The records that the caller may see *and* asks for, so `where` can only narrow.

        Every query gets its condition here. A dataset that was not decided on gives nothing.
        """
        return all_of([self._permitted.get(dataset, NOTHING), where])
