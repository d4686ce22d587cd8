"""Ask an entity set for rows, and fall back to simpler requests where the service objects.

Many services are written by hand. They refuse what they do not understand, or answer as if it had
not been asked. So every answer is checked, and a feature that failed is not used again.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sap_assets.errors import SapAssetsError, TransientError
from sap_assets.sources.base import BadRow, Key, Row
from sap_assets.sources.odata.failures import ODataError
from sap_assets.sources.odata.links import with_query
from sap_assets.sources.odata.pages import LoopGuard, RawPage, parse_page
from sap_assets.sources.odata.query import Feature, Query
from sap_assets.sources.odata.rows import RowReader
from sap_assets.sources.odata.session import ODataSession
from sap_assets.sources.odata.wire import TimedOut, TooLarge

_MAX_SNAPSHOT_PAGE = 1000


class RequestIgnored(SapAssetsError):
    """The service answered, but ignored a part of the request."""


@dataclass(frozen=True)
class Batch:
    """A page that meets the dataset's filter, with its rows decoded."""

    page: RawPage
    rows: list[Row | BadRow]
    # Those of the request, beside the dataset's filter.
    conditions: Sequence[str | None] = ()
    top: int | None = None

    @cached_property
    def keys(self) -> list[Key]:
        return [row.key for row in self.rows if row.key]


def is_refusal(error: SapAssetsError) -> bool:
    """Whether a plainer request may work. Generated ABAP answers 500 to a filter it cannot use."""
    if isinstance(error, ODataError):
        return error.is_unsupported or error.status in (414, 500)
    return isinstance(error, RequestIgnored)


def _not_a_refusal(error: ODataError) -> SapAssetsError:
    """Copy an error without its status, so that no plainer request is tried in its place.

    The service wrote its next links itself, so their failure says nothing about our request.
    """
    kind = TransientError if isinstance(error, TransientError) else SapAssetsError
    copy = kind(str(error))
    copy.sap_says = error.sap_says
    return copy


