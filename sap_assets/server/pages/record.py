"""The page of one record, with its related records and its link into SAP."""

from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from sap_assets.index.references import identifying_part
from sap_assets.index.results import Related
from sap_assets.index.urls import record_path
from sap_assets.server.caller import Caller
from sap_assets.server.dependencies import CurrentCaller, CurrentService
from sap_assets.server.language import language_of
from sap_assets.server.pages.asking import dataset_in
from sap_assets.server.pages.columns import columns_of, readable
from sap_assets.server.pages.facts import facts_of, with_paragraphs
from sap_assets.server.pages.notices import left_out
from sap_assets.server.pages.query import Query
from sap_assets.server.pages.table import RecordTable
from sap_assets.server.rendering import render

_RELATED_SHOWN = 10

router = APIRouter()


class RelatedTable(NamedTuple):
    related: Related
    # The label of the field that links the records.
    label: str
    table: RecordTable
    # The table of all such records. Only those that refer to this one can be filtered for.
    url: str | None


@router.get("/records/{name}")
async def record_page(
    name: str, request: Request, caller: CurrentCaller, service: CurrentService
) -> Response:
    return await service.run(_page, request, caller, name)


def _page(request: Request, caller: Caller, name: str) -> Response:
    catalog, project, language = caller.datasets(), caller.searcher.project, language_of(request)
    dataset = dataset_in(catalog, name)
    details = caller.get(name, dict(request.query_params), limit=_RELATED_SHOWN)
    record, columns = details.record, columns_of(dataset, project, language)

    def table(related: Related) -> RelatedTable:
        other = dataset_in(catalog, related.dataset)
        shown, linking, url = columns_of(other, project, language), columns, None
        if related.direction == "incoming":
            key = tuple(identifying_part(project.dataset(name), record.citation.key).values())
            url = Query(dataset=other.name, filters={f"is.{related.key}": key}).url()
            shown, linking = [column for column in shown if column.key != related.key], shown
        label = next((c.label for c in linking if c.key == related.key), readable(related.key))
        rows = RecordTable.of(related.records, other, shown, language)
        return RelatedTable(related, label, rows, url)

    return render(
        request,
        "search/record.html",
        record=record,
        dataset=dataset,
        facts=with_paragraphs(facts_of(record, dataset, columns)),
        named={r.key: r.records for r in details.related if r.direction == "outgoing"},
        tables=[table(related) for related in details.related],
        left_out=left_out(details.errors),
        table_url=Query(dataset=name).url(),
        readable=readable,
        record_path=record_path,
    )
