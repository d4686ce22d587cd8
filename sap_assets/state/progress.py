"""How far each step of a dataset has come. A step saves this together with the rows it covers.

An epoch is a version number for what may be served. It rises when a change may make stored rows
unfit to show: a narrower filter, a new mask, another SAP user. Reading reaches the new epoch with
its next complete read, and each later step copies the epoch of the step before once it has caught
up. Search refuses a dataset until its collection has reached the newest epoch.
"""

import secrets
import time
from typing import Any, ClassVar, Literal, NamedTuple, Self

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field, model_validator

from sap_assets.config.fingerprints import Fingerprints
from sap_assets.knowledge.typed_metadata import MetadataKey
from sap_assets.knowledge.value_types import ValueType
from sap_assets.sources.base import Cursor, FieldType, Unseen
from sap_assets.state import tables
from sap_assets.state.bulk import put_rows

_LOAD = sa.select(tables.progress.c.content).where(
    tables.progress.c.dataset == sa.bindparam("dataset"),
    tables.progress.c.step == sa.bindparam("step"),
)


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True, hide_input_in_errors=True)


class Progress(_Stored):
    step: ClassVar[str]

    # The last sequence that this step gave to a row of its own.
    head: int = 0
    # The epoch that all of this step's rows have reached. Zero before the first complete read.
    epoch: int = 0
    finished_at: float | None = None

    @classmethod
    def load(cls, db: sa.Connection, dataset: str) -> Self:
        content = db.scalar(_LOAD, {"dataset": dataset, "step": cls.step})
        return cls.model_validate_json(content) if content else cls()

    def save(self, db: sa.Connection, dataset: str) -> None:
        row = dataset, self.step, self.model_dump_json(by_alias=True)
        put_rows(db, tables.progress, ("dataset", "step", "content"), [row])

    def next_sequence(self) -> int:
        self.head += 1
        return self.head


class FullRead(_Stored):
    """A full read that has begun and not yet ended."""

    started_at: float
    last_id_before: int
    records_before: int
    rows: int = 0
    bookmark: str | None = Field(default=None, repr=False)


class Reading(Progress):
    step = "reading"

    fingerprints: Fingerprints | None = Field(default=None, alias="terms")
    # Digests of the SAP user's name and of the hash key, which only a reading process knows.
    user: str = ""
    hash_key: str = ""
    # The newest epoch. `epoch` catches up with it when a complete read ends.
    begun_epoch: int = 0
    # The newest epoch whose change also requires that the older rows be erased from disk.
    erasing_epoch: int = 0
    # The user's own change of filter explains the rows that the next complete read will lack.
    reselected: bool = False

    key_fields: tuple[str, ...] = ()
    paths: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)
    # Set when a read ends, so a field that is listed has been read for every record.
    types: dict[str, FieldType] = Field(default_factory=dict)

    delta_misses: tuple[Unseen, ...] = ()
    # The kinds of request that the system refuses or ignores, and when they were last tried.
    unsupported: tuple[str, ...] = ()
    probed_at: float | None = None
    # What SAP counts beyond our records: rows that are excluded, forgotten or set aside.
    rows_not_stored: int | None = None

    cursor: Cursor | None = Field(default=None, repr=False)
    full_read: FullRead | None = None
    compared_at: float | None = None
    last_mode: str | None = None
    held_deletions: int = 0
    read_empty: bool = False


class Following(Progress):
    """A step that follows its upstream's sequence, and starts over when its settings change."""

    # The last upstream sequence that has been processed, and under which settings.
    done: int = 0
    settings: str = ""

    def adopt(self, settings: str) -> None:
        """Start over if the settings differ from those of the stored rows."""
        if settings != self.settings:
            self.settings, self.done = settings, 0

    def is_behind(self, upstream: Progress, settings: str) -> bool:
        """Whether upstream has rows or an epoch that this step lacks, or the settings changed."""
        return (self.done, self.epoch, self.settings) != (upstream.head, upstream.epoch, settings)

    def finish(self, db: sa.Connection, dataset: str, upstream: Progress) -> None:
        """Save that this step has caught up. Load `upstream` before the step begins its work."""
        self.epoch, self.finished_at = upstream.epoch, time.time()
        self.save(db, dataset)


