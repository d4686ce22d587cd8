"""The table of verbs, and how their errors reach the user."""

import io
import logging
import sys
from pathlib import Path
from typing import Annotated

import stamina
import typer

from sap_assets.cli import (
    access,
    asking,
    backup,
    checkpoint,
    erasure,
    explain,
    export,
    mcp,
    rap,
    search,
    serve,
    setup,
    standin,
    sync,
    ui,
    validate,
)
from sap_assets.cli.output import say, warn
from sap_assets.errors import ConfigError, SapAssetsError

app = typer.Typer(
    help="Keep SAP data searchable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for verb in (
    setup.init,
    setup.inspect,
    setup.draft,
    validate.validate,
    sync.sync,
    sync.index,
    checkpoint.checkpoint,
    explain.explain,
    search.search,
    search.prompt,
    asking.list_records,
    asking.count,
    asking.get,
    search.evaluate,
    export.export,
    *erasure.VERBS,
    backup.backup,
    backup.restore,
    serve.serve,
    mcp.mcp,
    ui.ui,
):
    app.command("list" if verb is asking.list_records else None)(verb)
app.add_typer(access.app, name="access")
app.add_typer(rap.app, name="rap")
app.add_typer(standin.app, name="standin")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"sap-assets {version('sap-assets')}")
        raise typer.Exit


@app.callback()
def _apply_global_options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The configuration file. By default $SAP_ASSETS_CONFIG, or else "
            "sap_assets.toml in the working directory.",
        ),
    ] = None,
    trace: Annotated[
        bool,
        typer.Option("--trace", help="Show each request to SAP and its answer, secrets hidden."),
    ] = False,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    context.obj = config
    logger = logging.getLogger("sap_assets.trace")
    # stamina would report on standard output, where --json allows one value and nothing else.
    stamina.instrumentation.set_on_retry_hooks(
        [lambda retry: logger.debug("Trying again in %.1f s", retry.wait_for)]
    )
    if trace:
        logger.setLevel(logging.DEBUG)
        logger.handlers = [logging.StreamHandler()]
        logger.propagate = False


def _require_utf8(arguments: list[str]) -> None:
    try:
        "".join(arguments).encode()
    except UnicodeEncodeError:
        raise ConfigError(
            "An argument is not UTF-8 text. Set the terminal to UTF-8, or save the script as UTF-8."
        ) from None


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, and turn an expected error into a message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, a pipe or a file would get a code page that lacks most of Unicode.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        _require_utf8(sys.argv[1:] if arguments is None else arguments)
        app(arguments, prog_name="sap-assets")
    except SapAssetsError as error:
        warn(f"Error: {error.for_terminal}")
        sys.exit(error.exit_status)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        warn(f"Error: {error.strerror}{where}. Check the path, its permissions and the free space.")
        sys.exit(1)
