"""The `embeddings` asset as several steps, so that Celery's workers share one dataset."""

from typing import Any

import dagster as dg

from sap_assets.config import Dataset
from sap_assets.defs.names import asset_settings
from sap_assets.defs.reporting import running
from sap_assets.defs.resources import PROJECT_KEY
from sap_assets.operations.steps import Step
from sap_assets.stages.embeddings import embed_part

_AFTER = {"after": dg.In(dg.Nothing)}
_RETRIES = dg.RetryPolicy(max_retries=2, delay=5)
# With Redis, 9 is the lowest priority: another dataset's short steps go before a waiting part.
_LAST_IN_LINE = {"dagster-celery/priority": "9"}


def build_shared_embeddings(
    dataset: Dataset, step: Step, after: list[str], parts: int
) -> dg.AssetsDefinition:
    """An op for each part of the texts, then one that embeds what is left and reports."""

    def build_part(part: int) -> dg.OpDefinition:
        @dg.op(
            name=f"{dataset.name}_embed_{part}",
            ins={name: dg.In(dg.Nothing) for name in after},
            out=dg.Out(dg.Nothing),
            required_resource_keys={PROJECT_KEY},
            retry_policy=_RETRIES,
            tags=_LAST_IN_LINE,
        )
        def embed(context: dg.OpExecutionContext) -> None:
            with running(context, dataset.name, step.name) as (workspace, _):
                context.log.info(f"Embedded {embed_part(workspace, part, parts):,} texts.")

        return embed

    @dg.op(
        name=f"{dataset.name}_gather",
        ins=_AFTER,
        out=dg.Out(dg.Nothing),
        required_resource_keys={PROJECT_KEY},
    )
    def gather(context: dg.OpExecutionContext) -> dg.Output[None]:
        with running(context, dataset.name, step.name) as (workspace, reporter):
            result = reporter.result(step.run(workspace))
            return dg.Output(None, metadata=result.metadata, data_version=result.data_version)

    @dg.graph_asset(
        ins={name: dg.AssetIn([dataset.name, name], dagster_type=dg.Nothing) for name in after},
        **asset_settings(dataset, step),
    )
    def embeddings(chunks: Any, keywords: Any) -> Any:
        # An op's name must be unique among all datasets; its alias is what a step is called.
        ops = [build_part(part).alias(f"part_{part}") for part in range(parts)]
        shares = [op(chunks=chunks, keywords=keywords) for op in ops]
        return gather.alias("gather")(after=shares)

    return embeddings
