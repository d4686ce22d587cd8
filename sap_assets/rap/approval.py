"""Carry out a person's decision on a proposal, under that person's own credential."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sap_assets.config import Project
from sap_assets.errors import SapAssetsError, SignInRefused
from sap_assets.rap import answers, audit, proposals, values
from sap_assets.rap.access import settings_of
from sap_assets.rap.approver import Approver, agent_may_not_approve, refused_sign_in, signed_in
from sap_assets.rap.erasure import erase_proposals
from sap_assets.rap.forgotten import Forgotten
from sap_assets.rap.notes import checked_note, without_forgotten_notes
from sap_assets.rap.outcome import Choice, Outcome, Review
from sap_assets.rap.policy import Policy
from sap_assets.rap.proposals import APPROVER_NOTE, Proposal, Request, Status
from sap_assets.rap.service import RapService, is_single_etag
from sap_assets.rap.settling import CALL_LOCK, settle, settle_all
from sap_assets.sources.odata.failures import parse_error
from sap_assets.sources.odata.wire import Answer, NotSent
from sap_assets.state.database import State
from sap_assets.state.refusals import Attempt


class _NotChecked(SapAssetsError):
    """One proposal could not be checked, so it is still pending. Others may yet be decided."""

    def __init__(self, proposal: Proposal, cause: SapAssetsError) -> None:
        super().__init__(f"It could not be checked, so nothing was sent. {cause.for_terminal}")
        self.outcome = Outcome(proposal, check_error=str(self))


@contextmanager
def open_session(
    project: Project, state: State, approver: Approver, attempt: Attempt | None = None
) -> Iterator["ApprovalSession"]:
    """Sign the approver in, with one try, and settle earlier calls whose answer was lost."""
    with signed_in(project, state, approver, attempt or Attempt()) as service:
        erase_proposals(state, Forgotten.load(project, state))
        settle_all(state, service)
        yield ApprovalSession(project, state, service, approver)


class ApprovalSession:
    """One approver's session. A front end calls `review`, asks the person, then calls `decide`."""

    def __init__(
        self, project: Project, state: State, service: RapService, approver: Approver
    ) -> None:
        self._state, self._service, self._approver = state, service, approver
        self._project, self._settings = project, settings_of(project)
        self._policy = Policy.load(self._settings.policy, project.path.parent, service.contract)

    def pending(self) -> list[str]:
        """List the IDs of the proposals that wait for a decision."""
        with audit.reading(self._state) as db:
            return [proposal.id for proposal in proposals.load(db, Status.PENDING)]

    def review(self, name: str) -> Review | Outcome:
        """Check a proposal. Returns what to show the approver, or why there is no choice."""
        try:
            proposal = self._recheck(name)
        except _NotChecked as error:
            return error.outcome
        if proposal.state != Status.PENDING or (request := proposal.request) is None:
            return Outcome(proposal)
        return Review(proposal, request, values.shown(self._service.contract.fields, request.facts))

    def decide(self, review: Review, choice: Choice, note: str = "") -> Outcome:
        """Check the proposal again, and carry out the choice. Only "yes" can change SAP."""
        if choice == "skip":
            return Outcome(review.proposal, choice)
        note = checked_note(note, Forgotten.load(self._project, self._state))
        by = self._approver.signature | ({APPROVER_NOTE: note} if note else {})
        try:
            with self._state.lock(CALL_LOCK):
                current = self._recheck(review.proposal.id)
                if current.state != Status.PENDING or current.request is None:
                    return Outcome(current, choice)
                if choice == "yes":
                    return self._approve(current, review.request, by)
                return self._decline(current, current.request, by)
        except _NotChecked as error:
            return error.outcome

    def _recheck(self, name: str) -> Proposal:
        """Load a proposal, and close it if it may no longer be carried out."""
        forgotten = Forgotten.load(self._project, self._state)
        with audit.writing(self._state) as db:
            proposal = proposals.get(db, name)
            if proposal.state != Status.PENDING:
                return without_forgotten_notes(proposal, forgotten)
            if (r := proposal.request) and forgotten.covers(r.place, r.entity_set, r.key, r.texts):
                proposals.erase(db, proposal)
            else:
                proposals.close_if_void(db, proposal, self._settings.expire_after)
            proposal = proposals.get(db, name)
        if proposal.state != Status.PENDING or proposal.request is None:
            return without_forgotten_notes(proposal, forgotten)
        if self._approver.name.casefold() == proposal.request.agent.casefold():
            raise agent_may_not_approve()
        with self._checking(proposal):
            objection = self._reason_to_close(proposal.request)
        if objection:
            return self._move(proposal, objection[0], "closed", note=objection[1])
        return proposal

    def _decline(self, proposal: Proposal, request: Request, by: dict[str, Any]) -> Outcome:
        """Decline a pending proposal, if SAP would let this approver act on its record."""
        with self._checking(proposal):
            may_decide = self._may_decide(proposal, request)
        if not may_decide:
            note = f"SAP does not let {by['by']} act on it, so it waits for someone else."
            return Outcome(self._move(proposal, Status.PENDING, "abstained", note=note, **by), "no")
        declined = self._move(proposal, Status.DECLINED, "declined", **by)
        return Outcome(declined, "no", decided_here=True)

    def _approve(self, proposal: Proposal, shown: Request, by: dict[str, Any]) -> Outcome:
        """Call the action, if the request and its record are still what the approver saw."""
        if proposal.request != shown:
            note = "It is not what the approver was shown. Nothing was sent."
            return Outcome(self._move(proposal, Status.REFUSED, "tampered", note=note), "yes")
        with self._checking(proposal):
            has_changed = self._changed_unnoticed(shown)
            self._service.fetch_csrf_token()
        if has_changed:
            note = "The record has changed in a way that SAP would not check. Nothing was sent."
            return Outcome(self._move(proposal, Status.STALE, "closed", note=note), "yes")
        # The intent is on disk before the call, so a crash leaves "unknown" behind.
        intent = self._move(proposal, Status.UNKNOWN, "approved", **by)
        if intent.state != Status.UNKNOWN:
            return Outcome(intent, "yes")
        return Outcome(self._call(intent, shown), "yes", decided_here=True)

    @contextmanager
    def _checking(self, proposal: Proposal) -> Iterator[None]:
        """Audit a failure in the block and raise it as `_NotChecked`, unless it is a sign-in's."""
        try:
            yield
        except SignInRefused:
            raise
        except SapAssetsError as error:
            # Not in the proposal's own history, which holds only its changes of state.
            note = f"{proposal.id}: {error}"
            audit.record(self._state, "not_checked", note=note, **self._approver.signature)
            raise _NotChecked(proposal, error) from None

    def _reason_to_close(self, request: Request) -> tuple[Status, str] | None:
        """Return the state and note with which to close an invalid request, or None."""
        if request.contract != self._service.contract.fingerprint:
            return Status.STALE, proposals.OLD_CONTRACT
        if not is_single_etag(request.etag):
            return Status.REFUSED, "Its ETag does not name one version. Nothing was sent."
        if any(request.facts.get(name) != value for name, value in request.key.items()):
            return Status.REFUSED, "Its facts are those of another record. Nothing was sent."
        if not self._policy.allows(request.facts, request.action, request.parameters):
            return Status.STALE, "The policy no longer allows it."
        return None

    def _may_decide(self, proposal: Proposal, request: Request) -> bool:
        """False if SAP has refused this approver the action, or does not offer it to them."""
        if proposal.was_forbidden_to(self._approver.name):
            return False
        record = self._service.read_if_allowed(request.key, (), with_availability=True)
        # SAP's access control hides a record as if it were missing.
        return record is not None and request.action not in record.unavailable

    def _changed_unnoticed(self, request: Request) -> bool:
        """Whether the record has changed in a way that SAP's ETag check would miss.

        A figure that the service joins in can change while the ETag stays.
        """
        record = self._service.read_if_allowed(request.key, request.facts)
        if record is None:
            return False  # The call will get SAP's own refusal.
        if record.etag == request.etag:
            return record.facts != request.facts
        return not self._service.contract.has_etag

    def _call(self, intent: Proposal, request: Request) -> Proposal:
        """Post the action, and store the proposal's new state according to SAP's answer."""
        by = self._approver.signature
        try:
            answer = self._service.call(
                request.key, request.action, request.parameters, request.etag
            )
        except NotSent as failure:
            return self._move(intent, Status.PENDING, "not_sent", note=str(failure), **by)
        except SapAssetsError:
            note = "No answer came from SAP. The next approve or propose reads the record."
            return self._settle_if_unknown(
                self._move(intent, Status.UNKNOWN, "lost", note=note, **by)
            )
        if answers.is_success(answer):
            return self._check_effect(intent, request, answer)
        status = answers.status_after(answer)
        if status == Status.STALE and intent.was_settled:
            # The change may be an earlier call of ours that SAP finished late.
            status = Status.UNKNOWN
        outcome = self._record_answer(intent, status, answer)
        if answer.status == 401:
            raise refused_sign_in(self._approver)
        return self._settle_if_unknown(outcome)

    def _check_effect(self, intent: Proposal, request: Request, answer: Answer) -> Proposal:
        """Read the record after a success status, and store whether the action took effect."""
        try:
            status, finding = answers.check_effect(self._service, request, answer)
        except SapAssetsError as error:
            finding = "The record could not be read. The next approve or propose tries again."
            outcome = self._record_answer(intent, Status.UNKNOWN, answer, finding)
            if isinstance(error, SignInRefused):
                raise
            return outcome
        return self._record_answer(intent, status, answer, finding)

    def _record_answer(
        self, intent: Proposal, to: Status, answer: Answer, finding: str = ""
    ) -> Proposal:
        said = answers.describe(answer)
        note = f"{said.rstrip('.')}. {finding}" if finding else said
        details = {"status": answer.status, "code": parse_error(answer).code[:80], "note": note}
        details["sap_says"] = answers.words_of(answer)
        return self._move(intent, to, "answered", **details, **self._approver.signature)

    def _settle_if_unknown(self, outcome: Proposal) -> Proposal:
        if outcome.state == Status.UNKNOWN:
            settle(self._state, self._service, outcome, may_reopen=False)
        return self._reload(outcome)

    def _move(self, proposal: Proposal, to: Status, event: str, **details: Any) -> Proposal:
        """Change the proposal's state with an audit entry, and return it as it now is."""
        with audit.writing(self._state) as db:
            proposals.move(db, proposal, to, event, **details)
            return proposals.get(db, proposal.id)

    def _reload(self, proposal: Proposal) -> Proposal:
        with audit.reading(self._state) as db:
            return proposals.get(db, proposal.id)
