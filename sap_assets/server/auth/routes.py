"""Sign in, sign out, and tell MCP clients where to get a token."""

from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from sap_assets.server import paths
from sap_assets.server.auth.authenticator import Authenticator
from sap_assets.server.auth.clients import is_same_secret
from sap_assets.server.auth.login import Attempt, random_text, sign_in_failed
from sap_assets.server.auth.methods import Methods
from sap_assets.server.auth.refusals import advertised_scopes, local_path, no_login_page
from sap_assets.server.language import language_of
from sap_assets.server.problems import Problem
from sap_assets.server.rendering import render, render_message
from sap_assets.server.sessions import Session

router = APIRouter()

NextPath = Annotated[str, Query(alias="next")]

_ATTEMPT_SECONDS = 900


def sign_in_state(request: Request) -> tuple[Authenticator, Methods]:
    return request.app.state.authenticator, request.scope["sign_in_methods"]


@router.get(paths.SIGN_IN)
async def sign_in(request: Request, next_path: NextPath = "/", again: bool = False) -> Response:
    auth, methods = sign_in_state(request)
    if methods.login is None:
        return no_login_page(request, methods)
    # One value for all of a browser's tabs, so that each can finish its own sign-in.
    browser = request.cookies.get(auth.attempt_cookie, "")[:100] or random_text()
    attempt = Attempt(browser, local_path(next_path), auth.service.url + paths.CALLBACK)
    state = auth.attempts.add(attempt, _ATTEMPT_SECONDS)
    try:
        url = await methods.login.start_url(attempt, state, ask_again=again)
    except Problem as problem:
        return _failure_page(request, problem, attempt.next_path)
    response = RedirectResponse(url, 303)
    auth.set_cookie(response, auth.attempt_cookie, browser, _ATTEMPT_SECONDS)
    return response


@router.get(paths.CALLBACK)
async def callback(request: Request, state: str = "", code: str = "") -> Response:
    auth, methods = sign_in_state(request)
    if methods.login is None:
        return no_login_page(request, methods)
    attempt, browser = auth.attempts.pop(state), request.cookies.get(auth.attempt_cookie, "")
    try:
        if attempt is None or not is_same_secret(browser, attempt.browser):
            raise sign_in_failed("it has expired, was used already or began in another browser.")
        if not code:
            raise sign_in_failed("it was cancelled, or the identity provider refused it.")
        user = await methods.login.finish(attempt, code)
    except Problem as problem:
        return _failure_page(request, problem, attempt.next_path if attempt else "/")
    response = RedirectResponse(attempt.next_path, 303)
    auth.start_session(request, response, Session(user, by_oidc=True), methods)
    return response


def _failure_page(request: Request, problem: Problem, next_path: str) -> Response:
    _ = language_of(request).gettext
    request.scope["problem"] = problem.code
    general = _("It was cancelled or took too long. If it fails again, tell your administrator.")
    advice = {
        "no_user": _("Your account has no SAP user name. Ask your administrator to add it."),
        "unavailable": _("The sign-in service cannot be reached. Try again in a moment."),
    }.get(problem.code, general)
    query = urlencode({"next": next_path, "again": problem.code == "no_user"})
    link = _("Sign in"), f"{paths.SIGN_IN}?{query}"
    return render_message(request, problem.status, _("The sign-in did not work"), advice, link)


@router.post(paths.SIGN_OUT)
async def sign_out(request: Request) -> Response:
    auth, _ = sign_in_state(request)
    response = RedirectResponse(paths.SIGNED_OUT, 303)
    auth.end_session(request, response)
    return response


@router.get(paths.SIGNED_OUT)
async def signed_out(request: Request) -> Response:
    _, methods = sign_in_state(request)
    return render(
        request,
        "auth/signed_out.html",
        sign_in_url=methods.login and f"{paths.SIGN_IN}?again=true",
        provider_url=methods.login and await methods.login.sign_out_url(),
    )


@router.get(paths.RESOURCE_METADATA)
@router.get(f"{paths.RESOURCE_METADATA}/mcp")
async def resource_metadata(request: Request) -> dict[str, Any]:
    """Describe this server as RFC 9728 does."""
    auth, methods = sign_in_state(request)
    if (oidc := methods.project.serve.oidc) is None:
        raise HTTPException(404)
    scopes = advertised_scopes(oidc)
    return {
        "resource": auth.service.url + request.scope["path"].removeprefix(paths.RESOURCE_METADATA),
        "resource_name": "sap-assets",
        "authorization_servers": [oidc.issuer],
        "bearer_methods_supported": ["header"],
    } | ({"scopes_supported": scopes} if scopes else {})
