"""The whole of sap_assets.toml, with the references between its tables resolved."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from sap_assets.config.access import ACCESS, AccessSettings, check_same_client
from sap_assets.config.base import LocalPath, Table, VariableName
from sap_assets.config.cron import longest_gap
from sap_assets.config.datasets import DatasetSettings
from sap_assets.config.infrastructure import Alerts, Chunking, Scale, StateSettings, VectorSettings
from sap_assets.config.rap import RapSettings
from sap_assets.config.recipes import Recipe, builtin_recipes
from sap_assets.config.secrets import Secrets
from sap_assets.config.serve import ServeSettings
from sap_assets.config.systems import HanaSystem, ODataSystem, System
from sap_assets.errors import BadRequest, ConfigError, suggest


@dataclass(frozen=True)
class Dataset:
    """A dataset's settings, together with the system and recipe that they name."""

    name: str
    settings: DatasetSettings
    system: System
    recipe: Recipe

    @property
    def is_hana(self) -> bool:
        return self.settings.statement is not None

    @property
    def entity_set(self) -> str:
        return self.recipe.entity_set or self.settings.recipe

    @property
    def collection(self) -> str:
        return self.settings.collection or f"sap_{self.name}"

    @property
    def reading_asset(self) -> str:
        return "snapshot" if self.is_hana else "pages"

    @property
    def stale_after(self) -> timedelta:
        """The age at which data is stale: by default, the schedule's longest gap plus 6 hours."""
        return self.settings.stale_after or longest_gap(self.settings.cron) + timedelta(hours=6)


