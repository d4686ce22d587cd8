"""The search page: the best hits for some words, or with no words a dataset's table."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from sap_assets.errors import BadRequest
from sap_assets.index.catalog import Catalog, DatasetInfo
from sap_assets.index.hits import Hit
from sap_assets.index.matching import telling_words
from sap_assets.index.urls import record_path
from sap_assets.server.caller import Caller
from sap_assets.server.dependencies import CurrentCaller, CurrentService
from sap_assets.server.language import Language
from sap_assets.server.pages.asking import dataset_in, filter_form
from sap_assets.server.pages.columns import columns_of, readable
from sap_assets.server.pages.facts import facts_of, summary
from sap_assets.server.pages.filters import FilterForm
from sap_assets.server.pages.marking import Piece, mark
from sap_assets.server.pages.notices import left_out
from sap_assets.server.pages.query import Query
from sap_assets.server.pages.spreadsheets import MAX_EXCEL_RECORDS
from sap_assets.server.pages.table import PAGE_SIZE, RecordTable, totals_of
from sap_assets.server.rendering import render

# Marking costs time for each word, and a longer query is a pasted text.
_MOST_WORDS_MARKED = 12

router = APIRouter()


class ShownHit(NamedTuple):
    hit: Hit
    path: str
    title: list[Piece]
    facts: list[tuple[str, list[Piece]]]


@router.get("/")
async def search_page(request: Request, caller: CurrentCaller, service: CurrentService) -> Response:
    query, catalog = Query.parse(request.query_params), await service.run(caller.datasets)
    dataset = dataset_in(catalog, query.dataset) if query.dataset else None
    run = service.run_in_turn if dataset else service.run
    form = await run(filter_form, request, caller, query)
    return await service.run(_page, request, caller, catalog, dataset, form)


def _page(
    request: Request,
    caller: Caller,
    catalog: Catalog,
    dataset: DatasetInfo | None,
    form: FilterForm,
) -> Response:
    query = form.query
    show = partial(
        render,
        request,
        query=query,
        catalog=catalog,
        dataset=dataset,
        form=form,
        readable=readable,
        left_out=left_out({} if dataset else catalog.errors),
    )
    if form.unknown() or form.mistakes():
        return show("search/mistake.html", 400)
    if form.typed_in:
        return RedirectResponse(form.address().url(), 303)
    if not catalog.datasets or not (query.words or dataset):
        return show("search/start.html")
    if query.words or not dataset:
        return show("search/hits.html", **_hits(caller, query, catalog, form.language))
    try:
        return show("search/table.html", **_table(caller, form, dataset))
    except BadRequest:
        if not query.cursors:
            raise
    # A cursor is one user's, so a link that is passed on opens the first page.
    return RedirectResponse(query.changed().url(), 303)


def _hits(caller: Caller, query: Query, catalog: Catalog, language: Language) -> dict[str, Any]:
    hits = caller.search(
        query.words, dataset=query.dataset or None, where=query.where(), limit=query.hits
    )
    words = telling_words(query.words)
    datasets = {dataset.name: dataset for dataset in catalog}

    def shown(hit: Hit, marked: Sequence[str]) -> ShownHit:
        dataset = datasets.get(hit.citation.dataset)
        columns = columns_of(dataset, caller.searcher.project, language) if dataset else []
        facts = summary(facts_of(hit, dataset, columns), hit.title, marked)
        return ShownHit(hit, record_path(hit.citation), mark(hit.title, marked), facts)

    def held(hit: Hit) -> list[str]:
        return [word for word in words if word not in hit.missing_words]

    return {
        "hits": [shown(hit, held(hit)[:_MOST_WORDS_MARKED]) for hit in hits],
        "only_by_meaning": bool(hits and words) and not any(map(held, hits)),
        "more": query.with_more_hits() if len(hits) == query.hits else None,
        "meaning_pending": ", ".join(map(readable, hits.meaning_pending)),
        "left_out": left_out(hits.errors),
    }


def _table(caller: Caller, form: FilterForm, dataset: DatasetInfo) -> dict[str, Any]:
    query = form.query
    page = caller.list(
        dataset.name,
        where=query.where(),
        order_by=query.sort or None,
        limit=PAGE_SIZE,
        after=query.cursors[-1] if query.cursors else None,
    )
    return {
        "page": page,
        "fits_excel": page.total <= MAX_EXCEL_RECORDS,
        "pages": max(math.ceil(page.total / PAGE_SIZE), query.page),
        "table": RecordTable.of(page.records, dataset, form.columns, form.language),
        "totals": totals_of(caller, query, form.columns),
    }
