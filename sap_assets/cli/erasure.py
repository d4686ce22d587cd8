"""The verbs that erase: `forget`, `unforget` and `drop`."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sap_assets.cli.options import DatasetName, JsonFlag, command_attempt, project_of, typed_key
from sap_assets.cli.output import one_line, print_json, say, warn
from sap_assets.config import Project
from sap_assets.errors import BadRequest, SapAssetsError

if TYPE_CHECKING:
    from sap_assets.operations.forget_requests import Finding, Request
    from sap_assets.state.database import State

_KEY = typer.Argument(
    metavar="KEY=VALUE",
    help="The record's key, as in SAP: BusinessPartner=4711. Give each key field.",
)
_MENTIONS_SHOWN = 20


def forget(
    context: typer.Context,
    dataset: Annotated[
        str | None,
        typer.Argument(
            metavar="DATASET",
            help="The dataset's name, or rap for a record of the agent's queue. Leave it out if "
            "--file has a dataset column.",
        ),
    ] = None,
    key: Annotated[list[str] | None, _KEY] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV", help="Erase many records: a CSV file with a column for each key field."
        ),
    ] = None,
    unseen: Annotated[
        bool,
        typer.Option(
            "--unseen", help="Keep out a key that was never stored, without looking for it in SAP."
        ),
    ] = False,
    exact: Annotated[
        bool,
        typer.Option(
            "--exact",
            help="Keep records whose key differs from this one only in case or leading zeros.",
        ),
    ] = False,
    same_as: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="The key under which this record was forgotten before, if its key fields differ.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would go, and change nothing.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase records, and keep them out of later syncs.

    SAP is not changed.

    Exits 1 if a copy may be left, and names the next step.
    """
    from sap_assets.operations import forget as erasure
    from sap_assets.operations.forget_plan import Planner
    from sap_assets.operations.referring import find_referring
    from sap_assets.state.database import State

    project = project_of(context)
    if same_as and file:
        raise BadRequest("--same-as names one record. Give its key instead of --file.")
    with State(project) as state:
        requests = [
            request._replace(exact=exact, same_as=typed_key(same_as or []))
            for request in _requests(project, state, dataset, key, file)
        ]
        findings = Planner(project, state, command_attempt(), _note).plan(requests, unseen=unseen)
        # Before the erasure, which takes the hashed keys that others may refer by.
        referring = find_referring(project, state, findings)
        failures = [] if dry_run else erasure.forget(project, state, findings, _note)
        report = _report(project, state, findings, show_titles=dry_run)
    for record, others in zip(report["records"], referring, strict=True):
        record["referring"] = [other._asdict() for other in others]
    report |= {"dry_run": dry_run, "due": [str(failure) for failure in failures]}
    if as_json:
        print_json(report)
    else:
        _show(report)
    for name in report["namesakes"]:
        warn(f"Note: {name} reads another entity set, and keeps its record with the same key.")
    for name in report["lookalikes"]:
        warn(f"Note: {name} keeps another record, whose key differs only in case or zeros.")
    left = " ".join([*report["due"], *report["unreached"]])
    if left and dry_run:
        warn(f"Warning: A copy may be left. {left}")
    elif left:
        raise SapAssetsError(f"A copy may be left. {left}")


def unforget(
    context: typer.Context,
    dataset: DatasetName,
    key: Annotated[list[str], _KEY],
    as_json: JsonFlag = False,
) -> None:
    """Let a forgotten record in again at the next sync."""
    from sap_assets.operations import forget as erasure
    from sap_assets.state.database import State

    project = project_of(context)
    with State(project) as state:
        is_let_in = erasure.unforget(project, state, _request(dataset, key))
    if not is_let_in:
        warn(
            "Warning: The key stays out, as it was also forgotten with other case or zeros. "
            "If that was the same record, `unforget` that spelling too."
        )
    if as_json:
        print_json({"unforgotten": dataset})
    elif is_let_in:
        say("The record is no longer kept out. The next sync reads it from SAP.")


