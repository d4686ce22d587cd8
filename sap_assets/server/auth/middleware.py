"""The one place where a request is signed in and let through, or refused."""

from urllib.parse import parse_qs, urlencode

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sap_assets.errors import Forbidden
from sap_assets.server import paths
from sap_assets.server.auth.authenticator import Authenticator
from sap_assets.server.auth.clients import is_same_secret
from sap_assets.server.auth.methods import Methods
from sap_assets.server.auth.refusals import ask_to_sign_in, way_back, with_challenge
from sap_assets.server.caller import Caller
from sap_assets.server.limits import Limiter, read_body, replaying
from sap_assets.server.problems import Problem
from sap_assets.server.sessions import Session

# All who are not signed in share one caller's limits, whatever their number.
_ANONYMOUS = "nobody"


class RequireSignIn:
    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app, self._auth = app, authenticator
        self._limiter = Limiter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or paths.is_always_served(scope["path"]):
            return await self._app(scope, receive, send)
        request, caller = Request(scope, receive), None
        methods = scope["sign_in_methods"] = await self._auth.methods.current()
        if not paths.is_public(scope["path"]):
            found = await self._sign_in(request, methods)
            if isinstance(found, Response):
                return await found(scope, receive, send)
            caller = scope["caller"] = found
        limits = methods.project.serve.limits
        with self._limiter.admit(caller.name if caller else _ANONYMOUS, limits):
            # No public path takes a body, and waiting for one would hold up other sign-ins.
            body = await read_body(request, limits.max_body_bytes) if caller else b""
            if caller and caller.is_browser:
                _require_own_form(request, body, caller)
            return await self._app(scope, replaying(body, receive), send)

    async def _sign_in(self, request: Request, methods: Methods) -> Caller | Response:
        """The caller, or else the response that leads to a sign-in."""
        path, url = request.scope["path"], self._auth.service.url
        opens_page = request.method == "GET" and paths.is_page(path)
        if opens_page and self._auth.is_link_token(request.query_params.get("token", ""), methods):
            response = RedirectResponse(way_back(request), 303)
            self._auth.start_session(request, response, Session(None, by_oidc=False), methods)
            return response
        try:
            caller = await self._auth.identify(request, methods)
        except Problem as problem:
            raise with_challenge(problem, request, methods, url) from None
        if caller is None:
            return ask_to_sign_in(request, methods, url)
        if paths.is_for_browsers_only(path):
            if not caller.is_browser:
                raise Forbidden("This page takes a browser's sign-in, never a key or a token.")
        elif opens_page and caller.is_browser and caller.needs_user and caller.user is None:
            query = urlencode({"next": way_back(request)})
            return RedirectResponse(f"{paths.PICK_USER}?{query}", 303)
        return caller


def _require_own_form(request: Request, body: bytes, caller: Caller) -> None:
    """Refuse a post that another site may have had the browser send."""
    # No other site can send JSON, since we allow no cross-origin request.
    is_json = request.headers.get("content-type", "").startswith("application/json")
    if request.method in ("GET", "HEAD") or (is_json and not paths.is_page(request.scope["path"])):
        return
    [token, *_] = parse_qs(body.decode("latin-1")).get("csrf", [""])
    if not is_same_secret(token, caller.csrf_token):
        message = "The form is out of date, and nothing was done. Load the page again."
        raise Problem(403, "stale_form", message)
