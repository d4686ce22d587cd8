"""The verb `explain`."""

from typing import Annotated

import typer

from sap_assets.cli.conditions import AsUser
from sap_assets.cli.options import DatasetName, JsonFlag, command_attempt, project_of, typed_key
from sap_assets.cli.output import one_line, print_json, say


def explain(
    context: typer.Context,
    dataset: DatasetName,
    key: Annotated[
        list[str],
        typer.Argument(
            metavar="KEY=VALUE",
            help="The record's key, as in SAP: BusinessPartner=4711. Give each key field.",
        ),
    ],
    user: AsUser = None,
    as_json: JsonFlag = False,
) -> None:
    """Say why a record is in the index, or why not.

    It may ask SAP for that one key, and shows no field's value.
    """
    from sap_assets.operations import explain as explaining
    from sap_assets.state.workspace import open_workspace

    with open_workspace(project_of(context), dataset) as workspace:
        answer = explaining.explain(workspace, typed_key(key), command_attempt(), user)
    if as_json:
        print_json(answer._asdict())
    else:
        say(one_line(f"{answer.state}: {answer.reason}"))
