"""The verbs under `access`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from sap_assets.cli import access_audit
from sap_assets.cli.options import JsonFlag, project_of
from sap_assets.cli.output import one_line, print_json, say

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def _access() -> None:
    """Show and test what each user may see."""


@app.command()
def show(
    context: typer.Context,
    user: Annotated[
        str, typer.Argument(metavar="USER", help="The user's name in SAP, or in the grants file.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Say what a user may see, and which authorization gives it."""
    from sap_assets.operations.grants import describe_user
    from sap_assets.state.database import State

    with State(project := project_of(context)) as state:
        found = describe_user(project, state, user)
    if as_json:
        print_json(found)
    elif found["refusal"]:
        say(one_line(f"{found['user']} may see nothing. {found['refusal']}"))
    else:
        for name, dataset in found["datasets"].items():
            for depth, line in _lines(name, dataset):
                say("  " * depth + one_line(line))


app.command()(access_audit.drill)
app.command()(access_audit.log)


def _lines(name: str, dataset: dict[str, Any]) -> Iterator[tuple[int, str]]:
    """Yield each line about one dataset, with how far to indent it."""
    if dataset["nothing_because"]:
        yield 0, f"{name}: nothing. {dataset['nothing_because']}"
    elif dataset["open_to_all_users"]:
        yield 0, f"{name}: every record, since it is open to all users."
    else:
        yield 0, f"{name}: the records that one authorization of each object covers."
        for check in dataset["objects"]:
            yield 1, check["object"]
            if check["open_if_blank"]:
                yield 2, "A record without a value needs no authorization."
            yield from ((2, _authorization(held)) for held in check["authorizations"])


def _authorization(held: dict[str, Any]) -> str:
    through = f" (from the reference user {held['reference_user']})" * bool(held["reference_user"])
    values = (f"{scope} {', '.join(texts) or 'none'}" for scope, texts in held["values"].items())
    return f"{held['name']}{through}: {'; '.join(values) or 'every record'}"
