"""What a search returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Citation:
    """The SAP record that a hit came from."""

    dataset: str
    """The dataset's name."""
    entity_set: str
    """The entity set in SAP."""
    key: dict[str, Any]
    """The key fields with their values, after any transform."""
    etag: str | None = None
    """The record's version in SAP, if SAP sent one and the recipe has no transform."""

    def __str__(self) -> str:
        key = ", ".join(f"{name}={value}" for name, value in self.key.items())
        return f"{self.dataset}: {self.entity_set}({key})"


@dataclass(frozen=True)
class Hit:
    """A record that a search found, with its best chunk."""

    score: float
    """1 for a match on the key, and otherwise lower. It only orders the hits of one search."""
    title: str
    """The record's title."""
    text: str
    """The chunk that matched best."""
    document_id: str
    """The record's ID, as in exports and the access log."""
    chunk_id: str
    """The chunk's ID."""
    metadata: dict[str, str | list[str]]
    """The recipe's metadata values, as text."""
    citation: Citation
    """Which record in SAP this is."""
    missing_words: list[str] = field(default_factory=list)
    """The query's words that the record has in no form, in lower case. Filler words are not
    listed.
    """
    url: str | None = None
    """Where the record opens in SAP, if its recipe has a `link`."""

    @classmethod
    def from_payload(cls, payload: Mapping[str, Any], score: float) -> Self:
        cited = payload["citation"]
        return cls(
            score=score,
            title=payload["title"],
            text=payload["text"],
            document_id=payload["document_id"],
            chunk_id=payload["chunk_id"],
            metadata=payload["metadata"],
            citation=Citation(cited["dataset"], cited["entity_set"], cited["key"], cited["etag"]),
        )

    def to_json(self) -> dict[str, Any]:
        """The hit as `sap-assets search --json` shows it, ready for `json.dumps`."""
        return asdict(self)
