"""A request to forget a record, what was found of the record, and how requests are refused."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sap_assets.config import Project
from sap_assets.errors import SapAssetsError
from sap_assets.operations.typed_keys import (
    TypedKey,
)
from sap_assets.sources.base import Key
from sap_assets.state.erasures import RAP
from sap_assets.state.keep_out_entries import Entry
from sap_assets.state.origins import origins_in, origins_of, recorded_origins

_PROBLEMS_SHOWN = 20


class Request(NamedTuple):
    # Or "rap", for the entity set of [rap].
    dataset: str
    key: TypedKey
    # The file and line that it came from, if any.
    where: str = ""
    # Other spellings of the key belong to other records.
    exact: bool = False
    # The key, in other fields, by which this record was forgotten before.
    same_as: TypedKey | None = None


@dataclass
class Finding:
    """What we know of one record."""

    request: Request
    origins: tuple[str, ...]
    key: Key
    is_known: bool = False
    # Another record's key differs from this one only in case or padding.
    has_lookalike: bool = False
    # Keep-out entries that list this record by other key fields.
    other_keys: list[Entry] = field(default_factory=list)
    # The IDs of the records that would go, for each dataset on the entity set.
    records: dict[str, list[int]] = field(default_factory=dict)
    titles: list[str] = field(default_factory=list)
    # Unmasked, to find proposals by. Never shown.
    names: list[str] = field(default_factory=list)
    # Datasets that keep a record whose key differs only in case or padding.
    lookalikes: list[str] = field(default_factory=list)
    # Datasets on other entity sets of the system that have a record with this very key.
    namesakes: list[str] = field(default_factory=list)
    # Where a copy may be left, each with the next step.
    unreached: list[str] = field(default_factory=list)
    proposals: list[str] = field(default_factory=list)
    referring_proposals: list[str] = field(default_factory=list)


def origins_named(project: Project, name: str, *, to_record: bool = False) -> tuple[str, ...]:
    """The origins that apply to a dataset or to "rap", or those to list its records under."""
    if name == RAP and project.rap:
        return origins_in(project, project.rap.system, project.rap.entity_set)
    return (recorded_origins if to_record else origins_of)(project.dataset(name))


def raise_problems(problems: Sequence[SapAssetsError]) -> None:
    """Raise one error that lists the problems, if there are any."""
    if problems:
        lines = [str(problem) for problem in problems[:_PROBLEMS_SHOWN]]
        if more := len(problems) - len(lines):
            lines.append(f"And {more:,} more.")
        worst = max(problems, key=lambda problem: problem.exit_status)
        raise type(worst)("\n".join([*lines, "Nothing was erased or recorded."]))
