"""What became of a proposal, in plain words."""

from datetime import datetime
from typing import NamedTuple

from sap_assets.rap.audit import Entry
from sap_assets.rap.inbox import Unsent
from sap_assets.rap.proposals import APPROVER_NOTE, Proposal, Status
from sap_assets.server.language import Language


class Notice(NamedTuple):
    # A class of the stylesheet: good, warning, bad or none.
    tone: str
    title: str
    advice: str = ""
    sap_says: str = ""


class Step(NamedTuple):
    at: datetime
    text: str
    note: str


def unsent_notice(reason: Unsent, language: Language) -> Notice:
    _ = language.gettext
    match reason:
        case Unsent.ANSWERED_MEANWHILE:
            title = _("That form was sent already, or is out of date")
            return Notice("", title, _("Nothing more was sent to SAP. This is how things stand."))
        case Unsent.RECORD_CHANGED:
            title = _("The record changed while you were looking at it")
            return Notice("warning", title, _("Nothing was decided. Check the facts again."))
    advice = _("Nothing was sent to SAP. Try again later. If it lasts, tell your administrator.")
    return Notice("bad", _("This proposal could not be checked"), advice)


def result_of(proposal: Proposal, language: Language) -> Notice | None:
    """What last happened to a proposal. None while nothing has."""
    return _result(proposal.history[-1], language)


def history_of(proposal: Proposal, language: Language) -> list[Step]:
    return [
        Step(datetime.fromisoformat(entry.at), text, entry.details.get(APPROVER_NOTE, ""))
        for entry in proposal.history
        if entry.is_intact and (text := _step_text(entry, language))
    ]


def _step_text(entry: Entry, language: Language) -> str:
    _, user = language.gettext, entry.details.get("by", "")
    if entry.event == "proposed":
        return _("Proposed by the agent (%(user)s)", user=user)
    if entry.event == "approved":
        return _("Approved by %(user)s", user=user)
    result = _result(entry, language)
    return result.title if result else ""


def _result(entry: Entry, language: Language) -> Notice | None:
    if entry.event == "proposed":
        return None
    is_pending = entry.details.get("state") == Status.PENDING
    notice = _still_pending(entry, language) if is_pending else _ended(entry, language)
    return notice._replace(sap_says=entry.details.get("sap_says", ""))


def _still_pending(entry: Entry, language: Language) -> Notice:
    _, user, status = language.gettext, entry.details.get("by", ""), entry.details.get("status")
    for_others = _("The proposal stays open for someone who may decide it.")
    again = _("Nothing was changed. The proposal stays open, and can be approved again.")
    if entry.event == "abstained":
        title = _("%(user)s said no, but may not decide this in SAP", user=user)
        return Notice("warning", title, for_others)
    if status == 403:
        return Notice("warning", _("SAP does not let %(user)s do this", user=user), for_others)
    if status in (409, 423):
        return Notice("warning", _("Someone else is working on the record in SAP"), again)
    return Notice("warning", _("The approval did not take effect in SAP"), again)


def _ended(entry: Entry, language: Language) -> Notice:
    _, user = language.gettext, entry.details.get("by", "")
    afresh = _("Nothing was changed. The agent's next run looks at the record again.")
    match entry.details.get("state"):
        case Status.DONE:
            return Notice("good", _("Done in SAP"), _("The record shows the change."))
        case Status.DECLINED:
            return Notice("", _("Declined by %(user)s", user=user), _("Nothing was sent to SAP."))
        case Status.STALE if entry.event == "closed":
            return Notice("warning", _("The record, the service or the rules have changed"), afresh)
        case Status.STALE:
            return Notice("warning", _("The record has changed since the agent read it"), afresh)
        case Status.EXPIRED:
            return Notice("", _("Nobody decided in time"), afresh)
        case Status.REFUSED if entry.event == "answered":
            advice = _("The proposal is closed. Handle the record in SAP.")
            return Notice("bad", _("SAP refused the action"), advice)
        case Status.REFUSED:
            advice = _("Nothing was sent to SAP. Tell your administrator.")
            return Notice("bad", _("The stored proposal is not valid"), advice)
    advice = _("It is not sent again. Reload this page in a minute, or look the record up in SAP.")
    return Notice("warning", _("It is not yet clear whether SAP carried it out"), advice)
