"""The page for an error. Its own message is for operators and programs, so it is not shown."""

from fastapi import Request, Response

from sap_assets.server.language import Language, language_of
from sap_assets.server.problems import Problem
from sap_assets.server.rendering import render_message


def error_page(request: Request, problem: Problem) -> Response:
    language = language_of(request)
    _ = language.gettext
    title, advice = _words(problem, language)
    link = None if problem.code == "wrong_host" else (_("Go to search"), "/")
    return render_message(request, problem.status, title, advice, link)


def _words(problem: Problem, language: Language) -> tuple[str, str]:
    _ = language.gettext
    match problem.code, problem.status:
        case "wrong_host", _status:
            return _("This is not the right address"), _(
                "Open the search by the address that your administrator gave you."
            )
        case "stale_form" | "wrong_origin", _status:
            return _("This form is out of date"), _(
                "Nothing was changed. Go back, reload the page and try again."
            )
        case "sync_due", _status:
            return _("This data is not ready yet"), _(
                "It has to be read from SAP first. Try again later, and tell your administrator "
                "if it stays this way."
            )
        case ("busy" | "too_many_requests", _status):
            return _("The search is busy"), _("Wait a moment, then reload the page.")
        case _code, 401:
            return _("Please sign in"), _(
                "You are not signed in, or your session has ended. Sign in to go on."
            )
        case _code, 403:
            return _("This is not open to you"), _(
                "If you need it for your work, ask your administrator for access."
            )
        case _code, 404:
            return _("Nothing was found at this address"), _(
                "The page or record does not exist, or you may not see it. Check the address, "
                "or search for the record."
            )
        case _code, 413:
            return _("That was too long"), _("Go back, shorten your text and try again.")
        case _code, status if status < 500:
            return _("This address cannot be used"), _(
                "It may be incomplete, too long or out of date. Start a new search."
            )
    return _("Something went wrong"), _(
        "The fault is not yours. Try again in a moment, and tell your administrator if it "
        "happens again."
    )
