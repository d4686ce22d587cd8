"""Proposals and their states. Every change of state is written with its audit entry."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, ValidationError

from sap_assets.errors import BadRequest
from sap_assets.rap import audit
from sap_assets.state import rap_tables
from sap_assets.state.clock import seconds_since
from sap_assets.state.database import State

OLD_CONTRACT = "The contract has changed since it was proposed."
ERASED_EVENT = "erased"
# The parts of a request that may quote a record.
QUOTING_PARTS = ("facts", "parameters", "reason", "effect")
# The audit detail that holds what an approver wrote.
APPROVER_NOTE = "approver_note"
_BLANK = "{}"
_table = rap_tables.proposals


class Status(StrEnum):
    PENDING = auto()
    DECLINED = auto()
    DONE = auto()
    REFUSED = auto()
    STALE = auto()
    EXPIRED = auto()
    UNKNOWN = auto()
    ERASED = auto()


class Request(BaseModel):
    """What is proposed, and all that the agent saw. Once stored, it can only be erased."""

    model_config = ConfigDict(frozen=True)

    entity_set: str
    key: dict[str, Any]
    action: str
    parameters: dict[str, Any]
    etag: str
    facts: dict[str, Any]
    reason: str
    effect: dict[str, Any]
    place: str
    contract: str
    agent: str
    brain: str
    proposed_at: datetime

    @property
    def texts(self) -> list[Any]:
        """The parts that may quote a record, which erasure searches."""
        return [getattr(self, part) for part in QUOTING_PARTS]


@dataclass(frozen=True)
class Proposal:
    number: int
    state: str
    # None if it was erased, or does not match its digest in the audit trail.
    request: Request | None
    history: tuple[audit.Entry, ...]
    is_blank: bool = False

    @property
    def id(self) -> str:
        return proposal_id(self.number)

    @property
    def last(self) -> dict[str, Any]:
        """The details of the latest audit entry."""
        return self.history[-1].details if self.history else {}

    @property
    def is_erased(self) -> bool:
        return self.is_blank and any(entry.event == ERASED_EVENT for entry in self.history)

    @property
    def is_open(self) -> bool:
        return self.state in (Status.PENDING, Status.UNKNOWN)

    @property
    def fault(self) -> str | None:
        """How the proposal contradicts the audit trail, or None if it does not."""
        if not self.history:
            return "is not in the audit trail"
        if not all(entry.is_intact for entry in self.history):
            return "has an audit entry that was edited"
        if self.request is None and not self.is_erased:
            return "was edited after it was proposed"
        if self.state != self.last.get("state"):
            return f"is marked {self.state}, but the audit trail says {self.last.get('state')}"
        return None

    @property
    def decision(self) -> dict[str, Any]:
        """The audit details of the approval or decline that stands; empty if there is none."""
        for entry in reversed(self.history):
            if entry.event in ("approved", "declined"):
                return entry.details
            finished_late = entry.event == "settled" and self.state == Status.DONE
            if entry.details.get("state") == Status.PENDING and not finished_late:
                break
        return {}

    @property
    def was_settled(self) -> bool:
        """Whether the record had to be read, because a call got no clear answer."""
        return any(entry.event == "settled" for entry in self.history)

    @property
    def needs_settling(self) -> bool:
        """Whether a call may yet show its effect. SAP may finish one after it was reopened."""
        return self.state == Status.UNKNOWN or (self.state == Status.PENDING and self.was_settled)

    def was_forbidden_to(self, user: str) -> bool:
        """Whether SAP has answered 403 to this user's approval."""
        return any(
            entry.details.get("status") == 403 and entry.details["by"].casefold() == user.casefold()
            for entry in self.history
        )

    def is_older_than(self, age: timedelta) -> bool:
        if self.request is None:
            return False
        return seconds_since(self.request.proposed_at.timestamp()) > age.total_seconds()

    def as_json(self) -> dict[str, Any]:
        answers = [entry.details for entry in self.history if entry.event == "answered"]
        return {
            "id": self.id,
            "state": self.state,
            **(self.request.model_dump(mode="json") if self.request else {}),
            "decided_by": self.decision.get("by"),
            "claimed": self.decision.get("claimed", False),
            "unattended": self.decision.get("unattended", False),
            APPROVER_NOTE: self.decision.get(APPROVER_NOTE, ""),
            "status": answers[-1].get("status") if answers else None,
            "note": f"It {self.fault}." if self.fault else self.last.get("note", ""),
        }


def proposal_id(number: int) -> str:
    return f"P{number:03}"


