"""A dataset's steps as assets. Each calls its step's function, and reports."""

from collections.abc import Callable, Collection
from datetime import timedelta
from itertools import islice, pairwise
from typing import Any

import dagster as dg
from pydantic import Field

from sap_assets.config import Dataset, Project
from sap_assets.defs.fan_out import build_shared_embeddings
from sap_assets.defs.markdown import markdown_table
from sap_assets.defs.names import asset_settings
from sap_assets.defs.reporting import running
from sap_assets.defs.resources import FRAMES_KEY, PROJECT_KEY, system_key
from sap_assets.defs.runs import REASON_TAG, attempt_of
from sap_assets.errors import SyncDue
from sap_assets.operations.export import COLUMNS, current_rows
from sap_assets.operations.steps import Step, steps_of
from sap_assets.state.progress import Embedding, Publishing, Rendering
from sap_assets.state.workspace import Workspace

_PREVIEW_ROWS = 5
# The shortest freshness window that Dagster takes.
_MINUTE = timedelta(minutes=1)
_COLUMN_NOTES = {
    "chunk_id": ("uuid", "Stable; also the ID of the Qdrant point."),
    "document_id": ("string", "Stable; from the dataset and the business key."),
    "ordinal": ("int", "The chunk's place in its document, from 0."),
    "title": ("string", "From the recipe's title_fields."),
    "text": ("string", "A 'Label: value' line for each of the recipe's fields."),
    "metadata": ("object", "Values to filter on; never embedded."),
    "citation": ("object", "Dataset, entity set, key and ETag."),
}


class ReadOptions(dg.Config):
    force_full: bool = Field(
        default=False, description="Read every row from SAP, not only the changes."
    )
    allow_deletes: int = Field(
        default=0, description="Approve up to this many deletions that were held back."
    )


class CollectionOptions(dg.Config):
    audit_all: bool = Field(
        default=False, description="Check the whole index against the state, not only a part."
    )


def build_assets(project: Project, dataset: Dataset) -> list[dg.AssetsDefinition]:
    """One asset for each step, each depending on the one before."""
    steps = steps_of(project, dataset)
    assets = [_build_reading(dataset, steps[0])]
    for upstream, step in pairwise(steps):
        after = [upstream.name, *step.also_after]
        if step.name == Embedding.step and project.scale:
            parts = project.scale.embedding_parts
            assets.append(build_shared_embeddings(dataset, step, after, parts))
        elif step.name == Publishing.step:
            assets.append(_build_collection(dataset, step, after))
        else:
            assets.append(_build_plain(dataset, step, after))
    return assets


def _asset(
    dataset: Dataset, step: Step, resources: Collection[str] = (), **settings: Any
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """`dg.asset`, with the step's key and description filled in."""
    decorator: Callable[[Callable[..., Any]], dg.AssetsDefinition] = dg.asset(
        required_resource_keys={PROJECT_KEY, *resources},
        **asset_settings(dataset, step),
        **settings,
    )
    return decorator


def _build_reading(dataset: Dataset, step: Step) -> dg.AssetsDefinition:
    system = system_key(dataset.settings.system)

    @_asset(
        dataset,
        step,
        resources=[system],
        pool=system,
        # Here, because only this asset's materialisation means that SAP was read.
        freshness_policy=dg.FreshnessPolicy.time_window(
            fail_window=max(dataset.stale_after, _MINUTE)
        ),
    )
    def reading(
        context: dg.AssetExecutionContext, config: ReadOptions
    ) -> dg.MaterializeResult[Any]:
        awaited = f"system '{dataset.settings.system}'"
        with running(context, dataset.name, step.name, awaited) as (workspace, reporter):
            reporter.log(f"{dataset.name}: reading {dataset.entity_set} from {awaited}.")
            sign_in = getattr(context.resources, system)
            options = config.model_dump() | {"by_sensor": "dagster/sensor_name" in context.run.tags}
            outcome = step.run(workspace, sign_in(workspace, attempt_of(context)), **options)
            return reporter.result(outcome, context.run.tags.get(REASON_TAG))

    return reading


def _build_plain(dataset: Dataset, step: Step, after: list[str]) -> dg.AssetsDefinition:
    """A step without options. If its rows can be exported, a user's asset can take them too."""
    as_frame = (
        {"io_manager_key": FRAMES_KEY, "metadata": _schema(step.name)}
        if step.name in COLUMNS
        else {}
    )

    @_asset(dataset, step, deps=[[dataset.name, name] for name in after], **as_frame)
    def plain(context: dg.AssetExecutionContext) -> dg.MaterializeResult[Any]:
        with running(context, dataset.name, step.name) as (workspace, reporter):
            outcome = step.run(workspace)
            preview = _preview(workspace) if step.name == Rendering.step else {}
            return reporter.result(outcome, **preview)

    return plain


def _build_collection(dataset: Dataset, step: Step, after: list[str]) -> dg.AssetsDefinition:
    @_asset(dataset, step, deps=[[dataset.name, name] for name in after])
    def collection(
        context: dg.AssetExecutionContext, config: CollectionOptions
    ) -> dg.MaterializeResult[Any]:
        with running(context, dataset.name, step.name) as (workspace, reporter):
            return reporter.result(step.run(workspace, **config.model_dump()))

    return collection


def _schema(asset: str) -> dict[str, dg.TableSchema]:
    columns = [dg.TableColumn(name, *_COLUMN_NOTES[name]) for name in COLUMNS[asset]]
    return {"dagster/column_schema": dg.TableSchema(columns)}


def _preview(workspace: Workspace) -> dict[str, dg.MarkdownMetadataValue]:
    """Build the table of first documents for the UI, if the dataset has `preview = true`."""
    # Only on request: the UI has no access control, and its log outlives an erasure.
    if not workspace.dataset.settings.preview:
        return {}
    try:
        rows = list(islice(current_rows(workspace, "documents"), _PREVIEW_ROWS))
    except SyncDue:
        return {}
    table = markdown_table(("Title", "Text"), [(row["title"], row["text"][:300]) for row in rows])
    return {"preview": dg.MetadataValue.md(table)}