class Rendering(Following):
    step = "documents"

    # The metadata keys whose values are stored, in this form, for every document.
    keys: dict[str, MetadataKey] = Field(default_factory=dict)
    # Whether every document is split into views. Format 1 merged a record's scoped children.
    has_views: bool = False

    @property
    def ranged_keys(self) -> dict[str, ValueType]:
        """The keys that hold numbers or dates."""
        return {name: key.type for name, key in self.keys.items() if key.type.has_order}


class Chunking(Following):
    step = "chunks"

    # Marks export sequences, so that one from another database or a dropped dataset is refused.
    stamp: int = Field(default_factory=lambda: 1 + secrets.randbelow(2**19))
    # `Rendering.has_views`, once it holds for every chunk.
    has_views: bool = False


class Embedding(Following):
    """How far embedding has come. `settings` is the model."""

    step = "embeddings"

    dimensions: int = 0


StoreKind = Literal["embedded", "server"]


class StoreAddress(NamedTuple):
    """Which store holds a collection."""

    kind: StoreKind
    # A server's URL.
    location: str = ""


class Generation(_Stored):
    """One physical Qdrant collection. A dataset has two while a replacement is being built."""

    name: str
    alias: str
    store_kind: StoreKind
    location: str
    model: str
    dimensions: int
    # Format 1 did not record it, and had only the first.
    tokeniser_version: int = 1
    indexed_keys: tuple[str, ...]
    # The keys whose values its points also hold as numbers.
    ranged_keys: dict[str, ValueType] = Field(default_factory=dict)
    # The epoch that all chunks had reached before the first point was written.
    clean_since: int
    # The chunk sequences up to which every point is whole, and has at least its text.
    done: int = 0
    words_done: int = 0
    # Some points were written before their vector, and may still be without it.
    lacks_vectors: bool = False
    # No write has been cut short since, so each of those points needs its vector and nothing else.
    words_intact: bool = False

    @model_validator(mode="before")
    @classmethod
    def _add_missing_kind(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Format 1 recorded no kind, and marked the embedded store by an empty location."""
        return {"store_kind": "server" if stored.get("location") else "embedded"} | stored

    @property
    def store(self) -> StoreAddress:
        return StoreAddress(self.store_kind, self.location)

    @property
    def searchable_to(self) -> int:
        """The chunk sequence up to which a search by words finds everything."""
        return max(self.done, self.words_done)

    @property
    def is_embedded(self) -> bool:
        return self.store_kind == "embedded"


class Publishing(Progress):
    step = "collection"

    live: Generation | None = None
    building: Generation | None = None
    # Replaced, and still to be removed from the store.
    retired: list[Generation] = Field(default_factory=list)
    # The live collection differs from our record of it, or holds an erased record.
    rebuild_pending: bool = Field(default=False, alias="rebuild_owed")
    scrub_pending: bool = Field(default=False, alias="scrub_owed")
    # The record ID after which the next audit goes on.
    audited_to: int = 0
    # `Rendering.has_views`, once it holds for every point of the live collection.
    has_views: bool = False


# The step that publishes text ahead of its vectors, under the lock and progress of `Publishing`.
KEYWORDS = "keywords"

# In order. Each step has a lock of this name.
STEPS = tuple(kind.step for kind in (Reading, Rendering, Chunking, Embedding, Publishing))


def part_step(part: int) -> str:
    """The name under which one worker's share of the embedding is locked and counted."""
    return f"{Embedding.step}.{part}"


def datasets_with_records(db: sa.Connection) -> set[str]:
    """Every dataset that a read has begun for, also if it is no longer configured."""
    rows = tables.progress
    return set(db.scalars(sa.select(rows.c.dataset).where(rows.c.step == Reading.step)))
