"""The verbs that run Dagster: `sync`, `index` and `ui`."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sap_assets.cli.options import DatasetNames, JsonFlag, datasets_of, project_of
from sap_assets.cli.output import print_json, print_table, say, warn
from sap_assets.config import Dataset
from sap_assets.config.loading import PATH_VARIABLE
from sap_assets.errors import ConfigError, SapAssetsError

if TYPE_CHECKING:
    from sap_assets.defs.launching import Launcher, RunReport

_COUNTS = ("read", "added", "changed", "deleted", "rejected", "embedded", "documents")
_SHUTDOWN_SECONDS = 30


def sync(
    context: typer.Context,
    datasets: DatasetNames = None,
    force_full: Annotated[
        bool, typer.Option("--force-full", help="Compare every row with SAP, and every point.")
    ] = False,
    allow_deletes: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Approve up to N deletions that the brake holds."),
    ] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Bring the index in line with SAP. It runs the same jobs and checks as the UI."""
    _run(
        context,
        datasets,
        as_json,
        lambda launcher, d: launcher.sync(d, force_full=force_full, allow_deletes=allow_deletes),
    )


def index(context: typer.Context, datasets: DatasetNames = None, as_json: JsonFlag = False) -> None:
    """Index the stored records again, without calling SAP."""
    _run(context, datasets, as_json, lambda launcher, dataset: launcher.index(dataset))


def ui(
    context: typer.Context, port: Annotated[int, typer.Option(min=1, max=65535, metavar="N")] = 3000
) -> None:
    """Open Dagster on this configuration. Its schedules and sensors run while it is open."""
    from sap_assets.defs.launching import open_launcher
    from sap_assets.state.dagster_home import dagster_home
    from sap_assets.state.database import State

    project = project_of(context)
    _require_free(port)
    # Loading the definitions here gives a short error, where Dagster would give a stack trace.
    with open_launcher(project), State(project) as state:
        home = dagster_home(project, state)
    say(f"Starting Dagster at http://127.0.0.1:{port} (Ctrl-C stops it).")
    command = [sys.executable, "-W", "ignore", "-m", "dagster", "dev", "--port", str(port)]
    command += ["--module-name", "sap_assets.definitions", "--log-level", "warning"]
    command += ["--working-directory", str(project.path.parent)]
    environment = os.environ | {"DAGSTER_HOME": str(home), PATH_VARIABLE: str(project.path)}
    # Started beside the .env, Dagster would let that file override exported variables.
    with subprocess.Popen(command, env=environment, cwd=project.data_dir) as dagster:
        signal.signal(signal.SIGTERM, lambda *_: dagster.terminate())
        try:
            dagster.wait()
        except KeyboardInterrupt:
            # The terminal has told Dagster too, and a second signal would cut its shutdown short.
            with suppress(subprocess.TimeoutExpired):
                dagster.wait(_SHUTDOWN_SECONDS)
            dagster.terminate()
            dagster.wait()
            return
    raise typer.Exit(int(dagster.returncode != 0))


def _require_free(port: int) -> None:
    """Dagster would start its daemon, and perhaps runs, before its webserver fails."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise ConfigError(
            f"Port {port} is taken or not allowed. If the UI is not open already, "
            "choose another with --port."
        ) from None


def _run(
    context: typer.Context,
    names: list[str] | None,
    as_json: bool,
    launch: "Callable[[Launcher, Dataset], RunReport]",
) -> None:
    project = project_of(context)
    datasets = datasets_of(project, names)

    from sap_assets.cli.progress import showing_progress
    from sap_assets.defs.launching import open_launcher
    from sap_assets.defs.runs import TERMINAL
    from sap_assets.stages.alerts import alert_directly

    reports: dict[str, RunReport] = {}
    try:
        with open_launcher(project) as launcher:
            with showing_progress(TERMINAL):
                for dataset in datasets:
                    reports[dataset.name] = launch(launcher, dataset)
                    if reports[dataset.name].interrupted:
                        break
            undelivered, orphans = launcher.send_alerts(), launcher.orphan_notices()
    except SapAssetsError as error:
        alert_directly(project.alerts, error)
        raise
    summaries = {name: _summary(project.dataset(name), report) for name, report in reports.items()}
    if as_json:
        print_json({"datasets": summaries})
    elif rows := [(n, s["mode"], *map(s.get, _COUNTS)) for n, s in summaries.items() if s["mode"]]:
        print_table(("dataset", "mode", *_COUNTS), rows)
    for name, summary in summaries.items():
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
    reading = report.assets.get(dataset.reading_asset, {})
    documents = report.assets.get("documents", {})
    changes = reading or documents
    return {
        "mode": reading.get("mode") or ("index" if documents else None),
        "reason": reading.get("reason"),
        "read": reading.get("read", 0),
        **{count: changes.get(count, 0) for count in ("added", "changed", "deleted")},
        **{count: reading.get(count, 0) for count in ("rejected", "excluded", "held_deletions")},
        "embedded": report.assets.get("embeddings", {}).get("embedded", 0),
        "documents": documents.get("dagster/row_count"),
        "repaired": bool(report.assets.get("collection", {}).get("repaired")),
        "seconds": {asset: facts["seconds"] for asset, facts in report.assets.items()},
        "succeeded": not any(problem.exit_status for problem in report.problems),
        "problems": [{"subject": p.subject, "message": p.text} for p in report.problems],
        "notices": [facts["notices"] for facts in report.assets.values() if "notices" in facts],
        "run_id": report.run_id,
    }
