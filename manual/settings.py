"""The tables of settings, from the models of sap_assets.toml and of Dagster's run config."""

import json
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from manual.docstrings import describe_field
from manual.markup import UNDESCRIBED, blocks, either, link_to, table
from sap_assets.config import Project
from sap_assets.config.base import Table
from sap_assets.defs.assets import CollectionOptions, ReadOptions
from sap_assets.defs.rap import RapStandinResource

_GUIDES = {
    "systems": "[OData](../odata.md), [HANA](../hana.md), [Signing in](../sign-in.md)",
    "datasets": "[Configuration](../configuration.md), [Change modes](../odata.md#change-modes)",
    "recipes": "[Recipes](../configuration.md#recipes), [Data protection](../data-protection.md)",
    "vector": "[Models](../models.md#models)",
    "state": "[Backup and restore](../backup.md)",
    "alerts": "[Alerts](../operations.md#alerts)",
    "scale": "[Scaling out](../scaling.md)",
    "rap": "[Agent and approvals](../rap.md), [The approval inbox](../approvals.md)",
    "access": "[Access](../access.md), [Scope drill](../scope-drill.md)",
    "serve": "[The server](../serve.md)",
}
_WORDS = {
    str: "text",
    bool: "Boolean",
    int: "integer",
    float: "number",
    date: "date",
    datetime: "timestamp",
    timedelta: "duration",
    Path: "path",
}
_LIMITS = {"ge": "at least", "gt": "above", "le": "at most"}
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parts() -> dict[str, object]:
    contents = []
    sections: list[str] = []
    for name, field in Project.model_fields.items():
        if found := list(_tables_in(field.annotation, name)):
            links = ", ".join(link_to(heading, _kind_of(model)) for heading, model, _ in found)
            if len(found) > 1:
                links = f"`[{found[0][2]}]`: {links}"
            contents.append((links, _GUIDES.get(name, "")))
        for heading, model, path in found:
            sections += _sections(heading, model, path, level=2)
    top_level = [n for n, f in Project.model_fields.items() if not any(_tables_in(f.annotation, n))]
    return {
        "contents": table(("Table", "Guide"), contents),
        "top_level": _settings(Project, "", top_level),
        "tables": blocks(*sections),
        "read_options": _settings(ReadOptions),
        "collection_options": _settings(CollectionOptions),
        "standin_options": _settings(RapStandinResource),
    }


def _sections(heading: str, model: type[Table], path: str, level: int) -> Iterator[str]:
    """A table's section, followed by those of the tables inside it."""
    yield blocks(f"{'#' * level} {heading}", _summary(model), _settings(model, path))
    for name, field in model.model_fields.items():
        for inner in _tables_in(field.annotation, f"{path}.{name}"):
            yield from _sections(*inner, level=3)


def _summary(model: type[Table]) -> str:
    return " ".join((model.__doc__ or "").split())


def _tables_in(
    kind: Any, path: str, listed: bool = False
) -> Iterator[tuple[str, type[Table], str]]:
    """The tables that a setting of this type holds, each with its heading and its TOML path."""
    for choice in _choices(kind):
        if get_origin(choice) is dict:
            yield from _tables_in(get_args(choice)[1], f"{path}.NAME")
        elif get_origin(choice) is tuple:
            yield from _tables_in(get_args(choice)[0], path, listed=True)
        elif _is_table(choice):
            heading = f"`[[{path}]]`" if listed else f"`[{path}]`"
            variant = _kind_of(choice)
            yield (f"{heading}, kind {variant}" if variant else heading), choice, path


def _kind_of(model: type[BaseModel]) -> str:
    """The value of `kind` that chooses this model among several, if there is one."""
    field = model.model_fields.get("kind")
    values = get_args(field.annotation) if field else ()
    return _literal(values[0]) if len(values) == 1 else ""


def _settings(model: type[BaseModel], path: str = "", names: list[str] | None = None) -> str:
    """One row for each setting: `kind`, then the model's own, then those of its bases."""
    own = model.__annotations__ if names is None and _kind_of(model) else ()
    ordered = sorted(names or model.model_fields, key=lambda n: (n != "kind", n not in own))
    return table(("Setting", "Type", "Default", "Meaning"), (_row(model, n, path) for n in ordered))


def _row(model: type[BaseModel], name: str, path: str) -> tuple[str, str, str, str]:
    field = model.model_fields[name]
    if name == "kind" and (kind := _kind_of(model)):
        return "`kind`", kind, "required", "Chooses this kind."
    meaning = describe_field(model, name)
    tables = list(_tables_in(field.annotation, f"{path}.{name}"))
    if tables and meaning == UNDESCRIBED:
        meaning = _summary(tables[0][1]) or meaning
    words = "variable" if name.endswith("_env") else _type_words(field.annotation)
    words = link_to(tables[0][0], words) if tables else ", ".join([words, *_limits(field)])
    # A validator may fill in a field that the model requires.
    is_required = field.is_required() and "By default" not in meaning
    return (
        f"`{field.alias or name}`",
        words,
        "required" if is_required else _default(field),
        meaning,
    )


def _choices(kind: Any) -> list[Any]:
    """The alternatives of a type, without None and without annotations."""
    if get_origin(kind) is Annotated:
        return _choices(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [choice for part in get_args(kind) for choice in _choices(part)]
    return [] if kind is NoneType else [kind]


def _is_table(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Table)


def _type_words(kind: Any) -> str:
    words: list[str] = []
    for choice in _choices(kind):
        if get_origin(choice) is Literal:
            words += map(_literal, get_args(choice))
        elif get_origin(choice) in (tuple, list):
            item = _type_words(get_args(choice)[0])
            words.append({"text": "list of text", "table": "list of tables"}.get(item, "list"))
        elif get_origin(choice) is dict or _is_table(choice):
            words.append("table")
        else:
            words.append(_WORDS[choice])
    return either(words)


def _limits(field: FieldInfo) -> list[str]:
    found = {k: getattr(rule, k) for k in _LIMITS for rule in field.metadata if hasattr(rule, k)}
    if found.keys() == {"ge", "le"}:
        return [f"{found['ge']:,} to {found['le']:,}"]
    # No duration is negative, and nobody would try one of zero.
    return [f"{_LIMITS[k]} {_toml(limit)}" for k, limit in found.items() if limit != timedelta(0)]


def _default(field: FieldInfo) -> str:
    value = None if field.is_required() else field.get_default(call_default_factory=True)
    return "" if value in (None, (), [], {}) or isinstance(value, Table) else _literal(value)


def _literal(value: object) -> str:
    return f"`{_toml(value)}`"


def _toml(value: object) -> str:
    if isinstance(value, timedelta):
        seconds = int(value.total_seconds())
        unit = next(unit for unit, size in _SECONDS_IN.items() if seconds % size == 0)
        value = f"{seconds // _SECONDS_IN[unit]}{unit}"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value)
