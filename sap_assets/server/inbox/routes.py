"""The inbox's addresses. Those that wait for SAP run on a thread."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from sap_assets.errors import NotFound, SapAssetsError
from sap_assets.rap.inbox import Inbox, Unsent, View
from sap_assets.rap.notes import LONGEST_NOTE, NoteNamesForgotten, NoteTooLong
from sap_assets.server.inbox.display import Display
from sap_assets.server.inbox.visitor import INBOX, Visitor, address_of
from sap_assets.server.inbox.wording import Notice, history_of, result_of, unsent_notice
from sap_assets.server.language import language_of

router = APIRouter(prefix=INBOX)
_Field = Annotated[str, Form()]


@router.get("")
def list_proposals(request: Request, after: str = "") -> Response:
    def show(inbox: Inbox) -> Response:
        display = Display(inbox.contract, language_of(request))
        listing = inbox.listing(after)
        return visitor.render(
            "inbox/list.html", listing=listing, display=display, after=after, name_of=inbox.name_of
        )

    return (visitor := Visitor(request)).visit(show)


@router.get("/sign-in")
async def reload_sign_in() -> Response:
    """The address that a refused form leaves in the browser."""
    return RedirectResponse(INBOX, 303)


@router.post("/sign-in")
async def sign_in(
    request: Request,
    user: _Field = "",
    password: _Field = "",
    form: _Field = "",
    proposal: _Field = "",
) -> Response:
    visitor = Visitor(request, proposal, typed_user=user)
    try:
        # On the event loop, so that the two posts of a double click take turns.
        visitor.begin_sign_in(password, form)
    except SapAssetsError as error:
        return visitor.explain(error)
    onward = RedirectResponse(address_of(proposal), 303)
    return await run_in_threadpool(visitor.visit, lambda _inbox: onward)


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    Visitor(request).sign_out()
    return RedirectResponse(INBOX, 303)


@router.get("/{name}")
def show_proposal(request: Request, name: str, repeated: bool = False) -> Response:
    def show(inbox: Inbox) -> Response:
        try:
            return _proposal_page(visitor, inbox, inbox.view(name), notice=notice)
        except NotFound:
            if not visitor.has_decided(name):
                raise
        result = result_of(inbox.own_result(name), language)
        return visitor.render("inbox/result.html", result=result)

    language = language_of(request)
    notice = unsent_notice(Unsent.ANSWERED_MEANWHILE, language) if repeated else None
    return (visitor := Visitor(request, name)).visit(show)


@router.post("/{name}")
def decide(
    request: Request,
    name: str,
    choice: Annotated[Literal["yes", "no"], Form()],
    version: _Field = "",
    note: _Field = "",
) -> Response:
    def carry_out(inbox: Inbox) -> Response:
        try:
            outcome = inbox.decide(name, version, choice, note)
        except NotFound:
            if not visitor.has_decided(name):
                raise
            outcome = Unsent.ANSWERED_MEANWHILE
        except (NoteTooLong, NoteNamesForgotten) as error:
            return _proposal_page(visitor, inbox, inbox.view(name), 422, note, refused_note=error)
        if outcome is Unsent.ANSWERED_MEANWHILE:
            return RedirectResponse(f"{address_of(name)}?repeated=1", 303)
        if isinstance(outcome, Unsent):
            notice = unsent_notice(outcome, language_of(request))
            return _proposal_page(visitor, inbox, inbox.view(name), 409, note, notice=notice)
        visitor.note_decision(name)
        return RedirectResponse(address_of(name), 303)

    return (visitor := Visitor(request, name)).visit(carry_out)


def _proposal_page(
    visitor: Visitor,
    inbox: Inbox,
    view: View,
    status: int = 200,
    note: str = "",
    *,
    notice: Notice | None = None,
    refused_note: SapAssetsError | None = None,
) -> Response:
    language = visitor.language
    if view.is_unchecked:
        notice = unsent_notice(Unsent.NOT_CHECKED, language)
    return visitor.render(
        "inbox/proposal.html",
        status,
        view=view,
        address=address_of(inbox.name_of(view.proposal)),
        display=Display(inbox.contract, language),
        notice=notice,
        result=result_of(view.proposal, language),
        history=history_of(view.proposal, language),
        note=note,
        longest_note=LONGEST_NOTE,
        is_too_long=isinstance(refused_note, NoteTooLong),
        names_forgotten=isinstance(refused_note, NoteNamesForgotten),
    )
