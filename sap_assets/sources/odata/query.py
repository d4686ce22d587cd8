"""What to ask a service for on a dataset's behalf, and how $metadata says it may be asked."""

from collections.abc import Iterable
from urllib.parse import quote

from sap_assets.config import Dataset, Recipe
from sap_assets.config.recipes import builtin_recipes
from sap_assets.errors import ConfigError
from sap_assets.sources.base import Key, Shape
from sap_assets.sources.odata import checks
from sap_assets.sources.odata.decoding import INTEGER_TYPES
from sap_assets.sources.odata.keys import KeyCodec
from sap_assets.sources.odata.links import with_query
from sap_assets.sources.odata.model import (
    ACTIVE_FLAG,
    BW_RECORD_MODE,
    ODP_CHANGE_MODE,
    ODP_COUNTER,
    Property,
    Service,
)
from sap_assets.sources.odata.pages import read_headers
from sap_assets.sources.odata.selection import Selection, member

# Not timestamps: V2 rounds them to milliseconds, so `gt` would not find its place again.
_STEPPABLE_TYPES = INTEGER_TYPES | {"Edm.String", "Edm.Guid", "Edm.Date", "Edm.Decimal"}


class Query:
    def __init__(self, service: Service, dataset: Dataset) -> None:
        settings, recipe = dataset.settings, dataset.recipe
        self.service, self.settings = service, settings
        where = f"recipes.{settings.recipe}"
        self.entity_set = service.entity_set(dataset.entity_set)
        self.name, self.capabilities = self.entity_set.name, self.entity_set.capabilities
        self.filter = (settings.filter or "").strip() or None
        checks.check_readable(service, self.entity_set, dataset)
        checks.check_odp(service, self.entity_set, dataset)

        row_type = self.entity_set.type
        key_fields = self._key_fields(recipe.key_fields or row_type.keys, where)
        self.keys = KeyCodec(key_fields, service.version)
        self.key_is_declared = {field.name for field in key_fields} == set(row_type.keys)
        self.has_drafts = ACTIVE_FLAG in row_type.keys
        self.selection = Selection(row_type, {field.name: field for field in key_fields})
        fields = dict(self.selection.leaves)
        self.absent_fields = self._absent_fields(recipe)
        for source in recipe.requested_sources:
            if source in self.absent_fields:
                fields[source] = Property(source, "Edm.String", source)
            else:
                fields[source] = self.selection.add(service, source, where)
        self.shape = Shape(
            key_fields=tuple(field.name for field in key_fields),
            paths={source: tuple(source.split("/")) for source in fields},
            labels={source: field.label for source, field in fields.items()},
            key_is_unique=self.key_is_declared,
            reads_are_snapshots=settings.change_mode == "odp",
        )
        checks.check_exclusions(dataset, fields)
        self.watermark = checks.checked_watermark(
            self.entity_set, dataset, key_is_declared=self.key_is_declared
        )
        self._options = self.selection.options(service.version, *self._control_fields())

        ordering = dict.fromkeys([*self.shape.key_fields, *row_type.keys])
        self.order = self._sortable(name for name in ordering if name != ACTIVE_FLAG)
        self.steps = self._step_keys([field for field in key_fields if field.name != ACTIVE_FLAG])

    def headers(self, *, track: bool = False) -> dict[str, str]:
        return read_headers(self.service.version, self.settings.page_size, track=track)

    def url(
        self,
        *conditions: str | None,
        order: str | None = None,
        top: int | None = None,
        skip: int | None = None,
        count: bool = False,
    ) -> str:
        """The rows that meet the dataset's filter and every condition."""
        active = f"{ACTIVE_FLAG} eq true" if self.has_drafts else None
        terms = [term for term in (self.filter, active, *conditions) if term]
        if len(terms) > 1:
            terms = [f"({term})" for term in terms]
        options: dict[str, str | int | None] = {
            **self._options,
            "$filter": " and ".join(terms) or None,
            "$orderby": order or None,
            "$top": top if self.capabilities.pageable else None,
            "$skip": skip or None,
        }
        if count and self.capabilities.countable:
            is_v4 = self.service.version == "4"
            options |= {"$count": "true"} if is_v4 else {"$inlinecount": "allpages"}
        return with_query(quote(self.name), options)

    def row_url(self, key: Key) -> str:
        return with_query(quote(self.name) + self.keys.predicate(key), self._options)

    def _sortable(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in self.capabilities.not_sortable)

    def _step_keys(self, fields: list[Property]) -> KeyCodec | None:
        """The key to page by, where the service can sort by it and compare it."""
        can = self.capabilities
        barred = can.not_filterable | can.no_ranges | can.not_sortable
        usable = all(
            field.name not in barred and (field.type in _STEPPABLE_TYPES or field.date_only)
            for field in fields
        )
        if fields and usable and can.pageable and self.key_is_declared:
            return KeyCodec(fields, self.service.version)
        return None

    def _control_fields(self) -> list[str]:
        if self.settings.change_mode == "odp":
            known = self.entity_set.type.properties
            return [n for n in (ODP_CHANGE_MODE, ODP_COUNTER, BW_RECORD_MODE) if n in known]
        return [self.watermark.name] if self.watermark else []

    def _absent_fields(self, recipe: Recipe) -> list[str]:
        """Releases differ, and nobody can edit a built-in recipe: its plain text may be lacking."""
        if recipe not in builtin_recipes().values():
            return []
        needed = {*recipe.title_fields, *(entry.source for entry in recipe.metadata)}
        needed |= {rule.field for rule in recipe.exclude_when}
        needed |= self.entity_set.type.properties.keys()
        optional = (field.source for field in recipe.fields if not field.required)
        return [source for source in optional if source not in needed and "/" not in source]

    def _key_fields(self, names: tuple[str, ...], where: str) -> list[Property]:
        if not names:
            raise ConfigError(f"{where}: {self.name} has no usable key. Set key_fields.")
        return [member(self.entity_set.type, n, f"{where}.key_fields") for n in names]
