"""A dataset's metadata keys as people see them: a label, and values in their language."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from sap_assets.config import Project
from sap_assets.index.catalog import DatasetInfo, KeyInfo
from sap_assets.knowledge.value_types import DATE_KINDS, ValueType, parse_number
from sap_assets.server.language import Language
from sap_assets.sources.values import currency_decimals

_WORD_START = re.compile(r"_+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def readable(name: str) -> str:
    """Turn a technical name, such as SALES_ORDER or SalesOrder, into "Sales order"."""
    if " " in name:
        return name
    words = [word for word in _WORD_START.split(name) if word]
    shouted = name.isupper() and len(name) > 3
    kept = (w if w == "ID" or (w.isupper() and not shouted) else w.lower() for w in words)
    text = " ".join(kept)
    return text[:1].upper() + text[1:]


@dataclass(frozen=True)
class Column:
    info: KeyInfo
    zone: str
    language: Language

    @property
    def key(self) -> str:
        return self.info.key

    @property
    def label(self) -> str:
        return readable(self.info.label)

    @property
    def is_number(self) -> bool:
        return self.info.type == "number"

    @property
    def is_date(self) -> bool:
        return self.info.type in DATE_KINDS

    def values_in(self, metadata: Mapping[str, str | list[str]]) -> list[str]:
        values = metadata.get(self.key, [])
        return [values] if isinstance(values, str) else values

    def typed(self, text: str) -> Decimal | date | datetime | str:
        """A stored value as a number, a day or a local time, if it is one."""
        if self.is_number and (number := parse_number(text)) is not None:
            return number
        if self.info.type == "date" and (day := ValueType("date", self.zone).moment_of(text)):
            return day.date()
        if self.info.type == "timestamp" and (moment := ValueType().moment_of(text)):
            # SAP's "never" and "for ever" would leave the calendar.
            is_ordinary = datetime.min.year < moment.year < datetime.max.year
            return moment.astimezone(ZoneInfo(self.zone)) if is_ordinary else moment
        return text

    def show(self, text: str, unit: str | None = None) -> str:
        """Write a value for people. A number's `unit` is its currency or unit, if that is known."""
        _ = self.language.gettext
        match self.typed(text):
            case Decimal() as number:
                stored = len(format(number, "f").partition(".")[2])
                decimals = (currency_decimals(unit.upper()) or 0) if unit else stored
                return self.language.number(number, decimals)
            case datetime() as moment:
                return self.language.moment(moment)
            case date() as day:
                return self.language.day(day)
        flags = {"true": _("Yes"), "false": _("No")} if self.info.type == "boolean" else {}
        return flags.get(text, text)

    def shown_in(self, metadata: Mapping[str, str | list[str]]) -> list[str]:
        """A record's values. With several units, it is unknown which number has which."""
        unit = metadata.get(self.info.unit or "")
        only_unit = unit if isinstance(unit, str) else None
        return [self.show(text, only_unit) for text in self.values_in(metadata)]


def columns_of(dataset: DatasetInfo, project: Project, language: Language) -> list[Column]:
    configured = project.dataset(dataset.name)
    declared_dates = {entry.key for entry in configured.recipe.metadata if entry.type == "date"}

    def zone(key: KeyInfo) -> str:
        # A day from SAP is the same in every time zone.
        is_local = key.type == "timestamp" or key.key in declared_dates
        return configured.settings.timezone if is_local else ""

    return [Column(key, zone(key), language) for key in dataset.metadata]
