"""The [recipes] tables: which fields of an entity become a document, and how."""

import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import date
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sap_assets.config.access import AuthorizationCheck, check_authorization
from sap_assets.config.base import Source, Table
from sap_assets.config.transforms import Transform, lossy_setting
from sap_assets.errors import suggest

RESERVED_METADATA = ("document_type", "recipe")
MAX_PATH_DEPTH = 8
LINK_FIELD = re.compile(r"\{([^{}]+)\}")

_SourceAlone = BeforeValidator(lambda value: {"source": value} if isinstance(value, str) else value)


class RecipeField(Table):
    source: Source
    """The field's name in SAP, or a path through a navigation, such as `to_Address/CityName`."""
    required: bool = False
    """Set a row aside, and report it, if this field is empty."""
    markup: bool = True
    """Turn HTML and SAPscript in the value into plain text. With `false` it is kept as SAP
    sent it.
    """
    abap_currency: Source | Literal[False] | None = None
    """HANA: the column with this amount's currency, since ABAP stores every amount with two
    decimals (1,000 yen as 10.00). Write `false` for a number that needs no correction.
    """


class TextField(RecipeField):
    """One `Label: value` line of a document's text."""

    label: str | None = None
    """The words before the value. By default, SAP's label, or else the field's name."""


class MetadataField(RecipeField):
    """A value to filter, sort and count by. It is not part of the text."""

    key: str
    """The name by which conditions, filters and results know the value. By default, the last part
    of `source`.
    """
    scope: bool = False
    """This value decides who may see the record. Every question must then name a user, or say which
    values are allowed.
    """
    separator: Annotated[str, Field(min_length=1)] | None = None
    """Split the text into several values at this mark, such as `","`."""
    type: Literal["text", "number", "date"] | None = None
    """How values are compared and sorted. By default, the type that SAP gives the field."""
    unit: str | None = None
    """The metadata key that holds this number's currency or unit, so that sums keep them apart. By
    default, the field that SAP's annotation names.
    """
    refers_to: str | None = None
    """The dataset whose key this field holds. `get` then shows the related records."""

    @model_validator(mode="before")
    @classmethod
    def _key_from_source(cls, data: Any) -> Any:
        if isinstance(data, dict) and "key" not in data and isinstance(data.get("source"), str):
            return data | {"key": re.sub(r"\W", "_", data["source"].rsplit("/", 1)[-1])}
        return data

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", self.key):
            raise ValueError(f"key '{self.key}' may hold only letters, digits and '_'.")
        if self.key in RESERVED_METADATA:
            raise ValueError(f"key '{self.key}' is set on every chunk already. Choose another.")
        return self


class Exclusion(Table):
    """A rule that leaves rows out, such as blocked business partners."""

    field: Source
    """The field to compare, as SAP sent it. On a path to several children, one match is enough."""
    equals: bool | int | float | str | date
    """The value that leaves a row out. `true` also matches `X`, `1`, `Y` and `yes`, and `false`
    their opposites and an empty value. A date matches that whole day, in UTC.
    """


