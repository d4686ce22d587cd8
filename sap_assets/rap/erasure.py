"""Blanks forgotten records in proposals and in the audit trail, which still verifies afterwards."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sap_assets.config import Project
from sap_assets.errors import SapAssetsError
from sap_assets.rap import audit, proposals
from sap_assets.rap.forgotten import Forgotten, texts_in, title_entries, words
from sap_assets.rap.proposals import Proposal
from sap_assets.rap.settling import CALL_LOCK
from sap_assets.state import rap_tables
from sap_assets.state.database import State
from sap_assets.state.keep_out import KeepOut

# Held for a whole run of the agent.
PROPOSE_LOCK = "rap_propose"
# The events and details in which a record, SAP or a model may be quoted.
_QUOTING_EVENTS = ("left", "tool_called", "brain_said", "run_failed", "not_checked")
_QUOTING_DETAILS = ("key", "reason", "note", "arguments", "result")


class MatchingProposals(NamedTuple):
    # Proposals that forgetting the record blanks.
    erased: list[str]
    # Proposals that stay, though one of their facts equals the record's key.
    referring: list[str]
    # Proposals that stay, though one of their facts equals a one-word name of the record.
    sharing_a_word: list[str]


def find_proposals(
    project: Project,
    state: State,
    origins: Collection[str],
    keys: Sequence[Mapping[str, object]],
    names: Sequence[str],
) -> MatchingProposals:
    """The proposals that hold a record, given its spellings of one key. Changes nothing."""
    trial = KeepOut(set())
    own = [entry for key in keys for entry in trial.entries_to_add(origins, key)]
    titles = [entry for name in names for entry in title_entries(trial, name, own)]
    forgotten = Forgotten(project, KeepOut({*own, *titles}))
    with audit.reading(state) as db:
        erased = [proposal.id for proposal in _proposals_to_blank(db, forgotten)]
        others = [proposal for proposal in proposals.load(db) if proposal.id not in erased]
    referring = [
        proposal.id
        for proposal in others
        if proposal.request and any(_has_values(proposal.request.facts, key) for key in keys)
    ]
    single = [name for name in names if len(words(name)) == 1 and not words(name)[0].isdigit()]
    sharing = [
        proposal.id
        for proposal in others
        if proposal.request and any(_has_values(proposal.request.facts, {"": w}) for w in single)
    ]
    return MatchingProposals(erased, referring, sharing)


def erase_forgotten(project: Project, state: State) -> int:
    """Blanks all that holds a forgotten record. Returns how many proposals and entries did."""
    # A run that is under way could write the record again.
    with state.lock(PROPOSE_LOCK):
        forgotten = Forgotten.load(project, state)
        count = erase_proposals(state, forgotten)
        with audit.writing(state) as db:
            if due := _entries_about(list(audit.entries(db)), forgotten):
                _require_update(db)
                audit.erase(db, due)
    return count + len(due)


def erase_proposals(state: State, forgotten: Forgotten) -> int:
    """Blanks proposals alone, which needs no UPDATE on the trail. Call it before showing any."""
    with audit.reading(state) as db:
        if not _proposals_to_blank(db, forgotten):
            return 0
    # A call that is under way must be able to record its outcome.
    with state.lock(CALL_LOCK), audit.writing(state) as db:
        for proposal in (covered := _proposals_to_blank(db, forgotten)):
            proposals.erase(db, proposal)
    return len(covered)


def without_forgotten(entries: Sequence[audit.Entry], forgotten: Forgotten) -> list[audit.Entry]:
    """The whole trail for display, as it will be once any erasure that is due has been done."""
    due = {entry.sequence for entry in _entries_about(entries, forgotten)}
    return [entry.blanked() if entry.sequence in due else entry for entry in entries]


def _proposals_to_blank(db: sa.Connection, forgotten: Forgotten) -> list[Proposal]:
    # From the stored text, so that a proposal that was edited is erased too.
    table, numbers = rap_tables.proposals, set()
    for number, content in db.execute(sa.select(table.c.number, table.c.content)):
        stored = audit.parse(content)
        key = stored["key"] if isinstance(stored.get("key"), dict) else {}
        quoting = [stored.get(part) for part in proposals.QUOTING_PARTS]
        place, entity_set = str(stored.get("place")), str(stored.get("entity_set"))
        if forgotten.covers(place, entity_set, key, quoting if stored else content):
            numbers.add(number)
    return [p for p in proposals.load(db) if p.number in numbers] if numbers else []


def _entries_about(entries: Sequence[audit.Entry], forgotten: Forgotten) -> list[audit.Entry]:
    erased = {entry.proposal for entry in entries if entry.event == proposals.ERASED_EVENT}
    stored = [(entry, audit.parse(entry.content)) for entry in entries]
    keys, runs = _forgotten_keys(stored, erased, forgotten)
    due = []
    for entry, details in stored:
        if details.get("erased") or entry.event == proposals.ERASED_EVENT:
            continue
        quoting = [details.get(name) for name in _QUOTING_DETAILS]
        note = details.get(proposals.APPROVER_NOTE)
        # An approver may write about any record, whatever the proposal.
        is_in_note = note and (forgotten.is_named_in(note) or _holds_a_key(str(note), keys))
        if (
            is_in_note
            or entry.proposal in erased
            or (
                entry.event in _QUOTING_EVENTS
                and (
                    # A model may describe a record in any words.
                    (entry.event == "brain_said" and str(details.get("run")) in runs)
                    or _quotes_a_key(details, keys)
                    or forgotten.is_named_in(quoting)
                )
            )
        ):
            due.append(entry)
    return due


def _forgotten_keys(
    stored: Iterable[tuple[audit.Entry, dict[str, Any]]],
    erased: Collection[int | None],
    forgotten: Forgotten,
) -> tuple[list[dict[str, Any]], set[str]]:
    """The keys of the forgotten records in the trail, and the runs that read those records."""
    keyed, keys, contract = [], [], dict[str, str]()
    for entry, details in stored:
        if entry.event == "contract":
            contract = entry.details.get("terms", contract)
        elif isinstance(key := details.get("key"), dict) and key:
            keyed.append((key, str(details.get("run"))))
            place, entity_set = (
                contract.get("system and service", ""),
                contract.get("entity set", ""),
            )
            if key not in keys and (
                entry.proposal in erased
                or forgotten.covers(place, entity_set, key, details.get("reason"))
            ):
                keys.append(key)
    return keys, {run for key, run in keyed if key in keys}


def _quotes_a_key(details: Mapping[str, Any], keys: Sequence[Mapping[str, Any]]) -> bool:
    if "key" in details:
        return details["key"] in keys
    return _holds_a_key(str(details.get("arguments", "")), keys)


def _holds_a_key(text: str, keys: Sequence[Mapping[str, Any]]) -> bool:
    text = f" {' '.join(words(text))} " if keys else ""
    return any(all(f" {' '.join(words(v))} " in text for v in texts_in(key)) for key in keys)


def _has_values(facts: Mapping[str, Any], key: Mapping[str, object]) -> bool:
    held = [words(text) for text in texts_in(dict(facts))]
    return all(words(text) in held for text in texts_in(dict(key)))


def _require_update(db: sa.Connection) -> None:
    may_update = sa.func.has_column_privilege(rap_tables.audit.name, "content", "UPDATE")
    if db.dialect.name == "postgresql" and not db.scalar(sa.select(may_update)):
        raise SapAssetsError(
            "The RAP audit trail still holds a forgotten record, because this database user may "
            "not update rap_audit. Have `GRANT UPDATE (content) ON rap_audit` run for the user, "
            "run `sap-assets sync`, and revoke it again."
        )
