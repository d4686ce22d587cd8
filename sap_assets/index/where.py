"""From what a caller asks for to a condition. Whatever is unclear is an error."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from sap_assets.errors import BadRequest
from sap_assets.index.dataset_keys import DatasetKeys
from sap_assets.index.operands import flag_of, interval_of, spellings, text_of, unicode_forms
from sap_assets.knowledge.value_types import MAX_COMPARED_CHARACTERS
from sap_assets.stores.filters import (
    Bound,
    Condition,
    Interval,
    Not,
    OneOf,
    Prefix,
    Present,
    Within,
    all_of,
    any_of,
)

# Metadata keys, each with a value, a list of values, or a mapping of operators to values.
Where: TypeAlias = Mapping[str, Any]
"""The type of `where`: metadata keys, each with a value, a list of values, or a mapping of `gt`,
`gte`, `lt`, `lte`, `not` or `prefix` to a value.
"""

MAX_VALUES = 1000
_RANGES = ("gt", "gte", "lt", "lte")
OPERATORS = ("eq", "not", *_RANGES, "prefix")


def named_keys(where: Where | None) -> list[str]:
    """The keys that `where` names. Raises unless it is a mapping."""
    if where is not None and not isinstance(where, Mapping):
        raise BadRequest(
            'where must map metadata keys to conditions, such as {"amount": {"gt": 10000}}.'
        )
    return sorted(where or (), key=str)


def parse_where(keys: DatasetKeys, where: Where | None) -> Condition:
    """The condition that a record meets if it meets every entry of `where`."""
    return all_of(_entry(keys, key, (where or {})[key]) for key in named_keys(where))


def _entry(keys: DatasetKeys, key: str, asked: object) -> Condition:
    keys.get(key, "where")
    operators = asked if isinstance(asked, Mapping) else {"eq": asked}
    if not operators:
        raise BadRequest(f"where: '{key}' has no operator. Choose from: {', '.join(OPERATORS)}.")
    for name in operators.keys() - OPERATORS:
        raise BadRequest(
            f"where: there is no operator {str(name)!r}. Choose from: {', '.join(OPERATORS)}. "
            "For any of several values, give a list."
        )
    parts = []
    if "eq" in operators:
        parts.append(_equal(keys, key, operators["eq"]))
    if "not" in operators:
        parts.append(Not(_equal(keys, key, operators["not"])))
    if "prefix" in operators:
        parts.append(_prefix(keys, key, operators["prefix"]))
    if bounds := {name: operators[name] for name in _RANGES if name in operators}:
        parts.append(_range(keys, key, bounds))
    return all_of(parts)


def _equal(keys: DatasetKeys, key: str, asked: object) -> Condition:
    values = list(asked) if isinstance(asked, list | tuple | set | frozenset) else [asked]
    if not 1 <= len(values) <= MAX_VALUES:
        raise BadRequest(f"where: give '{key}' from 1 to {MAX_VALUES:,} values.")
    given = sorted((v for v in values if v is not None), key=lambda value: text_of(key, value))
    parts = [_one_of(keys, key, given)] if given else []
    return any_of([*parts, Not(Present(key))] if None in values else parts)


def _one_of(keys: DatasetKeys, key: str, values: Sequence[object]) -> Condition:
    value_type, zone = keys.get(key, "where").type, keys.dataset.settings.timezone
    if value_type.has_order:
        intervals = (interval_of(key, value, value_type, zone) for value in values)
        return Within(key, value_type, tuple(dict.fromkeys(intervals)))
    read = flag_of if value_type.kind == "boolean" else text_of
    texts = [read(key, value) for value in values]
    if value_type.kind == "unknown" and any(text.lstrip("+-")[:1].isdigit() for text in texts):
        raise keys.sync_due(key)
    if value_type.kind == "digits" and any("." in text for text in texts):
        raise keys.sync_due(key)
    return OneOf(key, tuple(dict.fromkeys(form for text in texts for form in spellings(text))))


def _prefix(keys: DatasetKeys, key: str, asked: object) -> Condition:
    value_type, start = keys.get(key, "where").type, text_of(key, asked)
    if value_type.kind == "boolean":
        raise BadRequest(
            f"where: prefix is for text, and '{key}' is a Boolean. Give true or false."
        )
    if value_type.has_order:
        raise BadRequest(
            f"where: prefix is for text, and '{key}' is a {value_type.kind}. "
            "Use gte and lte, or for a date give the year or the month alone."
        )
    # Only a record's key is padded with zeros. In a postal code they belong to the value.
    is_key = any(m.key == key and m.refers_to for m in keys.dataset.recipe.metadata)
    starts = spellings(start) if is_key and not start.startswith("0") else unicode_forms(start)
    if max(map(len, starts)) > MAX_COMPARED_CHARACTERS:
        raise BadRequest(
            f"where: shorten the prefix to {MAX_COMPARED_CHARACTERS} characters, counting each "
            "accent as one."
        )
    return Prefix(key, tuple(dict.fromkeys(starts)))


def _range(keys: DatasetKeys, key: str, bounds: Mapping[str, object]) -> Condition:
    """One interval, so that of several values the same one must meet every bound."""
    value_type, zone = keys.typed(key, "where").type, keys.dataset.settings.timezone
    if value_type.kind == "boolean":
        raise BadRequest(f"where: '{key}' is a Boolean, which has no range. Give true or false.")
    if not value_type.has_order:
        raise BadRequest(
            f"where: '{key}' is text, and a range needs a number or a date. Give a value, a list "
            'or a prefix. If it holds numbers or dates, set its type = "number" or "date" in the '
            "recipe."
        )
    lows, highs = [], []
    for name, value in bounds.items():
        start, end = interval_of(key, value, value_type, zone)
        assert start and end
        if name in ("gt", "gte"):
            lows.append(start if name == "gte" else Bound(end.number, not end.inclusive))
        else:
            highs.append(end if name == "lte" else Bound(start.number, not start.inclusive))
    low = max(lows, key=lambda bound: (bound.number, not bound.inclusive), default=None)
    return Within(key, value_type, (Interval(low, min(highs, default=None)),))
