"""`sap-assets serve`: the search page, the approval inbox, the HTTP API and MCP."""

from typing import Annotated

import typer

from sap_assets.cli.output import say
from sap_assets.cli.startup import mostly_imports
from sap_assets.config.loading import find_config

DEFAULT_PORT = 8080


def serve(
    context: typer.Context,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="Where to listen. Any but loopback needs a sign-in in [serve]."
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port. 0 picks a free one.")
    ] = DEFAULT_PORT,
) -> None:
    """Serve the search page, the approval inbox, the HTTP API and MCP."""
    with mostly_imports():
        from sap_assets.server import running

    running.serve(find_config(context.obj), host, port, say)
