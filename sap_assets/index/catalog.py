"""Describe the datasets that a caller can ask: their keys, types, values and freshness."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from sap_assets.access.permitted import Access
from sap_assets.config import Dataset
from sap_assets.config.recipes import MetadataField
from sap_assets.errors import BadRequest, ConfigError, SapAssetsError
from sap_assets.index.common_values import CommonValue, CommonValues
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.record_query import Selection, select_records
from sap_assets.index.requests import Request
from sap_assets.index.results import skip_reasons
from sap_assets.index.selection import select_datasets
from sap_assets.knowledge.typed_metadata import MetadataKey
from sap_assets.state.clock import seconds_since
from sap_assets.state.erasures import Erasure
from sap_assets.state.progress import Publishing, Reading
from sap_assets.state.tables import metadata_values
from sap_assets.stores.filter_sql import in_view, text_of

MAX_COMMON_VALUES = 100


@dataclass(frozen=True)
class KeyInfo:
    """A metadata key, which `where`, `order_by`, `by` and `sum` can name."""

    key: str
    """The key's name."""
    label: str
    """Its label for people."""
    type: str
    """`"text"`, `"boolean"`, `"number"`, `"timestamp"`, `"date"`, `"month"` or `"year"`."""
    scope: bool
    """Whether it decides who may see a record."""
    unit: str | None
    """The name under which sums show this number's currency or unit."""
    refers_to: str | None
    """The dataset whose key it holds."""
    common_values: Sequence[CommonValue] = ()
    """Its most frequent values, if they were asked for. Empty for numbers and dates."""
    more_values: bool = False
    """Whether the caller's records have other values than these."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"common_values": [v._asdict() for v in self.common_values]}


@dataclass(frozen=True)
class DatasetInfo:
    """What a dataset holds, and how fresh it is."""

    name: str
    """The dataset's name."""
    description: str
    """What its records are."""
    entity_set: str
    """The entity set in SAP."""
    key_fields: Mapping[str, str]
    """The fields of a record's key, each with its label."""
    metadata: Sequence[KeyInfo]
    """Its metadata keys."""
    read_at: datetime | None
    """When SAP was read by the last sync that reached search. None before one has."""
    stale: bool
    """Whether that is longer ago than `stale_after`."""

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "entity_set": self.entity_set,
            "key_fields": dict(self.key_fields),
            "metadata": [key.to_json() for key in self.metadata],
            "read_at": self.read_at and self.read_at.isoformat(timespec="seconds"),
            "stale": self.stale,
        }


@dataclass(frozen=True)
class Catalog:
    """The datasets that a caller can ask. Iterate over it to get each."""

    datasets: list[DatasetInfo]
    """A description of each dataset."""
    errors: dict[str, SapAssetsError]
    """The error for each dataset that was left out."""

    def __iter__(self) -> Iterator[DatasetInfo]:
        return iter(self.datasets)

    @property
    def skipped(self) -> dict[str, str]:
        """The datasets that were left out, each with the reason."""
        return skip_reasons(self.errors)

    def to_json(self) -> dict[str, Any]:
        return {"datasets": [each.to_json() for each in self], "skipped": self.skipped}


def describe_datasets(request: Request, names: str | Sequence[str] | None, values: int) -> Catalog:
    """Describe the named datasets, or all, with up to `values` common values for each key."""
    if not isinstance(values, int) or not 0 <= values <= MAX_COMMON_VALUES:
        raise BadRequest(f"common_values must be a whole number from 0 to {MAX_COMMON_VALUES}.")
    settings, described = request.settings, []
    broken = settings.broken if names is None else {}
    errors: dict[str, SapAssetsError] = {name: ConfigError(why) for name, why in broken.items()}
    every = select_datasets(settings, None)
    for dataset in select_datasets(settings, names):
        try:
            access = request.caller.access(settings, [dataset], every)
            if refusal := access.errors().get(dataset.name):
                raise refusal
            described.append(_describe(request.index, access, dataset, values))
        except BadRequest:
            raise
        except SapAssetsError as error:
            errors[dataset.name] = error
    return Catalog(described, errors)


def _describe(index: OpenIndex, access: Access, dataset: Dataset, values: int) -> DatasetInfo:
    with select_records(index, access, dataset.name) as selection:
        reading = Reading.load(selection.db, dataset.name)
        published_at = Publishing.load(selection.db, dataset.name).finished_at
        usable = _usable_keys(selection)
        texts = tuple(entry.key for entry, stored in usable if not stored.type.has_order)
        common = _common_values(index, selection, reading, texts) if values else {}
    labels = reading.labels | {f.source: f.label for f in dataset.recipe.fields if f.label}
    read_at = min(reading.finished_at or 0, published_at or 0)
    # A first load is searched by its words before it is published whole.
    age = seconds_since(read_at or reading.finished_at or 0)
    return DatasetInfo(
        name=dataset.name,
        description=dataset.settings.description or f"Records of {dataset.entity_set} in SAP.",
        entity_set=dataset.entity_set,
        key_fields={field: labels.get(field, field) for field in reading.key_fields},
        metadata=[_key_info(e, s, labels, common.get(e.key, ()), values) for e, s in usable],
        read_at=datetime.fromtimestamp(read_at, UTC) if read_at else None,
        stale=age > dataset.stale_after.total_seconds(),
    )


def _usable_keys(selection: Selection) -> list[tuple[MetadataField, MetadataKey]]:
    """The keys that a call may name now: neither waiting for a sync nor absent from the service."""
    dataset, stored = selection.keys.dataset, selection.keys.stored
    return [
        (entry, key)
        for entry in dataset.recipe.metadata
        if (key := stored.get(entry.key)) and key.fits(dataset, entry) and key.type.kind != "absent"
    ]


def _key_info(
    entry: MetadataField,
    stored: MetadataKey,
    labels: Mapping[str, str],
    common: Sequence[CommonValue],
    limit: int,
) -> KeyInfo:
    kind = stored.type.kind
    return KeyInfo(
        key=entry.key,
        label=labels.get(entry.source, entry.key),
        type="text" if kind in ("digits", "unknown") else kind,
        scope=entry.scope,
        unit=stored.unit,
        refers_to=entry.refers_to,
        common_values=common[:limit],
        more_values=len(common) > limit,
    )


def _common_values(
    index: OpenIndex, selection: Selection, reading: Reading, keys: tuple[str, ...]
) -> CommonValues:
    """Cached by the condition of access, not by user, so a change of grants applies at once."""
    name, rendering = selection.keys.dataset.name, selection.rendering
    erased = Erasure.load(selection.db, name).version
    version = reading.head, rendering, erased, selection.left_out
    return index.common_values.get(
        (name, selection.condition, keys),
        version,
        lambda: {key: _count_values(selection, key) for key in keys},
    )


def _count_values(selection: Selection, key: str) -> tuple[CommonValue, ...]:
    """The key's most frequent values, with one more than is ever shown."""
    views, row = selection.views().subquery(), metadata_values
    value, records = text_of(row), sa.func.count(views.c.record_id.distinct())
    query = sa.select(value, records).select_from(views.join(row, in_view(row, views, key)))
    query = query.where(value.is_not(None)).group_by(value).order_by(records.desc(), value)
    return tuple(CommonValue(*r) for r in selection.db.execute(query.limit(MAX_COMMON_VALUES + 1)))
