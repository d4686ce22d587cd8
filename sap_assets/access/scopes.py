"""From the caller's filters to their access. Whatever is unclear is an error."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum
from numbers import Integral

from sap_assets.access.permitted import Access
from sap_assets.config import Dataset
from sap_assets.errors import BadRequest, Forbidden, suggest
from sap_assets.stores.filters import EVERYTHING, Condition, Not, OneOf, Present, all_of, any_of

MAX_GRANTS = 1000
MAX_VALUES = 100_000


class ScopeNotFiltered(Forbidden):
    """The caller gave no user, and no filter on one of a dataset's scopes."""


class Wildcard(Enum):
    """Filter values that no text can pose as."""

    ANY = "any value, or none"
    BLANK = "no value"


ANY = Wildcard.ANY
"""A value for `filters` that admits every record, with any value or none."""
BLANK = Wildcard.BLANK
"""A value for `filters` that admits the records without a value."""

FilterValue = str | int | bool | Wildcard
Filter = Mapping[str, FilterValue | Collection[FilterValue]]
Filters = Filter | Sequence[Filter]
"""The type of `filters`: metadata keys with their allowed values, or a list of such mappings."""
# Metadata keys with their allowed values. A record meets a grant if it has one value of each key.
Grant = Mapping[str, Sequence[str | Wildcard]]


def access_from_filters(
    datasets: Sequence[Dataset],
    filters: Filters | None,
    all_scopes: bool,
    *,
    beside: Sequence[Dataset] = (),
    scopes: Collection[str] = (),
) -> Access:
    """Decide what a caller who gives `filters` may see in each dataset.

    A grant's plain keys count as access just as its scopes do: they belong to that grant alone,
    and moving them out would let one grant's scope combine with another's plain values.

    Where a dataset lacks one of the project's `scopes`, that key does not restrict it, so a user's
    one grant fits every dataset. Where it lacks a plain key of another dataset of the request
    (in `datasets` or `beside`), none of its records meets that grant.
    """
    if not isinstance(all_scopes, bool):
        raise BadRequest("all_scopes must be True or False.")
    grants = read_grants(filters)
    known = {key for dataset in (*datasets, *beside) for key in dataset.recipe.filter_keys}
    known.update(scopes)
    for key in {key for grant in grants for key in grant} - known:
        names = ", ".join(dataset.name for dataset in datasets)
        raise BadRequest(f"There is no metadata key '{key}' in {names}. {suggest(key, known)}")
    by_dataset: dict[str, Condition] = {}
    for dataset in datasets:
        if not all_scopes:
            _require_scopes(dataset, grants)
        keys = set(dataset.recipe.filter_keys)
        foreign = set(scopes) - keys
        own = ({key: grant[key] for key in grant if key not in foreign} for grant in grants)
        by_dataset[dataset.name] = condition_of(grant for grant in own if grant.keys() <= keys)
    return Access(by_dataset)


def read_grants(filters: Filters | None) -> list[Grant]:
    """Validate `filters` and return them as grants. None is one grant that allows everything."""
    if filters is None:
        return [{}]
    given = [filters] if isinstance(filters, Mapping) else filters
    if not isinstance(given, list | tuple) or not all(isinstance(g, Mapping) for g in given):
        raise BadRequest("filters must map metadata keys to values, or be a list of such grants.")
    if not given:
        raise BadRequest("filters is an empty list of grants, which allows nothing. Give one.")
    grants: list[Grant] = [{str(key): _values(key, g[key]) for key in g} for g in given]
    values = sum(len(values) for grant in grants for values in grant.values())
    if len(grants) > MAX_GRANTS or values > MAX_VALUES:
        raise BadRequest(
            f"filters may hold at most {MAX_GRANTS:,} grants and {MAX_VALUES:,} values. "
            "Join grants that differ in one key, or scope by a coarser field."
        )
    return grants


def parse_filters(pairs: list[str]) -> dict[str, list[str]]:
    """Turn KEY=VALUE pairs into filters. A repeated key means any of its values."""
    filters: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            raise BadRequest("Write each filter as KEY=VALUE, such as company_code=1000.")
        filters.setdefault(key.strip(), []).append(value.strip())
    return filters


def condition_of(grants: Iterable[Grant]) -> Condition:
    """The condition that a record meets if it meets one of the grants whole."""
    return any_of(all_of(value_condition(*entry) for entry in grant.items()) for grant in grants)


def value_condition(key: str, values: Sequence[str | Wildcard]) -> Condition:
    """The condition that a record has one of these values."""
    if ANY in values:
        return EVERYTHING
    texts = tuple(value for value in values if isinstance(value, str))
    parts: list[Condition] = [OneOf(key, texts)] if texts else []
    return any_of([*parts, Not(Present(key))] if BLANK in values else parts)


def _require_scopes(dataset: Dataset, grants: Sequence[Grant]) -> None:
    """Raise `Forbidden` unless every grant restricts every scope of the dataset."""
    for number, grant in enumerate(grants, 1):
        if missing := [key for key in dataset.recipe.scope_keys if key not in grant]:
            where = f"grant {number} has" if len(grants) > 1 else "there is"
            as_user = "ask as a user (--as USER), " if dataset.recipe.authorization else ""
            raise ScopeNotFiltered(
                f"{dataset.name} is scoped, and {where} no filter on {', '.join(missing)}. Add one "
                f"(--filter {missing[0]}=VALUE), {as_user}or, as an operator, pass --all-scopes."
            )


def _values(key: str, given: object) -> tuple[str | Wildcard, ...]:
    """The distinct values of one filter as text. Refuses an empty one."""
    values = given if isinstance(given, list | tuple | set | frozenset) else [given]
    texts = tuple(dict.fromkeys(v if isinstance(v, Wildcard) else _text(key, v) for v in values))
    if not texts or not all(str(text).strip() for text in texts):
        raise BadRequest(
            f"The filter on '{key}' is empty or has an empty value. Give it values. In Python, "
            "sap_assets.BLANK stands for no value."
        )
    return texts


def _text(key: str, value: object) -> str:
    """A filter value, spelt as metadata is stored."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case Integral():
            return str(int(value))
        case str():
            return value.encode(errors="backslashreplace").decode()
    raise BadRequest(
        f"The filter on '{key}' holds a {type(value).__name__}. "
        "Give text, spelt as in a hit's metadata, or a list of texts."
    )
