"""`sap-assets rap`: the contract, the drill, the agent's run and the audit trail."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sap_assets.cli import rap_views
from sap_assets.cli.options import (
    JsonFlag,
    RetrySignInFlag,
    command_attempt,
    project_if_any,
    project_of,
)
from sap_assets.cli.output import print_json, print_table, say, warn
from sap_assets.cli.rap_approve import approve, unblock
from sap_assets.config import Project
from sap_assets.errors import ConfigError, SapAssetsError, suggest

if TYPE_CHECKING:
    from sap_assets.rap.drill import Drill

app = typer.Typer(
    help="Let an agent propose changes in SAP, and approve them.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def contract(
    context: typer.Context,
    file: Annotated[
        Path | None,
        typer.Option(
            metavar="EDMX", help="Read a saved $metadata file instead. Needs no configuration."
        ),
    ] = None,
    entity_set: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --file: only this entity set.")
    ] = None,
    retry_sign_in: RetrySignInFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the service's actions, and the agent's tools.

    It also says what has changed in the service's $metadata since the last read.
    """
    if file:
        _review_file(file, entity_set, as_json)
        return
    if entity_set:
        raise ConfigError("--entity-set goes with --file. Otherwise rap.entity_set decides.")
    from sap_assets.rap.runs import read_contract
    from sap_assets.state.database import State

    project = project_of(context)
    with State(project) as state:
        report = read_contract(project, state, command_attempt(retry_sign_in))
    news = {"changes": report.changes, "stopped": report.stopped}
    if as_json:
        fingerprint = {"fingerprint": report.contract.fingerprint}
        print_json(rap_views.contract_json(report.contract) | fingerprint | news)
        return
    rap_views.show_contract(report.contract)
    say(f"\nContract {report.contract.fingerprint}.")
    if report.changes:
        say(f"Changed since it was last read: {', '.join(report.changes)}.")
    if report.stopped:
        say(f"Stopped, as made under an older contract: {', '.join(report.stopped)}.")


