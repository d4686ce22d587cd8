"""Read as much of sap_assets.toml as is safe to search with, when part of it is wrong."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sap_assets.config.access import AccessSettings
from sap_assets.config.datasets import DatasetSettings
from sap_assets.config.loading import explain, load_project, read_toml
from sap_assets.config.project import Dataset, Project
from sap_assets.config.rap import RapSettings
from sap_assets.config.recipes import MetadataField, Recipe
from sap_assets.config.serve import ClientSettings
from sap_assets.errors import BadRequest, ConfigError

# These have no say in what is served, or to whom. Whatever is not listed is taken to have one.
_UNRELATED_TABLES = ("alerts", "chunking", "rap", "scale")
_UNRELATED_DATASET_SETTINGS = {
    *("cases", "collection", "cron", "max_delete_share", "min_hit_rate", "page_size"),
    *(
        "description",
        "poll_seconds",
        "preview",
        "reconcile_every",
        "stale_after",
        "watermark_overlap",
    ),
}


@dataclass(frozen=True)
class UsableSettings:
    """The valid part of a configuration."""

    project: Project
    # The keys that are a scope in any dataset, even a broken one.
    scope_keys: frozenset[str]
    # What is wrong with each dataset that `project` lacks.
    broken: Mapping[str, str] = field(default_factory=dict)
    # What is wrong with the file as a whole, if anything.
    mistake: str | None = None

    @classmethod
    def of(cls, project: Project) -> "UsableSettings":
        return cls(project, frozenset(k for d in project.select() for k in d.recipe.scope_keys))

    def dataset(self, name: str) -> Dataset:
        """Raises ConfigError for a broken dataset, and BadRequest for an unknown one."""
        if not isinstance(name, str):
            raise BadRequest("Give the dataset's name as text.")
        if name in self.broken:
            raise ConfigError(self.broken[name])
        return self.project.dataset(name)


def load_usable_settings(file: Path) -> UsableSettings:
    """Load the file, without the datasets that a mistake in it concerns.

    Raises ConfigError if the mistake may concern them all. Earlier settings are never used in
    place of broken ones, since the broken edit may have been meant to narrow access.
    """
    try:
        return UsableSettings.of(load_project(file))
    except ConfigError as error:
        if not file.exists() or not (usable := _usable_part(read_toml(file), file, str(error))):
            raise
        return usable


def require_valid_serve(file: Path) -> None:
    """Raise for a mistake in [serve]. A Searcher can do without that table. A server cannot."""
    for error in _serve_mistakes(read_toml(file), file).values():
        raise ConfigError(explain(error, file.name))


def _usable_part(toml: dict[str, Any], file: Path, mistake: str) -> UsableSettings | None:
    """Add one dataset after another to the shared settings, and keep those that are valid."""
    kept = {name: table for name, table in toml.items() if not _is_unrelated(name, table)}
    for name in _serve_mistakes(toml, file):
        if _may_be_misplaced(_keys_within(kept.pop(name)) - ClientSettings.model_fields.keys()):
            return None
    sections = {name: kept.get(name, {}) for name in ("datasets", "systems", "recipes")}
    if not all(map(_holds_only_tables, sections.values())):
        return None
    kept |= {name: {} for name in sections}
    if isinstance(access := kept.get("access"), dict):
        kept["systems"] = _systems_of_access(access, sections["systems"])
    broken = {}
    for name in sections["datasets"]:
        trial = _with_dataset(kept, sections, name)
        try:
            _validate(trial, file)
            kept = trial
        except ValidationError as error:
            broken[name] = explain(error, file.name)
    if not kept["datasets"]:
        return None
    project = _validate(kept, file)
    scopes = UsableSettings.of(project).scope_keys.union(_scope_keys(sections["recipes"]))
    return UsableSettings(project, scopes, broken, mistake)


def _validate(toml: dict[str, Any], file: Path) -> Project:
    """Validate the settings, without their links to datasets that they lack."""
    toml = deepcopy(toml)
    for entry in _metadata_entries(toml["recipes"]):
        if str(entry.get("refers_to")) not in toml["datasets"]:
            entry.pop("refers_to", None)
    return Project.model_validate(toml, context={"folder": file.parent, "path": file})


def _is_unrelated(name: str, table: object) -> bool:
    """Whether a top-level table, perhaps misspelt, cannot have been meant to narrow access."""
    if (meant := _meant(name)) not in _UNRELATED_TABLES or not isinstance(table, dict):
        return False
    return not _may_be_misplaced(
        table.keys() - (RapSettings.model_fields if meant == "rap" else ())
    )


def _meant(name: str) -> str:
    [meant] = get_close_matches(name, Project.model_fields, n=1, cutoff=0.8) or [name]
    return meant


def _may_be_misplaced(keys: Iterable[str]) -> bool:
    """A line that is added at the end of the file lands in whichever table is last."""
    models = Recipe, DatasetSettings, AccessSettings, Project
    return any(key in model.model_fields for model in models for key in keys)


def _serve_mistakes(toml: dict[str, Any], file: Path) -> dict[str, ValidationError]:
    """What is wrong with [serve], by the name under which the file has it."""
    mistakes = {}
    for name in (name for name in toml if _meant(name) == "serve"):
        try:
            _validate({name: toml[name], "datasets": {}, "recipes": {}}, file)
        except ValidationError as error:
            mistakes[name] = error
    return mistakes


def _keys_within(table: object) -> set[str]:
    """The keys of a table and of its subtables."""
    return (
        set(table).union(*map(_keys_within, table.values())) if isinstance(table, dict) else set()
    )


def _holds_only_tables(section: object) -> bool:
    """False if a setting belongs to nothing, as `metadata` would directly under [recipes]."""
    return isinstance(section, dict) and all(isinstance(t, dict) for t in section.values())


def _with_dataset(
    kept: dict[str, Any], sections: Mapping[str, dict[str, Any]], name: str
) -> dict[str, Any]:
    """The settings kept so far, with one more dataset and the system and recipe that it names."""
    table = sections["datasets"][name]
    own = {key: value for key, value in table.items() if key not in _UNRELATED_DATASET_SETTINGS}
    return kept | {
        "datasets": kept["datasets"] | {name: own},
        "systems": kept["systems"] | _named_by(table, "system", sections["systems"]),
        "recipes": kept["recipes"] | _named_by(table, "recipe", sections["recipes"]),
    }


def _named_by(table: dict[str, Any], setting: str, section: dict[str, Any]) -> dict[str, Any]:
    """The part of a section that a table's setting names."""
    return {name: entry for name, entry in section.items() if name == table.get(setting)}


def _systems_of_access(access: dict[str, Any], systems: dict[str, Any]) -> dict[str, Any]:
    """The systems that [access] names, for its grants or for the drill's users."""
    names = [access.get("system")]
    with suppress(TypeError, AttributeError):  # Validation says what is wrong with the drill.
        names += [name for user in access.get("drill", ()) for name in user.get("systems", ())]
    return {name: system for name, system in systems.items() if name in names}


def _scope_keys(recipes: Mapping[str, dict[str, Any]]) -> Iterator[str]:
    """The scope keys that can be made out in recipes that may be invalid."""
    for entry in _metadata_entries(recipes):
        if entry.get("scope") is True:
            with suppress(ValidationError):
                names = {name: entry[name] for name in ("source", "key") if name in entry}
                yield MetadataField.model_validate(names).key


def _metadata_entries(recipes: Mapping[str, dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for recipe in recipes.values():
        if isinstance(entries := recipe.get("metadata"), list):
            yield from (entry for entry in entries if isinstance(entry, dict))
