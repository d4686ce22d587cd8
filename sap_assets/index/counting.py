"""Count and sum the matching records, in groups. A figure is exact, or it is refused."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from sap_assets.access.permitted import Access
from sap_assets.errors import BadRequest, suggest
from sap_assets.index.dataset_keys import DatasetKeys
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.record_query import Selection, select_records
from sap_assets.index.where import Where
from sap_assets.knowledge.typed_metadata import SEVERAL_UNITS
from sap_assets.knowledge.value_types import DATE_KINDS, parse_number
from sap_assets.state.tables import metadata_values
from sap_assets.stores.filter_sql import in_view, text_of

MAX_GROUPS = 100_000
MAX_GROUP_KEYS = 8
_PERIOD_LENGTHS = {"year": 4, "month": 7, "day": 10}
_BATCH = 500
_EXACT = Context(prec=MAX_PREC)
_Labels = tuple[str | None, ...]


class Group(NamedTuple):
    by: dict[str, str | None]
    count: int  # type: ignore[assignment]
    # None if no sum was asked for, or if no record of the group has the number.
    sum: Decimal | None


class Totals(NamedTuple):
    total: int
    groups: list[Group]


class _Grouping(NamedTuple):
    """An entry of `by`. For a period, `label` turns a stored date into its year, month or day."""

    name: str
    key: str
    label: Callable[[str | None], str | None] | None = None


def count_documents(
    index: OpenIndex,
    access: Access,
    dataset: str,
    where: Where | None = None,
    *,
    by: str | Sequence[str] | None = (),
    sum: str | None = None,
) -> Totals:
    """Count the records that `access` permits and `where` asks for. Large groups come first.

    A record with several values is in each of their groups, and in the total once.
    """
    with select_records(index, access, dataset, where) as selection:
        selection.require_whole()
        groupings = [_grouping(selection.keys, name) for name in _names(by)]
        if sum is None and not groupings:
            return Totals(selection.count(selection.ids()), [])
        unit = None if sum is None else _unit_of(selection.keys, sum)
        # The unit comes from the number's own row, so that each item's stays with that item.
        groupings = [grouping for grouping in groupings if grouping.name != unit]
        views = selection.views().subquery()
        if sum is not None:
            _refuse_sibling_groups(selection, views, groupings, sum)
        total, counts, sums = _add_up(_rows(selection, views, groupings, sum), groupings, sum)
    names = [grouping.name for grouping in groupings] + ([unit] if unit else [])
    order = sorted(counts, key=lambda g: (-counts[g], [(text is None, text) for text in g]))
    return Totals(
        total, [Group(dict(zip(names, g, strict=False)), counts[g], sums.get(g)) for g in order]
    )


def _names(by: str | Sequence[str] | None) -> list[str]:
    names = [by] if isinstance(by, str) else () if by is None else by
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise BadRequest('by takes a list of metadata keys, such as ["customer", "date:month"].')
    if len(names) > MAX_GROUP_KEYS:
        raise BadRequest(f"by takes at most {MAX_GROUP_KEYS} keys. Leave some out.")
    return list(dict.fromkeys(names))


def _grouping(keys: DatasetKeys, name: str) -> _Grouping:
    key, has_period, period = name.partition(":")
    if not has_period:
        keys.get(key, "by")
        return _Grouping(name, key)
    value_type = keys.typed(key, "by").type
    if value_type.kind not in DATE_KINDS:
        raise BadRequest(f"by: '{key}' is no date, so it has no periods. Give the key alone.")
    finest = _PERIOD_LENGTHS.get(value_type.kind, _PERIOD_LENGTHS["day"])
    periods = [period for period, length in _PERIOD_LENGTHS.items() if length <= finest]
    if period not in periods:
        raise BadRequest(f"by: '{key}' has no period {period!r}. {suggest(period, periods)}")
    zone = ZoneInfo(keys.dataset.settings.timezone) if value_type.kind == "timestamp" else UTC

    @lru_cache(maxsize=8192)
    def label(text: str | None) -> str | None:
        moment = value_type.moment_of(text) if text else None
        # SAP's "never" and "for ever" would leave the calendar.
        if moment and datetime.min.year < moment.year < datetime.max.year:
            moment = moment.astimezone(zone)
        return moment.isoformat()[: _PERIOD_LENGTHS[period]] if moment else None

    return _Grouping(name, key, label)


def _unit_of(keys: DatasetKeys, key: str) -> str | None:
    """The name of the unit by which sums of this key are grouped. Raises if it has no sum."""
    stored = keys.typed(key, "sum")
    if stored.type.kind != "number":
        raise BadRequest(
            f"sum: '{key}' holds {stored.type.kind} values, and only numbers have a sum. Give a "
            'number\'s key. If this is one, set its type = "number" in the recipe.'
        )
    if stored.unit_source and not stored.unit:
        raise BadRequest(
            f"sum: '{key}' is counted in {stored.unit_source}, which is not stored in clear, so "
            f"the sum could mix currencies or units. Add {stored.unit_source} to the recipe's "
            "metadata, without a transform, and sync."
        )
    return stored.unit


def _refuse_sibling_groups(
    selection: Selection, views: sa.Subquery, groupings: list[_Grouping], summed: str
) -> None:
    """Refuse to group a child's number by another field of that child: they are stored apart."""
    dataset, row = selection.keys.dataset, metadata_values
    sources = {entry.key: entry.source for entry in dataset.recipe.metadata}
    parent, is_child, _ = sources[summed].partition("/")
    for key in (grouping.key for grouping in groupings if is_child and not dataset.is_hana):
        counts = (sa.select(sa.func.count()).where(in_view(row, views, k)) for k in (key, summed))
        several = sa.select(views).where(sa.or_(*(n.scalar_subquery() > 1 for n in counts)))
        # The children of one view all have the same scope values.
        is_sibling = sources[key].startswith(f"{parent}/") and key not in dataset.recipe.scope_keys
        if is_sibling and selection.db.scalar(several.limit(1)) is not None:
            raise BadRequest(
                f"sum: '{summed}' cannot be split by '{key}', because records have several rows "
                f"in {parent}. Group by a field of the record itself, or make those rows a dataset."
            )


