"""One dataset in an OData service, in whichever change mode its settings choose."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from sap_assets.config import Dataset
from sap_assets.errors import SapAssetsError
from sap_assets.sources.base import Change, ChangeMode, Cursor, Key, Page, Tombstone
from sap_assets.sources.odata.delta import DeltaReader
from sap_assets.sources.odata.failures import ODataError
from sap_assets.sources.odata.gaps import Gaps
from sap_assets.sources.odata.links import without_origin
from sap_assets.sources.odata.lookup import Lookup
from sap_assets.sources.odata.metadata import fetch_metadata, parse_metadata
from sap_assets.sources.odata.odp import newest_delta_link, odp_changes
from sap_assets.sources.odata.pages import RawPage, follow
from sap_assets.sources.odata.paging import Walk, expired, short_read
from sap_assets.sources.odata.query import Query
from sap_assets.sources.odata.rows import RowReader
from sap_assets.sources.odata.session import ODataSession
from sap_assets.sources.odata.watermark import WatermarkReader

_LOOK_PAGES = 3
_GONE = (410,)
# Starting a read afresh loses nothing, so a bookmark is given up more readily than a cursor.
_BOOKMARK_REFUSED = (400, 404, 410, 500)


class ODataSource:
    """Implements `sources.base.Source`. The caller keeps the session open, and closes it."""

    def __init__(self, session: ODataSession, dataset: Dataset) -> None:
        self._session = session
        self._query = query = Query(parse_metadata(fetch_metadata(session)), dataset)
        self._reader = RowReader(session, query)
        self._lookup = Lookup(session, query, self._reader)
        self._watermark = query.watermark and WatermarkReader(
            session, query, self._reader, query.watermark
        )
        self._mode = _change_mode(query)
        self.shape = query.shape

    def read_all(self, bookmark: str | None = None) -> Iterator[Page]:
        if self._watermark:
            return self._watermark.read_all(bookmark)
        if bookmark is not None:
            return self._resume(bookmark)
        return self._load(self._query.url(), resumed=False) if self._mode == "odp" else self._walk()

    def read_changes(self, cursor: Cursor) -> Iterator[Page]:
        self._check(cursor)
        if self._watermark:
            yield from self._watermark.read_changes(cursor)
            return
        delta = DeltaReader(self._query, self._reader, self._lookup)
        try:
            for page in self._follow(cursor.position):
                yield Page(self._rows(page) if self._mode == "odp" else delta.changes(page))
        except ODataError as error:
            advice = "If SAP has dropped the delta link, run `sap-assets sync --force-full`."
            error.args = (f"{error} {advice}",)
            raise
        link = page.delta_link or self._listed_link(initial=False)
        yield self._last_page(link, [delta.notice], promised=True, sure=cursor.sees_everything)

    def look(self, cursor: Cursor) -> Page:
        self._refuse_for_odp()
        self._check(cursor)
        if self._watermark:
            return self._watermark.look(cursor)
        delta = DeltaReader(self._query, self._reader, self._lookup)
        for page in islice(self._follow(cursor.position), _LOOK_PAGES):
            if changes := delta.changes(page):
                break
        return Page(changes, last=not page.next_link, notice=delta.notice)

    def read_keys(self, keys: Sequence[Key]) -> Iterator[Change]:
        self._refuse_for_odp()
        return self._lookup.read(keys)

    def _walk(self) -> Iterator[Page]:
        walk, link = Walk(self._session, self._query, track=self._mode == "delta"), None
        gaps = Gaps(self._session, self._query, self._reader)
        for page in walk:
            rows = self._rows(page)
            gaps.note(rows, has_link=page.next_link is not None)
            bookmark = self._bookmark(link, rows) if walk.tracking and page.next_link else None
            yield Page(rows, bookmark=bookmark, expected_rows=walk.count)
            link = page.next_link
        passed_over = gaps.keys(walk.steps) if walk.delta_link else []
        if passed_over:
            yield Page([c for c in self._lookup.read(passed_over) if not isinstance(c, Tombstone)])
        sure = not walk.missing and passed_over is not None
        yield self._last_page(walk.delta_link, walk.notices, promised=walk.tracking, sure=sure)

    def _bookmark(self, link: str | None, rows: Sequence[Change]) -> str | None:
        """The link to the page just read, and its last key.

        The next link would not do: it may hide an offset, which a deletion would shift.
        """
        key = rows[-1].key if rows else None
        return json.dumps([self._position(link), key]) if link and key else None

    def _resume(self, bookmark: str) -> Iterator[Page]:
        if self._mode == "full" or not bookmark.startswith("["):
            raise expired(self._query)
        link, last_key = json.loads(bookmark)
        pages = self._load(link, resumed=True)
        with self._expiring(_BOOKMARK_REFUSED):
            first = next(pages)
        keys = [row.key for row in first.changes]
        if last_key not in keys:
            raise expired(self._query)
        yield replace(first, changes=first.changes[keys.index(last_key) + 1 :])
        yield from pages

    def _load(self, url: str, *, resumed: bool) -> Iterator[Page]:
        """A tracked read by the server's links alone."""
        count, received, link = None, 0, url if resumed else None
        for page in self._follow(url):
            if link is None:
                count = page.count
            received += len(page.entries)
            rows = self._rows(page)
            bookmark = self._bookmark(link, rows) if page.next_link else None
            yield Page(rows, bookmark=bookmark, expected_rows=count)
            link = page.next_link
        if count and received < count:
            raise short_read(f"{self._query.name} counted {count:,} rows but sent {received:,}")
        delta_link = page.delta_link or self._listed_link(initial=True)
        # ODP pages through a snapshot. Any other load that was resumed has unchecked gaps.
        yield self._last_page(delta_link, promised=True, sure=self._mode == "odp")

    def _follow(self, url: str) -> Iterator[RawPage]:
        with self._expiring(_GONE):
            yield from follow(self._session, url, self._query.headers(track=True))

    def _rows(self, page: RawPage) -> Sequence[Change]:
        if self._mode == "odp":
            return list(odp_changes(page, self._reader, self._query.name))
        return self._reader.rows(page)

    def _listed_link(self, *, initial: bool) -> str | None:
        if self._mode != "odp":
            return None
        return newest_delta_link(self._session, self._query, initial=initial)

    def _last_page(
        self,
        delta_link: str | None,
        notices: Sequence[str | None] = (),
        *,
        promised: bool,
        sure: bool = True,
    ) -> Page:
        cursor = None
        if delta_link:
            cursor = Cursor(
                self._mode, self._position(delta_link), sure and self._sees_everything()
            )
        elif promised:
            notices = [
                *notices,
                f"{self._query.name} gave no delta link, so the sync is not incremental: "
                "the next one reads everything again.",
            ]
        notice = " ".join(dict.fromkeys(filter(None, notices))) or None
        return Page([], last=True, cursor=cursor, notice=notice)

    def _sees_everything(self) -> bool:
        if self._query.selection.expands:
            return False
        if self._mode == "odp":
            # The queue filters the new image, so a row that leaves the filter is not reported.
            return not self._query.filter
        # Gateway's V2 deltas carry no deletions in JSON.
        return self._query.service.version == "4"

    def _position(self, link: str) -> str:
        return without_origin(self._session.resolve(link))

    def _check(self, cursor: Cursor) -> None:
        if cursor.mode != self._mode:
            raise expired(self._query)

    def _refuse_for_odp(self) -> None:
        if self._mode == "odp":
            raise SapAssetsError(
                f"Reading {self._query.name} moves its ODP subscription on, so only a sync may."
            )

    @contextmanager
    def _expiring(self, statuses: tuple[int, ...]) -> Iterator[None]:
        try:
            yield
        except ODataError as error:
            if error.status in statuses:
                raise expired(self._query) from None
            raise


def _change_mode(query: Query) -> ChangeMode:
    if query.watermark:
        return "watermark"
    if query.settings.change_mode == "odp":
        return "odp"
    # A deletion names a row by SAP's key, which says nothing about a key of the user's choice.
    return "delta" if query.settings.change_mode == "auto" and query.key_is_declared else "full"
