"""Approvers who are signed in to SAP through the inbox. Their passwords stay in memory."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from weakref import WeakSet

from sap_assets.config import Project
from sap_assets.errors import BadRequest, SapAssetsError, SignInRefused
from sap_assets.rap import audit
from sap_assets.rap.access import open_connection, service_on, settings_of
from sap_assets.rap.approver import Approver, is_user_name, refuse_the_agent
from sap_assets.rap.inbox import Inbox
from sap_assets.rap.lockout import (
    LOST_ANSWER_STATUSES,
    FailureCount,
    SignInBlocked,
    failure_count,
    folded,
)
from sap_assets.signin.credentials import Login
from sap_assets.sources.odata import links, pages
from sap_assets.sources.odata.failures import ODataError
from sap_assets.sources.odata.session import ODataSession
from sap_assets.state.database import State


class SignedOut(SapAssetsError):
    """The sign-in has ended, and its password is gone."""


class NoReadAccess(SapAssetsError):
    """SAP knows the user, but does not let them read the service."""


class SignIn:
    """One browser's SAP user and password. SAP checks them at each visit."""

    def __init__(self, user: str, password: str, idle_timeout: timedelta) -> None:
        self.user = user
        self.login: Login | None = Login(user, password)
        self.is_accepted = False
        # The error that ended it, if one did.
        self.refusal: type[SignInRefused] | None = None
        # The proposals that were decided under it.
        self.decided: set[str] = set()
        self._idle_seconds = idle_timeout.total_seconds()
        self._used_at = time.time()

    def end(self) -> None:
        self.login = None

    def end_if_idle(self) -> None:
        if time.time() - self._used_at > self._idle_seconds:
            self.end()

    def use(self) -> Approver:
        """Return the approver and restart the idle time, or raise what ended the sign-in."""
        self.end_if_idle()
        if (login := self.login) is None:
            raise self.refusal() if self.refusal else SignedOut("Sign in to SAP again.")
        self._used_at = time.time()
        return Approver(self.user, login)


class SignIns:
    """All of one server's sign-ins. One that no browser session holds is gone."""

    def __init__(self) -> None:
        self._all: WeakSet[SignIn] = WeakSet()
        self._lock = threading.Lock()
        self._has_lost_an_answer = False

    def add(self, project: Project, user: str, password: str) -> SignIn:
        """Keep a user and password for `visit`. Nothing is sent yet."""
        if not (is_user_name(user := user.strip()) and password.strip()):
            raise BadRequest("Give the name of your SAP user, and its password.")
        sign_in = SignIn(user, password, settings_of(project).inbox_idle_timeout)
        refuse_the_agent(project, sign_in.use())
        with self._lock:
            self._all.add(sign_in)
        return sign_in

    def end_idle(self) -> None:
        for sign_in in self._current():
            sign_in.end_if_idle()

    @contextmanager
    def visit(self, project: Project, sign_in: SignIn) -> Iterator[Inbox]:
        """Open the inbox as this approver. A user's visits take turns."""
        with State(project) as state, failure_count(project, state, sign_in.user) as count:
            approver = sign_in.use()
            try:
                with self._opened(project, state, approver, count) as inbox:
                    sign_in.is_accepted = True
                    yield inbox
            except SignInRefused as refusal:
                if not isinstance(refusal, SignInBlocked):
                    audit.record(state, "sign_in_refused", **approver.signature)
                ending = SignInBlocked() if count.is_full else refusal
                self._end_all_with(approver.login, type(ending))
                raise ending from None
            finally:
                self._has_lost_an_answer |= count.has_lost_an_answer
                if not sign_in.is_accepted:
                    sign_in.end()

    @contextmanager
    def _opened(
        self, project: Project, state: State, approver: Approver, count: FailureCount
    ) -> Iterator[Inbox]:
        if self._has_lost_an_answer and not count.is_full:
            _require_an_answer(project)
            self._has_lost_an_answer = False
        with open_connection(project, project.secrets, approver.login, retry=False) as connection:
            connection.around_send = count.send
            _check_password(project, connection)
            yield Inbox(project, state, service_on(project, connection), approver)

    def _end_all_with(self, login: Login, refusal: type[SignInRefused]) -> None:
        """End each sign-in that holds this password, or another browser would send it again."""
        for sign_in in self._current():
            held = sign_in.login
            if held and (folded(held.user), held.password) == (folded(login.user), login.password):
                sign_in.refusal = refusal
                sign_in.end()

    def _current(self) -> list[SignIn]:
        with self._lock:
            return list(self._all)


def _check_password(project: Project, connection: ODataSession) -> None:
    """Ask for a row before anything else, since some systems hand $metadata to anyone."""
    settings = settings_of(project)
    url = links.with_query(settings.entity_set, {"$filter": settings.filter, "$top": 1})
    try:
        pages.parse_page(connection.get(url))
    except ODataError as error:
        if error.status == 403:
            raise NoReadAccess(str(error)) from None
        raise


def _require_an_answer(project: Project) -> None:
    """Ask as nobody whether SAP is back, or an outage would use up each approver's tries."""
    with open_connection(project, project.secrets, Login(), retry=False) as connection:
        try:
            with suppress(SignInRefused):
                connection.get(connection.root)
        except ODataError as error:
            if error.status in LOST_ANSWER_STATUSES:
                raise
