"""The search page, the table with its download, the record page and the error pages."""

import mimetypes

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from sap_assets.server.pages import download, record, search
from sap_assets.server.pages.errors import error_page
from sap_assets.server.rendering import STATIC
from sap_assets.server.service import Service

__all__ = ["error_page", "install"]


def install(app: FastAPI, service: Service) -> None:
    for part in (search, download, record):
        app.include_router(part.router, include_in_schema=False)
    # Windows takes types from its registry, and a browser ignores a stylesheet of another type.
    mimetypes.add_type("text/css", ".css")
    mimetypes.add_type("image/svg+xml", ".svg")
    app.mount("/static", StaticFiles(directory=STATIC))
