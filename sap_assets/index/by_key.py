"""Load one document by its business key, within the caller's access."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from sap_assets.access.permitted import Access
from sap_assets.config import Dataset
from sap_assets.errors import BadRequest
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.record_query import select_records
from sap_assets.index.urls import exact_text
from sap_assets.knowledge.fields import as_text
from sap_assets.knowledge.identity import key_lookup, key_text
from sap_assets.knowledge.key_forms import is_draft_field, normal_value
from sap_assets.sources.hana.abap import CLIENT_COLUMNS
from sap_assets.state.progress import Reading
from sap_assets.state.tables import documents


def find_document(
    index: OpenIndex, access: Access, dataset: str, key: Mapping[str, object] | str | int
) -> dict[str, Any] | None:
    """The document that cites this key, or None if it is hidden or missing.

    Case, padding and leading zeros count only where two visible records differ in nothing else.
    A key of one field may be given as its value alone.
    """
    with select_records(index, access, dataset) as selection:
        fields = Reading.load(selection.db, dataset).key_fields
        wanted = _whole_key(selection.keys.dataset, fields, key)
        query = sa.select(documents.c.record_id).where(
            documents.c.dataset == dataset,
            documents.c.key_lookup.in_(_lookups({f: as_text(v) for f, v in wanted.items()})),
        )
        candidates = selection.documents_among(query)
    for form in (exact_text, as_text, _normal_text):
        found = [
            document
            for document in candidates
            if all(form(document["citation"]["key"][f]) == form(wanted[f]) for f in wanted)
        ]
        if len(found) > 1:
            raise BadRequest(
                f"Several records of {dataset} have such a key. Give it exactly as it is cited, "
                "or use list."
            )
        if found:
            return dict(found[0])
    return None


def _normal_text(value: object) -> object:
    return normal_value(as_text(value))


def _whole_key(dataset: Dataset, fields: Sequence[str], key: object) -> dict[str, str]:
    """The key as text, in the order of its fields. The SAP client and draft fields are optional."""
    client = getattr(dataset.system, "sap_client", None)
    parts: dict[str, object] = {f: client for f in fields if client and f.upper() in CLIENT_COLUMNS}
    needed = [f for f in fields if f not in parts and not is_draft_field(f)] or list(fields)
    by_folded = {field.casefold(): field for field in fields}
    named = key if isinstance(key, Mapping) else {needed[0]: key}
    parts |= {by_folded.get(str(name).casefold(), ""): value for name, value in named.items()}
    if "" in parts or any(parts.get(field) is None for field in needed):
        raise BadRequest(
            f"The key of {dataset.name} is {', '.join(needed)}. Give a value for each of these "
            "fields, and for no other."
        )
    given = (field for field in fields if field in parts)
    return {f: exact_text(parts[f]).encode(errors="replace").decode() for f in given}


def _lookups(key: Mapping[str, str]) -> list[str]:
    """How the key may be indexed. A Boolean is left out there, and "true" may or may not be one."""
    without_flags = {f: text for f, text in key.items() if text.casefold() not in ("true", "false")}
    forms = [key, without_flags]
    # The active record of a service with drafts may have an empty DraftUUID in its key.
    forms += [{**form, "DraftUUID": "00000000-0000-0000-0000-000000000000"} for form in forms]
    return sorted({key_lookup(key_text(form)) for form in forms})