def load(db: sa.Connection, *states: Status) -> list[Proposal]:
    """Load the proposals in any of these states, or all of them."""
    return _load(db, _table.c.state.in_(states) if states else sa.true())


def numbers(db: sa.Connection) -> list[int]:
    """The number of every proposal, latest first."""
    return list(db.scalars(sa.select(_table.c.number).order_by(_table.c.number.desc())))


def count(db: sa.Connection) -> dict[str, int]:
    """Count the proposals in each state."""
    query = sa.select(_table.c.state, sa.func.count()).group_by(_table.c.state)
    return {row[0]: row[1] for row in db.execute(query)}


def get(db: sa.Connection, name: str) -> Proposal:
    """Load the proposal with an ID such as P001."""
    match = re.fullmatch(r"[Pp]([0-9]{1,9})", name)
    if not match or not (found := _load(db, _table.c.number == int(match[1]))):
        raise BadRequest(f"There is no proposal '{name}'. `sap-assets rap proposals` lists them.")
    return found[0]


def add(db: sa.Connection, request: Request, run: str) -> str:
    """Store a new pending proposal with its audit entry, and return its ID."""
    # A number that the trail knows is not given out again, even if its row was deleted.
    columns = (_table.c.number, rap_tables.audit.c.proposal)
    number = 1 + max(db.scalar(sa.select(sa.func.max(column))) or 0 for column in columns)
    content = request.model_dump_json()
    db.execute(_table.insert(), {"number": number, "state": "pending", "content": content})
    audit.append(
        db,
        "proposed",
        number,
        state=Status.PENDING,
        run=run,
        by=request.agent,
        brain=request.brain,
        action=request.action,
        key=request.key,
        digest=audit.digest(content),
    )
    return proposal_id(number)


def move(db: sa.Connection, proposal: Proposal, state: str, event: str, **details: Any) -> bool:
    """Changes the state, unless somebody else has changed it since `proposal` was read."""
    unchanged = (_table.c.number == proposal.number, _table.c.state == proposal.state)
    moved = db.execute(_table.update().where(*unchanged).values(state=str(state))).rowcount > 0
    if moved:
        audit.append(db, event, proposal.number, state=state, **details)
    return moved


def erase(db: sa.Connection, proposal: Proposal) -> None:
    """Blanks the request. An outcome stays, and a proposal that had none becomes `erased`."""
    if proposal.fault:
        # Blanking would otherwise hide the edit.
        move(db, proposal, proposal.state, "tampered", note=f"It {proposal.fault}.")
    state = Status.ERASED if proposal.is_open else proposal.state
    note = f"It held a forgotten record, and was {proposal.state} when it was erased."
    move(db, proposal, state, ERASED_EVENT, note=note)
    db.execute(_table.update().where(_table.c.number == proposal.number).values(content=_BLANK))


def close_if_void(db: sa.Connection, proposal: Proposal, expire_after: timedelta) -> bool:
    """Takes a pending proposal out of the queue if it was tampered with or has waited too long."""
    if proposal.fault:
        recorded = proposal.last.get("state", Status.PENDING)
        state = Status.REFUSED if recorded == Status.PENDING else recorded
        return move(db, proposal, state, "tampered", note=f"It {proposal.fault}. Nothing was sent.")
    if proposal.is_older_than(expire_after):
        return move(db, proposal, Status.EXPIRED, "closed", note="Nobody decided in time.")
    return False


def close_void(state: State, expire_after: timedelta) -> None:
    """Close every pending proposal that was tampered with or has expired."""
    with audit.writing(state) as db:
        for proposal in load(db, Status.PENDING):
            close_if_void(db, proposal, expire_after)


def _load(db: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Proposal]:
    """Load the proposals that meet the condition, each with its history."""
    history = defaultdict(list)
    numbers = sa.select(_table.c.number).where(condition)
    for entry in audit.entries(db, rap_tables.audit.c.proposal.in_(numbers)):
        history[entry.proposal].append(entry)
    rows = db.execute(sa.select(_table).where(condition).order_by(_table.c.number))
    return [
        Proposal(
            number,
            state,
            _verified_request(content, history[number]),
            tuple(history[number]),
            content == _BLANK,
        )
        for number, state, content in rows
    ]


def _verified_request(content: str, history: list[audit.Entry]) -> Request | None:
    """Parse a stored request, or return None if its digest is not the one in the trail."""
    with suppress(ValidationError):
        if history and history[0].details.get("digest") == audit.digest(str(content)):
            return Request.model_validate_json(content)
    return None