def _rows(
    selection: Selection, views: sa.Subquery, by: list[_Grouping], summed: str | None
) -> Iterable[Sequence[Any]]:
    """Stream (record, *texts to group by, unit, number's ordinal, number), a record's together."""
    source: sa.FromClause = views
    columns: list[sa.ColumnElement[Any]] = [views.c.record_id]
    for key in [*(grouping.key for grouping in by), *([summed] if summed else [])]:
        row = metadata_values.alias()
        source = source.outerjoin(row, in_view(row, views, key))
        is_grouping = len(columns) <= len(by)
        columns += [text_of(row)] if is_grouping else [row.c.unit, row.c.ordinal, row.c.text]
    if not summed:
        columns += [sa.literal(None, sa.Integer).label(f"none_{n}") for n in range(3)]
    query = sa.select(*columns).select_from(source).order_by(views.c.record_id)
    with selection.db.execute(query, execution_options={"yield_per": _BATCH}) as result:
        for batch in result.partitions(_BATCH):
            yield from batch


def _add_up(
    rows: Iterable[Sequence[Any]], groupings: list[_Grouping], summed: str | None
) -> tuple[int, Counter[_Labels], dict[_Labels, Decimal]]:
    """The number of records, and each group's count and sum."""
    periods = [(place, g.label) for place, g in enumerate(groupings) if g.label]
    counts: Counter[_Labels] = Counter()
    sums: dict[_Labels, Decimal] = {}
    total, current = 0, None
    # For the current record: its groups, and the numbers that each has been given.
    added: dict[_Labels, set[int]] = {}
    units: dict[int, str | None] = {}
    for record_id, *labels, ordinal, text in rows:
        if record_id != current:
            total, current, added, units = total + 1, record_id, {}, {}
        for place, label in periods:
            labels[place] = label(labels[place])
        if (group := tuple(labels)) not in added:
            added[group] = set()
            counts[group] += 1
            if len(counts) > MAX_GROUPS:
                raise BadRequest(f"by gives over {MAX_GROUPS:,} groups. Narrow it with where.")
        if text is not None and ordinal not in added[group]:
            added[group].add(ordinal)
            # Two views can give one number a unit each.
            is_unclear = units.setdefault(ordinal, group[-1]) != group[-1]
            if (number := parse_number(text)) is None or is_unclear or group[-1] == SEVERAL_UNITS:
                raise _no_exact_sum(summed, number)
            sums[group] = _EXACT.add(sums.get(group, 0), number)
    return total, counts, sums


def _no_exact_sum(key: str | None, number: Decimal | None) -> BadRequest:
    if number is None:
        return BadRequest(
            f"sum: a record's '{key}' is not a number, so there is no exact sum. "
            "Leave it out with a range on that key, or correct it in SAP."
        )
    return BadRequest(
        f"sum: a record has several units for one '{key}', so there is no exact sum. "
        "In the recipe, give it a unit from the same row as the number."
    )
