"""What the verbs share: the configuration named before them, and common options."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from sap_assets.config import Dataset, Project, load_project
from sap_assets.config.access import ACCESS
from sap_assets.config.loading import PATH_VARIABLE, find_config, load_environment
from sap_assets.errors import BadRequest, ConfigError

if TYPE_CHECKING:
    from sap_assets.state.refusals import Attempt

RetrySignInFlag = Annotated[
    bool,
    typer.Option(
        "--retry-sign-in",
        help="Try a credential that SAP refused once more. In a terminal, that happens anyway.",
    ),
]
JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")
]
DatasetName = Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's name.")]
DatasetNames = Annotated[
    list[str] | None,
    typer.Argument(metavar="DATASET", help="The datasets' names. By default, all."),
]


def project_of(context: typer.Context) -> Project:
    """Load the project that --config names, and its .env file."""
    project = load_project(context.obj)
    load_environment(project)
    return project


def typed_key(key: list[str]) -> dict[str, str]:
    """Parse FIELD=VALUE arguments."""
    parts = dict(part.split("=", 1) for part in key if "=" in part)
    if len(parts) != len(key):
        raise BadRequest("Give each key field once, as FIELD=VALUE.")
    return parts


def command_attempt(retry_sign_in: bool = False) -> "Attempt":
    """Say whether this command may retry a refused credential.

    It may on a terminal, or with --retry-sign-in. Under cron, nobody would see the refusal.
    """
    from sap_assets.state.refusals import Attempt

    has_terminal = sys.stdin is not None and sys.stdin.isatty()
    return Attempt(unattended=not (retry_sign_in or has_terminal))


def project_if_any(context: typer.Context) -> Project | None:
    """Load the project, or return None if no configuration is named or found."""
    is_named = context.obj or os.environ.get(PATH_VARIABLE)
    return project_of(context) if is_named or find_config().exists() else None


def datasets_and_access(project: Project, names: list[str] | None) -> tuple[list[Dataset], bool]:
    """Return the named datasets, and whether the grants are meant too. No name means all."""
    if not (project.access and names):
        return datasets_of(project, names), bool(project.access)
    return [project.dataset(n) for n in dict.fromkeys(names) if n != ACCESS], ACCESS in names


def datasets_of(project: Project, names: list[str] | None) -> list[Dataset]:
    """Return the named datasets, or all of them. Raises if there are none."""
    if not (datasets := project.select(names)):
        raise ConfigError(f"{project.path.name} has no datasets. Add a [datasets.NAME] table.")
    return datasets
