"""The `standin` verbs: run the stand-in SAP systems, and change their rows."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sap_assets.cli.options import JsonFlag, project_if_any
from sap_assets.cli.output import one_line, print_json, print_table, say
from sap_assets.config import StandinSystem
from sap_assets.errors import ConfigError, suggest

if TYPE_CHECKING:
    from sap_assets.standin.system import Standin

app = typer.Typer(
    help="Run and edit the stand-ins that play SAP in the demo.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

SystemName = Annotated[
    str | None,
    typer.Option(
        "--system",
        metavar="NAME",
        help="The stand-in system, if the configuration has several folders for them.",
    ),
]
_KEY_HELP = "The key's values, separated by commas."


@app.command()
def serve(
    context: typer.Context,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="N", help="The port, on 127.0.0.1. 0 takes any free one."
        ),
    ] = 8765,
    system: SystemName = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve the stand-ins on this machine until Ctrl-C."""
    from sap_assets.standin import rap, sales, serving
    from sap_assets.standin.demo import ODataStandin
    from sap_assets.standin.hana import HanaStandin
    from sap_assets.standin.system import standin_app

    folder = _folder(context, system)
    odata = ODataStandin(folder)
    odata.seed()
    with (
        suppress(KeyboardInterrupt),
        serving.serve(standin_app(folder), port) as origin,
        HanaStandin(folder).running() as (hana, secrets),
    ):
        addresses = {
            "odata": [
                {
                    "url": origin + service.path,
                    "version": str(service.behaviour.version),
                    "changes": service.behaviour.tracking,
                }
                for service in (*odata.services, *sales.SalesStandin(folder).services)
            ],
            "sales_users": sales.PASSWORDS,
            "rap": {
                "url": origin + rap.ROOT,
                "users": {user.name: user.password for user in rap.USERS.values()},
            },
            "hana": {
                "system": {"kind": "hana"} | hana.model_dump(mode="json", exclude_defaults=True),
                "environment": secrets,
            },
        }
        (print_json if as_json else _print_addresses)(addresses)
        while True:
            time.sleep(3600)


@app.command()
def show(
    context: typer.Context,
    entity_set: Annotated[
        str | None,
        typer.Argument(metavar="ENTITY_SET", help="The entity set or table whose rows to show."),
    ] = None,
    key: Annotated[str | None, typer.Argument(metavar="KEY", help=_KEY_HELP)] = None,
    system: SystemName = None,
    as_json: JsonFlag = False,
) -> None:
    """List the entity sets, the rows of one, or one row."""
    from sap_assets.standin.system import standins

    folder = _folder(context, system)
    if entity_set is None:
        rows = [
            {"name": name, "standin": kind, "rows": len(standin.rows(name))}
            for kind, standin in standins(folder).items()
            for name in standin.entity_sets
        ]
    else:
        rows = _rows(_standin_with(folder, entity_set), entity_set, key)
    if as_json:
        print_json({"rows" if entity_set else "entity_sets": rows})
    elif not rows:
        say(f"{entity_set} has no rows.")
    elif key is not None and len(rows) == 1:
        print_table(["Field", "Value"], rows[0].items())
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


@app.command()
def edit(
    context: typer.Context,
    entity_set: Annotated[str, typer.Argument(metavar="ENTITY_SET", help="Such as Products.")],
    key: Annotated[str, typer.Argument(metavar="KEY", help=_KEY_HELP)],
    assignments: Annotated[
        list[str] | None, typer.Argument(metavar="FIELD=VALUE", help="The new values.")
    ] = None,
    create: Annotated[bool, typer.Option("--create", help="Add the row. For OData sets.")] = False,
    delete: Annotated[
        bool, typer.Option("--delete", help="Delete the row. For OData sets and the HANA table.")
    ] = False,
    system: SystemName = None,
    as_json: JsonFlag = False,
) -> None:
    """Change a row, as someone working in SAP would."""
    from sap_assets.standin.demo import ODataStandin
    from sap_assets.standin.rap import RapStandin

    values = _parse_assignments(assignments or [])
    if delete and (create or values):
        raise ConfigError("--delete takes an entity set and a key, and nothing else.")
    if not (delete or create or values):
        raise ConfigError("Say what to change: FIELD=VALUE, --create or --delete.")
    standin = _standin_with(_folder(context, system), entity_set)
    if create and isinstance(standin, ODataStandin):
        standin.create(entity_set, key, values)
    elif delete and not isinstance(standin, RapStandin):
        standin.delete(entity_set, key)
    elif create or delete:
        option = "--create" if create else "--delete"
        raise ConfigError(f"{entity_set} does not take {option}. Change a row with FIELD=VALUE.")
    else:
        standin.edit(entity_set, key, values)
    outcome = "created" if create else "deleted" if delete else "changed"
    if as_json:
        print_json({"entity_set": entity_set, "key": key, "outcome": outcome})
    else:
        say(one_line(f"{outcome.capitalize()} {entity_set} {key}."))


