"""A dataset's steps, in order. The assets, the job, `index` and `checkpoint` follow this list.

A new step needs a module in `stages`, a `Progress` class in `state.progress`, and an entry here.
"""

from collections.abc import Callable
from dataclasses import dataclass

import sqlalchemy as sa

from sap_assets.config import Dataset, Project
from sap_assets.config.fingerprints import fingerprint, fingerprints_of
from sap_assets.stages import chunks, collection, documents, embeddings, keywords
from sap_assets.stages.reading import reader
from sap_assets.state import tables
from sap_assets.state.progress import KEYWORDS, Chunking, Embedding, Publishing, Rendering
from sap_assets.state.workspace import Outcome, Workspace


@dataclass(frozen=True)
class Step:
    """One asset of a dataset. It depends on the step before it, and on those of `also_after`."""

    name: str
    # Takes a Workspace, and the step's options if it has any.
    run: Callable[..., Outcome]
    # Whether the step has work left, whatever SAP may have changed.
    is_pending: Callable[[Workspace], bool]
    description: str
    kinds: set[str]
    # Dagster marks the asset as out of date when this changes.
    code_version: str | None = None
    # The table whose live rows `checkpoint` counts.
    table: sa.Table | None = None
    also_after: tuple[str, ...] = ()


def steps_of(project: Project, dataset: Dataset) -> list[Step]:
    settings, model = dataset.settings, project.vector.model
    return [
        Step(
            dataset.reading_asset,
            reader.read_source,
            reader.is_pending,
            f"One record per {dataset.entity_set} row in system '{settings.system}': "
            "allow-listed, typed and transformed.",
            kinds={"sap", "hana" if dataset.is_hana else "odata"},
            code_version=fingerprint(fingerprints_of(project, dataset)),
            table=tables.records,
        ),
        Step(
            Rendering.step,
            documents.render_documents,
            documents.is_pending,
            f"One document per record, worded by the recipe '{settings.recipe}'.",
            kinds={"python"},
            code_version=documents.wording_of(dataset, {}),
            table=tables.documents,
        ),
        Step(
            Chunking.step,
            chunks.cut_chunks,
            chunks.is_pending,
            "One row per piece of a document, with its title, within the model's window.",
            kinds={"python"},
            code_version=fingerprint(project.chunking, model),
            table=tables.chunks,
        ),
        Step(
            KEYWORDS,
            keywords.publish_keywords,
            keywords.is_pending,
            "One point per chunk that still waits for its vector, so that its words find it "
            "meanwhile. Written only when much is left to embed.",
            kinds={"qdrant"},
        ),
        Step(
            Embedding.step,
            embeddings.embed_chunks,
            embeddings.is_pending,
            f"One {model} vector per distinct chunk text. Only new text is embedded.",
            kinds={"huggingface"},
            code_version=model,
            also_after=(Chunking.step,),
        ),
        Step(
            Publishing.step,
            collection.publish_collection,
            collection.is_pending,
            f"One point per chunk in the Qdrant collection '{dataset.collection}', "
            "with a dense and a BM25 vector. This is what search reads.",
            kinds={"qdrant"},
            also_after=(KEYWORDS,),
        ),
    ]


def step_names(project: Project, dataset: Dataset) -> tuple[str, ...]:
    return tuple(step.name for step in steps_of(project, dataset))
