"""Answer a request that has no valid sign-in, so that its sender knows how to get one."""

from dataclasses import replace
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sap_assets.config.serve import OidcSettings
from sap_assets.server import paths
from sap_assets.server.auth.methods import Methods
from sap_assets.server.error_responses import error_response
from sap_assets.server.language import language_of
from sap_assets.server.problems import Problem
from sap_assets.server.rendering import render_message


def local_path(address: str) -> str:
    """The address if it is a path on this server, and otherwise the start page."""
    # Browsers read a backslash as a slash, and skip tabs and line breaks.
    is_plain = address.isprintable() and "\\" not in address and len(address) <= 4000
    return address if is_plain and address.startswith("/") and address[1:2] != "/" else "/"


def way_back(request: Request) -> str:
    """The page to show after signing in: the one asked for, without the link's token."""
    if request.method != "GET":
        return "/"
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    path: str = request.scope["raw_path"].decode("latin-1")
    return local_path(f"{path}?{query}" if query else path)


def advertised_scopes(oidc: OidcSettings) -> tuple[str, ...]:
    """A provider may refuse a client that asks for no scope at all."""
    if oidc.advertised_scopes is None:
        return oidc.required_scopes or oidc.login_scopes
    return oidc.advertised_scopes


def with_challenge(problem: Problem, request: Request, methods: Methods, url: str) -> Problem:
    """Add the header from which an MCP client learns where to sign in."""
    if problem.code not in ("no_sign_in", "invalid_token", "insufficient_scope"):
        return problem
    fields = {"realm": "sap-assets"} if problem.code == "no_sign_in" else {"error": problem.code}
    if oidc := methods.project.serve.oidc:
        resource = "/mcp" if paths.is_under(request.scope["path"], "/mcp") else ""
        fields["resource_metadata"] = f"{url}{paths.RESOURCE_METADATA}{resource}"
        if scopes := advertised_scopes(oidc):
            fields["scope"] = " ".join(scopes)
    challenge = ", ".join(f'{name}="{value}"' for name, value in fields.items())
    return replace(problem, headers={"WWW-Authenticate": f"Bearer {challenge}"})


def ask_to_sign_in(request: Request, methods: Methods, url: str) -> Response:
    if not paths.is_page(request.scope["path"]):
        message = "Send a key or an access token, as `Authorization: Bearer TOKEN`."
        problem = with_challenge(Problem(401, "no_sign_in", message), request, methods, url)
        return error_response(request, problem)
    if methods.login is None:
        return no_login_page(request, methods)
    address = f"{url}{paths.SIGN_IN}?{urlencode({'next': way_back(request)})}"
    # The content security policy would stop a form of ours that is redirected to the provider.
    if request.method == "GET" and request.headers.get("sec-fetch-site") != "same-origin":
        return RedirectResponse(address, 303)
    _ = language_of(request).gettext
    advice = _("Sign in again to go on. Nothing was changed.")
    return render_message(
        request, 401, _("Your session has ended"), advice, (_("Sign in"), address)
    )


def no_login_page(request: Request, methods: Methods) -> Response:
    _ = language_of(request).gettext
    if methods.project.serve.has_sign_in:
        advice = _("This server is not set up for browsers. Ask its operator to add a sign-in.")
    else:
        advice = _("Open the link that “sap-assets serve” printed when it started.")
    return render_message(request, 401, _("You are not signed in"), advice)
