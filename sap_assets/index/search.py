"""The client for applications: search, list, count and get."""

import copy
import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from functools import partial
from typing import Self, get_args

from sap_assets.access.permitted import Access
from sap_assets.access.scopes import Filters
from sap_assets.config import Project
from sap_assets.errors import BadRequest, suggest
from sap_assets.index.catalog import Catalog, describe_datasets
from sap_assets.index.counting import count_documents
from sap_assets.index.hits import Citation, Hit
from sap_assets.index.listing import MAX_LIMIT, check_limit, list_documents, list_pages
from sap_assets.index.live_index import LiveIndex
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.pipeline import run_search
from sap_assets.index.ranking import Method
from sap_assets.index.related import get_record
from sap_assets.index.requests import Request, open_request
from sap_assets.index.results import Counts, Hits, Page, Record, RecordDetails
from sap_assets.index.selection import search_available, select_datasets
from sap_assets.index.tabular import Layout
from sap_assets.index.urls import record_url
from sap_assets.index.where import Where

__all__ = ["Citation", "Hit", "Searcher"]

PAGE_SIZE = 20
MAX_QUERY_CHARACTERS = 10_000


class Searcher:
    """Searches, lists, counts and gets records from the index. It never calls SAP.

    `config` is the path of sap_assets.toml: by default that in `SAP_ASSETS_CONFIG`, or else the
    file in the working directory. Edits to that file, and later syncs, apply without a restart.
    Keep one Searcher for the life of your process, and share it among threads.

    For a dataset with scopes, each call must say what may be seen, in one of three ways:

    - `user` is a user's name, whose grants from `[access]` then decide.
    - `filters` maps each scope to its allowed values, as in `{"sales_org": ["1010", "2010"]}`.
      With a list of such mappings, a record must meet one of them whole.
    - `all_scopes=True` needs no filter on the scopes. It is for operators.

    `where` only narrows that, as in `{"amount": {"gt": 100}, "date": "2026-03"}`.
    """

    def __init__(self, config: str | os.PathLike[str] | Project | None = None) -> None:
        self._live = LiveIndex(config)
        self._logged_as: str | None = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the index and the database. Leaving a `with` block does this too."""
        self._live.close()

    @property
    def project(self) -> Project:
        return self._live.settings.project

    def logging_as(self, call: str | None) -> Self:
        """This Searcher, with its calls under another name in the access log, such as "prompt".

        None is for an operator's tests, whose answers reach no user.
        """
        view = copy.copy(self)
        view._logged_as = call
        return view

    def search(
        self,
        query: str,
        *,
        dataset: str | Sequence[str] | None = None,
        where: Where | None = None,
        user: str | None = None,
        filters: Filters | None = None,
        all_scopes: bool = False,
        limit: int = 5,
        method: Method = "hybrid",
    ) -> Hits:
        """Find the `limit` records that best match the query, up to 1,000.

        If no dataset is named, all are searched. Those that cannot answer are then left out, and
        listed in `skipped`. `method` "dense" ranks by meaning alone and "bm25" by words alone,
        for comparison.
        `meaning_pending` names those in which a load has not embedded every record yet.
        """
        _check_arguments(query, limit, method)
        # A byte that the terminal could not decode arrives as half a character.
        query = query.encode(errors="replace").decode()
        with self._request("search", user, filters, all_scopes) as request:
            index, settings = request.index, request.settings
            search = partial(_linked_hits, index, query, where, limit, method)
            if dataset is None:
                keys = list(where) if isinstance(where, Mapping) else []
                hits = search_available(index, settings, request.caller, search, keys)
            else:
                access = request.access(select_datasets(settings, dataset))
                hits = search(access).with_errors(access.errors())
            request.log(hits)
            return hits

    def list(
        self,
        dataset: str,
        *,
        where: Where | None = None,
        order_by: str | None = None,
        limit: int = PAGE_SIZE,
        after: str | None = None,
        user: str | None = None,
        filters: Filters | None = None,
        all_scopes: bool = False,
    ) -> Page:
        """List the records that meet `where`, up to 1,000 at a time, with their total.

        `order_by` is a metadata key, after "-" for descending. `after` is an earlier page's `next`.
        """
        with self._request("list", user, filters, all_scopes) as request:
            index, named = request.index, request.settings.dataset(dataset)
            access = request.access([named])
            page = list_documents(
                index, access, dataset, where, order_by=order_by, limit=limit, after=after
            )
            records = [Record.from_document(each, named.recipe) for each in page.documents]
            request.log(records)
            layout = Layout.of(index.state, named)
            return Page(page.total, records, page.next, layout, access.refusals)

    def list_all(
        self,
        dataset: str,
        *,
        where: Where | None = None,
        order_by: str | None = None,
        after: str | None = None,
        user: str | None = None,
        filters: Filters | None = None,
        all_scopes: bool = False,
    ) -> Generator[Page, None, None]:
        """Yield every page of `list`, as the records and the grants were at the first.

        A sync meanwhile neither drops nor repeats a record. Read to the end promptly, or close it.
        """
        with self._request("list", user, filters, all_scopes) as request:
            index, named = request.index, request.settings.dataset(dataset)
            access, layout = request.access([named]), Layout.of(index.state, named)
            pages = list_pages(index, access, dataset, where, order_by, MAX_LIMIT, after)
            with closing(pages):
                for page in pages:
                    records = [Record.from_document(each, named.recipe) for each in page.documents]
                    request.log(records)
                    request.write_log()
                    yield Page(page.total, records, page.next, layout, access.refusals)

    def count(
        self,
        dataset: str,
        *,
        where: Where | None = None,
        by: str | Sequence[str] = (),
        sum: str | None = None,
        user: str | None = None,
        filters: Filters | None = None,
        all_scopes: bool = False,
    ) -> Counts:
        """Count the records that meet `where`, grouped `by` metadata keys or by "KEY:month".

        `sum` names a number to add up. It is always grouped by its currency or unit too.
        """
        with self._request("count", user, filters, all_scopes) as request:
            access = request.access([request.settings.dataset(dataset)])
            totals = count_documents(request.index, access, dataset, where, by=by, sum=sum)
        return replace(Counts.of(totals, by, sum), skipped=access.refusals)

    def get(
        self,
        dataset: str,
        key: Mapping[str, object],
        *,
        limit: int = PAGE_SIZE,
        user: str | None = None,
        filters: Filters | None = None,
        all_scopes: bool = False,
    ) -> RecordDetails:
        """Get one whole record by its key, with up to `limit` related records for each reference.

        Leading zeros are optional. Raises `NotFound` if the record is missing or hidden.
        """
        check_limit(limit)
        with self._request("get", user, filters, all_scopes) as request:
            settings, named = request.settings, request.settings.dataset(dataset)
            details = get_record(request.index, settings, request.caller, named, key, limit)
            request.log([details.record, *(r for each in details.related for r in each.records)])
            return details

    def datasets(
        self,
        dataset: str | Sequence[str] | None = None,
        *,
        common_values: int = 0,
        user: str | None = None,
        filters: Filters | None = None,
        all_scopes: bool = False,
    ) -> Catalog:
        """Describe the datasets that this caller can ask. The others are listed in `skipped`.

        Each text key gets up to `common_values` of its most frequent values, counted over the
        records that the caller may see.
        """
        with self._request("datasets", user, filters, all_scopes) as request:
            return describe_datasets(request, dataset, common_values)

    def _request(
        self, call: str, user: str | None, filters: Filters | None, all_scopes: bool
    ) -> AbstractContextManager[Request]:
        logged_as = call if self._logged_as == "" else self._logged_as
        return open_request(self._live, logged_as, user, filters, all_scopes)


def _linked_hits(
    index: OpenIndex, query: str, where: Where | None, limit: int, method: Method, access: Access
) -> Hits:
    """Search, and give each hit its recipe's link."""
    hits = run_search(index, query, access, where, limit=limit, method=method)
    recipes = {name: index.project.dataset(name).recipe for name in access.datasets}
    hits[:] = [
        replace(h, url=record_url(recipes[h.citation.dataset], h.citation.key)) for h in hits
    ]
    return hits


def _check_arguments(query: str, limit: int, method: str) -> None:
    if not isinstance(query, str) or not query.strip():
        raise BadRequest("The query is empty or is not text. Say what to search for.")
    if len(query) > MAX_QUERY_CHARACTERS:
        raise BadRequest(
            f"The query has {len(query):,} characters. Shorten it to {MAX_QUERY_CHARACTERS:,}."
        )
    check_limit(limit)
    if method not in get_args(Method):
        raise BadRequest(f"There is no method '{method}'. {suggest(method, get_args(Method))}")
