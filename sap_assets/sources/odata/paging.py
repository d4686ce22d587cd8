"""Reads every row under a filter, in the best way that the service turns out to support.

Each way is one pass over the set: by key, by offset, by key one field at a time, and all at once.
Where the service refuses a way, or it cannot be shown to have found every row, the next follows.
"""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import TypeAlias

from sap_assets.errors import TransientError
from sap_assets.sources.base import Key
from sap_assets.sources.odata.client import Batch, EntityClient, RequestIgnored
from sap_assets.sources.odata.distinct_rows import Tally, repeats_itself
from sap_assets.sources.odata.failures import ODataError
from sap_assets.sources.odata.key_order import KeyOrder, ascend
from sap_assets.sources.odata.links import parameters
from sap_assets.sources.odata.query import Feature
from sap_assets.sources.odata.wire import TimedOut, TooLarge

# A pass by key that lacks no more than this may have met insertions, and gets another chance.
_SHARE_CHANGED_MEANWHILE = 0.02
_PAGING_FEATURES = (Feature.COUNT, Feature.ORDER, Feature.SKIP, Feature.KEY_RANGE)

# Asks for the rows after those read so far.
_Step: TypeAlias = Callable[[], Batch]


class PagedRead:
    """One complete read of an entity set. Creating it sends the first request.

    Iterate once. Its count, delta link and notice are then in its attributes.
    """

    def __init__(
        self, client: EntityClient, condition: str | None = None, wanted: Feature | None = None
    ) -> None:
        """`wanted` is tracking or a snapshot."""
        self._client, self._query, self._condition = client, client.query, condition
        self._first = first = client.open(condition, wanted)
        self._wanted = wanted if wanted and self._query.supports(wanted) else None
        self.tracking = self._wanted == Feature.TRACKING and first.page.tracking
        self.count = first.page.count
        self.delta_link: str | None = None
        self.notice: str | None = None
        # Rows were deleted during the read, so an offset may have passed over others.
        self.was_disturbed = False
        self._tally = Tally(client)
        # A hand-built service may count only the rows that it sends.
        self._has_total = (self.count or 0) > len(first.page.entries)
        # The set holds at least so many rows, whatever it counts.
        self._known_rows = 0
        self._is_sorted = first.keys[:1] != first.keys[-1:] and ascend(first.keys)
        # The service has sent a next link, so it pages by itself.
        self._has_links = False
        # Off while a pass asks for each page itself, because the links led to a short read.
        self._follows_links = True

    @property
    def key_order(self) -> KeyOrder | None:
        """How to ask by ranges of the key, if the first rows show that the service sorts by it."""
        usable = self._is_sorted and self._query.supports(Feature.ORDER, Feature.KEY_RANGE)
        return self._query.key_order if usable else None

    @property
    def is_first_pass(self) -> bool:
        return self._tally.is_first

    @property
    def position(self) -> tuple[Key, int] | None:
        """The key after which another run could go on, and the rows up to it."""
        tally = self._tally
        usable = tally.is_first and self._has_total and self.key_order
        return (tally.last_keys[-1], tally.rows) if usable else None

    def has_read(self, key: Key | None) -> bool:
        return key in self._tally

    def __iter__(self) -> Iterator[Batch]:
        for feature, step in self._strategies():
            with self._client.trying(feature):
                has_stepped = yield from self._pass(step, feature)
                if self._is_complete(feature, has_stepped=has_stepped):
                    return
                # The server's links would only lead to the same short read.
                self._follows_links = False
            self._tally = Tally(self._client, earlier=self._tally)
        raise self._incomplete_error()

    def _strategies(self) -> Iterator[tuple[Feature | None, _Step | None]]:
        """Yield each paging strategy worth trying, with the feature that it depends on most."""
        query = self._query
        if order := self.key_order:
            feature = Feature.OR if order.is_composite else Feature.KEY_RANGE
            if query.supports(feature):
                yield feature, partial(self._by_key, lambda key: [order.after(key)])
        if query.capabilities.pageable and query.supports(Feature.SKIP):
            yield Feature.SKIP, self._by_offset
        if order and order.is_composite and query.supports(Feature.KEY_RANGE):
            self._follows_links = False
            yield Feature.KEY_RANGE, partial(self._by_key, lambda k: order.ranges(k, "gt")[::-1])
        self._follows_links = True
        yield None, None

    def _pass(self, step: _Step | None, feature: Feature | None) -> Generator[Batch, None, bool]:
        """Read with one strategy until no new row comes. Returns whether `step` was called."""
        tally, head = self._tally, self._first if step else self._all_at_once()
        has_stepped = False
        while True:
            rows_before, sent_before = tally.rows, tally.sent
            for batch in self._chain(head, avoids_offsets=feature not in (Feature.SKIP, None)):
                yield tally.admit(batch)
            is_full = tally.sent - sent_before == head.top
            has_ended = tally.rows == rows_before and not (is_full and feature == Feature.SKIP)
            if not step or has_ended or not (is_full or self._may_be_more(batch)):
                return has_stepped
            head, has_stepped = step(), True

    def _chain(self, head: Batch, *, avoids_offsets: bool) -> Iterator[Batch]:
        """Follow next links. With `avoids_offsets`, stop at one that a deletion would shift."""
        track = head is self._first and self._wanted == Feature.TRACKING
        expects_delta = self.tracking or (track and self._query.capabilities.tracks_changes)
        avoids_offsets &= not (expects_delta or self._wanted == Feature.SNAPSHOT)
        for batch in self._client.chain(head, track=track):
            yield batch
            if link := batch.page.next_link:
                self._has_links = True
                stops_here = not self._follows_links or (avoids_offsets and _is_offset(link))
                if stops_here and batch.rows:
                    return
            elif track:
                self.delta_link = batch.page.delta_link

    def _may_be_more(self, last: Batch) -> bool:
        """Whether rows may remain after this batch, so that another request is needed."""
        if last.page.next_link or self._tally.rows < (self.count or 0):
            return True
        # V2 services may cap an answer without a link.
        is_counted = self._query.service.version == "4" and self.count is not None
        return not (self._follows_links and (is_counted or self._server_marks_end))

    @property
    def _server_marks_end(self) -> bool:
        """Whether the service pages by itself, so that a page without a link is the last."""
        return self._has_links or bool(self.delta_link) or self._wanted == Feature.SNAPSHOT

    def _by_key(self, conditions_after: Callable[[Key], list[str]]) -> Batch:
        """Fetch the rows after the last key.

        Without a total to check against, the last row is requested again, to prove that the service
        compares keys correctly.
        """
        before, last = self._tally.last_keys
        needs_proof = not self._has_total
        for condition in conditions_after(before if needs_proof else last):
            batch = self._ask(condition, top=self._query.settings.page_size + needs_proof)
            keys = batch.keys
            if not ascend([last, *keys[:1], *keys[1:][-1:]]):
                raise repeats_itself(self._query.name)
            if needs_proof and keys[:1] not in ([], [last]):
                break
            needs_proof = needs_proof and not keys
            if batch.page.next_link or any(key != last for key in keys):
                return batch
        if needs_proof:
            raise RequestIgnored(f"{self._query.name} does not compare its keys as it sends them.")
        return batch

    def _by_offset(self) -> Batch:
        """Fetch the next page with $skip."""
        batch = self._ask(top=max(self._query.settings.page_size, 2), skip=self._tally.sent)
        if batch.rows and batch.rows[:1] == self._first.rows[:1]:
            raise repeats_itself(self._query.name)
        return batch

    def _all_at_once(self) -> Batch:
        """Fetch the set without $top, unless the first page already was all of it."""
        first = self._first
        if first.top is None or (len(first.page.entries) != first.top and not first.page.next_link):
            return first
        try:
            return self._ask(top=None)
        except (TooLarge, TimedOut):
            raise RequestIgnored(f"{self._query.name} is too large to send at once.") from None

    def _ask(self, condition: str | None = None, *, top: int | None, skip: int = 0) -> Batch:
        order = self._query.order
        return self._client.ask(self._condition, condition, top=top, order=order, skip=skip)

    def _is_complete(self, feature: Feature | None, *, has_stepped: bool) -> bool:
        """Whether the pass that has just ended found every row."""
        tally, by_key = self._tally, has_stepped and feature != Feature.SKIP
        if feature is None:
            ended_surely = self._server_marks_end or not self._query.capabilities.pageable
        else:
            ended_surely = not (by_key or (has_stepped and tally.repeats))
        by_offset = has_stepped and not by_key
        if self.count is None and not by_key and (by_offset or not ended_surely):
            self.count = self._client.count(self._condition)
        if by_offset and not self._offsets_reach_the_end():
            return False
        if self.count is not None and tally.rows < self.count:
            return self._shortfall_is_explained(feature, by_key=by_key, ended_surely=ended_surely)
        if tally.rows < self._known_rows or (not self._has_total and tally.rows < tally.most_rows):
            return False
        if ended_surely or self._has_total:
            return True
        if by_key:
            return tally.rows == self.count or self._reached_end()
        return self.count is not None

    def _offsets_reach_the_end(self) -> bool:
        """Whether paging with $skip reached the last row.

        Hand-written code may apply $skip to rows that $top, or its own limit, has cut off.
        """
        tally, order = self._tally, self._query.key_order if self._is_sorted else None
        is_in_doubt = not self._has_total and tally.sent >= max(self._query.settings.page_size, 2)
        if is_in_doubt and not self._ask(top=1, skip=tally.sent - 1).rows:
            raise RequestIgnored(f"{self._query.name} applies $skip after $top.")
        for condition in order.ranges(tally.last_keys[-1], "gt") if order else ():
            with self._client.trying():
                if any(key not in tally for key in self._ask(condition, top=1).keys):
                    self._known_rows = tally.rows + 1
        return tally.rows >= self._known_rows

    def _shortfall_is_explained(
        self, feature: Feature | None, *, by_key: bool, ended_surely: bool
    ) -> bool:
        """Whether deletions meanwhile, or a count that is too high, explain a short pass."""
        counted, rows = self.count or 0, self._tally.rows
        reached_end = self._reached_end()
        if self.count is not None and rows >= self.count:
            self.was_disturbed = True
            return True
        if by_key and counted - rows > max(1, counted * _SHARE_CHANGED_MEANWHILE):
            self._query.unsupported.add(Feature.KEY_RANGE)
        # A service may count rows that the user may not see. Only its own order of rows shows that.
        if not ended_surely or not (feature == Feature.SKIP or (not feature and self._has_links)):
            return False
        if counted > rows * 2 or not reached_end:
            return False
        self.notice = (
            f"{self._query.name} counted {counted:,} rows but sent {rows:,}, however it was "
            "asked. Check the user's authorisations."
        )
        return True

    def _reached_end(self) -> bool:
        """Whether the service shows that the last row in key order was read. Counts afresh too."""
        query, last = self._query, None
        if query.capabilities.pageable:
            with self._client.trying():
                backwards = [f"{name} desc" for name in query.order]
                last = self._client.ask(self._condition, top=1, order=backwards, count=True)
        if self._tally.rows < (self.count or 0):
            fresh = last.page.count if last else None
            fresh = self._client.count(self._condition) if fresh is None else fresh
            self.count = self.count if fresh is None else fresh
        if last is None or len(last.keys) != 1 or last.keys == self._first.keys[:1]:
            return False
        return last.keys[0] in self._tally.last_keys

    def _incomplete_error(self) -> TransientError:
        query, rows, refusal = self._query, self._tally.most_rows, self._client.last_refusal
        found = f"gives no count, and no row after the first {rows:,}"
        if self.count is not None:
            found = f"counted {self.count:,} rows but sent {rows:,}"
        lacking = ", ".join(f for f in _PAGING_FEATURES if not query.supports(f))
        return TransientError(
            f"{query.name} {found}, so the read may be incomplete and nothing was deleted. "
            + (f"The service refuses or ignores: {lacking}. " if lacking else "")
            + (f"Its last refusal: {refusal} " if isinstance(refusal, ODataError) else "")
            + "Narrow the filter, or ask the service's owner to implement $skip and $inlinecount."
        )


def _is_offset(link: str) -> bool:
    """Whether a next link pages by position, which a deletion would shift."""
    options = parameters(link)
    token = options.get("$skiptoken")
    return "$skip" in options if token is None else token.isdigit()
