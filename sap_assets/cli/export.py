"""The verb `export`."""

import sys
from typing import Annotated

import typer

from sap_assets.cli.options import project_of
from sap_assets.cli.output import json_text


def export(
    context: typer.Context,
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's name.")],
    since: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="SEQUENCE",
            help="Print only the changes after the line with this sequence number.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON array instead of a line for each.")
    ] = False,
) -> None:
    """Print a dataset's documents as JSON Lines.

    Each line is one document with its chunks. Scopes do not apply: every record is printed.
    """
    from sap_assets.operations.export import export_lines
    from sap_assets.state.workspace import open_workspace

    with open_workspace(project_of(context), dataset) as workspace:
        lines = map(json_text, export_lines(workspace, since))
        if as_json:
            # Piece by piece, since a dataset need not fit in memory.
            sys.stdout.write(f"[{next(lines, '')}")
            sys.stdout.writelines(f",\n{line}" for line in lines)
            sys.stdout.write("]\n")
        else:
            sys.stdout.writelines(f"{line}\n" for line in lines)
