"""Listen on a port, and run the server until it is told to stop."""

import errno
import gc
import logging
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI

from sap_assets.config.partial import require_valid_serve
from sap_assets.config.serve import ServeSettings
from sap_assets.config.urls import is_loopback
from sap_assets.embedding.embedder import load_embedder
from sap_assets.errors import ConfigError, SapAssetsError
from sap_assets.index.search import Searcher
from sap_assets.server.app import create_app
from sap_assets.server.logs import log_to_standard_error

_log = logging.getLogger(__name__)

# Long enough for an approval that SAP is carrying out.
_STOP_SECONDS = 60
# Longer than a proxy keeps an idle connection, or it could send a request into one that closes.
_KEEP_ALIVE_SECONDS = 75
_MOST_HEADER_BYTES = 131_072
# On Windows, SIGBREAK is how another program asks for a stop.
_STOPS = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGBREAK")]


def serve(config: Path, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM, and let the requests under way finish."""
    with _ending_quietly(), Searcher(config) as searcher:
        require_valid_serve(config)
        settings = searcher.project.serve
        _check_reach(settings, host)
        with listen(host, port) as listener:
            name = f"[{host}]" if ":" in host else host
            address = f"http://{name}:{listener.getsockname()[1]}"
            app = create_app(searcher, address)
            log_to_standard_error()
            if searcher.project.datasets:
                _warm_up(searcher)
            if not is_loopback(host) and not settings.url:
                _log.warning("Keys travel unencrypted. Put a proxy with TLS in front.")
            announce(_greeting(app, address))
            http_server(app).run([listener])


@contextmanager
def _ending_quietly() -> Iterator[None]:
    """Uvicorn raises the signal again once it has stopped, and the index must still be closed."""
    before = {stop: signal.signal(stop, signal.default_int_handler) for stop in _STOPS}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def _check_reach(settings: ServeSettings, host: str) -> None:
    public_host = urlsplit(settings.url).hostname if settings.url else None
    for name in (host, public_host or host):
        if not (is_loopback(name) or settings.has_sign_in):
            raise ConfigError(
                f"Other machines could reach the server at '{name}', and it has no sign-in. Add "
                "[serve.oidc] or [serve.clients.NAME], or leave out --host and serve.url."
            )
    if settings.oidc and not settings.url and not is_loopback(host):
        raise ConfigError(
            "The identity provider must know the address at which people reach this server. "
            "Set url in [serve]."
        )


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            message = f"Port {port} is taken or not allowed. Choose another with --port."
        else:
            message = f"'{host}' is not an address of this machine. Check --host."
        raise ConfigError(message) from None
    # Connections inherit this. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def http_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        # The quicker parser, httptools, would keep headers of any size in memory.
        http="h11",
        h11_max_incomplete_event_size=_MOST_HEADER_BYTES,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    return uvicorn.Server(config)


def _warm_up(searcher: Searcher) -> None:
    """Load the model and open the index, so that the first caller does not wait for them."""
    vector = searcher.project.vector
    try:
        load_embedder(vector.model, vector.model_cache_path)
    except SapAssetsError as error:
        _log.warning("%s", error)
    # Whatever is wrong with a dataset, its callers are told, and a sync mends it while we run.
    with suppress(SapAssetsError):
        searcher.search("warm up")
    # Otherwise each full collection of garbage would scan all that was loaded.
    gc.freeze()


def _greeting(app: FastAPI, address: str) -> str:
    url, token = app.state.service.url, app.state.authenticator.link_token
    lines = [f"Serving at {url}" + ("" if url == address else f", from {address}")]
    lines[0] += " (Ctrl-C stops it). The API is under /api, and MCP at /mcp."
    if token:
        lines += ["No sign-in is set up, so only this machine can connect. Open:"]
        lines += [f"\n  {url}/?token={token}\n"]
    return "\n".join(lines)
