"""Find the records that refer, by `refers_to`, to those that are being forgotten."""

from collections import defaultdict
from collections.abc import Sequence

import orjson
import sqlalchemy as sa

from sap_assets.config import Project
from sap_assets.index.references import Reference, identifying_part, references_in
from sap_assets.knowledge.key_forms import normal_value
from sap_assets.operations.forget_requests import Finding
from sap_assets.operations.mentions import Mention, staying_documents
from sap_assets.state.database import State
from sap_assets.state.tables import documents


def find_referring(
    project: Project, state: State, findings: Sequence[Finding]
) -> list[list[Mention]]:
    """For each finding, the records that stay and refer to it, in any scope.

    It reads what is stored, so it also answers while a dataset is closed to search.
    """
    leaving = {i for finding in findings for ids in finding.records.values() for i in ids}
    found: list[dict[str, Mention]] = [{} for _ in findings]
    for reference in references_in(project):
        positions = defaultdict(list)
        for position, finding in enumerate(findings):
            for value in _key_values(state, finding, reference):
                positions[value].append(position)
        source = reference.source
        for document in staying_documents(project, state, source, leaving) if positions else ():
            for value in reference.values_in(document["metadata"]):
                for position in positions.get(normal_value(value), ()):
                    mention = Mention(source.name, document["citation"]["key"])
                    found[position][document["document_id"]] = mention
    return [list(mentions.values()) for mentions in found]


def _key_values(state: State, finding: Finding, reference: Reference) -> set[str]:
    """What the reference's field holds for the record: its key as in SAP, or that key's hash."""
    if (record_ids := finding.records.get(reference.target.name)) is None:
        return set()
    keys = [identifying_part(reference.target, finding.key)]
    if not reference.obstacle(list(keys[0])):
        query = sa.select(documents.c.content).where(documents.c.record_id.in_(record_ids))
        with state.read() as db:
            cited = (orjson.loads(text)["citation"]["key"] for text in db.scalars(query) if text)
            keys += (identifying_part(reference.target, key) for key in cited)
    return {normal_value(value) for key in keys if len(key) == 1 for value in key.values()}
