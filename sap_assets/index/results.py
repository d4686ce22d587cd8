"""What `search`, `list`, `count` and `get` return, as objects, as JSON and as tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, Self

from sap_assets.config import Recipe
from sap_assets.errors import SapAssetsError, SyncDue
from sap_assets.index.counting import Totals
from sap_assets.index.hits import Citation, Hit
from sap_assets.index.tabular import Layout, Table
from sap_assets.index.urls import record_url

if TYPE_CHECKING:
    import pandas as pd


class Hits(list[Hit]):
    """A list of hits, best first. `errors` has the error for each dataset that was left out.

    `meaning_pending` names the datasets in which some records are found only by their words so far.
    """

    def __init__(
        self,
        hits: Iterable[Hit] = (),
        errors: Mapping[str, SapAssetsError] | None = None,
        meaning_pending: Iterable[str] = (),
    ) -> None:
        super().__init__(hits)
        self.errors = dict(errors or {})
        self.meaning_pending = list(meaning_pending)

    def with_errors(self, errors: Mapping[str, SapAssetsError]) -> "Hits":
        return Hits(self, errors, self.meaning_pending)

    @property
    def skipped(self) -> dict[str, str]:
        """The datasets that were not searched, each with the reason."""
        return skip_reasons(self.errors)

    def to_json(self) -> dict[str, Any]:
        hits = [hit.to_json() for hit in self]
        return {"hits": hits, "skipped": self.skipped, "meaning_pending": self.meaning_pending}

    def to_frame(self) -> "pd.DataFrame":
        """One row per hit. Metadata stays text, since datasets may differ in its types."""
        table = Layout.covering(self).table(self)
        table = table.with_first("dataset", [hit.citation.dataset for hit in self])
        return table.with_first("score", [hit.score for hit in self]).to_frame()


@dataclass(frozen=True)
class Record:
    """One SAP record, with its whole text."""

    title: str
    """The record's title."""
    text: str
    """A `Label: value` line for each of the recipe's fields that has a value."""
    metadata: dict[str, str | list[str]]
    """The recipe's metadata values, as text."""
    citation: Citation
    """Which record in SAP this is."""
    url: str | None
    """Where the record opens in SAP, if its recipe has a `link`."""
    document_id: str
    """The record's ID, as in exports and the access log."""

    @classmethod
    def from_document(cls, document: Mapping[str, Any], recipe: Recipe) -> Self:
        cited = document["citation"]
        citation = Citation(cited["dataset"], cited["entity_set"], cited["key"], cited["etag"])
        url = record_url(recipe, citation.key)
        return cls(
            document["title"],
            document["text"],
            document["metadata"],
            citation,
            url,
            document["document_id"],
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Page:
    """One page of the records that match."""

    total: int
    """How many records match, on all pages together."""
    records: list[Record]
    """This page's records."""
    next: str | None
    """Pass this as `after` to get the next page. It is None on the last."""
    layout: Layout = field(repr=False)
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The dataset with the reason, if the user gets nothing of it whatever they ask."""

    def to_json(self) -> dict[str, Any]:
        records = [record.to_json() for record in self.records]
        return {"total": self.total, "records": records, "next": self.next} | _if_any(self.skipped)

    def to_table(self) -> Table:
        return self.layout.table(self.records)

    def to_frame(self) -> "pd.DataFrame":
        """One row per record. Numbers are `Decimal`, so that sums stay exact."""
        return self.to_table().to_frame()


@dataclass(frozen=True)
class Group:
    """The records of a count that share the same values."""

    by: dict[str, str | None]
    """Each key that was grouped by, with its value, or None for no value."""
    count: int
    """How many records the group has."""
    sum: Decimal | None
    """Their exact sum, or None if there was no number to add."""

    def to_json(self) -> dict[str, Any]:
        # As text, since a JSON number may lose digits in its reader.
        exact = None if self.sum is None else format(self.sum, "f")
        return {"by": self.by, "count": self.count, "sum": exact}


@dataclass(frozen=True)
class Counts:
    """The number of records that match, and their groups."""

    total: int
    """How many records match. One that is in several groups counts once."""
    groups: list[Group]
    """The largest group comes first, or the earliest if the first key is a period."""
    by: tuple[str, ...] = ()
    """The keys that were asked for as `by`."""
    summed: str | None = None
    """The key that was asked for as `sum`."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The dataset with the reason, if the user gets nothing of it whatever they ask."""

    @classmethod
    def of(cls, totals: Totals, by: str | Sequence[str], summed: str | None) -> Self:
        """Periods, such as date:month, are put in the order of time. Other groups go by size."""
        groups = [Group(group.by, group.count, group.sum) for group in totals.groups]
        if groups and ":" in (first := next(iter(groups[0].by), "")):
            groups.sort(key=lambda group: (group.by[first] is None, group.by[first] or ""))
        return cls(totals.total, groups, (by,) if isinstance(by, str) else tuple(by or ()), summed)

    def to_json(self) -> dict[str, Any]:
        groups = [group.to_json() for group in self.groups]
        return {"total": self.total, "groups": groups} | _if_any(self.skipped)

    def to_table(self) -> Table:
        if not (self.by or self.summed):
            return Table(["count"], [[self.total]])
        columns = [*(self.groups[0].by if self.groups else self.by), "count", "sum"]
        rows: list[list[object]] = [[*g.by.values(), g.count, g.sum] for g in self.groups]
        table = Table(columns, rows)
        return table if self.summed else table.without_last()

    def to_frame(self) -> "pd.DataFrame":
        """One row per group, or one with the total. Sums are `Decimal`."""
        return self.to_table().to_frame()


@dataclass(frozen=True)
class Related:
    """The records that one `refers_to` setting links to a record."""

    dataset: str
    """The dataset that they are in."""
    key: str
    """The metadata key that makes the link."""
    direction: Literal["incoming", "outgoing"]
    """`"incoming"` if they refer to the record, and `"outgoing"` if it refers to them."""
    total: int
    """How many there are."""
    records: list[Record]
    """The first of them, up to `limit`."""
    layout: Layout = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        link = {"dataset": self.dataset, "key": self.key, "direction": self.direction}
        return link | {"total": self.total, "records": [r.to_json() for r in self.records]}

    def to_table(self) -> Table:
        return self.layout.table(self.records)

    def to_frame(self) -> "pd.DataFrame":
        """One row per record."""
        return self.to_table().to_frame()


@dataclass(frozen=True)
class RecordDetails:
    """A record and its related records."""

    record: Record
    """The record that was asked for."""
    related: list[Related]
    """An entry for each link to records that the caller may see."""
    errors: dict[str, SapAssetsError]
    """The error for each dataset that was left out."""

    @property
    def skipped(self) -> dict[str, str]:
        """The datasets in which related records were not looked for, each with the reason."""
        return skip_reasons(self.errors)

    def to_json(self) -> dict[str, Any]:
        related = [each.to_json() for each in self.related]
        return {"record": self.record.to_json(), "related": related, "skipped": self.skipped}

    def to_table(self) -> Table:
        records = [self.record, *(record for each in self.related for record in each.records)]
        table = Layout.covering(records).table(records)
        return table.with_first("dataset", [record.citation.dataset for record in records])

    def to_frame(self) -> "pd.DataFrame":
        """One row for the record, then one for each related record."""
        return self.to_table().to_frame()


def _if_any(skipped: Mapping[str, str]) -> dict[str, Any]:
    return {"skipped": dict(skipped)} if skipped else {}


def skip_reasons(errors: Mapping[str, SapAssetsError]) -> dict[str, str]:
    """Each error as words that follow its dataset's name. A sync is not the caller's to run."""
    reasons = {}
    for name, error in errors.items():
        text = str(error).removeprefix(f"{name}: ").removeprefix(f"{name} ")
        reasons[name] = text.partition(". ")[0] if isinstance(error, SyncDue) else text
    return reasons
