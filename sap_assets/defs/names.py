"""What our jobs and assets are called. A host project's may have names much like them."""

import dagster as dg

from sap_assets.config import Dataset, Project


def job_name(group: str) -> str:
    return f"{group}_sync"


def asset_names(dataset: Dataset) -> tuple[str, ...]:
    return dataset.reading_asset, "documents", "chunks", "embeddings", "collection"


def asset_groups(project: Project) -> dict[str, tuple[str, ...]]:
    """The names of our assets, by the first part of their keys."""
    groups = {dataset.name: asset_names(dataset) for dataset in project.select()}
    return groups | {"rap": ("contract", "proposals")} if project.rap else groups


def groups_in_run(project: Project, run: dg.DagsterRun) -> list[str]:
    """The groups that a run works on, as their job or as an ad hoc materialisation."""
    selected = run.asset_selection or ()
    return [
        group
        for group, names in asset_groups(project).items()
        if run.job_name == job_name(group)
        or any(dg.AssetKey([group, name]) in selected for name in names)
    ]