def drop(
    context: typer.Context,
    dataset: DatasetName,
    server_gone: Annotated[
        bool,
        typer.Option(
            "--server-gone",
            help="Give up on a Qdrant server that an earlier drop could not reach, and erase "
            "nothing else.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase all that is stored of a dataset.

    Forgotten records stay forgotten. If the dataset is still in the configuration, the next sync
    reads it again.

    Exits 1 if a Qdrant server could not be reached.
    """
    from sap_assets.erasure import drop as dropping
    from sap_assets.state.database import State

    project = project_of(context)
    with State(project) as state:
        if server_gone:
            left = [
                f"{c.name} on {c.location}" for c in dropping.give_up_on_servers(state, dataset)
            ]
            done = f"Gave up on {', '.join(left)}. If its disk still exists, erase that yourself."
        else:
            dropping.drop(project, state, dataset, _note)
            again = " Its schedule loads it again unless you remove its table."
            done = f"Erased {dataset}.{again if dataset in project.datasets else ''}"
    if as_json:
        print_json({"dropped": dataset})
    else:
        say(done)


def _note(text: str) -> None:
    warn(f"Note: {text.removesuffix('.')}.")


def _request(dataset: str, key: list[str]) -> "Request":
    """Build the request for one record from its FIELD=VALUE arguments."""
    from sap_assets.operations.forget_requests import Request

    return Request(dataset, typed_key(key))


def _requests(
    project: Project, state: "State", dataset: str | None, key: list[str] | None, file: Path | None
) -> "list[Request]":
    """Collect the records to forget, from the arguments or from a CSV file of keys."""
    from sap_assets.operations.key_file import read_key_file
    from sap_assets.operations.typed_keys import key_choices
    from sap_assets.state.workspace import Workspace

    if dataset and key and not file:
        return [_request(dataset, key)]
    if key or not file:
        raise BadRequest("Give either DATASET KEY=VALUE, or --file with a CSV of keys.")
    if not dataset and len(project.datasets) == 1:
        [dataset] = project.datasets
    choices = cache(lambda name: key_choices(Workspace(project, project.dataset(name), state)))
    return read_key_file(file, dataset, choices)


def _report(
    project: Project, state: "State", findings: "list[Finding]", *, show_titles: bool
) -> dict[str, Any]:
    """What `forget --json` prints. A real run may be logged, so it shows no title."""
    from sap_assets.operations.mentions import find_mentions
    from sap_assets.operations.status import orphan_notices

    erased: dict[str, set[int]] = {}
    for finding in findings:
        for name, record_ids in finding.records.items():
            erased.setdefault(name, set()).update(record_ids)
    titles = {title for finding in findings for title in finding.titles}
    mentions = find_mentions(project, state, titles, set().union(*erased.values()))
    unreached = dict.fromkeys(step for finding in findings for step in finding.unreached)
    return {
        "erased": {name: len(record_ids) for name, record_ids in erased.items()},
        "unreached": [*orphan_notices(project, state), *unreached],
        "namesakes": sorted({name for finding in findings for name in finding.namesakes}),
        "lookalikes": sorted({name for finding in findings for name in finding.lookalikes}),
        "records": [
            {
                "dataset": finding.request.dataset,
                "key": finding.key,
                "titles": finding.titles if show_titles else [],
                "held_in": [name for name, record_ids in finding.records.items() if record_ids],
                "proposals": finding.proposals,
                "referring_proposals": finding.referring_proposals,
                "mentions": [m._asdict() for title in finding.titles for m in mentions[title]],
            }
            for finding in findings
        ],
    }


def _show(report: dict[str, Any]) -> None:
    """Print the report of `forget` for a person to read."""
    from sap_assets.operations.typed_keys import key_label

    verb = "Would erase" if report["dry_run"] else "Erasing" if report["due"] else "Erased"
    for record in report["records"]:
        titles = [f'"{title}"' for title in record["titles"]]
        label = " ".join([key_label(record["key"]), *titles])
        if places := [*record["held_in"], *(f"proposal {p}" for p in record["proposals"])]:
            say(one_line(f"{verb} {label} from {', '.join(places)}."))
        else:
            say(one_line(f"No current record has {label}. {verb} any traces of it."))
        _show_others(record["referring"], "refers to it")
        _show_others(
            [m for m in record["mentions"] if m not in record["referring"]], "holds its title"
        )
        for proposal in record["referring_proposals"]:
            say(f"  Proposal {proposal} holds its key, and stays.")
    say("Nothing was changed." if report["dry_run"] else "Later syncs keep forgotten records out.")


def _show_others(others: list[dict[str, Any]], relation: str) -> None:
    from sap_assets.operations.typed_keys import key_label

    for other in others[:_MENTIONS_SHOWN]:
        label = one_line(f"{other['dataset']} {key_label(other['key'])}")
        say(f"  {label} {relation}, and stays.")
    if more := len(others[_MENTIONS_SHOWN:]):
        say(f"  So do {more:,} more records, which --json lists.")


VERBS = (forget, unforget, drop)
