"""Put the server together."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import FastAPI

from sap_assets.index.search import Searcher
from sap_assets.server import inbox, mcp, pages
from sap_assets.server.auth.middleware import RequireSignIn
from sap_assets.server.error_responses import handle_errors
from sap_assets.server.service import Service
from sap_assets.server.sessions import ExpiringStore


def create_app(searcher: Searcher, bound_url: str) -> FastAPI:
    """The whole server, on a Searcher that the caller closes."""
    service = Service(searcher, searcher.project.serve.url or bound_url)
    app = FastAPI(title="sap-assets", docs_url=None, redoc_url=None, lifespan=_lifespan)
    app.state.service, app.state.sessions = service, ExpiringStore(10_000)
    handle_errors(app)
    for part in (pages, inbox, mcp):
        part.install(app, service)
    app.add_middleware(RequireSignIn, service)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    async with AsyncExitStack() as running:
        running.callback(service.close)
        for lifespan in service.lifespans:
            await running.enter_async_context(lifespan())
        yield
