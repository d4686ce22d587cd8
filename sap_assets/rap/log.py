"""Reads the audit trail back: what happened, the totals, and whether anything was altered."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sap_assets.rap import audit, proposals
from sap_assets.rap.proposals import Proposal, proposal_id
from sap_assets.rap.values import key_text
from sap_assets.state.database import State


class Log:
    def __init__(self, state: State) -> None:
        with audit.reading(state) as db:
            self.entries = list(audit.entries(db))
            self.proposals = proposals.load(db)
            self.head = audit.head(db)

    def totals(self) -> dict[str, Any]:
        events = Counter(entry.event for entry in self.entries)
        answers = Counter(
            str(entry.details.get("status")) for entry in self.entries if entry.event == "answered"
        )
        return {
            "runs": events["run_started"],
            "tool_calls": events["tool_called"],
            "proposals": len(self.proposals),
            "states": dict(Counter(proposal.state for proposal in self.proposals)),
            "sap_answers": dict(sorted(answers.items())),
            "lost_answers": events["lost"],
        }

    def problems(self, earlier_head: str | None = None) -> list[str]:
        """Empty if the trail is whole, agrees with the proposals and contains `earlier_head`."""
        found = [*_breaks(self.entries, self.head), *_disagreements(self.entries, self.proposals)]
        if earlier_head is not None and all(entry.hash != earlier_head for entry in self.entries):
            found.append("No entry has the given hash: the trail was cut short or rewritten.")
        return found


def entry_json(entry: audit.Entry) -> dict[str, Any]:
    return {
        "sequence": entry.sequence,
        "at": entry.at,
        "event": entry.event,
        "proposal": proposal_id(entry.proposal) if entry.proposal else None,
        **entry.details,
        "hash": entry.hash,
    }


def signature(name: str | None, details: Mapping[str, Any]) -> str:
    """Who acted, and how far that is known."""
    marks = [mark for mark in ("claimed", "unattended") if details.get(mark)]
    return (name or "") + (f" ({', '.join(marks)})" if marks else "")


def with_note(text: str | None, details: Mapping[str, Any]) -> str:
    """Add the approver's note to a line, if they wrote one."""
    note = details.get(proposals.APPROVER_NOTE)
    return " ".join(filter(None, (text, note and f"(approver's note: {note})")))


def describe(entry: audit.Entry) -> str:
    return with_note(_what_happened(entry), entry.details)


def _what_happened(entry: audit.Entry) -> str:
    if not (d := entry.details):
        return "This entry was edited."
    if entry.is_erased:
        return "This entry was blanked, as it held a forgotten record."
    match entry.event:
        case audit.ERASURE_EVENT:
            return f"blanked entries {', '.join(d['blanked'])}"
        case "contract":
            return f"{d['fingerprint']}: {', '.join(d['changes']) or 'first read'}"
        case "drill":
            return "passed" if d["passed"] else f"failed: {', '.join(d['failed'])}"
        case "run_started":
            return f"run {d['run']}, brain {d['brain']}, policy {d['policy']}"
        case "tool_called":
            return f"{d['tool']}({d['arguments']}): {d['result']}"
        case "left":
            return f"{key_text(d['key'])}: {d['reason']}"
        case "proposed":
            return f"{d['action']} on {key_text(d['key'])}, brain {d['brain']}"
        case "approved":
            return "about to call SAP"
    return ": ".join(filter(None, (d.get("state"), d.get("note"))))


def _breaks(entries: Sequence[audit.Entry], head: audit.Head) -> Iterator[str]:
    """Yield a sentence for each place where the audit trail was cut or edited."""
    last = audit.Head()
    for entry in entries:
        if entry.sequence != last.sequence + 1:
            yield f"Entries are missing between {last.sequence} and {entry.sequence}."
        elif entry.previous != last.hash:
            yield f"Entry {entry.sequence} does not follow from the entry before it."
        if not entry.is_intact:
            yield f"Entry {entry.sequence} was edited."
        last = audit.Head(entry.sequence, entry.hash)
    if last != head:
        yield f"The trail ends at entry {last.sequence}, not with the last one written."


def _disagreements(entries: Sequence[audit.Entry], stored: Sequence[Proposal]) -> Iterator[str]:
    for proposal in stored:
        if proposal.fault:
            yield f"{proposal.id} {proposal.fault}."
        elif any(entry.event == "tampered" for entry in proposal.history):
            yield f"{proposal.id} was found altered, and was set back."
    known = {entry.proposal for entry in entries if entry.proposal and entry.is_intact}
    for number in sorted(known - {proposal.number for proposal in stored}):
        yield f"{proposal_id(number)} was deleted."
