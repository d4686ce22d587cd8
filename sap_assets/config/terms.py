"""The settings under which records were read, and what a change to them calls for."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from sap_assets.config.project import Dataset, Project

_IDENTIFYING = {"sap_client", "sap_language", "query_parameters", "username_env", "client_id_env"}
# White space means something inside SQL's quotes, and where it ends a comment.
_SQL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|--[^\r\n]*[\r\n]?|/\*.*?\*/|\S)+""", re.DOTALL)


def fingerprint(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Terms:
    """Digests rather than the settings, since a filter or a parameter can itself be sensitive."""

    source: str
    selection: str
    visibility: str
    transforms: str
    method: str
    fields: tuple[str, ...]

    def erases(self, earlier: "Terms") -> bool:
        """Whether values stored under the earlier terms may no longer be kept at all."""
        return self.transforms != earlier.transforms or not set(self.fields) >= set(earlier.fields)

    def takes_back(self, earlier: "Terms") -> bool:
        """Whether something stored under the earlier terms may no longer be served."""
        return (
            self.erases(earlier)
            or self.source != earlier.source
            or self.selection != earlier.selection
            or self.visibility != earlier.visibility
        )


def terms_of(project: Project, dataset: Dataset) -> Terms:
    settings, recipe, system = dataset.settings, dataset.recipe, dataset.system
    service = settings.service
    if service and system.kind == "odata":
        service = system.service_url(service)
    identity = system.model_dump(include=_IDENTIFYING, exclude_defaults=True)
    statement = settings.statement and " ".join(_SQL_WORD.findall(settings.statement))
    return Terms(
        source=fingerprint(system.location, service, identity),
        selection=fingerprint(
            dataset.entity_set, recipe.key_fields, settings.filter, statement, settings.parameters
        ),
        visibility=fingerprint(
            sorted((rule.field, str(rule.equals)) for rule in recipe.exclude_when),
            sorted((m.key, m.source, m.separator) for m in recipe.metadata if m.scope),
        ),
        transforms=fingerprint(
            {transform.field: transform.model_dump() for transform in recipe.transforms},
            project.hash_key_env if recipe.transforms else None,
        ),
        method=fingerprint(
            settings.change_mode, settings.watermark_field, sorted(recipe.required_sources)
        ),
        fields=tuple(sorted(recipe.stored_sources)),
    )
