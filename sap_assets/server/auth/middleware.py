"""The one place where a request is signed in, or refused."""

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from sap_assets.server.auth.clients import is_same_secret, read_key
from sap_assets.server.caller import Caller
from sap_assets.server.error_responses import error_response
from sap_assets.server.paths import is_public
from sap_assets.server.problems import Problem
from sap_assets.server.service import Service


class RequireSignIn:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not is_public(scope["path"]):
            request = Request(scope)
            try:
                scope["caller"] = self._caller(request)
            except Problem as problem:
                return await error_response(request, problem)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _caller(self, request: Request) -> Caller:
        searcher, sessions = self._service.searcher, request.app.state.sessions
        key = request.headers.get("authorization", "").removeprefix("Bearer ")
        for name, client in searcher.project.serve.clients.items():
            if is_same_secret(key, read_key(name, client, searcher.project.secrets)):
                user = request.headers.get("x-act-as") if client.acts_for_users else client.user
                allowed, needs_user = client.datasets, client.acts_for_users
                return Caller(searcher, name, user, client.filters, allowed, needs_user)
        if session := sessions.get(request.cookies.get("sap_assets_session", "")):
            return Caller(searcher, f"user {session.user}", session.user, session=session)
        raise Problem(401, "no_sign_in", "Sign in first.")
