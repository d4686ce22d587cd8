"""Finds the rows that a tracked read passed over.

Only the server's own links lead to the delta link, and one may hide an offset. A deletion then
shifts an unread row onto a page that was read already, and no delta will ever mention that row.
Its key lies between the last key of one page and the first key of the next.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from sap_assets.errors import TransientError
from sap_assets.sources.base import Change, Key
from sap_assets.sources.odata.failures import ODataError
from sap_assets.sources.odata.keys import KeyCodec
from sap_assets.sources.odata.pages import follow
from sap_assets.sources.odata.query import Query
from sap_assets.sources.odata.rows import RowReader
from sap_assets.sources.odata.session import ODataSession


class Gaps:
    def __init__(self, session: ODataSession, query: Query, reader: RowReader) -> None:
        self._session, self._query, self._reader = session, query, reader
        self._first_key: Key | None = None
        self._closed: list[tuple[Key, Key]] = []
        # The last key before a link that has not led to a row yet.
        self._open: Key | None = None

    def note(self, rows: Sequence[Change], *, has_link: bool) -> None:
        if not (first := next((row.key for row in rows if row.key), None)):
            return
        self._first_key = self._first_key or first
        if self._open:
            self._closed.append((self._open, first))
        self._open = next(row.key for row in reversed(rows) if row.key) if has_link else None

    def keys(self, steps: KeyCodec | None) -> list[Key] | None:
        """Only candidates, since a server may ignore a filter. None if it cannot be asked."""
        if not (self._closed or self._open):
            return []
        try:
            return self._ask(steps) if steps else None
        except TransientError:
            # A range may be too slow for this service every time. The rows read must still count.
            return None
        except ODataError as error:
            if error.is_unsupported or error.status == 414:
                return None
            raise

    def _ask(self, steps: KeyCodec) -> list[Key] | None:
        query, found = self._query, []
        # No gap holds a row that was read, or one of another gap, unless the filter is ignored.
        met = {repr(key) for key in chain([self._first_key], *self._closed)}
        for condition in self._conditions(steps):
            url = query.url(condition, top=query.settings.page_size)
            for page in follow(self._session, url, query.headers()):
                keys = [row.key for row in self._reader.rows(page) if row.key]
                if not met.isdisjoint(map(repr, keys)):
                    return None
                met.update(map(repr, keys))
                found += keys
        return found

    def _conditions(self, steps: KeyCodec) -> Iterator[str]:
        # One request each: joined by `or`, they would make the database scan the table.
        for low, high in self._closed:
            yield f"({steps.after(low)}) and ({steps.before(high)})"
        if self._open:
            yield steps.after(self._open)
