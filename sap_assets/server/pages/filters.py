"""The filter form: what was typed, what is wrong with it, and how each filter is shown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import cast

from sap_assets.errors import BadRequest
from sap_assets.index.operands import flag_of, interval_of, text_of
from sap_assets.knowledge.value_types import Kind, ValueType, parse_number
from sap_assets.server.language import Language
from sap_assets.server.pages.amounts import read_amount, unambiguous, write_amount
from sap_assets.server.pages.columns import Column
from sap_assets.server.pages.query import Query
from sap_assets.stores.filters import Interval

_MOST_CHECKBOXES = 7
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# With dots, the day always comes first. With slashes, it depends on the country.
_DOTTED_DATE = re.compile(r"(?:([0-9]{1,2})\. ?)?([0-9]{1,2})\. ?([0-9]{4})")


@dataclass(frozen=True)
class FilterForm:
    query: Query
    columns: Sequence[Column]
    language: Language
    # The notation of the amounts, if they come from the form and not from a finished address.
    typed_in: Language | None = None

    def address(self) -> Query:
        """The query with each typed amount and value as an address holds it."""
        filters = dict(self.query.filters)
        for name, column, values in self._filters():
            filters[name] = tuple(dict.fromkeys(self._normal(column, each) for each in values))
        return self.query.changed(filters=filters)

    def unknown(self) -> list[str]:
        """The filters that this dataset does not offer."""
        known = {name for name, _, _ in self._filters()}
        return [name for name in self.query.filters if name not in known]

    def mistakes(self) -> dict[str, str]:
        """Advice for each metadata key whose filter cannot be used."""
        found = ((column.key, self._mistake(column)) for column in self.columns)
        return {key: advice for key, advice in found if advice}

    def chosen(self, column: Column) -> Sequence[str]:
        return self.query.filters.get(f"is.{column.key}", ())

    def is_short_list(self, column: Column) -> bool:
        return 0 < len(column.info.common_values) <= _MOST_CHECKBOXES

    def checkboxes(self, column: Column) -> list[str]:
        """All values if they are few, and otherwise those that are chosen."""
        common = column.info.common_values if self.is_short_list(column) else ()
        return list(dict.fromkeys([*sorted(each.value for each in common), *self.chosen(column)]))

    def bound(self, side: str, column: Column) -> str:
        """What the field "from" or "to" holds."""
        text = self.query.filters.get(f"{side}.{column.key}", ("",))[0]
        is_read = column.is_number and not self.typed_in and unambiguous(text) == text
        number = parse_number(text) if is_read else None
        return text if number is None else write_amount(number, self.language)

    def takes_a_day(self, side: str, column: Column) -> bool:
        """Whether a date picker fits. It would drop a month or a year that the address holds."""
        text = self.bound(side, column)
        return column.info.type in ("date", "timestamp") and bool(not text or _day(text))

    def active(self) -> Iterator[tuple[str, Query]]:
        """Each filter in words, with the query that is left without it."""
        _ = self.language.gettext
        for name, column, values in self._filters():
            side = name.partition(".")[0]
            for value in values:
                if side == "is":
                    shown = column.show(value)
                else:
                    day = _day(value)
                    shown = self.language.day(day) if day else self.bound(side, column)
                    parts = {"value": shown}
                    shown = (
                        _("from %(value)s", **parts)
                        if side == "from"
                        else _("to %(value)s", **parts)
                    )
                yield f"{column.label}: {shown}", self.query.without(name, value)

    def _filters(self) -> Iterator[tuple[str, Column, Sequence[str]]]:
        for column in self.columns:
            for side in ("from", "to") if column.is_number or column.is_date else ("is",):
                values = self.query.filters.get(name := f"{side}.{column.key}", ())
                if len(values) == 1 or (values and side == "is"):
                    yield name, column, values

    def _normal(self, column: Column, text: str) -> str:
        if not self.typed_in:
            return text
        if column.is_number:
            amount = read_amount(text, self.typed_in)
            # The Searcher refuses the empty text, so an unclear amount is never passed on.
            return "" if amount is None else unambiguous(format(amount, "f"))
        if column.is_date and (dotted := _DOTTED_DATE.fullmatch(text)):
            return "-".join(part.zfill(2) for part in reversed(dotted.groups()) if part)
        known = [each.value for each in column.info.common_values]
        alike = [value for value in known if value.casefold() == text.casefold()]
        return alike[0] if len(alike) == 1 and not column.info.more_values else text

    def _mistake(self, column: Column) -> str | None:
        _ = self.language.gettext
        try:
            read = {
                name.partition(".")[0]: _read(column, self._normal(column, value))
                for name, each, values in self._filters()
                if each is column
                for value in values
            }
        except BadRequest:
            return self._advice(column)
        if _is_reversed(read):
            return _("“From” is beyond “To”. Swap the two.")
        return None

    def _advice(self, column: Column) -> str:
        _ = self.language.gettext
        if column.is_number:
            return _(
                "Write a number such as 1,234.50, without a currency or unit. "
                "After three decimals, add a zero: 1.2500."
            )
        if column.is_date:
            example = {"year": "2026", "month": "2026-03"}.get(column.info.type, "2026-03-31")
            return _("Write a date such as %(example)s.", example=example)
        return _("Choose one of the values that are offered.")


def _read(column: Column, text: str) -> Interval | None:
    """Read a value as the Searcher will. Raises `BadRequest` if it would refuse it."""
    if column.is_number or column.is_date:
        value_type = ValueType(cast(Kind, column.info.type))
        return interval_of(column.key, text, value_type, column.zone)
    (flag_of if column.info.type == "boolean" else text_of)(column.key, text)
    return None


def _is_reversed(read: Mapping[str, Interval | None]) -> bool:
    start, end = read.get("from"), read.get("to")
    if not (start and end and start.low and end.high):
        return False
    low, high = start.low.number, end.high.number
    return low > high or (low == high and not end.high.inclusive)


def _day(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text) if _DAY.fullmatch(text) else None
    return None
