"""The schema of the API's answers, which are the `to_json()` of the Searcher's results."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

_Skipped = Annotated[
    dict[str, str], Field(description="The datasets that were left out, each with the reason.")
]


class _Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class Error(_Answer):
    error: str
    """A fixed word for the kind of error, such as `not_found` or `sync_due`."""
    message: str
    """The cause and the next step, for people."""


class Citation(_Answer):
    dataset: str
    """The dataset's name."""
    entity_set: str
    """The entity set or table in SAP."""
    key: dict[str, Any]
    """The record's key fields and their values. /api/get takes it as it is."""
    etag: str | None
    """The record's version in SAP, if the service has one."""


class Record(_Answer):
    title: str
    """The values of the recipe's title fields."""
    text: str
    """The record's text. In a hit, the part of it that matched best."""
    metadata: dict[str, str | list[str]]
    """The values that can be filtered by. Numbers are text, so that they stay exact."""
    citation: Citation
    """Where the record is in SAP."""
    url: str | None
    """Where the record opens in SAP, if its recipe has a link."""
    document_id: str
    """An ID that stays the same for as long as the record's key does."""


class Hit(Record):
    score: float
    """1 for a match on the key, and otherwise lower."""
    chunk_id: str
    """The ID of the part that `text` holds."""
    missing_words: list[str]
    """The query's telling words that the record holds in no form."""


class Hits(_Answer):
    hits: list[Hit]
    """The best records, best first."""
    skipped: _Skipped
    meaning_pending: list[str] = Field(default_factory=list)
    """The datasets in which some records are found only by their words so far."""


class Page(_Answer):
    total: int
    """How many records meet `where`, on all pages."""
    records: list[Record]
    """The records of this page."""
    next: str | None
    """Pass it as `after` to get the following page. It is null on the last."""


class Group(_Answer):
    by: dict[str, str | None]
    """The values that the group's records share. null stands for no value."""
    count: int
    """The number of its records."""
    sum: str | None
    """The exact sum as text, or null if there is nothing to add."""


class Counts(_Answer):
    total: int
    """How many records meet `where`."""
    groups: list[Group]
    """Periods are in the order of time. Other groups go by size."""


class Related(_Answer):
    dataset: str
    """The dataset of the related records."""
    key: str
    """The metadata key that links them."""
    direction: Literal["incoming", "outgoing"]
    """`incoming` records refer to the one that was asked for. It refers to `outgoing` ones."""
    total: int
    """How many there are."""
    records: list[Record]
    """The first of them, up to `limit`."""


class RecordDetails(_Answer):
    record: Record
    """The record, with its whole text."""
    related: list[Related]
    """The records that it refers to, and those that refer to it."""
    skipped: _Skipped


class CommonValue(_Answer):
    value: str
    """The value, as `where` takes it."""
    records: int
    """How many of the caller's records have it."""


class KeyInfo(_Answer):
    key: str
    """The name that `where`, `order_by`, `by` and `sum` take."""
    label: str
    """Its name for people."""
    type: Literal["text", "boolean", "number", "timestamp", "date", "month", "year"]
    """How its values are compared."""
    scope: bool
    """Whether it decides who may see a record."""
    unit: str | None
    """The key that holds this number's currency or unit."""
    refers_to: str | None
    """The dataset whose records its values name."""
    common_values: list[CommonValue]
    """The most frequent values among the caller's records. Empty for numbers and dates."""
    more_values: bool
    """Whether the caller's records have other values too."""


class DatasetInfo(_Answer):
    name: str
    """The name that the other calls take as `dataset`."""
    description: str
    """What the dataset holds."""
    entity_set: str
    """The entity set or table in SAP."""
    key_fields: dict[str, str]
    """The fields of a record's key, each with its label."""
    metadata: list[KeyInfo]
    """The keys to filter, sort and group by."""
    read_at: datetime | None
    """When SAP was last read."""
    stale: bool
    """Whether that is longer ago than the dataset's `stale_after`."""


class Catalog(_Answer):
    datasets: list[DatasetInfo]
    """The datasets that the caller can ask."""
    skipped: _Skipped


class Health(_Answer):
    status: Literal["ok"]
    """Always `ok`."""
