"""List the matching documents in order, a page at a time."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from sap_assets.access.permitted import Access
from sap_assets.config.fingerprints import fingerprint
from sap_assets.errors import BadRequest
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.record_query import Selection, select_records
from sap_assets.index.where import Where
from sap_assets.state.tables import metadata_values
from sap_assets.state.text_order import alphabetical
from sap_assets.stores.filter_sql import in_view

MAX_LIMIT = 1000


class Page(NamedTuple):
    total: int
    documents: list[dict[str, Any]]
    # The cursor of the following page, or None on the last.
    next: str | None


class _Place(NamedTuple):
    """A record's place in the order. The ID breaks ties."""

    value: str | None
    record_id: int


def check_limit(limit: int) -> None:
    if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
        raise BadRequest(f"The limit must be a whole number from 1 to {MAX_LIMIT:,}.")


def list_documents(
    index: OpenIndex,
    access: Access,
    dataset: str,
    where: Where | None = None,
    *,
    order_by: str | None = None,
    limit: int = 20,
    after: str | None = None,
) -> Page:
    """One page of the documents that `access` permits and `where` asks for.

    Records without a value come last, and ties are in the order in which they were first read.
    """
    pages = list_pages(index, access, dataset, where, order_by, limit, after, only_first=True)
    with closing(pages):
        return next(pages)


def list_pages(
    index: OpenIndex,
    access: Access,
    dataset: str,
    where: Where | None,
    order_by: str | None,
    limit: int,
    after: str | None,
    *,
    only_first: bool = False,
) -> Generator[Page, None, None]:
    """Every page from `after` on, all from one snapshot. The first may be empty."""
    check_limit(limit)
    if not isinstance(order_by, str | None):
        raise BadRequest('order_by takes one metadata key, such as "date", or "-date" to descend.')
    with select_records(index, access, dataset, where) as selection:
        selection.require_whole()
        key = order_by and order_by.removeprefix("-")
        order_type = None if key is None else selection.keys.typed(key, "order_by").type
        # A user's condition changes with the records, even hidden ones, while their name does not.
        asked = (
            (access.user, selection.where)
            if access.user
            else (access.condition(dataset), selection.where)
        )
        query = fingerprint(index.state.id, dataset, asked, order_by, order_type)
        start = None if after is None else _read_cursor(after, query)
        ids = selection.ids()
        most = limit + 1 if only_first else None
        rest = _places(selection, ids, key, order_by != key, start, most)
        places = list(rest if only_first else islice(rest, limit + 1))
        total = len(places) if start is None and len(places) <= limit else selection.count(ids)
        while True:
            documents = selection.documents([place.record_id for place in places[:limit]])
            cursor = _write_cursor(places[limit - 1], query) if len(places) > limit else None
            yield Page(total, documents, cursor)
            if only_first or not cursor:
                return
            places = [places[limit], *islice(rest, limit)]


def _places(
    selection: Selection,
    ids: sa.Select[*tuple[Any, ...]],
    key: str | None,
    descending: bool,
    start: _Place | None,
    limit: int | None,
) -> Iterator[_Place]:
    """The first places after `start`. Of several values, the one that comes first counts."""
    if key is None:
        record_id = ids.subquery().c.record_id
        plain = sa.select(record_id).where(record_id > (start.record_id if start else 0))
        return (
            _Place(None, i) for i in selection.db.scalars(plain.order_by(record_id).limit(limit))
        )
    first, view = sa.func.max if descending else sa.func.min, selection.views().subquery()
    sort_key: sa.ColumnElement[Any] = metadata_values.c.value
    if not selection.keys.stored[key].type.has_order:
        sort_key = alphabetical(sort_key, selection.db.dialect)
    values = sa.select(first(sort_key)).where(in_view(metadata_values, view, key))
    value = values.scalar_subquery()
    if selection.children:
        valued = sa.select(first(value).label("value"), view.c.record_id).group_by(view.c.record_id)
    else:
        valued = sa.select(value.label("value"), view.c.record_id)
    # OFFSET keeps the database from copying the look-up into each place that names it.
    found = (valued.offset(0) if start else valued).subquery().c
    query = sa.select(found.value, found.record_id)
    if start and start.value is None:
        query = query.where(found.value.is_(None), found.record_id > start.record_id)
    elif start:
        beyond = found.value < start.value if descending else found.value > start.value
        tied = (found.value == start.value) & (found.record_id > start.record_id)
        query = query.where(beyond | tied | found.value.is_(None))
    order = (found.value.desc() if descending else found.value.asc()).nulls_last()
    query = query.order_by(order, found.record_id).limit(limit)
    return (_Place(*place) for place in selection.db.execute(query))


def _write_cursor(place: _Place, query: str) -> str:
    check = fingerprint(query, *place)
    content = orjson.dumps([place.value, f"{place.record_id ^ _mask(query, check):016x}", check])
    return urlsafe_b64encode(content).decode().rstrip("=")


def _read_cursor(cursor: str, query: str) -> _Place:
    try:
        value, masked, check = orjson.loads(urlsafe_b64decode(cursor + "=="))
        record_id = int(masked, 16) ^ _mask(query, check)
    except (ValueError, TypeError):
        raise BadRequest(
            "after is not a cursor, or is cut off. Pass the `next` of the page before, unchanged."
        ) from None
    if check != fingerprint(query, value, record_id):
        raise BadRequest(
            "after is a cursor from another query. Keep the dataset, the access, where and "
            "order_by as they were for the page before, or leave after out to start again."
        )
    return _Place(value, record_id)


def _mask(query: str, check: str) -> int:
    """Hides a cursor's record ID, which would tell how many hidden records lie between two.

    A caller cannot work it out, since `query` is a hash that includes the database's random ID.
    """
    return int(fingerprint("mask", query, check), 16)
