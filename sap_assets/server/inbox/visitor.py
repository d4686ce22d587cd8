"""One request to the inbox: its SAP sign-in, and the page for whatever goes wrong."""

import logging
import re
import secrets
import shlex
from collections.abc import Callable

from fastapi import Request, Response

from sap_assets.config import StandinSystem
from sap_assets.errors import BadRequest, Forbidden, NotFound, SapAssetsError, SignInRefused
from sap_assets.rap.access import settings_of
from sap_assets.rap.inbox import Inbox
from sap_assets.rap.inbox_sign_in import NoReadAccess, SignedOut, SignIn, SignIns
from sap_assets.rap.lockout import SignInBlocked
from sap_assets.server.dependencies import caller_of, service_of
from sap_assets.server.language import language_of
from sap_assets.server.problems import Problem
from sap_assets.server.rendering import render
from sap_assets.sources.odata.failures import ServerTrouble
from sap_assets.sources.odata.wire import NoAnswer
from sap_assets.standin.rap import ANALYST, MANAGER

INBOX = "/approvals"
# Keys of the browser session's state.
_SIGN_IN, _LAST_FORM = "sap_sign_in", "sap_sign_in_form"
# The errors that the sign-in form explains. The first that fits counts.
_FORM_ERRORS = (
    (SignInBlocked, "blocked", 403),
    (SignInRefused, "refused", 403),
    (NoReadAccess, "no_access", 403),
    (Forbidden, "agent", 403),
    (BadRequest, "incomplete", 422),
    (SignedOut, "ended", 200),
)
_log = logging.getLogger(__name__)


def address_of(proposal: str) -> str:
    """A proposal's page, or the list if this is no proposal's name."""
    return f"{INBOX}/{proposal}" if re.fullmatch(r"[0-9a-f]+", proposal) else INBOX


class Visitor:
    def __init__(self, request: Request, proposal: str = "", typed_user: str = "") -> None:
        caller = caller_of(request)
        if caller is None or caller.session is None:
            raise Problem(403, "forbidden", "Approvals need a person's sign-in in a browser.")
        self._request, self._session, self._proposal = request, caller.session, proposal
        self._project = service_of(request).searcher.project
        self._sign_ins: SignIns = request.app.state.sap_sign_ins
        self._sign_in: SignIn | None = self._session.state.get(_SIGN_IN)
        self._user = (caller.user or "") if caller.by_oidc else typed_user
        self.language = language_of(request)

    def begin_sign_in(self, password: str, form: str) -> None:
        """Keep the password for `visit`. The same form, sent again, is the same try."""
        posted, earlier = hash((form, self._user, password)), self._sign_in
        is_repeat = form and posted == self._session.state.get(_LAST_FORM)
        if not (is_repeat and earlier and (earlier.login or earlier.refusal)):
            self.sign_out()
            self._sign_in = self._sign_ins.add(self._project, self._user, password)
            self._session.state |= {_SIGN_IN: self._sign_in, _LAST_FORM: posted}

    def sign_out(self) -> None:
        if self._sign_in:
            self._sign_in.end()
        self._sign_in = None
        self._session.state.pop(_SIGN_IN, None)

    def note_decision(self, name: str) -> None:
        if self._sign_in:
            self._sign_in.decided.add(name)

    def has_decided(self, name: str) -> bool:
        return self._sign_in is not None and name in self._sign_in.decided

    def visit(self, work: Callable[[Inbox], Response]) -> Response:
        """Do the work as the approver, or show the page that says why it cannot be done."""
        if self._project.rap is None:
            return self._problem("no_rap", 404)
        is_post, sign_in = self._request.method == "POST", self._sign_in
        if sign_in is None or not (is_post or sign_in.is_accepted):
            return self._form("ended" if is_post else None)
        try:
            with self._sign_ins.visit(self._project, sign_in) as inbox:
                return work(inbox)
        except SapAssetsError as error:
            return self.explain(error)

    def explain(self, error: SapAssetsError) -> Response:
        if self._project.rap is None:
            return self._problem("no_rap", 404)
        if isinstance(error, NotFound):
            return self._problem("not_found", 404)
        for kind, name, status in _FORM_ERRORS:
            if isinstance(error, kind):
                return self._form(name, status)
        _log.warning("The approval inbox failed. %s", error)
        is_down = isinstance(error, NoAnswer | ServerTrouble)
        return self._problem("down" if is_down else "failed", 503, str(error))

    def render(self, template: str, status: int = 200, **context: object) -> Response:
        sign_in = self._sign_in
        user = sign_in.user if sign_in and sign_in.is_accepted and sign_in.login else None
        csrf = self._session.csrf_token
        return render(self._request, template, status, sap_user=user, csrf=csrf, **context)

    def _problem(self, kind: str, status: int, detail: str = "") -> Response:
        again = address_of(self._proposal)
        return self.render("inbox/problem.html", status, kind=kind, detail=detail, again=again)

    def _form(self, error: str | None, status: int = 200) -> Response:
        settings, by_oidc = settings_of(self._project), self._session.by_oidc
        is_demo = isinstance(self._project.system(settings.system), StandinSystem)
        user = self._user or (self._sign_in.user if self._sign_in else "")
        return self.render(
            "inbox/sign_in.html",
            status,
            error=error,
            user=user,
            unblock=shlex.join(["sap-assets", "rap", "unblock", user.strip()]),
            is_user_fixed=by_oidc,
            form=secrets.token_hex(8),
            proposal=self._proposal,
            idle_minutes=max(1, round(settings.inbox_idle_timeout.total_seconds() / 60)),
            demo_users=(ANALYST, MANAGER) if is_demo and not by_oidc else (),
        )
