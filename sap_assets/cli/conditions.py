"""The options that say what a caller may see and what they ask for."""

import re
from typing import Annotated, Any

import typer

from sap_assets.errors import BadRequest

FilterPairs = Annotated[
    list[str] | None,
    typer.Option(
        "--filter",
        metavar="KEY=VALUE",
        help="Allow only records with this value of a scope or other metadata key. Repeat a "
        "key to allow several values. Different keys must all match.",
    ),
]
AsUser = Annotated[
    str | None,
    typer.Option(
        "--as", metavar="USER", help="Answer with only what this SAP user may see. Needs [access]."
    ),
]
AllScopes = Annotated[
    bool,
    typer.Option(
        "--all-scopes",
        help="For operators: ask a dataset that has scopes without --as or --filter.",
    ),
]
Conditions = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="CONDITION",
        help='A condition on a metadata key, such as "amount>10000", with =, !=, <, <=, >, '
        ">= or ^= (starts with). Repeatable.",
    ),
]

_OPERATORS = {
    "=": "eq",
    "!=": "not",
    "<": "lt",
    "<=": "lte",
    ">": "gt",
    ">=": "gte",
    "^=": "prefix",
}
_CONDITION = re.compile(r"\s*(?P<key>\w+)\s*(?P<sign>[!^<>=]+)(?P<value>.*)", re.DOTALL)


def access_arguments(user: str | None, pairs: list[str] | None, all_scopes: bool) -> dict[str, Any]:
    """The keyword arguments by which every method of `Searcher` learns the caller's access."""
    from sap_assets.access.scopes import parse_filters

    return {
        "user": user,
        "filters": parse_filters(pairs) if pairs else None,
        "all_scopes": all_scopes,
    }


def parse_conditions(conditions: list[str] | None) -> dict[str, dict[str, Any]] | None:
    """Turn --where options into `where`. A repeated = means any of, and a repeated != none of."""
    where: dict[str, dict[str, Any]] = {}
    for key, sign, value in map(_split, conditions or ()):
        operators, operator = where.setdefault(key, {}), _OPERATORS[sign]
        if sign in ("=", "!="):
            operators.setdefault(operator, []).append(value)
        elif operators.setdefault(operator, value) != value:
            raise BadRequest(f'--where has "{key}{sign}" twice. Keep one.')
    return where or None


def _split(condition: str) -> tuple[str, str, str]:
    """The key, the operator's sign and the value."""
    if not (found := _CONDITION.fullmatch(condition)) or found["sign"] not in _OPERATORS:
        raise BadRequest(
            f"Write each --where as a key, one of {' '.join(_OPERATORS)} and a value. Put it in "
            'quotes, as in --where "amount>10000", or the shell takes < and > for itself.'
        )
    if not (value := found["value"].strip()):
        raise BadRequest(f'--where "{found["key"]}{found["sign"]}" has no value. Give one.')
    return found["key"], found["sign"], value