class EntityClient:
    def __init__(self, session: ODataSession, query: Query) -> None:
        self.session, self.query = session, query
        self.reader = RowReader(session, query)
        self.last_refusal: SapAssetsError | None = None
        self._reads_filter: bool | None = None

    @contextmanager
    def trying(self, feature: Feature | None = None) -> Iterator[None]:
        """Suppress a refused or ignored request in the block, and mark `feature` unsupported."""
        try:
            yield
        except SapAssetsError as error:
            if not is_refusal(error):
                raise
            self.last_refusal = error
            if feature:
                self.query.unsupported.add(feature)

    def ask(self, *conditions: str | None, top: int | None, **options: Any) -> Batch:
        """Fetch the first page under the conditions. The options are those of `Query.url`."""
        page = self._fetch(self.query.url(*conditions, top=top, **options))
        return self._checked(page, conditions, top)

    def chain(self, batch: Batch, *, track: bool = False) -> Iterator[Batch]:
        """Yield a batch, and then those that its next links lead to."""
        guard = LoopGuard()
        yield batch
        while link := batch.page.next_link:
            guard.admit(batch.page)
            try:
                page = parse_page(self.session.get(link, self.query.headers(track=track)))
            except ODataError as error:
                if error.status == 410:
                    raise self.query.expired() from None
                raise _not_a_refusal(error) from None
            yield (batch := self._checked(page, batch.conditions, batch.top))

    def count(self, *conditions: str | None) -> int | None:
        """Count rows with /$count, which Gateway answers even without $inlinecount."""
        if self.query.capabilities.countable:
            with suppress(ODataError):
                answer = self.session.get(self.query.count_url(*conditions), {"Accept": "*/*"})
                if re.fullmatch(rb"[0-9]{1,18}", text := answer.body.strip()):
                    return int(text)
        return None

    def open(self, condition: str | None, wanted: Feature | None) -> Batch:
        """The first page of a read, with as many features as the service takes.

        `wanted` is tracking or a snapshot. Features are given up one by one until a request
        works. Those that went before the last may be innocent, so each gets another try.
        """
        query = self.query
        features = [f for f in (wanted, *query.optional_features) if f and query.supports(f)]
        dropped: list[Feature] = []
        while not (first := self._first_page(condition, wanted)):
            if not features:
                query.unsupported.difference_update(dropped)
                raise self.last_refusal or AssertionError
            dropped.append(features.pop(0))
            query.unsupported.add(dropped[-1])
        for feature in dropped[:-1]:
            query.unsupported.remove(feature)
            if better := self._first_page(condition, wanted):
                first = better
            else:
                query.unsupported.add(feature)
        return self._checked(first[0], [condition], first[1])

    def _first_page(
        self, condition: str | None, wanted: Feature | None
    ) -> tuple[RawPage, int | None] | None:
        """The page and the $top that it was asked with, or None if that was too much to ask."""
        query, size = self.query, self.query.settings.page_size
        wanted = wanted if wanted and query.supports(wanted) else None
        # $top would limit the rows that are tracked, or held in the snapshot.
        top = size if query.capabilities.pageable and not wanted else None
        url = query.url(condition, order=query.order, top=top, count=True)
        if wanted == Feature.SNAPSHOT:
            paging = {"paging": "snapshot", "customPageSize": str(min(size, _MAX_SNAPSHOT_PAGE))}
            url = with_query(url, paging)
        # A service that neither tracks nor pages by itself tries to send everything.
        trial = bool(wanted and query.capabilities.pageable)
        trial = trial and not query.capabilities.tracks_changes
        with self.trying():
            try:
                return self._fetch(url, track=wanted == Feature.TRACKING, trial=trial), top
            except (TooLarge, TimedOut, ODataError) as error:
                if not trial or (isinstance(error, ODataError) and error.status != 504):
                    raise
        return None

    def _fetch(self, url: str, *, track: bool = False, trial: bool = False) -> RawPage:
        """Get and parse one page, trying once more after a 500."""
        headers = self.query.headers(track=track)
        try:
            return parse_page(self.session.get(url, headers, trial=trial))
        except ODataError as error:
            # One 500 may be chance, and must not cost a feature. A V2 trial would dump again.
            if error.status != 500 or (trial and self.query.service.version == "2"):
                raise
        return parse_page(self.session.get(url, headers, trial=trial))

    def _checked(self, page: RawPage, conditions: Sequence[str | None], top: int | None) -> Batch:
        """Decode a page into a batch, after checking that its rows meet the filter."""
        query = self.query
        entries = (entry for entry in page.entries if query.filter and isinstance(entry, dict))
        if not all(self._meets_filter(entry, conditions) for entry in entries):
            raise RequestIgnored(
                f"{query.name} ignores the filter, or a part of it: it sent rows that do not meet "
                "it, and they were not stored. Use a filter that the service implements, without "
                "'or' across fields, or use exclude_when."
            )
        return Batch(page, self.reader.rows(page), conditions, top)

    def _meets_filter(self, entry: dict[str, Any], conditions: Sequence[str | None]) -> bool:
        """Whether a row meets the dataset's filter.

        If the row alone cannot tell, a request that should match nothing shows whether the service
        applies the filter.
        """
        check = self.query.filter_check
        if (verdict := check.meets(entry)) is None and check.has_or_across_fields:
            if self._reads_filter is None:
                self._reads_filter = not self._finds_rows(f"not ({self.query.filter})")
            return self._reads_filter
        if verdict is False:
            for name, value in check.possible_synonyms(entry):
                if not self._finds_rows(*conditions, f"{name} eq '~'"):
                    check.synonyms.add((name, value))
            return check.meets(entry) is not False
        return True

    def _finds_rows(self, *conditions: str | None) -> bool:
        with self.trying():
            return bool(self._fetch(self.query.url(*conditions, top=1)).entries)
        return False
