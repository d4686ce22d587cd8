"""The verb `mcp`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sap_assets.cli.conditions import AsUser
from sap_assets.cli.options import project_of
from sap_assets.cli.output import note_left_out, say
from sap_assets.cli.serve import DEFAULT_PORT
from sap_assets.errors import BadRequest

# An assistant passes on few variables, and these say where the package and the model are.
_LOOKUP_VARIABLES = ("PYTHONPATH", "XDG_CACHE_HOME")


def mcp(
    context: typer.Context,
    user: AsUser = None,
    print_settings: Annotated[
        bool,
        typer.Option(
            "--print-settings", help="Only print the JSON to paste into an assistant's settings."
        ),
    ] = False,
) -> None:
    """Give an assistant on this computer tools to search, list and count.

    The assistant starts this command, and speaks the Model Context Protocol on its standard input
    and output. With [access], --as is required. Without, datasets that have scopes are left out.
    """
    project = project_of(context)
    if project.access and user is None:
        raise BadRequest("Say whose records the assistant may see: add --as USER.")
    if print_settings:
        say(_assistant_settings(project.path, user))
        return

    from sap_assets.index.search import Searcher
    from sap_assets.server.caller import Caller
    from sap_assets.server.logs import log_to_standard_error
    from sap_assets.server.mcp.stdio import serve_stdio

    log_to_standard_error()
    with Searcher(project.path) as searcher:
        # An assistant shows standard error in its log, where a wrong name is then plain at once.
        note_left_out(searcher.logging_as(None).datasets(user=user).errors)
        caller = Caller(searcher, "stdio", user=user, needs_user=False)
        serve_stdio(caller, project.serve.url or f"http://127.0.0.1:{DEFAULT_PORT}")


def _assistant_settings(config: Path, user: str | None) -> str:
    """The settings with which an assistant starts this command, from any folder."""
    arguments = ["-P", "-m", "sap_assets", "--config", str(config), "mcp"]
    entry: dict[str, object] = {
        "command": sys.executable,
        "args": arguments if user is None else [*arguments, "--as", user],
    }
    if variables := {name: os.environ[name] for name in _LOOKUP_VARIABLES if name in os.environ}:
        entry["env"] = variables
    return json.dumps({"mcpServers": {"sap": entry}}, indent=2)
