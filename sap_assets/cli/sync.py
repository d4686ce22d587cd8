"""The verbs that run a dataset's job: `sync` and `index`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sap_assets.cli.options import (
    DatasetNames,
    JsonFlag,
    RetrySignInFlag,
    command_attempt,
    datasets_and_access,
    datasets_of,
    project_of,
)
from sap_assets.cli.output import print_json, print_table, say, warn
from sap_assets.cli.startup import stay_stoppable
from sap_assets.config import Dataset
from sap_assets.config.access import ACCESS
from sap_assets.errors import SapAssetsError

if TYPE_CHECKING:
    from sap_assets.defs.launching import Launcher, RunReport

_COUNTS = ("read", "added", "changed", "deleted", "rejected", "embedded", "documents")
# Said below the table, which has no room for them.
_KEPT_OUT = {"excluded": "excluded by the recipe", "forgotten": "forgotten"}


def sync(
    context: typer.Context,
    datasets: DatasetNames = None,
    force_full: Annotated[
        bool,
        typer.Option(
            "--force-full", help="Read every row, not only the changes, and check the whole index."
        ),
    ] = False,
    allow_deletes: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Approve up to N deletions that were held back as too many."
        ),
    ] = 0,
    retry_sign_in: RetrySignInFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Read SAP, and bring the index up to date.

    Runs the same jobs and checks as the UI. The name `access` stands for the users' grants, which
    are read too if nothing is named.

    Exits 1 if a step or an error-level check fails.
    """
    _run(
        context,
        datasets,
        as_json,
        lambda launcher, d: launcher.sync(d, force_full=force_full, allow_deletes=allow_deletes),
        retry_sign_in,
        reads_sap=True,
    )


def index(context: typer.Context, datasets: DatasetNames = None, as_json: JsonFlag = False) -> None:
    """Index the stored records, without calling SAP.

    Use it after changing labels, [chunking] or the model, or to rebuild a lost index.
    """
    _run(context, datasets, as_json, lambda launcher, dataset: launcher.index(dataset))


def _run(
    context: typer.Context,
    names: list[str] | None,
    as_json: bool,
    launch: "Callable[[Launcher, Dataset], RunReport]",
    retry_sign_in: bool = False,
    *,
    reads_sap: bool = False,
) -> None:
    """Launch a run for each dataset, print the results, and exit with the worst status."""
    project = project_of(context)
    datasets, with_grants = (
        datasets_and_access(project, names) if reads_sap else (datasets_of(project, names), False)
    )
    stay_stoppable()

    from sap_assets.cli.progress import showing_progress
    from sap_assets.defs.concurrent_runs import run_datasets
    from sap_assets.defs.incidents import alert_on_outage
    from sap_assets.defs.launching import open_launcher
    from sap_assets.defs.process import collect_garbage_less_often

    collect_garbage_less_often()
    try:
        with open_launcher(project, command_attempt(retry_sign_in)) as launcher:
            with showing_progress():
                if with_grants and any(dataset.settings.cases for dataset in datasets):
                    launcher.read_grants_for_cases()
                # Dagster can stop the steps on workers only from the main thread.
                overlap = reads_sap and not project.scale
                reports = run_datasets(datasets, partial(launch, launcher), overlap=overlap)
                if with_grants and not any(report.interrupted for report in reports.values()):
                    # Last, since the scope drill compares the synced datasets with SAP.
                    reports[ACCESS] = launcher.read_grants()
            undelivered, orphans = launcher.send_alerts(), launcher.orphan_notices()
    except SapAssetsError as error:
        alert_on_outage(project, error)
        raise
    summaries = {d.name: _summary(d, reports[d.name]) for d in datasets if d.name in reports}
    grants = {ACCESS: _grants_summary(reports[ACCESS])} if with_grants and ACCESS in reports else {}
    if as_json:
        print_json({"datasets": summaries, **grants})
    elif rows := [(n, s["mode"], *map(s.get, _COUNTS)) for n, s in summaries.items() if s["mode"]]:
        print_table(("dataset", "mode", *_COUNTS), rows)
    for name, summary in summaries.items():
        kept_out = [f"{summary[key]:,} {why}" for key, why in _KEPT_OUT.items() if summary[key]]
        if kept_out and not as_json:
            say(f"{name}: read, but kept out of the index: {', '.join(kept_out)}.")
    if grants and not as_json and (users := grants[ACCESS]["users"]) is not None:
        say(f"{ACCESS}: {users:,} users, {grants[ACCESS]['authorizations']:,} authorizations.")
    for name, summary in (summaries | grants).items():
        for notice in summary["notices"]:
            warn(f"Note: {name}: {notice}")
    for notice in orphans:
        warn(f"Note: {notice}")
    problems = [problem for report in reports.values() for problem in report.problems]
    for problem in problems:
        warn(f"{'Error' if problem.exit_status else 'Warning'}: {problem.subject}: {problem.text}")
    if left := [dataset.name for dataset in datasets if dataset.name not in reports]:
        warn(f"Note: not started: {', '.join(left)}.")
    if undelivered:
        warn(f"Warning: {undelivered}")
    raise typer.Exit(max((problem.exit_status for problem in problems), default=0))


def _summary(dataset: Dataset, report: "RunReport") -> dict[str, Any]:
    """Collect one run's counts, problems and notices, as `--json` prints them."""
    reading = report.assets.get(dataset.reading_asset, {})
    documents = report.assets.get("documents", {})
    changes = reading or documents
    return {
        "mode": reading.get("mode") or ("index" if documents else None),
        "reason": reading.get("reason"),
        "read": reading.get("read", 0),
        **{count: changes.get(count, 0) for count in ("added", "changed", "deleted")},
        **{count: reading.get(count, 0) for count in ("rejected", *_KEPT_OUT, "held_deletions")},
        "embedded": report.assets.get("embeddings", {}).get("embedded", 0),
        "documents": documents.get("dagster/row_count"),
        "without_scope_value": documents.get("without_scope_value", 0),
        "repaired": any(facts.get("repaired") for facts in report.assets.values()),
        **_outcome(report),
    }


def _grants_summary(report: "RunReport") -> dict[str, Any]:
    facts = report.assets.get("grants", {})
    return {key: facts.get(key) for key in ("read", "users", "authorizations")} | _outcome(report)


def _outcome(report: "RunReport") -> dict[str, Any]:
    return {
        "seconds": {asset: facts["seconds"] for asset, facts in report.assets.items()},
        "succeeded": not any(problem.exit_status for problem in report.problems),
        "problems": [{"subject": p.subject, "message": p.text} for p in report.problems],
        "notices": [facts["notices"] for facts in report.assets.values() if "notices" in facts],
        "run_id": report.run_id,
    }
