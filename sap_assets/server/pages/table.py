"""Records as the rows of a table, and their exact totals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from sap_assets.errors import BadRequest
from sap_assets.index.catalog import DatasetInfo
from sap_assets.index.results import Record
from sap_assets.index.urls import record_path
from sap_assets.knowledge.fields import as_text
from sap_assets.server.caller import Caller
from sap_assets.server.language import Language
from sap_assets.server.pages.columns import Column, readable
from sap_assets.server.pages.query import Query

PAGE_SIZE = 25


class Row(NamedTuple):
    path: str
    # The title and the key's fields. The first links to the record.
    names: list[str]
    cells: list[str]


@dataclass(frozen=True)
class RecordTable:
    name_labels: list[str]
    columns: Sequence[Column]
    rows: list[Row]

    @classmethod
    def of(
        cls,
        records: Sequence[Record],
        dataset: DatasetInfo,
        columns: Sequence[Column],
        language: Language,
    ) -> Self:
        """Lay out the records, without titles if they only repeat the other cells."""
        rows = [
            Row(
                record_path(record.citation),
                [record.title, *(as_text(record.citation.key[f]) for f in dataset.key_fields)],
                ["\n".join(column.shown_in(record.metadata)) for column in columns],
            )
            for record in records
        ]
        labels = [language.gettext("Title"), *map(readable, dataset.key_fields.values())]
        if all(map(_title_adds_nothing, rows)):
            return cls(labels[1:], columns, [row._replace(names=row.names[1:]) for row in rows])
        return cls(labels, columns, rows)


def _title_adds_nothing(row: Row) -> bool:
    title, first_key, *rest = *row.names, *row.cells
    return bool(first_key) and {*title.split()} <= {*" ".join([first_key, *rest]).split()}


class Total(NamedTuple):
    label: str
    # Each sum with its currency or unit. None if there is no exact sum.
    sums: list[tuple[str, str]] | None


def totals_of(caller: Caller, query: Query, columns: Sequence[Column]) -> list[Total]:
    """Add up each number over all matching records, apart for each currency or unit."""
    totals = (Total(c.label, _sums(caller, query, c)) for c in columns if c.is_number)
    return [total for total in totals if total.sums != []]


def _sums(caller: Caller, query: Query, column: Column) -> list[tuple[str, str]] | None:
    try:
        counts = caller.count(query.dataset, where=query.where(), sum=column.key)
    except BadRequest:
        return None
    sums = []
    for group in counts.groups:
        if group.sum is not None:
            unit = group.by.get(column.info.unit or "")
            none = column.language.gettext("without unit") if group.by else ""
            sums.append((column.show(format(group.sum, "f"), unit), unit or none))
    return sums
