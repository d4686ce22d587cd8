"""The API's calls: those of the Searcher, as the caller."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from sap_assets.index.catalog import MAX_COMMON_VALUES
from sap_assets.server.api import answers
from sap_assets.server.api.arguments import (
    CountArguments,
    GetArguments,
    ListArguments,
    SearchArguments,
)
from sap_assets.server.api.exact_json import ExactJsonRoute, json_response
from sap_assets.server.dependencies import CurrentCaller, CurrentService
from sap_assets.server.service import Service

_REFUSALS = {
    400: "The request is wrong, as with an unknown dataset or key.",
    401: "There is no valid key or token.",
    403: "This caller may not make the request, or the user gets nothing of the dataset.",
    413: "The body is too large.",
    422: "The arguments do not fit the schema.",
    429: "The caller is over a limit. Wait for the seconds in Retry-After.",
    503: "A sync is due, the server is busy, or something that it needs is down.",
}

router = APIRouter(
    prefix="/api",
    route_class=ExactJsonRoute,
    responses={n: {"model": answers.Error, "description": why} for n, why in _REFUSALS.items()},
)


async def _answer(service: Service, call: Callable[..., Any], **arguments: Any) -> Response:
    return await service.run(lambda: json_response(call(**arguments).to_json()))


@router.post("/search", operation_id="search", response_model=answers.Hits)
async def search(body: SearchArguments, caller: CurrentCaller, service: CurrentService) -> Response:
    """Find the records that fit a query best, by its meaning and its words."""
    return await _answer(service, caller.search, **dict(body))


@router.post("/list", operation_id="list", summary="List", response_model=answers.Page)
async def list_(body: ListArguments, caller: CurrentCaller, service: CurrentService) -> Response:
    """Get a page of all the records that meet `where`, with their true total."""
    return await _answer(service, caller.list, **dict(body))


@router.post("/count", operation_id="count", response_model=answers.Counts)
async def count(body: CountArguments, caller: CurrentCaller, service: CurrentService) -> Response:
    """Count the records that meet `where`, in groups and with exact sums."""
    return await _answer(service, caller.count, **dict(body))


@router.post(
    "/get",
    operation_id="get",
    response_model=answers.RecordDetails,
    responses={404: {"model": answers.Error, "description": "The record is hidden or missing."}},
)
async def get(body: GetArguments, caller: CurrentCaller, service: CurrentService) -> Response:
    """Get one whole record by its key, with its related records."""
    return await _answer(service, caller.get, **dict(body))


@router.get("/datasets", operation_id="datasets", response_model=answers.Catalog)
async def datasets(
    caller: CurrentCaller,
    service: CurrentService,
    dataset: Annotated[
        list[str] | None, Query(description="Describe only this dataset. May be repeated.")
    ] = None,
    common_values: Annotated[
        int, Query(ge=0, le=MAX_COMMON_VALUES, description="The most values to give for each key.")
    ] = 10,
) -> Response:
    """Describe what this caller can ask: datasets, keys, common values and freshness."""
    run = service.run_in_turn if common_values else service.run
    catalog = await run(caller.datasets, dataset, common_values=common_values)
    return json_response(catalog.to_json())
