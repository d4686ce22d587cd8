"""Walks through every row under a filter, however the server pages.

A server's own link is followed unless it is a mere offset, which a deletion would shift. Then, and
where the server sends no link, the walk goes on by key; where that cannot be done, by offset.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any
from urllib.parse import quote

from sap_assets.errors import SapAssetsError, TransientError
from sap_assets.sources.base import CursorExpired, Key
from sap_assets.sources.odata.failures import ODataError
from sap_assets.sources.odata.keys import BadKey, KeyCodec
from sap_assets.sources.odata.links import parameters, with_query
from sap_assets.sources.odata.opening import open_read
from sap_assets.sources.odata.pages import LoopGuard, RawPage, parse_page
from sap_assets.sources.odata.query import Query
from sap_assets.sources.odata.rows import natural_order
from sap_assets.sources.odata.session import ODataSession

_INEXACT_SHARE = 0.02


class Walk:
    """Creating it sends the first request. Iterate once; what it found is then in its fields."""

    def __init__(
        self,
        session: ODataSession,
        query: Query,
        condition: str | None = None,
        *,
        track: bool = False,
    ) -> None:
        self._session, self._query, self._condition = session, query, condition
        opening = open_read(session, query, condition, track=track)
        self._first_page, self._approach = opening.page, opening.approach
        self.count = opening.page.count
        self.tracking = opening.approach.track and opening.page.tracking
        self.notices = [opening.notice] if opening.notice else []
        self.delta_link: str | None = None
        self.rows_read = 0

        self._guard = LoopGuard()
        self._received = 0
        self._first_mark: Hashable = None
        self._recent: list[Hashable] = []
        self._server_links = False
        # A chain is one request of ours and the links that follow from it.
        self._in_first_chain, self._chain_rows = True, 0
        self._steps = query.steps if opening.approach.ordered else None
        self._last_key: Key | None = None
        self._seen_in_order = self._stepped = False

    @property
    def steps(self) -> KeyCodec | None:
        """The key to page by, once rows have been seen to come in its order."""
        return self._steps if self._seen_in_order else None

    @property
    def position(self) -> Key | None:
        """The key after which the walk could go on, if the server can page by key."""
        return self._last_key if self.steps else None

    @property
    def missing(self) -> int:
        return max(0, (self.count or 0) - self.rows_read)

    def __iter__(self) -> Iterator[RawPage]:
        page: RawPage | None = self._first_page
        del self._first_page
        while page is not None:
            yield self._accept(page)
            page = self._after(page)
        self._check_count()

    def _accept(self, page: RawPage) -> RawPage:
        self._server_links |= page.next_link is not None
        if not page.entries:
            return page
        marks, seen = [self._mark(entry) for entry in page.entries], set(self._recent)
        if not self._received:
            self._first_mark = marks[0]
        self._received += len(marks)
        self._chain_rows += len(marks)
        self._recent = marks
        self._note_order(page.entries)
        if self._query.key_is_declared and not seen.isdisjoint(marks):
            # An insertion has pushed these rows onto this page too.
            fresh = [e for e, mark in zip(page.entries, marks, strict=True) if mark not in seen]
            page = replace(page, entries=fresh)
        self.rows_read += len(page.entries)
        return page

    def _mark(self, entry: Any) -> Hashable:
        """What tells one row from another."""
        if self._query.key_is_declared and isinstance(entry, dict):
            try:
                return tuple(self._query.keys.from_row(entry).values())
            except BadKey:
                pass
        return repr(entry)

    def _note_order(self, entries: list[Any]) -> None:
        """Paging by key loses rows if $orderby is ignored, so the first rows must show it."""
        if not self._steps:
            return
        keys = [self._last_key] if self._last_key else []
        for entry in entries[-1:] if self._seen_in_order else entries:
            self._last_key = None
            if isinstance(entry, dict):
                with suppress(BadKey):
                    keys.append(key := self._steps.from_row(entry))
                    self._last_key = key
        if not self._seen_in_order and len(keys) > 1:
            self._seen_in_order = _ascend(keys)
            self._steps = self._steps if self._seen_in_order else None

    def _after(self, page: RawPage) -> RawPage | None:
        if page.next_link:
            self._guard.admit(page)
            held = self.tracking or self._approach.snapshot or self._expects_delta()
            leave = not held and bool(page.entries) and _is_offset(page.next_link)
            return (self._by_key() if leave else None) or self._by_link(page.next_link)
        if page.delta_link and self._approach.track and self._in_first_chain:
            self.delta_link = page.delta_link
            return None
        return (self._by_key() or self._by_offset()) if self._may_be_more() else None

    def _expects_delta(self) -> bool:
        return self._approach.track and self._query.capabilities.tracks_changes

    def _top_was_reached(self) -> bool:
        open_ended = self._in_first_chain and self._approach.is_open_ended
        return not open_ended and self._chain_rows == self._query.settings.page_size

    def _may_be_more(self) -> bool:
        if not self._chain_rows or not self._query.capabilities.pageable:
            return False
        if self._top_was_reached() or self.missing:
            return True
        # V2 services may cap an answer without a link, and count only what they sent.
        trusted = self._query.service.version == "4" and self.count is not None
        return not (trusted or self._server_links or self._approach.snapshot)

    def _by_link(self, link: str) -> RawPage:
        track = self._approach.track and self._in_first_chain
        try:
            page = parse_page(self._session.get(link, self._query.headers(track=track)))
        except ODataError as error:
            if error.status == 410:
                raise expired(self._query) from None
            raise
        if self._starts_over(page):
            raise self._repeats()
        return page

    def _by_key(self) -> RawPage | None:
        """None where the server turns out not to page by key."""
        if not self._steps or not (key := self.position):
            return None
        try:
            page = self._request(self._steps.after(key))
        except ODataError as error:
            if self._stepped or not (error.is_unsupported or error.status == 500):
                raise
            self._steps = None
            return None
        ignored = self._starts_over(page) or self._is_among_recent(page)
        if ignored and self._stepped:
            raise self._repeats()
        # A hand-built service may answer any filter that it does not know with no rows.
        doubtful = not page.entries and (self.count is None or self.missing > 0)
        if ignored or (doubtful and not self._stepped):
            self._steps = None
            return None
        self._stepped = True
        return self._start_chain(page)

    def _by_offset(self) -> RawPage | None:
        page = _unless_unsupported(lambda: self._request(skip=self._received))
        if page is None or self._starts_over(page):
            if self._top_was_reached() or not (self._server_links or self._is_counted()):
                raise self._repeats()
            # It has no $skip, but gave no sign of holding more. The count has the last word.
            return None
        if page.entries and not (self._approach.ordered and self._query.order):
            self.notices.append(
                f"{self._query.name} cannot be sorted by its key, so paging may miss rows."
            )
        return self._start_chain(page)

    def _request(self, condition: str | None = None, skip: int | None = None) -> RawPage:
        query = self._query
        order = ",".join(query.order) if self._approach.ordered else None
        top = query.settings.page_size
        url = query.url(self._condition, condition, order=order, top=top, skip=skip)
        return parse_page(self._session.get(url, query.headers()))

    def _start_chain(self, page: RawPage) -> RawPage:
        self._in_first_chain, self._chain_rows = False, 0
        return page

    def _starts_over(self, page: RawPage) -> bool:
        return bool(page.entries) and self._mark(page.entries[0]) == self._first_mark

    def _is_among_recent(self, page: RawPage) -> bool:
        return bool(page.entries) and self._mark(page.entries[0]) in self._recent

    def _repeats(self) -> SapAssetsError:
        return SapAssetsError(
            f"{self._query.name} repeats its rows or refuses to give a next page, so the "
            "read may be incomplete. Ask the service's owner to implement $skip or $inlinecount."
        )

    def _is_counted(self) -> bool:
        """Gateway answers /$count even where the developer left out $inlinecount."""
        if self.count is None and self._query.capabilities.countable:
            wanted = {"$filter": parameters(self._query.url(self._condition)).get("$filter")}
            url = with_query(quote(self._query.name) + "/$count", wanted)
            with suppress(ODataError):
                text = self._session.get(url, {"Accept": "text/plain"}).body.strip()
                self.count = int(text) if re.fullmatch(rb"[0-9]{1,18}", text) else None
        return self.count is not None

    def _check_count(self) -> None:
        """Counts can be off, and rows get deleted. Neither explains a read that stops early."""
        if not self.count or not self.missing:
            return
        slight = self.missing <= max(1, self.count * _INEXACT_SHARE)
        found = f"{self._query.name} counted {self.count:,} rows but sent {self.rows_read:,}"
        reached_end = self._reached_end() if self.missing <= self.rows_read else False
        if reached_end is False or (reached_end is None and not slight):
            raise short_read(found)
        if not slight:
            self.notices.append(f"{found}, up to its last one. Check the user's authorisations.")

    def _reached_end(self) -> bool | None:
        """Whether the last row in key order was read. None where the server cannot say."""
        query = self._query
        if not (self._approach.ordered and query.capabilities.pageable):
            return None
        backwards = ",".join(f"{name} desc" for name in query.order)
        url = query.url(self._condition, order=backwards, top=1)
        page = _unless_unsupported(lambda: parse_page(self._session.get(url, query.headers())))
        if page is None or len(page.entries) != 1 or self._starts_over(page):
            return None
        return self._is_among_recent(page)


def short_read(found: str) -> TransientError:
    return TransientError(
        f"{found}, so the read is incomplete and no deletion was inferred from it. "
        "Try again; if it stays so, narrow the filter or ask the service's owner to check paging."
    )


def expired(query: Query) -> CursorExpired:
    return CursorExpired(f"The position in {query.name} has expired, so a full read must follow.")


def _is_offset(link: str) -> bool:
    options = parameters(link)
    token = options.get("$skiptoken")
    return "$skip" in options if token is None else token.isdigit()


def _unless_unsupported(ask: Callable[[], RawPage]) -> RawPage | None:
    try:
        return ask()
    except ODataError as error:
        if error.is_unsupported:
            return None
        raise


def _ascend(keys: list[Key]) -> bool:
    as_sent = [list(key.values()) for key in keys]
    as_stored = [natural_order(key) for key in keys]
    return any(all(a < b for a, b in pairwise(order)) for order in (as_sent, as_stored))