@app.command()
def drill(
    context: typer.Context,
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SAFEGUARD",
            help="Turn off one of the stand-in's safeguards, such as csrf_token, to see the "
            "drill fail. Nothing is then proposed until a drill passes.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Test that forbidden actions are refused.

    Makes nine calls to a temporary stand-in, of which eight must be refused. It never calls your
    SAP system.

    Exits 1 if a call ends otherwise.
    """
    from sap_assets.rap.drill import COLUMNS, run_drill, scratch_standin

    project = project_if_any(context)
    with scratch_standin(without or ()) as scratch:
        result = run_drill(scratch)
    if project:
        _report_drill(project, result)
    if as_json:
        print_json(result.as_json())
    else:
        print_table(COLUMNS, [check.row for check in result.checks])
    if not result.passed:
        raise SapAssetsError(result.summary)
    if not as_json:
        say(f"\n{result.summary}")


@app.command()
def propose(
    context: typer.Context, retry_sign_in: RetrySignInFlag = False, as_json: JsonFlag = False
) -> None:
    """Let the agent read its queue and propose actions.

    SAP is not changed.

    Exits 1 if the last drill failed, the queue could not be read whole, the policy failed for a
    record, or max_steps was reached.
    """
    from sap_assets.operations.alerts import Alerter
    from sap_assets.rap import audit, proposals, runs
    from sap_assets.state.database import State

    project = project_of(context)
    with State(project) as state:
        report = runs.propose(project, state, command_attempt(retry_sign_in))
        with audit.reading(state) as db:
            made = [proposals.get(db, name).as_json() for name in report.proposed]
        alerter = Alerter(project, state)
        alerter.note_new_proposals()
        if problem := alerter.deliver():
            warn(problem)
    if as_json:
        print_json(asdict(report) | {"proposals": made})
    else:
        rap_views.show_run(report, made)
    if report.failure:
        raise SapAssetsError(report.failure)


@app.command("proposals")
def list_proposals(
    context: typer.Context,
    states: Annotated[
        list[str] | None,
        typer.Option(
            "--state", metavar="STATE", help="Show only proposals in this state, such as pending."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the proposals and their states."""
    from sap_assets.rap import audit, proposals
    from sap_assets.rap.access import settings_of
    from sap_assets.rap.erasure import erase_proposals
    from sap_assets.rap.forgotten import Forgotten
    from sap_assets.rap.notes import without_forgotten_notes
    from sap_assets.state.database import State

    known = [status.value for status in proposals.Status]
    for name in states or ():
        if name not in known:
            raise ConfigError(f"There is no state '{name}'. {suggest(name, known)}")
    project = project_of(context)
    expire_after = settings_of(project).expire_after
    with State(project) as state:
        erase_proposals(state, forgotten := Forgotten.load(project, state))
        proposals.close_void(state, expire_after)
        with audit.reading(state) as db:
            stored = proposals.load(db, *map(proposals.Status, states or ()))
    found = [without_forgotten_notes(proposal, forgotten).as_json() for proposal in stored]
    if as_json:
        print_json({"proposals": found})
    elif found:
        rap_views.show_proposals(found)
    else:
        say("There are no such proposals. `sap-assets rap propose` runs the agent.")


app.command()(approve)
app.command()(unblock)


@app.command()
def log(
    context: typer.Context,
    verify: Annotated[
        bool,
        typer.Option("--verify", help="Check that no entry or proposal was edited or removed."),
    ] = False,
    head: Annotated[
        str | None,
        typer.Option(
            metavar="HASH",
            help="Check that the trail still holds this hash, from an earlier --verify.",
        ),
    ] = None,
    last: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Show only the last N entries.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show or verify the audit trail.

    It holds the agent's runs and tool calls, each decision, and SAP's answers.

    Exits 1 if the trail does not verify.
    """
    from sap_assets.rap.erasure import erase_proposals, without_forgotten
    from sap_assets.rap.forgotten import Forgotten
    from sap_assets.rap.log import Log, entry_json
    from sap_assets.rap.notes import without_forgotten_notes
    from sap_assets.state.database import State

    with State(project := project_of(context)) as state:
        erase_proposals(state, forgotten := Forgotten.load(project, state))
        trail = Log(state)
    verify = verify or head is not None
    problems = trail.problems(head) if verify else []
    entries = without_forgotten(trail.entries, forgotten)[-(last or 0) :]
    if as_json:
        print_json(
            {
                "entries": [entry_json(entry) for entry in entries],
                "proposals": [
                    without_forgotten_notes(p, forgotten).as_json() for p in trail.proposals
                ],
                "totals": trail.totals(),
                "head": trail.head.hash,
            }
            | ({"verified": not problems, "problems": problems} if verify else {})
        )
    elif not verify:
        rap_views.show_log(entries, trail.totals())
    elif problems:
        say("\n".join(problems))
    else:
        if blanked := sum(entry.is_erased for entry in trail.entries):
            say(f"Erasure has blanked {blanked} entries. `sap-assets rap log` shows which.")
        say(f"All {len(trail.entries)} entries are intact. Head: {trail.head.hash or 'none'}")
    if problems:
        raise SapAssetsError(
            f"The audit trail does not verify. {problems[0]} Compare it with a backup of the "
            "state database and with SAP's change documents."
        )


def _review_file(file: Path, entity_set: str | None, as_json: bool) -> None:
    from sap_assets.rap.contract import possible_contracts
    from sap_assets.sources.odata.metadata import parse_metadata, read_metadata

    contracts = possible_contracts(parse_metadata(read_metadata(file)), entity_set)
    if as_json:
        print_json({"contracts": [rap_views.contract_json(found) for found in contracts]})
        return
    for found in contracts:
        rap_views.show_contract(found)
        say()
    if not contracts:
        say("No entity set of this service has a bound action.")


def _report_drill(project: Project, result: "Drill") -> None:
    """Store the drill's result, and raise or clear its alert."""
    from sap_assets.operations.alerts import Alerter, check_page
    from sap_assets.rap.drill import store_verdict
    from sap_assets.state.database import State

    with State(project) as state:
        store_verdict(state, result)
        alerter = Alerter(project, state)
        # The cause that a Dagster run reports, so that both tell of one incident once.
        cause = None if result.passed else "CheckFailed:ERROR"
        page = check_page("rap/contract", "authorization_drill")
        alerter.observe("rap/authorization_drill", cause, result.summary, page=page)
        if problem := alerter.deliver():
            warn(problem)
