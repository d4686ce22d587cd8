"""The approver's sign-in: personal, never the agent's, and not repeated after a refusal."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from sap_assets.config import ODataSystem, Project
from sap_assets.config.fingerprints import fingerprint
from sap_assets.errors import Forbidden, SignInRefused
from sap_assets.rap import audit
from sap_assets.rap.access import agent_name, open_as, settings_of
from sap_assets.rap.lockout import failure_count, folded
from sap_assets.rap.service import RapService
from sap_assets.signin.credentials import Login
from sap_assets.state.database import State
from sap_assets.state.refusals import Attempt, Guard

_LONGEST_NAME = 254


@dataclass(frozen=True)
class Approver:
    name: str
    login: Login
    unattended: bool = False

    @property
    def signature(self) -> dict[str, Any]:
        """The audit fields that say who decided, and whether SAP verified that name."""
        # SAP checks a password against the name. A token is opaque to us.
        claimed = bool(self.login.token)
        return {"by": self.name, "claimed": claimed, "unattended": self.unattended}


@contextmanager
def signed_in(
    project: Project, state: State, approver: Approver, attempt: Attempt
) -> Iterator[RapService]:
    """Open the service as the approver. The agent's own user is refused."""
    refuse_the_agent(project, approver)
    guard = _guard(project, state, approver, attempt)
    with guard.signed_in(lambda: _open_as_approver(project, state, approver)) as service:
        yield service


def _guard(project: Project, state: State, approver: Approver, attempt: Attempt) -> Guard:
    """Build the guard that keeps a refused credential of this approver from being retried."""
    system, login = settings_of(project).system, approver.login
    # The name becomes part of a lock file's name.
    name = f"approver.{fingerprint(system, approver.name.casefold())}"
    message = (
        f"SAP refused this credential of {approver.name} before, so it is not tried again: that "
        "could lock the SAP user. Correct it, or add --retry-sign-in once the user is in order."
    )
    return Guard(state, name, (login.password, login.token), attempt, message)


@contextmanager
def _open_as_approver(project: Project, state: State, approver: Approver) -> Iterator[RapService]:
    with _counted(project, state, approver), ExitStack() as stack:
        try:
            service = stack.enter_context(open_as(project, project.secrets, approver.login))
            service.check_sign_in()
        except SignInRefused:
            audit.record(state, "sign_in_refused", **approver.signature)
            raise refused_sign_in(approver) from None
        # A token proves nothing about the name that came with it.
        if approver.login.password:
            with failure_count(project, state, approver.name) as count:
                count.failures = 0
        yield service


@contextmanager
def _counted(project: Project, state: State, approver: Approver) -> Iterator[None]:
    """Add a refused password to the user's count, which the inbox obeys."""
    try:
        yield
    except SignInRefused:
        if approver.login.password:
            with failure_count(project, state, approver.name) as count:
                count.failures += 1
        raise


def is_user_name(name: str) -> bool:
    # In a Basic header the name ends at the first colon, so "ANNA:1" would be a try as ANNA.
    return 0 < len(name) <= _LONGEST_NAME and name.isprintable() and ":" not in folded(name)


def refuse_the_agent(project: Project, approver: Approver) -> None:
    system = project.system(settings_of(project).system)
    names, token = [agent_name(project)], ""
    if isinstance(system, ODataSystem):
        names.append(project.secrets.get(system.client_id_env or "", ""))
        token = _without_scheme(project.secrets.get(system.token_env or "", ""))
    is_its_name = folded(approver.name) in map(folded, names)
    if is_its_name or (token and token == _without_scheme(approver.login.token)):
        raise agent_may_not_approve()


def _without_scheme(token: str) -> str:
    return token.strip().removeprefix("Bearer ")


def agent_may_not_approve() -> Forbidden:
    return Forbidden("The agent's user can never approve or decline. Sign in as yourself.")


def refused_sign_in(approver: Approver) -> SignInRefused:
    secret = "token" if approver.login.token else "password"
    return SignInRefused(
        f"SAP refused the sign-in of {approver.name}. Check the user and the {secret}. "
        "It was not tried again, since SAP locks a user after a few failures."
    )
