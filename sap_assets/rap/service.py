"""One user's view of a RAP service: the queue, single records, and the call of an action."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sap_assets.config.rap import RapSettings
from sap_assets.errors import SapAssetsError
from sap_assets.rap.contract import OPERATION_CONTROL, build_contract
from sap_assets.rap.values import action_body, stored
from sap_assets.sources.base import Key
from sap_assets.sources.odata import links, pages
from sap_assets.sources.odata.decoding import UNDECODABLE
from sap_assets.sources.odata.failures import ODataError
from sap_assets.sources.odata.keys import KeyCodec
from sap_assets.sources.odata.metadata import fetch_metadata, parse_metadata
from sap_assets.sources.odata.session import ODataSession
from sap_assets.sources.odata.wire import Answer

_READ_HEADERS = pages.read_headers("4", page_size=200)
# One quoted tag. `*`, or a list of tags, would match versions that nobody has seen.
_SINGLE_ETAG = re.compile(r'(W/)?"(?!\*")[ !#-~]+"')


class UnreadableRecord(SapAssetsError):
    pass


@dataclass(frozen=True)
class Record:
    key: Key
    etag: str | None
    facts: dict[str, Any]
    # The actions that SAP says it would not accept now.
    unavailable: frozenset[str]


def is_single_etag(etag: str | None) -> bool:
    return etag is not None and _SINGLE_ETAG.fullmatch(etag) is not None


class RapService:
    def __init__(self, session: ODataSession, settings: RapSettings, place: str) -> None:
        self._session = session
        self.contract = build_contract(parse_metadata(fetch_metadata(session)), settings, place)
        self._set = self.contract.entity_set
        self._keys = KeyCodec(self._set.key_properties, "4")
        self._control = [OPERATION_CONTROL] if OPERATION_CONTROL in self.contract.properties else []
        self._csrf_header: dict[str, str] | None = None

    def check_sign_in(self) -> None:
        """Asks for a row, since some systems hand $metadata to anyone."""
        select = ",".join(self._set.type.keys)
        options: dict[str, Any] = {"$filter": self.contract.filter, "$select": select, "$top": 1}
        pages.parse_page(self._session.get(links.with_query(self._set.name, options)))

    def queue(self) -> Iterator[Record | UnreadableRecord]:
        """Yield each record that the filter matches once, or an error if it is unreadable."""
        seen: set[str] = set()
        position = 0
        while True:
            start, total, is_new = position, None, False
            for page in pages.follow(self._session, self._queue_url(position), _READ_HEADERS):
                position += len(page.entries)
                total = page.count if total is None else total
                for record in self._unseen(page.entries, seen):
                    is_new = True
                    yield record
            if position > start and not is_new:
                raise SapAssetsError(
                    f"SAP repeats records when asked for those after the first {start}, so the "
                    "queue cannot be read whole. Have the service honour $skip, or narrow "
                    "rap.filter."
                )
            # A service may cap its answer and offer no next link. Its count gives that away.
            if total is None or position >= total or position == start:
                return

    def read(
        self, key: Key, fields: Iterable[str], *, with_availability: bool = False
    ) -> Record | None:
        """Read some fields of one record. None if SAP does not show it to this user."""
        names = list(dict.fromkeys([*self._set.type.keys, *fields]))
        control = self._control if with_availability else []
        url = links.with_query(self._url(key), {"$select": ",".join(names + control)})
        try:
            answer = self._session.get(url, _READ_HEADERS)
        except ODataError as error:
            if error.status == 404:
                return None
            raise
        return self.record_in(answer, names)

    def read_if_allowed(
        self, key: Key, fields: Iterable[str], *, with_availability: bool = False
    ) -> Record | None:
        """Like `read`, but None also if SAP answers that this user may not read the record."""
        try:
            return self.read(key, fields, with_availability=with_availability)
        except ODataError as error:
            if error.status != 403:
                raise
            return None

    def record_in(self, answer: Answer, fields: Iterable[str]) -> Record:
        """Parse the record in SAP's answer to a read or an action."""
        entry = {"@etag": answer.headers.get("etag")} | pages.parse_entity(answer)
        return self._decode_record(entry, [*self._set.type.keys, *fields])

    def fetch_csrf_token(self) -> dict[str, str]:
        """The header that a change needs. The session keeps the cookie that goes with it."""
        if self._csrf_header is None:
            answer = self._session.get(self._session.root, {"X-CSRF-Token": "Fetch"})
            token = answer.headers.get("x-csrf-token")
            self._csrf_header = {"X-CSRF-Token": token} if token else {}
        return self._csrf_header

    def call(self, key: Key, action_name: str, parameters: Mapping[str, Any], etag: str) -> Answer:
        """Posts the action. Only a refused CSRF token, which means nothing ran, is sent again."""
        if not is_single_etag(etag):
            raise SapAssetsError("An action needs the ETag of one version. Nothing was sent.")
        action = self.contract.actions[action_name]
        url, body = f"{self._url(key)}/{action.qualified_name}", action_body(action, parameters)
        headers = {"If-Match": etag, "Content-Type": "application/json;IEEE754Compatible=true"}
        answer = self._session.post(url, body, headers | self.fetch_csrf_token())
        if answer.status == 403 and answer.headers.get("x-csrf-token", "").lower() == "required":
            self._csrf_header = None
            answer = self._session.post(url, body, headers | self.fetch_csrf_token())
        return answer

    def _url(self, key: Key) -> str:
        return self._set.name + self._keys.predicate(key)

    def _queue_url(self, skip: int) -> str:
        keys, can = self._set.type.keys, self._set.capabilities
        options: dict[str, str | int | None] = {
            "$filter": self.contract.filter,
            "$select": ",".join([*self.contract.fields, *self._control]),
            "$orderby": ",".join(key for key in keys if key not in can.not_sortable) or None,
            "$count": "true" if can.countable else None,
            "$skip": skip or None,
        }
        return links.with_query(self._set.name, options)

    def _unseen(self, entries: list[Any], seen: set[str]) -> Iterator[Record | UnreadableRecord]:
        """Decode the entries, skipping those in `seen` and adding the others to it."""
        for entry in entries:
            try:
                record = self._decode_record(entry, self.contract.fields)
            except UnreadableRecord as error:
                yield error
                continue
            if (url := self._url(record.key)) not in seen:
                seen.add(url)
                yield record

    def _decode_record(self, entry: Any, names: Iterable[str]) -> Record:
        facts = {}
        for name in names:
            try:
                facts[name] = stored(self.contract.properties[name], entry[name])
                if facts[name] is None and name in self._set.type.keys:
                    raise ValueError
            except (KeyError, *UNDECODABLE):
                raise UnreadableRecord(
                    f"SAP sent a record whose {name} is missing or not of its declared type."
                ) from None
        control = entry.get(OPERATION_CONTROL)
        flags = control.items() if isinstance(control, dict) else ()
        unavailable = frozenset(name for name, available in flags if available is False)
        return Record(self._keys.from_row(entry), pages.entry_etag(entry), facts, unavailable)
