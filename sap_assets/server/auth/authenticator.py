"""From a request's key, token or cookie to its caller."""

import secrets
from urllib.parse import urlsplit

from fastapi import Request, Response

from sap_assets.access.grants import user_key
from sap_assets.config.serve import ClientSettings
from sap_assets.errors import BadRequest, Forbidden
from sap_assets.server.auth.clients import is_same_secret
from sap_assets.server.auth.login import Attempt
from sap_assets.server.auth.methods import LiveMethods, Methods
from sap_assets.server.auth.tokens import invalid_token, user_of_access_token
from sap_assets.server.caller import Caller
from sap_assets.server.paths import is_under
from sap_assets.server.service import Service
from sap_assets.server.sessions import ExpiringStore, Session

_MOST_SESSIONS = 50_000
_LINK_HOLDER = "the link's holder"


class Authenticator:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.sessions = ExpiringStore[Session](_MOST_SESSIONS)
        self.attempts = ExpiringStore[Attempt](_MOST_SESSIONS)
        self.methods = LiveMethods(service.searcher, on_change=self.sessions.clear)
        has_sign_in = service.searcher.project.serve.has_sign_in
        # The token of the printed link. A server that starts with a sign-in never has one.
        self.link_token = None if has_sign_in else secrets.token_urlsafe(32)
        url = urlsplit(service.url)
        self._is_https = url.scheme == "https"
        # Browsers share cookies among a host's ports. The prefix keeps other hosts from setting it.
        prefix = "__Host-" if self._is_https else ""
        self.session_cookie = f"{prefix}sap_assets_session{url.port or ''}"
        self.attempt_cookie = f"{prefix}sap_assets_sign_in{url.port or ''}"

    async def identify(self, request: Request, methods: Methods) -> Caller | None:
        """The caller, or None if the request has no credential. Raises for a wrong one."""
        acts_as = _acted_user(request)
        if (header := request.headers.get("authorization")) is not None:
            scheme, _, token = header.partition(" ")
            if scheme.lower() != "bearer":
                raise invalid_token("must be sent as `Authorization: Bearer TOKEN`")
            return await self._bearer(token.strip(), acts_as, methods)
        session = self.sessions.get(request.cookies.get(self.session_cookie, ""))
        if session is None or is_under(request.scope["path"], "/mcp"):
            return None
        _refuse_acting(acts_as)
        name = f"user {session.user}" if session.by_oidc else _LINK_HOLDER
        has_users = methods.project.access is not None
        return Caller(
            self.service.searcher, name, session.user, needs_user=has_users, session=session
        )

    def is_link_token(self, token: str, methods: Methods) -> bool:
        if self.link_token is None or methods.project.serve.has_sign_in:
            return False
        return is_same_secret(token, self.link_token)

    def start_session(
        self, request: Request, response: Response, session: Session, methods: Methods
    ) -> None:
        """Sign the browser in under a new ID, so that one planted beforehand is worth nothing."""
        self.sessions.pop(request.cookies.get(self.session_cookie, ""))
        key = self.sessions.add(session, methods.project.serve.session_lifetime.total_seconds())
        self.set_cookie(response, self.session_cookie, key)

    def end_session(self, request: Request, response: Response) -> None:
        self.sessions.pop(request.cookies.get(self.session_cookie, ""))
        self.set_cookie(response, self.session_cookie, "", seconds=0)

    def set_cookie(
        self, response: Response, name: str, value: str, seconds: int | None = None
    ) -> None:
        # Lax, so that a link in a notice, and the way back from the provider, arrive signed in.
        response.set_cookie(
            name, value, seconds, secure=self._is_https, httponly=True, samesite="lax"
        )

    async def _bearer(self, token: str, acts_as: str | None, methods: Methods) -> Caller:
        searcher, has_users = self.service.searcher, methods.project.access is not None
        for client in methods.clients:
            if is_same_secret(token, client.key):
                return self._client(client.name, client.settings, acts_as)
        if self.is_link_token(token, methods):
            if acts_as and not has_users:
                raise BadRequest("The project has no [access], and so no users. Send no X-Act-As.")
            return Caller(searcher, _LINK_HOLDER, acts_as, needs_user=has_users)
        if methods.provider is None:
            raise invalid_token("is not known")
        user = await user_of_access_token(methods.provider, token)
        _refuse_acting(acts_as)
        return Caller(searcher, f"user {user}", user)

    def _client(self, name: str, settings: ClientSettings, acts_as: str | None) -> Caller:
        if not settings.acts_for_users:
            _refuse_acting(acts_as)
        return Caller(
            self.service.searcher,
            f"client {name}",
            acts_as or settings.user,
            settings.filters,
            settings.datasets,
            needs_user=settings.acts_for_users,
        )


def _acted_user(request: Request) -> str | None:
    if not (values := request.headers.getlist("x-act-as")):
        return None
    # Starlette reads headers as Latin-1.
    name = values[0].encode("latin-1").decode(errors="replace")
    if len(values) > 1 or not name.strip() or not name.isprintable() or "\ufffd" in name:
        raise BadRequest("X-Act-As must name one SAP user, in UTF-8.")
    return user_key(name)


def _refuse_acting(acts_as: str | None) -> None:
    if acts_as is not None:
        raise Forbidden("Only a client with acts_for_users may send X-Act-As. Leave it out.")
