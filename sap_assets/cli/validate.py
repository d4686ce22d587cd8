"""`sap-assets validate`: what a run would stop at, found without reading a row."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import typer

from sap_assets.cli.options import (
    DatasetNames,
    JsonFlag,
    RetrySignInFlag,
    command_attempt,
    datasets_and_access,
    project_of,
)
from sap_assets.cli.output import print_json, say, warn
from sap_assets.config import Dataset, Project
from sap_assets.errors import SapAssetsError

if TYPE_CHECKING:
    from sap_assets.state.refusals import Attempt

# What was found: in a few words, and as fields for --json.
_Found = tuple[str, dict[str, Any]]


def validate(
    context: typer.Context,
    datasets: DatasetNames = None,
    retry_sign_in: RetrySignInFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Check the configuration against SAP.

    Signs in, and compares each recipe with the system's metadata. Reads no rows. Unless datasets
    are named, it checks [access], [rap] and [scale] too.
    """
    from sap_assets.defs.launching import require_loadable

    project, attempt, exit_statuses = project_of(context), command_attempt(retry_sign_in), [0]
    require_loadable(project)

    def result_of(subject: str, check: Callable[[], _Found]) -> dict[str, Any]:
        try:
            words, fields = check()
        except SapAssetsError as error:
            exit_statuses.append(error.exit_status)
            warn(f"Error: {subject}: {error.for_terminal}")
            return {"valid": False, "error": str(error)}
        if not as_json:
            say(f"{subject}: valid ({words})")
        return {"valid": True, **fields}

    if project.rap and not (project.datasets or datasets):
        chosen, with_grants = list[Dataset](), bool(project.access)
    else:
        chosen, with_grants = datasets_and_access(project, datasets)
    results: dict[str, Any] = {
        "datasets": {
            d.name: result_of(d.name, partial(_dataset, project, d, attempt)) for d in chosen
        }
    }
    if with_grants:
        results["access"] = result_of("[access]", partial(_access, project, attempt))
    if project.rap and not datasets:
        results["rap"] = result_of("[rap]", partial(_rap, project, attempt))
    if project.scale and not datasets:
        results["scale"] = result_of("[scale]", partial(_scale, project))
    if as_json:
        print_json({"valid": not any(exit_statuses), **results})
    raise typer.Exit(max(exit_statuses))


def _dataset(project: Project, dataset: Dataset, attempt: "Attempt") -> _Found:
    """Check a dataset against its system, print any notes, and describe what was found."""
    from sap_assets.operations.validation import language_hint, validate_dataset
    from sap_assets.stages.reading.change_modes import blind_spots
    from sap_assets.state.workspace import open_workspace

    with open_workspace(project, dataset.name) as workspace:
        shape = validate_dataset(workspace, attempt)
    key, blind = shape.key_fields, blind_spots(dataset, shape.delta_misses)
    for note in filter(None, (language_hint(project, dataset), blind)):
        warn(f"Note: {dataset.name}: {note}")
    return f"{dataset.entity_set}, key {', '.join(key)}", {"key_fields": key, "blind_spots": blind}


def _access(project: Project, attempt: "Attempt") -> _Found:
    from sap_assets.access.rules import configured_objects
    from sap_assets.operations.grants import settings_notes
    from sap_assets.stages.grants import validate_grants
    from sap_assets.state.database import State

    with State(project) as state:
        notes = validate_grants(project, state, attempt) + settings_notes(project)
    for note in notes:
        warn(f"Note: [access]: {note}")
    objects = configured_objects(project)
    return f"grants for {', '.join(objects) or 'no object'}", {"objects": objects, "notes": notes}


def _rap(project: Project, attempt: "Attempt") -> _Found:
    from sap_assets.rap.runs import validate_rap
    from sap_assets.state.database import State

    with State(project) as state:
        contract = validate_rap(project, state, attempt)
    actions = list(contract.actions)
    return f"{contract.entity_set.name}, actions {', '.join(actions)}", {"actions": actions}


def _scale(project: Project) -> _Found:
    from sap_assets.defs.celery import require_a_worker

    require_a_worker(project)
    return "a worker answers", {}