class Recipe(Table):
    """Which fields of a row become a document, and how. A field that it does not name is never
    stored, apart from the key.
    """

    entity_set: str | None = None
    """The entity set to read, which OData needs. For HANA it names the source in citations, and
    tells `forget` which datasets hold the same records.
    """
    document_type: str | None = None
    """A value for the metadata key `document_type`, which every record has. By default, the
    recipe's name.
    """
    key_fields: tuple[Source, ...] = ()
    """The fields that identify a row, which HANA needs. For OData, the default is the key in
    `$metadata`.
    """
    title_fields: tuple[Source, ...] = ()
    """The fields that are joined into the title. Without any, the title is the entity set and the
    key.
    """
    fields: tuple[Annotated[TextField, _SourceAlone], ...] = Field(min_length=1)
    """The fields that make up the searchable text. A name alone stands for `{ source = "Name"
    }`.
    """
    metadata: tuple[Annotated[MetadataField, _SourceAlone], ...] = ()
    """The fields to filter, sort and count by, and the scopes. A name alone works here too."""
    exclude_when: tuple[Exclusion, ...] = ()
    """A row that matches any of these rules is left out."""
    transforms: tuple[Transform, ...] = ()
    """Changes to values, such as masking, that are made before anything is stored. A field takes at
    most one.
    """
    link: str | None = None
    """The address at which a record opens in SAP, with key fields in braces. Hits and records carry
    it as `url`.
    """
    # Excluded from fingerprints: it is applied when a user asks, and changes nothing stored.
    authorization: tuple[AuthorizationCheck, ...] = Field(default=(), exclude=True)
    """The authorization objects that a user must all pass to see a record. Together they must check
    every scope.
    """

    @property
    def stored_sources(self) -> list[str]:
        """The allow-list: every field whose value may be kept, apart from the key."""
        named = (
            [f.source for f in self.fields],
            self.title_fields,
            [m.source for m in self.metadata],
        )
        return list(dict.fromkeys(source for group in named for source in group))

    @property
    def requested_sources(self) -> list[str]:
        """Every field to ask SAP for, apart from the key and the watermark."""
        return list(dict.fromkeys([*self.stored_sources, *(e.field for e in self.exclude_when)]))

    @property
    def required_sources(self) -> list[str]:
        """The fields that must have a value for a row to be stored."""
        entries: list[TextField | MetadataField] = [*self.fields, *self.metadata]
        return list(dict.fromkeys(entry.source for entry in entries if entry.required))

    @property
    def verbatim_sources(self) -> set[str]:
        """The fields whose markup is kept: scopes, references, and those with `markup = false`."""
        chosen = {entry.source for entry in (*self.fields, *self.metadata) if not entry.markup}
        return chosen | {entry.source for entry in self.metadata if entry.scope or entry.refers_to}

    @property
    def filter_keys(self) -> tuple[str, ...]:
        """The metadata keys that a search can filter by."""
        return (*RESERVED_METADATA, *(entry.key for entry in self.metadata))

    @property
    def scope_keys(self) -> list[str]:
        """The metadata keys that decide who may see a record."""
        return [entry.key for entry in self.metadata if entry.scope]

    @property
    def link_fields(self) -> list[str]:
        return LINK_FIELD.findall(self.link or "")

    def blurs(self, source: str) -> bool:
        """Whether a transform can give two values of this field one result."""
        return any(t.field == source and lossy_setting(t) for t in self.transforms)

    def transforms_any(self, fields: Iterable[str]) -> bool:
        return not {transform.field for transform in self.transforms}.isdisjoint(fields)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        _refuse_repeats("key_fields", self.key_fields)
        _refuse_repeats("fields", (field.source for field in self.fields))
        _refuse_repeats("metadata", (entry.key for entry in self.metadata))
        _refuse_repeats("transforms", (transform.field for transform in self.transforms))
        for source in self.requested_sources:
            if source.count("/") > MAX_PATH_DEPTH:
                raise ValueError(f"'{source}' is nested deeper than {MAX_PATH_DEPTH} levels.")
        if self.key_fields:
            # Without key_fields the key comes from $metadata, and this waits until it is read.
            self.check_transformed_fields(self.key_fields)
        self.check_link(self.key_fields or self.link_fields)
        return self

    @model_validator(mode="after")
    def _check_types(self) -> Self:
        """Refuse a unit that is no other key, and a type that a transform's result cannot have."""
        hidden = {t.field: t.kind for t in self.transforms if t.kind in ("mask", "sha256")}
        for entry in self.metadata:
            where, others = f"metadata '{entry.key}'", {m.key for m in self.metadata} - {entry.key}
            if entry.unit is not None and entry.unit not in others:
                raise ValueError(
                    f"{where}: unit must name another metadata key. {suggest(entry.unit, others)}"
                )
            if entry.unit and entry.type in ("text", "date"):
                raise ValueError(f"{where}: only a number has a unit. Remove unit or type.")
            if entry.source in hidden and entry.type in ("number", "date"):
                raise ValueError(
                    f"{where}: a {hidden[entry.source]} transform gives text. Remove type."
                )
        return self

    def check_link(self, key_fields: Collection[str]) -> None:
        """Raise ValueError unless the link is a web address that holds only key fields in clear."""
        if self.link is None:
            return
        if not re.fullmatch(r"https?://[^/?#{}\s]+([/?#]([^{}\s]|\{[^{}]+\})*)?", self.link):
            raise ValueError(
                "link must be a web address without spaces, with key fields in braces after the "
                "host, such as https://s4.example.com/ui#Order-display?Order={Order}."
            )
        for name in self.link_fields:
            if name not in key_fields:
                raise ValueError(
                    f"link names '{name}', which is not a key field. {suggest(name, key_fields)}"
                )
        if self.transforms_any(key_fields):
            raise ValueError("link would show a key that a transform hides. Remove one of them.")

    @model_validator(mode="after")
    def _check_scope_transforms(self) -> Self:
        """Refuse a transform that could make two values of a scope equal."""
        scoped = {entry.source for entry in self.metadata if entry.scope}
        for transform in self.transforms:
            if transform.field in scoped and (how := lossy_setting(transform)):
                raise ValueError(
                    f"'{transform.field}' is a scope, and {how} can give two of its values one "
                    "text, so that a grant of one would show both. Remove the transform, or use "
                    'kind = "sha256", or a "map" that lists every value.'
                )
        return self

    @model_validator(mode="after")
    def _check_authorization(self) -> Self:
        transformed = [m.key for m in self.metadata if self.transforms_any([m.source])]
        check_authorization(self.authorization, self.scope_keys, transformed)
        return self

    def check_transformed_fields(self, key_fields: Iterable[str]) -> None:
        """Raise ValueError if a transform names a field that is neither stored nor in the key."""
        known = {*self.stored_sources, *key_fields}
        for transform in self.transforms:
            if transform.field not in known:
                raise ValueError(
                    f"a transform names '{transform.field}', which the recipe does not keep. "
                    + suggest(transform.field, known)
                )


@cache
def builtin_recipes() -> dict[str, Recipe]:
    text = Path(__file__).with_name("builtin_recipes.toml").read_text(encoding="utf-8")
    return {name: Recipe.model_validate(table) for name, table in tomllib.loads(text).items()}


def _refuse_repeats(setting: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{setting} names '{name}' {count} times. Keep one.")
