"""Every record of a table as one file, which is complete before its first byte is sent."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from sap_assets.errors import BadRequest, Forbidden
from sap_assets.index.catalog import DatasetInfo
from sap_assets.index.results import Record
from sap_assets.knowledge.fields import as_text
from sap_assets.server.caller import Caller
from sap_assets.server.dependencies import CurrentCaller, CurrentService
from sap_assets.server.language import Language, language_of
from sap_assets.server.pages.asking import dataset_in
from sap_assets.server.pages.columns import Column, columns_of, readable
from sap_assets.server.pages.filters import FilterForm
from sap_assets.server.pages.query import Query
from sap_assets.server.pages.spreadsheets import MAX_EXCEL_RECORDS, write_csv, write_excel

_Format = Literal["csv", "xlsx"]
_MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_BLOCK_BYTES = 1 << 18

router = APIRouter()


@router.get("/download")
async def download(
    request: Request, caller: CurrentCaller, service: CurrentService, format: _Format = "csv"
) -> Response:
    query = Query.parse(request.query_params)
    with ExitStack() as on_failure:
        # A file, so that a slow browser does not keep the database's snapshot open.
        file = on_failure.enter_context(TemporaryFile())
        await service.run(_write, file, format, caller, query, language_of(request))
        on_failure.pop_all()
    name = f"{query.dataset}-{datetime.now():%Y-%m-%d}.{format}"
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Content-Length": str(file.tell()),
    }
    return StreamingResponse(_blocks(file), headers=headers, media_type=_MEDIA_TYPES[format])


def _write(
    file: IO[bytes], format: _Format, caller: Caller, query: Query, language: Language
) -> None:
    dataset = dataset_in(caller.datasets(), query.dataset)
    columns = columns_of(dataset, caller.searcher.project, language)
    if query.words or FilterForm(query, columns, language).unknown():
        raise BadRequest("A download takes a dataset's filters, and no search words.")
    pages = caller.list_all(dataset.name, where=query.where(), order_by=query.sort or None)
    with closing(pages):
        first = next(pages)
        if first.skipped:
            raise Forbidden(first.skipped[dataset.name])
        if format == "xlsx" and first.total > MAX_EXCEL_RECORDS:
            raise BadRequest("Excel cannot hold so many rows. Add a filter, or download CSV.")
        records = (record for page in chain([first], pages) for record in page.records)
        rows = (_row(record, dataset, columns) for record in records)
        heading = _heading(dataset, columns, language)
        if format == "xlsx":
            write_excel(file, heading, rows)
        else:
            write_csv(file, heading, rows, language)


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while block := file.read(_BLOCK_BYTES):
            yield block


def _heading(dataset: DatasetInfo, columns: Sequence[Column], language: Language) -> list[str]:
    _ = language.gettext
    keys, labels = map(readable, dataset.key_fields.values()), (c.label for c in columns)
    return [*keys, _("Title"), *labels, _("Text"), _("Link to SAP")]


def _row(record: Record, dataset: DatasetInfo, columns: Sequence[Column]) -> list[object]:
    key = (as_text(record.citation.key[field]) for field in dataset.key_fields)
    values = ([_cell(c, text) for text in c.values_in(record.metadata)] for c in columns)
    cells = (each[0] if len(each) == 1 else each for each in values)
    return [*key, record.title, *cells, record.text, record.url]


def _cell(column: Column, text: str) -> object:
    value = column.typed(text)
    # Excel knows no time zones.
    return value.replace(tzinfo=None, microsecond=0) if isinstance(value, datetime) else value
