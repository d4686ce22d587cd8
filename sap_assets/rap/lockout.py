"""Count an approver's refused passwords, so that the inbox cannot lock their SAP user."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sap_assets.config import Project
from sap_assets.config.fingerprints import fingerprint
from sap_assets.errors import SapAssetsError, SignInRefused
from sap_assets.rap import audit
from sap_assets.rap.access import settings_of
from sap_assets.sources.odata.failures import is_logon_page
from sap_assets.sources.odata.wire import Answer, NoAnswer, NotSent
from sap_assets.state.database import State
from sap_assets.state.rap_tables import password_failures

MOST_FAILURES = 2
# A gateway says so when it has passed the request on, and SAP's own answer is lost.
LOST_ANSWER_STATUSES = (502, 504)
_WAIT_SECONDS = 60


class SignInBlocked(SignInRefused):
    def __init__(self) -> None:
        super().__init__(
            "SAP refused this user's password twice in a row, so the inbox sends no more. "
            "Run `sap-assets rap unblock USER` once the user is in order."
        )


def folded(user: str) -> str:
    """One spelling for all the names that SAP may take for the same user."""
    return unicodedata.normalize("NFKC", user).strip().upper().casefold()


class FailureCount:
    """One user's failed logons in a row. Get it from `failure_count`."""

    def __init__(self, state: State, account: str) -> None:
        self._state, self._account = state, account
        self._row = password_failures.c.account == account
        with state.read() as db:
            stored = db.scalar(sa.select(password_failures.c.failures).where(self._row))
        self.failures = self._stored = int(stored or 0)
        self.has_lost_an_answer = False

    @property
    def is_full(self) -> bool:
        return self.failures >= MOST_FAILURES

    def send(self, exchange: Callable[[], Answer]) -> Answer:
        """Send one request with the password. It counts as refused until its answer says otherwise.

        The first request must be one that SAP answers to nobody without a logon.
        """
        if self.has_lost_an_answer:
            raise NotSent("SAP has stopped answering, so nothing more was sent. Try again later.")
        if self.is_full:
            raise SignInBlocked
        self.failures += 1
        # On disk first, so that a crash cannot lose a failure.
        self.store()
        try:
            answer = exchange()
        except SapAssetsError as error:
            if isinstance(error, NoAnswer) and not isinstance(error, NotSent):
                self.has_lost_an_answer = True
            else:
                self.failures -= 1
            raise
        self._judge(answer)
        return answer

    def store(self) -> None:
        if self.failures != self._stored:
            with self._state.write() as db:
                db.execute(password_failures.delete().where(self._row))
                if self.failures:
                    row = {"account": self._account, "failures": self.failures}
                    db.execute(password_failures.insert(), row)
            self._stored = self.failures

    def _judge(self, answer: Answer) -> None:
        # A redirect may lead to a logon page, so it stays counted until a success follows.
        if answer.status == 401 or is_logon_page(answer) or 300 <= answer.status < 400:
            return
        if answer.status in LOST_ANSWER_STATUSES:
            self.has_lost_an_answer = True
        else:
            self.failures = 0 if answer.status < 300 else self.failures - 1


@contextmanager
def failure_count(project: Project, state: State, user: str) -> Iterator[FailureCount]:
    """Hold a user's count, so that nobody else uses it meanwhile, and store it afterwards."""
    account = fingerprint(settings_of(project).system, folded(user))
    with state.lock(f"password.{account}", _WAIT_SECONDS):
        count = FailureCount(state, account)
        try:
            yield count
        finally:
            count.store()


def unblock(project: Project, state: State, user: str) -> int:
    """Forget a user's failures. Returns how many there were."""
    with failure_count(project, state, user) as count:
        if failures := count.failures:
            audit.record(state, "sign_in_unblocked", note=f"for {user.strip()}")
        count.failures = 0
    return failures
