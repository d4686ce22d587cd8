"""A record as labelled facts: the lines of its text, then the metadata and key that they lack."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sap_assets.index.catalog import DatasetInfo
from sap_assets.index.tabular import Cited
from sap_assets.knowledge.fields import as_text
from sap_assets.knowledge.value_types import parse_number
from sap_assets.server.pages.columns import Column, readable
from sap_assets.server.pages.marking import Piece, mark, shorten

# A child's row has several labels, and stays one line.
_CHILD_ROW = re.compile(r"[^:;]{1,40}: .*; [^:;]{1,40}: ")
_LABELLED = re.compile(r"([^:;]{1,40}): (.+)")
_FACTS_IN_A_HIT = 6
_SHORT_FACT = 30
_CHARACTERS_IN_A_FACT = 170


@dataclass(frozen=True)
class Fact:
    label: str
    # As SAP has it, which is what search matches.
    stored: str
    shown: str
    # The metadata key, if the fact is one.
    key: str | None = None


def facts_of(record: Cited, dataset: DatasetInfo | None, columns: Sequence[Column]) -> list[Fact]:
    facts = [_fact_in(line) for line in record.text.splitlines() if line.strip()]
    for column in columns:
        if values := column.values_in(record.metadata):
            shown = ", ".join(column.shown_in(record.metadata))
            _merge(facts, Fact(column.label, ", ".join(values), shown, column.key))
    labels = dataset.key_fields if dataset else {}
    for field, value in record.citation.key.items():
        if text := as_text(value):
            _merge(facts, Fact(readable(labels.get(field, field)), text, text))
    return _with_units_attached(facts, columns)


def with_paragraphs(facts: Sequence[Fact]) -> list[Fact]:
    """Join the lines of a long text to the fact that they continue."""
    joined: list[Fact] = []
    for fact in facts:
        if fact.label or not joined or joined[-1].key or _CHILD_ROW.match(fact.stored):
            joined.append(fact)
        else:
            joined[-1] = replace(joined[-1], shown=f"{joined[-1].shown}\n{fact.shown}")
    return joined


def summary(
    facts: Sequence[Fact], title: str, query_words: Sequence[str]
) -> list[tuple[str, list[Piece]]]:
    """A few labels and values for a hit: first choice for those that hold a word of the query."""
    new = [fact for fact in facts if f" {fact.stored} " not in f" {title} "]
    # Short facts share a line, so they go first.
    new.sort(key=lambda fact: len(fact.shown) > _SHORT_FACT)
    marked = [(fact.label, _marked(fact, query_words)) for fact in new]
    places = sorted(range(len(marked)), key=lambda n: not any(p.is_marked for p in marked[n][1]))
    chosen = (marked[place] for place in sorted(places[:_FACTS_IN_A_HIT]))
    return [(label, shorten(pieces, _CHARACTERS_IN_A_FACT)) for label, pieces in chosen]


def _marked(fact: Fact, query_words: Sequence[str]) -> list[Piece]:
    pieces = mark(fact.stored, query_words)
    if fact.shown == fact.stored:
        return pieces
    return [Piece(fact.shown, any(piece.is_marked for piece in pieces))]


def _fact_in(line: str) -> Fact:
    if not _CHILD_ROW.match(line) and (match := _LABELLED.fullmatch(line)):
        return Fact(match[1], match[2], match[2])
    return Fact("", line, line)


def _merge(facts: list[Fact], new: Fact) -> None:
    """Add a fact, in the place of a line that says the same."""
    for place, fact in enumerate(facts):
        number = parse_number(fact.stored)
        is_same_number = number is not None and number == parse_number(new.stored)
        if readable(fact.label) == new.label and (fact.stored == new.stored or is_same_number):
            facts[place] = new if new.key else replace(fact, label=new.label)
            return
    facts.append(new)


def _with_units_attached(facts: list[Fact], columns: Sequence[Column]) -> list[Fact]:
    """Write a single number with its currency or unit, which then needs no line of its own."""
    units = {column.key: column.info.unit for column in columns}
    single = {fact.key: fact for fact in facts if fact.key and ", " not in fact.stored}
    joined, used = [], set()
    for fact in facts:
        if fact.key in single and (unit := single.get(units[fact.key] or "")):
            used.add(unit.key)
            stored, shown = f"{fact.stored} {unit.stored}", f"{fact.shown}\xa0{unit.shown}"
            fact = replace(fact, stored=stored, shown=shown)
        joined.append(fact)
    return [fact for fact in joined if fact.key not in used]
