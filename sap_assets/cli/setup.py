"""The verbs that lead to a working configuration: `init`, `inspect` and `draft`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from sap_assets.cli.options import JsonFlag
from sap_assets.cli.output import print_json, print_table, say
from sap_assets.config.loading import find_config
from sap_assets.errors import ConfigError

_TEMPLATES = Path(__file__).with_name("templates")

SystemName = Annotated[
    str | None,
    typer.Argument(
        metavar="SYSTEM", help="A system's name in the configuration. Leave it out with --file."
    ),
]
Service = Annotated[str | None, typer.Option(metavar="PATH", help="The path of an OData service.")]
EntitySet = Annotated[
    str | None, typer.Option(metavar="NAME", help="An entity set of that service.")
]
Schema = Annotated[str | None, typer.Option(metavar="NAME", help="A HANA schema.")]
Object = Annotated[
    str | None, typer.Option("--object", metavar="NAME", help="A table or view in that schema.")
]
File = Annotated[
    Path | None,
    typer.Option(metavar="EDMX", help="Read a saved $metadata file instead of a system."),
]


def init(
    context: typer.Context,
    demo: Annotated[
        bool,
        typer.Option("--demo", help="Write the demo's configuration, which needs no SAP system."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a sap_assets.toml to start from.

    An existing file is left alone.
    """
    path = find_config(context.obj)
    if path.exists():
        raise ConfigError(
            f"{path} exists and was left alone. Move it, or name another with --config."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(_TEMPLATES / ("demo.toml" if demo else "starter.toml"), path)
    if as_json:
        print_json({"path": str(path)})
    elif demo:
        say(f"Wrote {path}. Next: sap-assets sync")
    else:
        say(f"Wrote {path}. Enter your URL, export the variables, then: sap-assets validate")


def inspect(
    context: typer.Context,
    system: SystemName = None,
    service: Service = None,
    entity_set: EntitySet = None,
    schema: Schema = None,
    object_name: Object = None,
    file: File = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the service's $metadata to this file.")
    ] = None,
    include_system: Annotated[
        bool, typer.Option("--include-system", help="List HANA's own schemas too.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what a system offers.

    Lists an OData service's entity sets and fields, or HANA's schemas, tables, views and columns.
    Reads no rows.
    """
    from sap_assets.cli.inspection import Selectors, describe, tables_of

    chosen = Selectors(system, service, entity_set, schema, object_name, file)
    found = describe(context, chosen, save=save, include_system=include_system)
    if as_json:
        print_json(found)
        return
    for title, columns, rows in tables_of(found, detailed=entity_set is not None):
        print_table(columns, rows, title)


def draft(
    context: typer.Context,
    system: SystemName = None,
    service: Service = None,
    entity_set: EntitySet = None,
    schema: Schema = None,
    object_name: Object = None,
    file: File = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a dataset and a recipe to start from.

    Append them to sap_assets.toml. Fields that look personal or bank-related are commented out.
    That is a guess, so read the rest before you sync.
    """
    from sap_assets.cli.inspection import Selectors, draft_of

    text = draft_of(context, Selectors(system, service, entity_set, schema, object_name, file))
    if as_json:
        print_json({"toml": text})
    else:
        say(f"\n{text}")
