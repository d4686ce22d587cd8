"""The proposals that SAP lets one approver read, and decisions bound to what they were shown."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto
from itertools import islice
from typing import Any

from sap_assets.config import Project
from sap_assets.config.fingerprints import fingerprint
from sap_assets.errors import NotFound
from sap_assets.rap import audit, proposals
from sap_assets.rap.access import settings_of
from sap_assets.rap.approval import ApprovalSession
from sap_assets.rap.approver import Approver
from sap_assets.rap.erasure import erase_proposals
from sap_assets.rap.forgotten import Forgotten
from sap_assets.rap.lockout import folded
from sap_assets.rap.notes import without_forgotten_notes
from sap_assets.rap.outcome import Choice, Outcome, Review
from sap_assets.rap.proposals import Proposal, Request, Status
from sap_assets.rap.service import RapService, Record
from sap_assets.rap.settling import CALL_LOCK, settle
from sap_assets.state.clock import seconds_since
from sap_assets.state.database import State

# Each proposal in a list costs one read in SAP.
PAGE_SIZE = 25
_CLOSED_SHOWN = 10
_CLOSED_SHOWN_SECONDS = 7 * 24 * 3600
# An unchanged record proves nothing while SAP may still be working on the call.
_SECONDS_FOR_SAP_TO_FINISH = 300


class Unsent(StrEnum):
    """Why a decision was not carried out."""

    ANSWERED_MEANWHILE = auto()
    RECORD_CHANGED = auto()
    NOT_CHECKED = auto()


@dataclass(frozen=True)
class Listing:
    # Pending, or waiting for SAP's answer. Oldest first.
    open: list[Proposal]
    has_more: bool
    # Latest first.
    closed: list[Proposal]


@dataclass(frozen=True)
class View:
    """One proposal as an approver is shown it."""

    proposal: Proposal
    request: Request
    # The record as SAP shows it now.
    record: Record
    # None if there is nothing to decide, or if the proposal could not be checked.
    review: Review | None
    # Stands for all that is shown. A decision must bring it back.
    version: str

    @property
    def changed_facts(self) -> dict[str, Any]:
        """The facts that are no longer what the agent saw, with their values now."""
        seen = self.request.facts
        return {name: now for name, now in self.record.facts.items() if seen.get(name, now) != now}

    @property
    def is_unchecked(self) -> bool:
        return self.review is None and self.proposal.state == Status.PENDING

    @property
    def has_changed(self) -> bool:
        return self.record.etag != self.request.etag or bool(self.changed_facts)


def inbox_name(state: State, number: int) -> str:
    """A proposal's name in the inbox. Gaps between its IDs would tell of hidden proposals."""
    return fingerprint("proposal", state.id, number)


class Inbox:
    """Proposals are asked for by their `inbox_name`."""

    def __init__(
        self, project: Project, state: State, service: RapService, approver: Approver
    ) -> None:
        self._project, self._state = project, state
        self._service, self._approver = service, approver
        self.contract = service.contract
        self._forgotten = Forgotten.load(project, state)
        erase_proposals(state, self._forgotten)

    def name_of(self, proposal: Proposal) -> str:
        return inbox_name(self._state, proposal.number)

    def listing(self, after: str = "") -> Listing:
        """List a page of the open proposals that follow the one named, and the last closed."""
        start = self._load(after).number if after else 0
        proposals.close_void(self._state, settings_of(self._project).expire_after)
        with audit.reading(self._state) as db:
            stored = [
                proposal
                for proposal in proposals.load(db)
                if proposal.request and not proposal.fault
            ]
        waiting = (p for p in stored if p.is_open and p.number > start)
        page = list(islice(self._readable(waiting), PAGE_SIZE + 1))
        closed = [p for p in stored if not (p.is_open or after) and _age(p) < _CLOSED_SHOWN_SECONDS]
        closed.sort(key=lambda proposal: proposal.history[-1].sequence, reverse=True)
        latest = list(islice(self._readable(closed), _CLOSED_SHOWN))
        return Listing(page[:PAGE_SIZE], len(page) > PAGE_SIZE, latest)

    def view(self, name: str) -> View:
        """Check a proposal and read its record. A hidden one raises as a missing one does."""
        record = self._record_of(proposal := self._load(name))
        if record is None:
            raise _not_found()
        self._settle(proposal)
        checked = self._session().review(proposal.id)
        proposal = without_forgotten_notes(checked.proposal, self._forgotten)
        if (request := proposal.request) is None:
            raise _not_found()
        shown = folded(self._approver.name), request.model_dump_json(), record.etag, record.facts
        version = f"{len(proposal.history)}-{fingerprint(proposal.id, *shown)}"
        review = checked if isinstance(checked, Review) else None
        return View(proposal, request, record, review, version)

    def decide(self, name: str, version: str, choice: Choice, note: str) -> Outcome | Unsent:
        """Carry out the choice, if the proposal and its record are still as in that `version`."""
        view = self.view(name)
        # Each decision adds to the history, so a form that is sent again no longer fits.
        steps = str(len(view.proposal.history))
        if view.proposal.state != Status.PENDING or version.partition("-")[0] != steps:
            return Unsent.ANSWERED_MEANWHILE
        if version != view.version:
            return Unsent.RECORD_CHANGED
        if view.review is None:
            return Unsent.NOT_CHECKED
        outcome = self._session().decide(view.review, choice, note)
        return Unsent.NOT_CHECKED if outcome.check_error else outcome

    def own_result(self, name: str) -> Proposal:
        """Load a proposal that this approver has decided. Its record may have left the service."""
        proposal = self._load(name)
        decided_by = folded(proposal.decision.get("by", ""))
        if proposal.request is None or decided_by != folded(self._approver.name):
            raise _not_found()
        return without_forgotten_notes(proposal, self._forgotten)

    def _session(self) -> ApprovalSession:
        return ApprovalSession(self._project, self._state, self._service, self._approver)

    def _load(self, name: str) -> Proposal:
        with audit.reading(self._state) as db:
            for number in proposals.numbers(db):
                if inbox_name(self._state, number) == name:
                    return proposals.get(db, proposals.proposal_id(number))
        raise _not_found()

    def _readable(self, candidates: Iterable[Proposal]) -> Iterator[Proposal]:
        return (proposal for proposal in candidates if self._record_of(proposal, facts=False))

    def _record_of(self, proposal: Proposal, *, facts: bool = True) -> Record | None:
        """Read the proposal's record as the approver. None if SAP does not show it to them."""
        request, contract = proposal.request, self.contract
        # The same key in another system or entity set is another record.
        if request is None or request.place != contract.place:
            return None
        if tuple(request.key) != contract.entity_set.type.keys:
            return None
        names = [name for name in request.facts if facts and name in contract.fields]
        return self._service.read_if_allowed(request.key, names)

    def _settle(self, proposal: Proposal) -> None:
        """Learn what became of a call whose answer was lost."""
        if proposal.fault or not proposal.needs_settling:
            return
        with self._state.lock(CALL_LOCK):
            if (proposal := self._load(self.name_of(proposal))).needs_settling:
                may_reopen = _age(proposal) > _SECONDS_FOR_SAP_TO_FINISH
                settle(self._state, self._service, proposal, may_reopen=may_reopen)


def _age(proposal: Proposal) -> float:
    """The seconds since something last happened to a proposal."""
    return seconds_since(datetime.fromisoformat(proposal.history[-1].at).timestamp())


def _not_found() -> NotFound:
    return NotFound("There is no such proposal, or SAP does not let you read its record.")
