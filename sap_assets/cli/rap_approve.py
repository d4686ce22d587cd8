"""`sap-assets rap approve`, the only verb that changes SAP, and `rap unblock`."""

import sys
from collections.abc import Callable, Mapping
from getpass import getpass
from typing import TYPE_CHECKING, Annotated

import typer

from sap_assets.cli.options import JsonFlag, RetrySignInFlag, command_attempt, project_of
from sap_assets.cli.output import one_line, print_json, say, warn
from sap_assets.errors import ConfigError

if TYPE_CHECKING:
    from sap_assets.rap.approval import ApprovalSession
    from sap_assets.rap.outcome import Choice, Outcome, Review
    from sap_assets.signin.credentials import Login

_Show = Callable[[str], None]
_CHOICES: dict[str, "Choice"] = {
    "yes": "yes", "y": "yes", "no": "no", "n": "no", "skip": "skip", "s": "skip"
}  # fmt: skip


def approve(
    context: typer.Context,
    user: Annotated[str, typer.Option("--as", metavar="USER", help="Your own SAP user.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ID", help="The proposals, such as P001. By default, all that are pending."
        ),
    ] = None,
    yes: Annotated[
        bool,
        typer.Option(
            "--yes", help="Approve the named proposals without asking. The trail marks that."
        ),
    ] = False,
    note: Annotated[
        str, typer.Option(metavar="TEXT", help="Keep this with each decision in the audit trail.")
    ] = "",
    retry_sign_in: RetrySignInFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Approve or decline proposals.

    Shows each one, and asks for yes, no or skip. An approved action is carried out in SAP under
    your own user. The password is asked for, unless SAP_APPROVER_PASSWORD or SAP_APPROVER_TOKEN
    is set.

    Exits 1 if a proposal could not be checked, or did not end as you asked.

    To give one decision a note of its own, answer "no: your note" or "yes: your note".
    """
    from sap_assets.rap import audit, proposals
    from sap_assets.rap.access import settings_of
    from sap_assets.rap.approval import open_session
    from sap_assets.rap.approver import Approver, is_user_name
    from sap_assets.state.database import State

    if yes and not names:
        raise ConfigError("--yes approves only proposals that you name, such as P001.")
    if not is_user_name(user := user.strip()):
        raise ConfigError("--as needs the name of your SAP user.")
    settings_of(project := project_of(context))
    outcomes: list[Outcome] = []
    with State(project) as state:
        with audit.reading(state) as db:
            named = list(dict.fromkeys(proposals.get(db, name).id for name in names or ()))
        approver = Approver(user, _login(user, project.secrets), unattended=yes)
        with open_session(project, state, approver, command_attempt(retry_sign_in)) as session:
            queue = named or session.pending()
            try:
                for name in queue:
                    show = warn if as_json else say
                    outcomes.append(_ask_about(session, name, show, note, yes=yes))
            finally:
                # Whatever ends the session, SAP has carried out the earlier approvals.
                if as_json:
                    print_json({"proposals": [outcome.as_json() for outcome in outcomes]})
    if not (outcomes or as_json):
        say("No proposal is pending.")
    if any(outcome.failed for outcome in outcomes):
        raise typer.Exit(1)


def unblock(
    context: typer.Context,
    user: Annotated[str, typer.Argument(metavar="USER", help="The approver's SAP user.")],
    as_json: JsonFlag = False,
) -> None:
    """Let a user sign in to the approval inbox again, after two refused passwords.

    SAP keeps its own count of failed logons, so have the user log on to SAP first.
    """
    from sap_assets.rap import lockout
    from sap_assets.state.database import State

    with State(project := project_of(context)) as state:
        failures = lockout.unblock(project, state, user)
    if as_json:
        print_json({"user": user, "failures": failures})
    elif failures:
        say(one_line(f"{user} has {lockout.MOST_FAILURES} tries again in the approval inbox."))
    else:
        say(one_line(f"No refused password is counted for {user}, so nothing has changed."))


def _login(user: str, secrets: Mapping[str, str]) -> "Login":
    """Get the approver's token or password from the environment, or ask for the password."""
    from sap_assets.signin.credentials import Login

    password, token = secrets.get("SAP_APPROVER_PASSWORD"), secrets.get("SAP_APPROVER_TOKEN")
    if password and token:
        raise ConfigError("Set only one of SAP_APPROVER_PASSWORD and SAP_APPROVER_TOKEN.")
    if token:
        return Login(token=token)
    prompt = f"SAP password of {user}: "
    if not (password := password or (getpass(prompt) if sys.stdin.isatty() else _ask(prompt))):
        raise ConfigError(
            "No password was given. Type it, or set SAP_APPROVER_PASSWORD or SAP_APPROVER_TOKEN."
        )
    return Login(user=user, password=password)


def _ask_about(
    session: "ApprovalSession", name: str, show: _Show, note: str, *, yes: bool
) -> "Outcome":
    """Show one proposal, pass the approver's choice on, and show the outcome."""
    from sap_assets.rap.outcome import Outcome

    review = session.review(name)
    if isinstance(review, Outcome):
        show(one_line(review.summary))
        return review
    show(_format_review(review))
    word, _, own_note = ("yes" if yes else _ask("Approve? [yes/no/skip] ")).partition(":")
    choice = _CHOICES.get(word.strip().lower())
    outcome = session.decide(review, choice or "skip", own_note.strip() or note)
    show(one_line(outcome.summary) if choice else f"{name}: that is neither yes nor no; skipped.")
    return outcome


def _format_review(review: "Review") -> str:
    from sap_assets.rap.values import key_text

    name, request = review.proposal.id, review.request
    sections = {
        "The agent saw": {**review.facts, "ETag": request.etag},
        "The policy says": {"Reason": request.reason},
        "SAP will be sent": {"Action": request.action, **request.parameters},
    }
    width = max(len(label) for section in sections.values() for label in section)
    title = f"{name}: {request.action} on {request.entity_set} {key_text(request.key)}"
    lines = ["", one_line(f"{title}, proposed by {request.agent} ({request.brain})")]
    for heading, section in sections.items():
        lines.append(f"  {heading}")
        lines += [f"    {label:{width}}  {one_line(value)}" for label, value in section.items()]
    return "\n".join(lines)


def _ask(prompt: str) -> str:
    """Read a line, or "" at the end of input. The prompt goes to stderr, to keep --json clean."""
    print(prompt, end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not sys.stdin.isatty():
        warn("")
    return line.rstrip("\r\n")
