"""The note that an approver adds to a decision. It goes to the audit trail, and not to SAP."""

from dataclasses import replace

from sap_assets.errors import BadRequest
from sap_assets.plain_text import blank_unprintable
from sap_assets.rap.forgotten import Forgotten
from sap_assets.rap.proposals import APPROVER_NOTE, Proposal

LONGEST_NOTE = 500


class NoteTooLong(BadRequest):
    pass


class NoteNamesForgotten(BadRequest):
    pass


def checked_note(text: str, forgotten: Forgotten) -> str:
    """Return the note as one printable line, or refuse it."""
    note = " ".join(blank_unprintable(text).split())
    if len(note) > LONGEST_NOTE:
        raise NoteTooLong(
            f"The note has {len(note):,} characters, so nothing was decided. "
            f"Shorten it to {LONGEST_NOTE}."
        )
    if forgotten.is_named_in(note):
        raise NoteNamesForgotten(
            "The note names someone whose data was erased, so nothing was decided. "
            "Leave the name out."
        )
    return note


def without_forgotten_notes(proposal: Proposal, forgotten: Forgotten) -> Proposal:
    """The proposal for display, without the notes that an erasure has yet to blank."""
    history = tuple(
        entry.blanked()
        if (note := entry.details.get(APPROVER_NOTE))
        and (proposal.is_blank or forgotten.is_named_in(note))
        else entry
        for entry in proposal.history
    )
    return replace(proposal, history=history)
