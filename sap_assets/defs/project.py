"""All definitions of one sap_assets.toml."""

import os
import sys
from pathlib import Path

import dagster as dg

from sap_assets.config import Project, load_project
from sap_assets.config.loading import APPROVER_PREFIX, load_environment
from sap_assets.config.secrets import mark_as_copies, read_dotenv
from sap_assets.defs.all_groups import groups_of
from sap_assets.defs.incidents import build_alert_sensor
from sap_assets.defs.resources import (
    FRAMES_KEY,
    PROJECT_KEY,
    FrameManager,
    ProjectResource,
    build_system_resource,
    system_key,
)
from sap_assets.errors import ConfigError


def build_definitions(config: str | os.PathLike[str] | None = None) -> dg.Definitions:
    """Build the assets, checks, jobs, schedules and sensors, to merge into your Dagster project.

    `config` is the path of sap_assets.toml, and is found as for a `Searcher`.
    """
    return assemble(load_project(config), standalone=False)


def assemble(project: Project, *, standalone: bool) -> dg.Definitions:
    """Build all definitions. If `standalone`, also choose the executor for ad hoc runs."""
    load_environment(project)
    _mark_dagsters_copies()
    _refuse_approver_credentials(project)
    executor = _executor(project)
    path = str(project.path)
    in_process = standalone and not project.scale
    resources: dict[str, object] = {
        PROJECT_KEY: ProjectResource(config_path=path, all_runs_in_process=in_process),
        FRAMES_KEY: FrameManager(config_path=path),
    }
    for name, system in project.systems.items():
        resources[system_key(name)] = build_system_resource(system)
    shared = dg.Definitions(
        resources=resources,
        sensors=[build_alert_sensor(project)],
        executor=executor if standalone else None,
    )
    parts = [group.definitions(executor) for group in groups_of(project)]
    return dg.Definitions.merge(shared, *parts) if parts else shared


def _executor(project: Project) -> dg.ExecutorDefinition:
    if project.scale is None:
        # Dagster's default starts an interpreter for each step, which costs more than most steps.
        return dg.in_process_executor
    from sap_assets.defs.celery import build_celery_executor

    return build_celery_executor(project)


def _mark_dagsters_copies() -> None:
    """Note which variables Dagster copied from .env, so that later edits to the file win.

    Dagster's commands copy it once, over exported variables too, so all of its names are copies.
    """
    script = Path(sys.argv[0] if sys.argv else "")
    program = script.parent.name if script.name == "__main__.py" else script.stem
    if program == "dg" or program.startswith("dagster"):
        file = Path.cwd() / ".env"
        mark_as_copies(file, read_dotenv(file))


def _refuse_approver_credentials(project: Project) -> None:
    names = {*os.environ, *project.secrets}
    if found := sorted(name for name in names if name.startswith(APPROVER_PREFIX)):
        raise ConfigError(
            f"{', '.join(found)} is set, but nothing in Dagster may hold an approver's credential. "
            "Remove it from this environment and from .env; set it only for `rap approve`."
        )
