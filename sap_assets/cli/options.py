"""What the verbs share: the configuration named before them, and common options."""

import os
from typing import Annotated

import typer

from sap_assets.config import Dataset, Project, load_project
from sap_assets.config.loading import PATH_VARIABLE, find_config, load_environment
from sap_assets.errors import ConfigError

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
DatasetNames = Annotated[
    list[str] | None, typer.Argument(metavar="[DATASET]...", help="All datasets if none is named.")
]


def project_of(context: typer.Context) -> Project:
    path = find_config(context.obj)
    load_environment(path)
    return load_project(path)


def project_if_any(context: typer.Context) -> Project | None:
    """For verbs that work without a configuration. One that was named must exist."""
    is_named = context.obj or os.environ.get(PATH_VARIABLE)
    return project_of(context) if is_named or find_config().exists() else None


def datasets_of(project: Project, names: list[str] | None) -> list[Dataset]:
    if not (datasets := project.select(names)):
        raise ConfigError(f"{project.path.name} has no datasets. Add a [datasets.NAME] table.")
    return datasets