class Project(Table):
    """The validated contents of sap_assets.toml."""

    data_dir: LocalPath = Field(default=".sap_assets", validate_default=True)
    """The folder for the state database, the embedded index and Dagster's history. Keep it on a
    local disk, and give each TOML file its own.
    """
    hash_key_env: VariableName | None = None
    """The variable with the secret for `sha256` transforms, and for records whose key has a
    transform. Use a long random one, and keep it.
    """
    systems: dict[str, System] = Field(default_factory=dict)
    datasets: dict[str, DatasetSettings] = Field(default_factory=dict)
    recipes: dict[str, Recipe] = Field(default_factory=dict)
    chunking: Chunking = Field(default_factory=Chunking)
    vector: VectorSettings = Field(default_factory=VectorSettings)
    state: StateSettings = Field(default_factory=StateSettings)
    alerts: Alerts = Field(default_factory=Alerts)
    scale: Scale | None = None
    rap: RapSettings | None = None
    access: AccessSettings | None = None
    serve: ServeSettings = Field(default_factory=ServeSettings)

    _path: Path = PrivateAttr()

    @property
    def path(self) -> Path:
        """The file that this was read from."""
        return self._path

    @property
    def secrets(self) -> Secrets:
        """The values of the variables that the `_env` settings name."""
        return Secrets(self.path.with_name(".env"))

    def system(self, name: str) -> System:
        if name not in self.systems:
            raise ConfigError(f"There is no system '{name}'. {suggest(name, self.systems)}")
        return self.systems[name]

    def dataset(self, name: str) -> Dataset:
        if name not in self.datasets:
            raise BadRequest(f"There is no dataset '{name}'. {suggest(name, self.datasets)}")
        return self._resolved[name]

    def select(self, names: list[str] | None = None) -> list[Dataset]:
        """Return the named datasets, or all of them if none is named."""
        return [self.dataset(name) for name in dict.fromkeys(names or self.datasets)]

    @cached_property
    def _resolved(self) -> dict[str, Dataset]:
        """Each dataset by name, with its system and recipe looked up."""
        recipes = builtin_recipes() | self.recipes
        resolved = {}
        for name, settings in self.datasets.items():
            self._check_reference(f"datasets.{name}", settings.system, settings.service)
            if settings.recipe not in recipes:
                raise ValueError(
                    f"datasets.{name}: there is no recipe '{settings.recipe}'. "
                    + suggest(settings.recipe, recipes)
                )
            system, recipe = self.systems[settings.system], recipes[settings.recipe]
            resolved[name] = Dataset(name, settings, system, recipe)
        return resolved

    @model_validator(mode="after")
    def _check_references(self, info: ValidationInfo) -> Self:
        """Check the names of systems and datasets, and every reference between tables."""
        self._path = (info.context or {}).get("path", Path.cwd() / "sap_assets.toml")
        for name in (*self.systems, *self.datasets):
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,59}", name):
                raise ValueError(f"the name '{name}' may hold only letters, digits and '_'.")
        if "rap" in self.datasets:
            raise ValueError("the dataset name 'rap' is reserved. Choose another.")
        owners: dict[str, str] = {}
        for dataset in self._resolved.values():
            self._check_recipe(dataset)
            _check_open_to_all_users(dataset)
            owner = owners.setdefault(dataset.collection.casefold(), dataset.name)
            if owner != dataset.name:
                raise ValueError(
                    f"datasets {owner} and {dataset.name} share the collection "
                    f"'{dataset.collection}'. Give each its own."
                )
        if self.rap:
            self._check_reference("rap", self.rap.system, self.rap.service)
        if self.access and ACCESS in self.datasets:
            raise ValueError(f"the dataset name '{ACCESS}' is taken by [access]. Choose another.")
        if self.access and self.access.system:
            self._check_reference(ACCESS, self.access.system, self.access.service)
        for user in self.access.drill if self.access else ():
            for name in set(user.systems) - self.systems.keys():
                hint = suggest(name, self.systems)
                raise ValueError(f"{ACCESS}.drill: there is no system '{name}'. {hint}")
        if self.access and self.access.system:
            for name, settings in self.datasets.items():
                if settings.open_to_all_users or self.dataset(name).recipe.authorization:
                    check_same_client(name, settings, self.access.system, self.systems)
        return self

    def _check_reference(self, table: str, system_name: str, service: str | None) -> None:
        """Check that the system exists, and that `service` suits its kind and is on its host."""
        if (system := self.systems.get(system_name)) is None:
            raise ValueError(
                f"{table}: there is no system '{system_name}'. {suggest(system_name, self.systems)}"
            )
        if isinstance(system, HanaSystem) and service is not None:
            raise ValueError(f"{table}: '{system_name}' is a HANA system, which has no services.")
        if isinstance(system, ODataSystem):
            if service is None:
                raise ValueError(f"{table}: '{system_name}' is an OData system; set service.")
            if not system.service_url(service).lower().startswith(system.location + "/"):
                raise ValueError(
                    f"{table}: service is not on {system.location}, the only place where the "
                    f"credentials of '{system_name}' may go. Give the path alone."
                )

    def _check_recipe(self, dataset: Dataset) -> None:
        """Check that the recipe has what the dataset's kind of source and its transforms need."""
        recipe, where = dataset.recipe, f"recipes.{dataset.settings.recipe}"
        if dataset.is_hana and not recipe.key_fields:
            raise ValueError(f"{where}: a HANA statement has no key of its own; set key_fields.")
        if not dataset.is_hana and not recipe.entity_set:
            raise ValueError(f"{where}: set entity_set, which an OData dataset needs.")
        entries = (*recipe.fields, *recipe.metadata)
        if not dataset.is_hana and any(entry.abap_currency is not None for entry in entries):
            raise ValueError(
                f"{where}: abap_currency is for HANA tables. OData needs none, so remove it."
            )
        for entry in recipe.metadata:
            if entry.refers_to is not None and entry.refers_to not in self.datasets:
                raise ValueError(
                    f"{where}: '{entry.key}' refers to '{entry.refers_to}', which is no dataset. "
                    + suggest(entry.refers_to, self.datasets)
                )
        if not self.hash_key_env and any(t.kind == "sha256" for t in recipe.transforms):
            raise ValueError(
                f"{where}: sha256 needs a secret key, or short values could be guessed back. "
                "Name its variable in hash_key_env, at the top of the file."
            )


def _check_open_to_all_users(dataset: Dataset) -> None:
    recipe = dataset.recipe
    if dataset.settings.open_to_all_users and (recipe.scope_keys or recipe.authorization):
        raise ValueError(
            f"datasets.{dataset.name}: open_to_all_users is only for a dataset whose recipe has "
            "no scope and no authorization. Remove it."
        )
