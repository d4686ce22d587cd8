"""Serve the tools on standard input and output, for one caller."""

from contextlib import closing

import anyio
from mcp.server.stdio import stdio_server

from sap_assets.server.caller import Caller
from sap_assets.server.mcp.protocol import create_server
from sap_assets.server.service import Service


def serve_stdio(caller: Caller, url: str) -> None:
    """Answer until the input ends. `url` is the server whose record pages are cited."""

    async def run(service: Service) -> None:
        server = create_server(service, lambda _: caller)
        # While this is open, anything else that is printed goes to standard error.
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    with closing(Service(caller.searcher, url)) as service:
        anyio.run(run, service)
