"""The verbs `access drill` and `access log`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from sap_assets.cli.options import JsonFlag, RetrySignInFlag, command_attempt, project_of, typed_key
from sap_assets.cli.output import print_json, print_table, say, warn


def drill(
    context: typer.Context,
    replace: Annotated[
        list[str] | None,
        typer.Option(
            metavar="USER",
            help="This drill user has been removed: test their leaks with the present ones.",
        ),
    ] = None,
    corrected_in_sap: Annotated[
        list[str] | None,
        typer.Option(
            metavar="USER",
            help="Confirm that this user's leak was a fault in SAP, and is corrected there.",
        ),
    ] = None,
    retry_sign_in: RetrySignInFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Test the access rules against SAP.

    Signs in as each test user under [access], and compares the records that SAP shows them with
    those that they would get here. A leak closes the dataset to users.

    Exits 1 on a leak, or if a comparison could not be made.
    """
    from sap_assets.operations.scope_drill.report import COLUMNS
    from sap_assets.operations.scope_drill.run import run_drill

    project, attempt = project_of(context), command_attempt(retry_sign_in)
    report = run_drill(
        project,
        attempt,
        retry_sign_in=retry_sign_in,
        replaced=replace or (),
        corrected_in_sap=corrected_in_sap or (),
    )
    if as_json:
        results = [result.model_dump() for result in report.results]
        verdict = {"passed": report.passed, "results": results}
        print_json(verdict | {"closed": list(report.closed), "skipped": report.skipped})
    elif report.results:
        print_table(COLUMNS, report.rows)
        say("The drill passed." if report.passed else "The drill did not pass.")
    else:
        say("Nothing was compared.")
    levels = {"Note": report.notes, "Warning": report.warnings, "Error": report.errors}
    for level, texts in levels.items():
        for text in texts:
            warn(f"{level}: {text}")
    raise typer.Exit(0 if report.passed else 1)


def log(
    context: typer.Context,
    dataset: Annotated[
        str | None,
        typer.Argument(metavar="DATASET", help="The dataset of the record to ask about."),
    ] = None,
    key: Annotated[
        list[str] | None, typer.Argument(metavar="KEY=VALUE", help="That record's key.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show only this user's calls.")
    ] = None,
    document: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Show only calls that returned this document_id. Repeatable."
        ),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, max=10**9, metavar="N", help="The most calls to show.")
    ] = 100,
    as_json: JsonFlag = False,
) -> None:
    """Show who got which records, newest first.

    Name a record to see who got that one.
    """
    from sap_assets.access.grants import user_key
    from sap_assets.operations.typed_keys import document_ids_of
    from sap_assets.state.access_log import AccessLog
    from sap_assets.state.database import State
    from sap_assets.state.workspace import Workspace

    project, ids = project_of(context), set(document or ())
    with State(project) as state, AccessLog(project, state) as access_log:
        if dataset is not None:
            workspace = Workspace(project, project.dataset(dataset), state)
            ids |= document_ids_of(workspace, typed_key(key or []))
        access_log.expire()
        found = access_log.find(user and user_key(user), ids, limit + 1)
    if as_json:
        calls = [entry._asdict() | {"at": _time_text(entry.at)} for entry in found[:limit]]
        print_json({"entries": calls, "more": len(found) > limit})
    elif found:
        rows = ((_time_text(e.at), e.user, e.call, _listed(e.documents)) for e in found[:limit])
        print_table(("at", "user", "call", "documents"), rows)
    else:
        say("The access log holds no such call.")
    if len(found) > limit:
        warn("Note: there are older calls. Raise --limit to see them.")


def _time_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _listed(documents: dict[str, list[str]]) -> str:
    return "; ".join(f"{dataset}: {' '.join(ids)}" for dataset, ids in documents.items())
