"""Every record of a table as CSV, in the form that Excel expects in the page's language."""

import csv
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import datetime
from functools import partial
from io import StringIO

from babel.numbers import get_decimal_symbol
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from sap_assets.errors import BadRequest, TransientError
from sap_assets.index.catalog import DatasetInfo
from sap_assets.index.csv_cells import csv_cell
from sap_assets.index.results import Page, Record
from sap_assets.index.search import MAX_LIMIT
from sap_assets.knowledge.fields import as_text
from sap_assets.server.dependencies import CurrentCaller, CurrentService
from sap_assets.server.language import Language, language_of
from sap_assets.server.pages.asking import dataset_in
from sap_assets.server.pages.columns import Column, columns_of, readable
from sap_assets.server.pages.filters import FilterForm
from sap_assets.server.pages.query import Query

# Excel would take this for a number, and turn all but its first 15 digits into zeros.
_LONG_CODE = re.compile(r"0*[1-9][0-9]{15,}")

router = APIRouter()


@router.get("/download")
async def download(request: Request, caller: CurrentCaller, service: CurrentService) -> Response:
    query, language = Query.parse(request.query_params), language_of(request)
    dataset = dataset_in(await service.run(caller.datasets), query.dataset)
    columns = await service.run(lambda: columns_of(dataset, caller.searcher.project, language))
    if query.words or FilterForm(query, columns, language).unknown():
        raise BadRequest("A download takes a dataset's filters, and no search words.")
    asked = {"where": query.where(), "order_by": query.sort or None, "limit": MAX_LIMIT}
    fetch = partial(service.run, caller.list, dataset.name, **asked)
    # Fetched now, so that a refusal is still a page.
    first = await fetch()

    def lines(page: Page) -> str:
        return _csv((_row(record, dataset, columns) for record in page.records), language)

    async def content() -> AsyncIterator[str]:
        # Without the mark, Excel reads UTF-8 in the system's code page.
        yield "\ufeff" + _csv([_heading(dataset, columns, language)], language)
        page, written = first, 0
        while True:
            yield await service.run(lines, page)
            written += len(page.records)
            if not page.next:
                break
            page = await fetch(after=page.next)
        # An error breaks off the transfer, so the browser reports it and keeps no file.
        if page.skipped or written != page.total:
            raise TransientError("The records or the grants changed during a download.")

    name = f"{dataset.name}-{datetime.now():%Y-%m-%d}.csv"
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(content(), headers=disposition, media_type="text/csv")


def _heading(dataset: DatasetInfo, columns: Sequence[Column], language: Language) -> list[str]:
    _ = language.gettext
    keys, labels = map(readable, dataset.key_fields.values()), (c.label for c in columns)
    return [*keys, _("Title"), *labels, _("Text"), _("Link to SAP")]


def _row(record: Record, dataset: DatasetInfo, columns: Sequence[Column]) -> list[object]:
    key = (_cell(as_text(record.citation.key[field])) for field in dataset.key_fields)
    values = ([_cell(c.typed(text)) for text in c.values_in(record.metadata)] for c in columns)
    return [*key, _cell(record.title), *values, record.text, record.url]


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        # Excel takes a time with an offset for text.
        return value.replace(tzinfo=None).isoformat(" ", "seconds")
    return f"'{value}" if isinstance(value, str) and _LONG_CODE.fullmatch(value) else value


def _csv(rows: Iterable[Sequence[object]], language: Language) -> str:
    mark, text = get_decimal_symbol(language.code), StringIO()
    writer = csv.writer(text, delimiter=";" if mark == "," else ",")
    writer.writerows([csv_cell(cell, mark) for cell in row] for row in rows)
    return text.getvalue()
