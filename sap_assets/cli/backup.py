"""The verbs `backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from sap_assets.cli.options import JsonFlag, project_of
from sap_assets.cli.output import print_json, say, warn

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="The backup file, such as sap-assets.zip.")
]


def backup(context: typer.Context, file: File, as_json: JsonFlag = False) -> None:
    """Save the stored data in one file.

    A sync may be running. The file is not encrypted, and only your user can read it.
    """
    from sap_assets.operations.backup import back_up

    records = back_up(project_of(context), file)
    if as_json:
        print_json({"file": str(file), "bytes": file.stat().st_size, "records": records})
    else:
        say(f"Saved {_counted(records)} in {file}. Keep it as private as data_dir.")


def restore(
    context: typer.Context,
    file: File,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the data that this project holds.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Restore a backup, into SQLite or PostgreSQL.

    It needs neither SAP nor the model. Forgotten records stay out.

    Exits 1 if the data is restored but an index could not be rebuilt.
    """
    from sap_assets.operations import restore as restoring

    done = restoring.restore(project_of(context), file, overwrite=overwrite, announce=warn)
    if as_json:
        print_json({"taken_at": done.taken_at, "records": done.records, "notices": done.notices})
    else:
        say(f"Restored {_counted(done.records)}, as of {done.taken_at}.")
    for notice in done.notices:
        warn(f"Note: {notice}")
    for failure in done.failures:
        warn(f"Error: {failure.for_terminal}")
    if done.failures:
        warn("The data is restored. Once that is put right, `sap-assets index` does the rest.")
        raise typer.Exit(1)


def _counted(records: dict[str, int]) -> str:
    return f"{sum(records.values()):,} record(s) of {len(records)} dataset(s)"
