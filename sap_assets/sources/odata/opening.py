"""The first request of a read. It asks for the most, then for less where the server objects."""

from dataclasses import dataclass, replace

from sap_assets.errors import SapAssetsError
from sap_assets.sources.odata.failures import ODataError
from sap_assets.sources.odata.links import with_query
from sap_assets.sources.odata.pages import RawPage, parse_page
from sap_assets.sources.odata.query import Query
from sap_assets.sources.odata.session import ODataSession
from sap_assets.sources.odata.wire import TimedOut, TooLarge


@dataclass(frozen=True)
class Approach:
    track: bool = False
    # SuccessFactors then pages through a snapshot, where offsets would lose rows.
    snapshot: bool = False
    count: bool = True
    ordered: bool = True

    @property
    def is_open_ended(self) -> bool:
        """$top would limit the rows that are tracked, or held in the snapshot."""
        return self.track or self.snapshot


@dataclass(frozen=True)
class Opening:
    page: RawPage
    approach: Approach
    notice: str | None = None


def open_read(
    session: ODataSession, query: Query, condition: str | None, *, track: bool
) -> Opening:
    *bolder, plainest = _approaches(query, track)
    notice = None
    for approach in bolder:
        try:
            return Opening(_ask(session, query, condition, approach), approach, notice)
        except (ODataError, TooLarge, TimedOut) as error:
            if isinstance(error, ODataError) and error.is_unsupported:
                continue
            if not (_is_trial(query, approach) and _is_overload(query, error)):
                raise
            notice = (
                f"Asking {query.name} for change tracking failed, so it was read page by page. "
                'If the service has no deltas, set change_mode = "full" to save that request.'
            )
    return Opening(_ask(session, query, condition, plainest), plainest, notice)


def _approaches(query: Query, track: bool) -> list[Approach]:
    best = Approach(count=query.capabilities.countable, ordered=bool(query.order))
    snapshot = query.service.is_successfactors
    boldest_first = [
        replace(best, track=track and not snapshot, snapshot=snapshot),
        best,
        replace(best, count=False),
        replace(best, ordered=False),
        replace(best, count=False, ordered=False),
    ]
    return list(dict.fromkeys(boldest_first))


def _ask(session: ODataSession, query: Query, condition: str | None, approach: Approach) -> RawPage:
    url = query.url(
        condition,
        order=",".join(query.order) if approach.ordered else None,
        top=None if approach.is_open_ended else query.settings.page_size,
        count=approach.count,
    )
    url = with_query(url, {"paging": "snapshot" if approach.snapshot else None})
    headers = query.headers(track=approach.track)
    return parse_page(session.get(url, headers, trial=_is_trial(query, approach)))


def _is_trial(query: Query, approach: Approach) -> bool:
    return approach.track and query.capabilities.pageable and not query.capabilities.tracks_changes


def _is_overload(query: Query, error: SapAssetsError) -> bool:
    """A V2 service that does not page by itself tries to send everything, and may dump."""
    if isinstance(error, ODataError):
        return query.service.version == "2" and error.status in (500, 504)
    return True
