"""Settle a call whose answer was lost: read the record to learn whether it took effect."""

from sap_assets.errors import SapAssetsError, SignInRefused
from sap_assets.rap import audit, proposals
from sap_assets.rap.proposals import Proposal, Request, Status
from sap_assets.rap.service import RapService, Record
from sap_assets.state.database import State

# Held from storing the intent to storing the outcome, so nobody settles a call that is under way.
CALL_LOCK = "rap_call"


def settle_all(state: State, service: RapService) -> None:
    """Settle every proposal whose call may or may not have taken effect."""
    with state.lock(CALL_LOCK):
        with audit.reading(state) as db:
            waiting = proposals.load(db, Status.UNKNOWN, Status.PENDING)
        for proposal in waiting:
            if proposal.needs_settling:
                settle(state, service, proposal, may_reopen=True)


def settle(state: State, service: RapService, proposal: Proposal, *, may_reopen: bool) -> None:
    """Read the proposal's record, and set its state by what that shows.

    Pass `may_reopen=False` right after the call: SAP may still be working, so an unchanged record
    proves nothing.
    """
    request = proposal.request
    if request is None or proposal.fault or request.place != service.contract.place:
        return
    try:
        status, note = _state_from_record(service, request)
    except SignInRefused:
        raise
    except SapAssetsError:
        return  # It stays unknown, and the next run reads again.
    if status == Status.PENDING and (proposal.state == Status.PENDING or not may_reopen):
        return
    if note != proposal.last.get("note"):
        with audit.writing(state) as db:
            proposals.move(db, proposal, status, "settled", note=note)


def shows_effect(record: Record, request: Request) -> bool:
    """Whether the record has the values that the action was expected to set."""
    return all(record.facts[name] == value for name, value in request.effect.items())


def _state_from_record(service: RapService, request: Request) -> tuple[Status, str]:
    if tuple(request.key) != service.contract.entity_set.type.keys:
        return Status.UNKNOWN, "The service's key has changed. Look the record up in SAP."
    if (record := service.read(request.key, request.effect)) is None:
        return Status.UNKNOWN, "The service no longer shows the record. Look it up in SAP."
    # The effect comes first, because not every action changes the ETag.
    if shows_effect(record, request):
        return Status.DONE, "Reading the record shows the action's effect."
    if record.etag == request.etag:
        return Status.PENDING, "The record is unchanged, so the call had no effect."
    return Status.STALE, "The record has changed, and does not show the action's effect."
