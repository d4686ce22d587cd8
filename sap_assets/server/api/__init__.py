"""The HTTP API, its OpenAPI schema and the liveness check."""

from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.openapi.utils import get_openapi

from sap_assets.server.api import answers, routes
from sap_assets.server.paths import HEALTH

_BEARER = {
    "type": "http",
    "scheme": "bearer",
    "description": "A client's key, an access token, or the token of the printed link.",
}
_ACT_AS = {
    "name": "X-Act-As",
    "in": "header",
    "schema": {"type": "string"},
    "description": "The SAP user to ask for. Only for a client with `acts_for_users`, and for "
    "the token of the printed link.",
}

_router = APIRouter()
_router.include_router(routes.router)


@_router.get(HEALTH, operation_id="health", response_model=answers.Health)
async def health() -> dict[str, str]:
    """Say that the server is running. It needs no sign-in, and counts towards no limit."""
    return {"status": "ok"}


@_router.get("/openapi.json", include_in_schema=False)
async def _schema() -> dict[str, Any]:
    return openapi_schema()


@cache
def openapi_schema() -> dict[str, Any]:
    """The API's schema. It is the same for every project and caller, and names none's data."""
    schema = get_openapi(
        title="sap-assets",
        version=version("sap-assets"),
        description="Search, list, count and get SAP's records, as far as the caller may see them.",
        routes=_router.routes,
    )
    schema["components"]["securitySchemes"] = {"bearer": _BEARER}
    for path, operations in schema["paths"].items():
        for operation in operations.values() if path != HEALTH else ():
            operation["security"] = [{"bearer": []}]
            operation.setdefault("parameters", []).append(_ACT_AS)
    return schema


def install(app: FastAPI) -> None:
    app.include_router(_router)