@app.command()
def reset(context: typer.Context, system: SystemName = None, as_json: JsonFlag = False) -> None:
    """Put every row back as it was. Earlier delta links expire."""
    from sap_assets.standin.system import standins

    folder = _folder(context, system)
    for standin in standins(folder).values():
        standin.reset()
    if as_json:
        print_json({"reset": str(folder)})
    else:
        say(f"The stand-ins in {folder} hold their first rows again.")


def _folder(context: typer.Context, name: str | None) -> Path:
    """Find the folder of the named stand-in system, or of the only one."""
    systems = project.systems if (project := project_if_any(context)) else {}
    folders = {n: system.path for n, system in systems.items() if isinstance(system, StandinSystem)}
    if name is not None:
        if name not in folders:
            raise ConfigError(f"There is no stand-in system '{name}'. {suggest(name, folders)}")
        return folders[name]
    if len(set(folders.values())) > 1:
        raise ConfigError(f"Choose a stand-in with --system: {', '.join(folders)}.")
    return next(iter(folders.values()), StandinSystem().path)


def _standin_with(folder: Path, entity_set: str) -> "Standin":
    """Find the stand-in that serves this entity set."""
    from sap_assets.standin.system import standins

    owners = {name: one for one in standins(folder).values() for name in one.entity_sets}
    if entity_set not in owners:
        raise ConfigError(f"No stand-in has '{entity_set}'. {suggest(entity_set, owners)}")
    return owners[entity_set]


def _rows(standin: "Standin", entity_set: str, key: str | None) -> list[dict[str, Any]]:
    """Return the entity set's rows, or only those with this key if one is given."""
    rows = standin.rows(entity_set)
    if key is None:
        return rows
    # Every stand-in lists a row's key first.
    found = [row for row in rows if ",".join(map(str, row.values())).startswith(f"{key},")]
    if not found:
        raise ConfigError(
            f"{entity_set} has no row with that key. "
            f"`sap-assets standin show {entity_set}` lists them."
        )
    return found


def _parse_assignments(assignments: list[str]) -> dict[str, str]:
    parts = [assignment.partition("=") for assignment in assignments]
    if not all(name and equals for name, equals, _ in parts):
        raise ConfigError('Write each change as FIELD=VALUE, in quotes if it has spaces: "A=b c".')
    return {name: value for name, _, value in parts}


def _print_addresses(addresses: dict[str, Any]) -> None:
    services = [list(service.values()) for service in addresses["odata"]]
    print_table(["OData service (no sign-in)", "Version", "Change tracking"], services)
    say("\nThe quotations service shows these users only what their roles allow:")
    print_table(["User", "Password"], addresses["sales_users"].items())
    say(f"\nRAP service: {addresses['rap']['url']}")
    print_table(["User", "Password"], addresses["rap"]["users"].items())
    say("\nHANA, for sap_assets.toml:\n[systems.warehouse]")
    for name, value in addresses["hana"]["system"].items():
        say(f"{name} = {json.dumps(value, ensure_ascii=False)}")
    say("\nand for .env:")
    for name, value in addresses["hana"]["environment"].items():
        say(f"{name}={value}")
    say("\nPress Ctrl+C to stop.")
