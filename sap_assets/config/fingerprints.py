"""Hashes of the settings that records were read with, to tell what a change of them requires."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from sap_assets.config import recipes, transforms
from sap_assets.config.base import Table
from sap_assets.config.infrastructure import Chunking
from sap_assets.config.project import Dataset, Project
from sap_assets.config.sql_tokens import collapse_whitespace

_IDENTIFYING = {"sap_client", "sap_language", "query_parameters", "username_env", "client_id_env"}
# Stored fingerprints hold these options even at their defaults. Never add to this table.
_ALWAYS_HASHED: dict[type[Table], str] = {
    Chunking: "max_characters overlap_characters",
    recipes.Recipe: "entity_set document_type key_fields title_fields metadata exclude_when "
    "transforms",
    recipes.TextField: "required label",
    recipes.MetadataField: "required scope separator",
    transforms.MaskTransform: "visible_prefix visible_suffix",
    transforms.DateTransform: "precision",
    transforms.MapTransform: "unknown",
}


def fingerprint(*parts: Any) -> str:
    """Hash settings to a short string. Pass a table itself, not its `model_dump()`.

    An option at its default is then left out, so a release that adds one changes no fingerprint.
    """
    text = json.dumps(parts, sort_keys=True, default=_hashed_form)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _hashed_form(value: object) -> object:
    """Convert a value for hashing. A table drops its defaults, except `_ALWAYS_HASHED`."""
    if not isinstance(value, Table):
        return repr(value)
    always = " ".join(names for kind, names in _ALWAYS_HASHED.items() if isinstance(value, kind))
    chosen = value.model_dump(exclude_defaults=True)
    return {name: getattr(value, name) for name in (*chosen, *always.split())}


@dataclass(frozen=True)
class Fingerprints:
    """A dataset's settings, hashed by topic, since a filter or a parameter can be sensitive."""

    source: str
    selection: str
    visibility: str
    transforms: str
    method: str
    fields: tuple[str, ...]
    # Empty for records that were stored before text was cleaned.
    markup: str = ""

    def erases(self, earlier: "Fingerprints") -> bool:
        """Whether values stored under the earlier settings may no longer be kept at all."""
        return self.transforms != earlier.transforms or not set(self.fields) >= set(earlier.fields)

    def narrows(self, earlier: "Fingerprints") -> bool:
        """Whether something stored under the earlier settings may no longer be served."""
        return (
            self.erases(earlier)
            or self.source != earlier.source
            or self.selection != earlier.selection
            or self.visibility != earlier.visibility
        )


def fingerprints_of(project: Project, dataset: Dataset) -> Fingerprints:
    """Hash the dataset's current settings."""
    settings, recipe, system = dataset.settings, dataset.recipe, dataset.system
    service = settings.service
    if service and system.kind == "odata":
        service = system.service_url(service)
    identity = system.model_dump(include=_IDENTIFYING, exclude_defaults=True)
    statement = settings.statement and collapse_whitespace(settings.statement)
    entries = (*recipe.fields, *recipe.metadata)
    currencies = {e.source: e.abap_currency for e in entries if e.abap_currency is not None}
    return Fingerprints(
        source=fingerprint(system.location, service, identity),
        selection=fingerprint(
            dataset.entity_set, recipe.key_fields, settings.filter, statement, settings.parameters
        ),
        visibility=fingerprint(
            sorted((rule.field, str(rule.equals)) for rule in recipe.exclude_when),
            sorted((m.key, m.source, m.separator) for m in recipe.metadata if m.scope),
            *_if_set(all_clients=settings.all_clients),
        ),
        transforms=fingerprint(
            {transform.field: transform for transform in recipe.transforms},
            project.hash_key_env if recipe.transforms else None,
        ),
        method=fingerprint(
            settings.change_mode,
            settings.watermark_field,
            sorted(recipe.required_sources),
            *_if_set(abap_currency=currencies),
        ),
        fields=tuple(sorted(recipe.stored_sources)),
        markup=fingerprint(sorted(recipe.verbatim_sources)),
    )


def _if_set(**options: object) -> list[tuple[str, object]]:
    """Keep only the options that are set, so that an unused one changes no fingerprint."""
    return [(name, value) for name, value in options.items() if value]
