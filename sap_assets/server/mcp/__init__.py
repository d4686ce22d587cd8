"""The tools for assistants, over the Model Context Protocol."""

from fastapi import FastAPI
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings

from sap_assets.server.mcp.protocol import create_server
from sap_assets.server.service import Service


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
    endpoint = StreamableHTTPASGIApp(manager)
    app.add_route("/mcp", endpoint, ["POST"], include_in_schema=False)  # type: ignore[arg-type]
