"""Run a dataset's job from the command line, on the instance that the UI shows."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import dagster as dg
import sqlalchemy as sa

from sap_assets.config import Dataset, Project, load_project
from sap_assets.config.access import ACCESS
from sap_assets.defs.findings import Finding, findings_of, was_interrupted
from sap_assets.defs.incidents import report_incidents
from sap_assets.defs.liveness import fail_dead_runs
from sap_assets.defs.names import job_name
from sap_assets.defs.project import assemble
from sap_assets.defs.runs import ATTEMPT_TAG, UNATTENDED_TAG
from sap_assets.errors import ConfigError, TransientError
from sap_assets.operations.alerts import Alerter
from sap_assets.operations.grants import GrantsStatus
from sap_assets.operations.status import orphan_notices
from sap_assets.operations.steps import step_names
from sap_assets.state.dagster_home import dagster_home
from sap_assets.state.database import State
from sap_assets.state.progress import Publishing
from sap_assets.state.refusals import Attempt

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# Dagster's own capture would take the terminal away from the progress bars.
_NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


@dataclass(frozen=True)
class RunReport:
    run_id: str
    # What each asset reported, by the asset's name.
    assets: dict[str, dict[str, Any]]
    problems: list[Finding]
    interrupted: bool


class Launcher:
    """Runs datasets' jobs for one command, and reports on each run."""

    def __init__(
        self, project: Project, state: State, instance: dg.DagsterInstance, attempt: Attempt
    ) -> None:
        self._project, self._state, self._instance = project, state, instance
        self._definitions = assemble(project, standalone=True)
        self._tags = {ATTEMPT_TAG: attempt.id}
        if attempt.unattended:
            self._tags[UNATTENDED_TAG] = "true"
        self._started_at = time.time()

    def sync(self, dataset: Dataset, *, force_full: bool, allow_deletes: int) -> RunReport:
        """Run all of the dataset's steps."""
        reading = {"force_full": force_full, "allow_deletes": allow_deletes}
        options = {dataset.reading_asset: reading, Publishing.step: {"audit_all": force_full}}
        ops = {f"{dataset.name}__{asset}": {"config": config} for asset, config in options.items()}
        return self._run(dataset.name, {"ops": ops}, None)

    def index(self, dataset: Dataset) -> RunReport:
        """Run every step but the one that reads SAP."""
        _reading, *later = step_names(self._project, dataset)
        keys = [dg.AssetKey([dataset.name, asset]) for asset in later]
        return self._run(dataset.name, {}, keys)

    def read_grants(self) -> RunReport:
        """Run access/grants and its checks."""
        return self._run(ACCESS, {}, None)

    def read_grants_for_cases(self) -> None:
        """Read the grants now if none count, since an evaluation case may ask as a user."""
        if GrantsStatus.load(self._project, self._state).stale:
            self.read_grants()

    def send_alerts(self) -> str | None:
        """Store and send this command's alerts. Returns why one still waits, if one does."""
        report_incidents(self._project, self._state, self._instance, self._started_at - 1)
        return Alerter(self._project, self._state).deliver()

    def orphan_notices(self) -> list[str]:
        return orphan_notices(self._project, self._state)

    def _run(
        self, group: str, config: dict[str, Any], selection: list[dg.AssetKey] | None
    ) -> RunReport:
        """Run the group's job, or the selected assets, and report what it did."""
        fail_dead_runs(self._instance, self._state)
        result = self._executing(job_name(group))(
            run_config=_QUIET | config,
            instance=self._instance,
            asset_selection=selection,
            tags=self._tags,
            raise_on_error=False,
        )
        assets = {}
        for event in result.get_asset_materialization_events():
            made = event.step_materialization_data.materialization
            assets[made.asset_key.path[-1]] = {k: v.value for k, v in made.metadata.items()}
        findings = findings_of(self._project, self._instance, result.run_id)
        interrupted = was_interrupted(self._instance, result.run_id)
        return RunReport(result.run_id, assets, [f for f in findings if f.cause], interrupted)

    def _executing(
        self, job: str
    ) -> Callable[..., dg.ExecuteInProcessResult | dg.JobExecutionResult]:
        """The function that runs the job: in this process, or on Celery's workers."""
        if not self._project.scale:
            return self._definitions.resolve_job_def(job).execute_in_process
        from sap_assets.defs.celery import execute_on_workers

        return partial(execute_on_workers, self._project, load_job, job)


def load_job(config_path: str, job: str) -> dg.JobDefinition:
    return assemble(load_project(config_path), standalone=True).resolve_job_def(job)


@contextmanager
def open_launcher(project: Project, attempt: Attempt | None = None) -> Iterator[Launcher]:
    with State(project) as state:
        home = dagster_home(project, state)
        try:
            # Two processes that both create Dagster's tables would trip over each other.
            with state.lock("dagster_home"):
                instance = dg.DagsterInstance.local_temp(str(home), overrides=_NO_CAPTURE)
            with instance, _explaining_definitions():
                _configure_logging_once(instance)
                yield Launcher(project, state, instance, attempt or Attempt())
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise TransientError(
                f"Dagster's run storage failed: {cause}. Finished work is kept. "
                f"Check the free space and permissions of {home}, then run this again."
            ) from None


def _configure_logging_once(instance: dg.DagsterInstance) -> None:
    """Keep each run from configuring logging again, which deadlocks with a thread that logs."""
    handlers = list(instance.get_yaml_python_handlers())
    instance.get_yaml_python_handlers = lambda: handlers  # type: ignore[method-assign]


def require_loadable(project: Project) -> None:
    """Raise a ConfigError if Dagster would refuse the project's definitions."""
    with _explaining_definitions():
        dg.Definitions.validate_loadable(assemble(project, standalone=True))


@contextmanager
def _explaining_definitions() -> Iterator[None]:
    """Turn Dagster's refusal of a definition into a ConfigError."""
    try:
        yield
    except dg.DagsterInvalidDefinitionError as error:
        raise ConfigError(f"Dagster refuses the configuration: {error}") from None
