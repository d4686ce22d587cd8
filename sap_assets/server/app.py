"""Put the server together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import FastAPI

from sap_assets.index.search import Searcher
from sap_assets.server import api, inbox, mcp, pages
from sap_assets.server.auth import picker, routes
from sap_assets.server.auth.authenticator import Authenticator
from sap_assets.server.auth.middleware import RequireSignIn
from sap_assets.server.error_responses import handle_errors
from sap_assets.server.guard import Guard
from sap_assets.server.service import Service

_SWEEP_SECONDS = 60


def create_app(searcher: Searcher, bound_url: str) -> FastAPI:
    """The whole server, on a Searcher that the caller closes."""
    service = Service(searcher, searcher.project.serve.url or bound_url)
    authenticator = Authenticator(service)
    # A redirect for a stray slash would name the address behind the proxy.
    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=_lifespan)
    app.state.service, app.state.authenticator = service, authenticator
    handle_errors(app)
    api.install(app)
    app.include_router(routes.router)
    app.include_router(picker.router)
    for part in (pages, inbox, mcp):
        part.install(app, service)
    # The last one added is the first that a request meets.
    app.add_middleware(RequireSignIn, authenticator)
    app.add_middleware(Guard, service.url)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    async with AsyncExitStack() as running:
        running.callback(service.close)
        running.callback(asyncio.create_task(_sweep_sessions(app.state.authenticator)).cancel)
        for lifespan in service.lifespans:
            await running.enter_async_context(lifespan())
        yield


async def _sweep_sessions(authenticator: Authenticator) -> None:
    """An expired session may hold an approver's SAP password, which must not stay in memory."""
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        authenticator.sessions.drop_expired()
        authenticator.attempts.drop_expired()
