"""The tools for assistants, over the Model Context Protocol."""

from fastapi import FastAPI, Response
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from sap_assets.server.mcp.protocol import create_server
from sap_assets.server.service import Service


class _AnsweredBySdk(Response):
    """Hands the request to the SDK from an ordinary route, which the log can then name."""

    def __init__(self, manager: StreamableHTTPSessionManager) -> None:
        super().__init__()
        self._manager = manager

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._manager.handle_request(scope, receive, send)


def install(app: FastAPI, service: Service) -> None:
    """Serve the tools at /mcp, as stateless JSON, to the caller that sign-in has named."""
    manager = StreamableHTTPSessionManager(
        create_server(service, lambda request: request.scope["caller"]),
        json_response=True,
        stateless=True,
        # Host and Origin have been checked already, as on every route.
        security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    service.lifespans.append(manager.run)

    @app.post("/mcp", include_in_schema=False)
    async def mcp() -> Response:
        return _AnsweredBySdk(manager)
