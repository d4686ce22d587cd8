"""A proposal's values under SAP's labels, in the reader's language."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from sap_assets.rap import values
from sap_assets.rap.contract import Contract
from sap_assets.rap.proposals import Request
from sap_assets.server.language import Language
from sap_assets.sources.odata.decoding import UNDECODABLE
from sap_assets.sources.odata.model import Property

_NO_VALUE = "\N{EN DASH}"


class Row(NamedTuple):
    label: str
    text: str
    # The value that it has instead now, or will have.
    new_text: str | None = None


@dataclass(frozen=True)
class Display:
    """An older proposal may name what the service no longer has. That is shown as stored."""

    contract: Contract
    language: Language

    def title(self, request: Request) -> str:
        key = self._rows(self.contract.properties, request.key)
        return ", ".join(f"{row.label} {row.text}" for row in key.values())

    def action(self, request: Request) -> str:
        action = self.contract.bound.get(request.action)
        return action.label if action else request.action

    def facts(self, request: Request, changed: Mapping[str, Any] | None = None) -> list[Row]:
        """What the agent saw, less the key, and beside it what has changed since."""
        fields, changed = self.contract.properties, changed or {}
        now = self._rows(fields, {**request.facts, **changed})
        # A unit is shown with its numbers. Only its change needs a row.
        units = {_unit_path(fields.get(name), value) for name, value in request.facts.items()}
        return [
            row._replace(new_text=now[name].text) if name in changed else row
            for name, row in self._rows(fields, request.facts).items()
            if name not in request.key and (name in changed or name not in units)
        ]

    def effects(self, request: Request) -> list[Row]:
        """The fields that the action sets, less those that only repeat a parameter."""
        fields, parameters = self.contract.properties, request.parameters
        before = self._rows(fields, request.facts)
        after = self._rows(fields, request.facts | request.effect)
        return [
            before[name]._replace(new_text=after[name].text) if name in before else after[name]
            for name, value in request.effect.items()
            if name in before or (name, value) not in parameters.items()
        ]

    def parameters(self, request: Request) -> list[Row]:
        action = self.contract.bound.get(request.action)
        fields = {field.name: field for field in action.parameters} if action else {}
        return list(self._rows(fields, request.parameters).values())

    def _rows(self, fields: Mapping[str, Property], stored: Mapping[str, Any]) -> dict[str, Row]:
        rows = {}
        for name, value in values.shown(fields, stored).items():
            field = fields.get(name)
            text = self._text(field, value) if field else str(value)
            if field and field.unit and value is not None:
                unit = field.unit.constant or stored.get(field.unit.path or "")
                text = f"{text}\N{NO-BREAK SPACE}{unit}" if unit else text
            rows[name] = Row(field.label if field else name, text)
        return rows

    def _text(self, field: Property, stored: Any) -> str:
        _ = self.language.gettext
        try:
            value = values.typed(field, stored)
        except UNDECODABLE:
            return str(stored)
        match value:
            case None | "":
                return _NO_VALUE
            case bool():
                return _("Yes") if value else _("No")
            case Decimal() if value.is_finite():
                return self.language.number(value, max(0, -int(value.as_tuple().exponent)))
            case datetime():
                return self.language.moment(value)
            case date():
                return self.language.day(value)
        return str(value)


def _unit_path(field: Property | None, value: object) -> str | None:
    return field.unit.path if field and field.unit and value is not None else None
