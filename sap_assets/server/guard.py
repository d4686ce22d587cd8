"""What every request passes: the Host and Origin check, the security headers and the log."""

import logging
import time
from urllib.parse import urlsplit

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sap_assets.config.urls import is_loopback
from sap_assets.errors import SapAssetsError
from sap_assets.server.error_responses import error_response
from sap_assets.server.logs import log_request
from sap_assets.server.problems import Problem

_log = logging.getLogger(__name__)

_HEADERS = {
    b"content-security-policy": b"default-src 'none'; style-src 'self'; script-src 'self'; "
    b"img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    b"cache-control": b"no-store",
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
    # An address holds the query. With no-referrer, our own forms would come with the Origin null.
    b"referrer-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
}
_HTTPS_ONLY = {b"strict-transport-security": b"max-age=31536000"}


class Guard:
    def __init__(self, app: ASGIApp, url: str) -> None:
        self._app, self._url, self._hostname = app, url, urlsplit(url).hostname
        self._headers = _HEADERS | _HTTPS_ONLY if url.startswith("https:") else _HEADERS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        request, started, status = Request(scope), time.perf_counter(), None

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, own = message["status"], list(message.get("headers", ()))
                names = {name for name, _ in own}
                message["headers"] = own + [h for h in self._headers.items() if h[0] not in names]
            await send(message)

        try:
            self._check_address(request)
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            problem = _problem_of(error)
            if status is None:
                await error_response(request, problem)(scope, receive, send_with_headers)
        return log_request(scope, status, time.perf_counter() - started)

    def _check_address(self, request: Request) -> None:
        """Refuse a page of another site, even one whose name was made to lead to this machine."""
        host = request.headers.get("host", "").lower()
        name, (local_address, _) = _hostname(host), request.scope.get("server") or (None, None)
        if name not in (self._hostname, local_address) and not is_loopback(name):
            message = "This server does not go by that name. Use the address in its serve.url."
            raise Problem(421, "wrong_host", message)
        origin = request.headers.get("origin")
        # Behind a proxy with TLS, the plain spelling of the public name is another origin.
        is_direct = name != self._hostname or self._url.startswith("http:")
        if origin not in (None, self._url) and not (is_direct and origin == f"http://{host}"):
            message = "Pages of other sites may not call this server. Call it from their backend."
            raise Problem(403, "wrong_origin", message)


def _hostname(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdigit() else host).removeprefix("[").removesuffix("]")


def _problem_of(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, SapAssetsError):
        return Problem.of(error)
    _log.error("A request failed.", exc_info=error)
    return Problem(500, "internal", "The server failed. Its operator finds the cause in the log.")
