"""What every call of a Searcher passes through: who is asking, and the entry in the access log."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from sap_assets.access.caller import Caller
from sap_assets.access.grants import user_key
from sap_assets.access.permitted import Access
from sap_assets.access.rules import access_settings
from sap_assets.access.scopes import Filters
from sap_assets.config import Dataset
from sap_assets.config.partial import UsableSettings
from sap_assets.index.hits import Hit
from sap_assets.index.live_index import LiveIndex
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.results import Record


@dataclass
class Request:
    index: OpenIndex
    settings: UsableSettings
    caller: Caller
    # The user and the call's name, if the call is to be logged.
    logged_as: tuple[str, str] | None = None
    # The dataset and the document ID of each record in the answer.
    given: list[tuple[str, str]] = field(default_factory=list)
    is_logged: bool = False

    def access(self, datasets: Sequence[Dataset]) -> Access:
        return self.caller.access(self.settings, datasets)

    def log(self, records: Iterable[Hit | Record]) -> None:
        self.given.extend((record.citation.dataset, record.document_id) for record in records)

    def write_log(self) -> None:
        """Store the call, or the records that it has given since it was last stored."""
        if self.logged_as and (self.given or not self.is_logged):
            self.index.access_log.record(*self.logged_as, self.given)
            self.given, self.is_logged = [], True


@contextmanager
def open_request(
    live: LiveIndex, call: str | None, user: str | None, filters: Filters | None, all_scopes: bool
) -> Iterator[Request]:
    """Lend out the index. A user's call is logged as `call` before it returns, even if it fails."""
    with live.using() as (index, settings):
        caller = Caller(index.users, user, filters, all_scopes)
        logged_as = (user_key(user), call) if user is not None and call else None
        request = Request(index, settings, caller, logged_as)
        if user is not None:
            access_settings(settings.project)
        try:
            yield request
        finally:
            request.write_log()
