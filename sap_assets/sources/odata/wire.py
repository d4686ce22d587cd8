"""One request and its answer: bounded in size, traced, and with no URL in any error or log."""

import json
import logging
import ssl
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import httpx

from sap_assets.background import in_background, raise_if_stopped
from sap_assets.errors import SapAssetsError, TransientError
from sap_assets.signin.tls import tls_cause
from sap_assets.sources.odata.limits import MAX_ERROR_BYTES, MAX_TIMEOUTS_PER_BODY, MAX_VALUES, MIB
from sap_assets.sources.odata.redaction import HIDDEN, origin, public_url

trace = logging.getLogger("sap_assets.trace")

_PUBLIC_HEADERS = frozenset(
    [
        "accept",
        "content-encoding",
        "content-type",
        "dataserviceversion",
        "odata-version",
        "prefer",
        "preference-applied",
        "retry-after",
        "sap-client",
        "sap-err-id",
        "sap-language",
    ]
)
_ROUTINE_HEADERS = frozenset(
    ["accept-encoding", "connection", "content-length", "host", "user-agent"]
)

# httpx logs whole URLs and httpcore whole headers. Only our own requests are kept from their logs.
_exchanging = ContextVar("exchanging", default=False)
for _name in ("httpx", "httpcore.http11"):
    logging.getLogger(_name).addFilter(lambda _record: not _exchanging.get())


class NoAnswer(TransientError):
    """The connection failed. Unless it is `NotSent`, the server may have acted on the request."""


class NotSent(NoAnswer):
    pass


class TimedOut(NoAnswer):
    pass


class TooLarge(SapAssetsError):
    pass


@dataclass(frozen=True)
class Answer:
    status: int
    url: httpx.URL = field(repr=False)
    headers: httpx.Headers = field(repr=False)
    body: bytes = field(repr=False)

    def json(self) -> Any:
        """The body, with exact decimals."""
        if len(self.body) > MAX_VALUES and sum(map(self.body.count, b",[{")) > MAX_VALUES:
            raise _too_large(self.url, f"{MAX_VALUES:,} values")
        try:
            return json.loads(self.body, parse_float=Decimal)
        except RecursionError:
            raise SapAssetsError(
                f"{origin(self.url)} sent JSON that is nested too deeply to be OData. "
                "Check the service's address."
            ) from None
        except (ValueError, ArithmeticError):
            raise TransientError(
                f"{origin(self.url)} sent an answer that is cut off or is not JSON. "
                "Try again; if it stays so, check the service's address and any proxy."
            ) from None

    def json_if_any(self) -> Any:
        with suppress(SapAssetsError):
            return self.json()
        return None


def exchange(
    client: httpx.Client, request: httpx.Request, max_bytes: Callable[[httpx.Headers], int]
) -> Answer:
    """Send a request and read its answer, within limits on size and time."""
    _trace(f"> {request.method} {public_url(request.url)}", request.headers)
    started, quiet = time.monotonic(), _exchanging.set(True)
    try:
        with closing(_send(client, request)) as response:
            deadline = started + (client.timeout.read or 0) * MAX_TIMEOUTS_PER_BODY
            limit = max_bytes(response.headers) if response.is_success else MAX_ERROR_BYTES
            body = _read(response, limit, deadline)
    except (httpx.RequestError, httpx.InvalidURL, zlib.error) as error:
        trace.debug("< no answer (%s)", type(error).__name__)
        raise _translate(error, origin(request.url)) from None
    finally:
        _exchanging.reset(quiet)
    seconds = time.monotonic() - started
    _trace(f"< {response.status_code}, {len(body):,} bytes, {seconds:.2f} s", response.headers)
    return Answer(response.status_code, request.url, response.headers, body)


def _send(client: httpx.Client, request: httpx.Request) -> httpx.Response:
    """Send the request, and wait a limited time for the headers.

    httpx limits each read, but not how many there are.
    """
    abandoned = threading.Event()

    def stop_if_unwanted(event: str = "send_request_headers.started", _: object = None) -> None:
        unwanted = abandoned.is_set() or client.is_closed
        if unwanted and event.endswith("send_request_headers.started"):
            raise SapAssetsError("The work was stopped, so nothing more is sent.")

    raise_if_stopped()
    stop_if_unwanted()
    # httpcore calls this again once it has connected, which may be long after we gave up.
    request.extensions["trace"] = stop_if_unwanted
    seconds = (client.timeout.connect or 0) + (client.timeout.read or 0)
    try:
        return in_background(lambda: client.send(request, stream=True)).result(seconds)
    except TimeoutError:
        raise httpx.ReadTimeout("the headers trickle") from None
    finally:
        abandoned.set()


def _read(response: httpx.Response, limit: int, deadline: float) -> bytes:
    """Read the body up to the size limit and the deadline. A long error body is cut short."""
    chunks, size = [], 0
    for chunk in _inflate(response):
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the body trickles")
        if (size := size + len(chunk)) > limit:
            if not response.is_success:
                break
            raise _too_large(response.url, f"{limit // MIB} MiB")
        chunks.append(chunk)
    return b"".join(chunks)


def _too_large(url: httpx.URL, limit: str) -> TooLarge:
    return TooLarge(
        f"{origin(url)} sent more than the limit of {limit} in one answer. "
        "Lower page_size, narrow the filter or name fewer fields."
    )


def _inflate(response: httpx.Response) -> Iterator[bytes]:
    """Yield the decompressed body in bounded pieces, where httpx would inflate a chunk whole."""
    assert isinstance(response.stream, httpx.SyncByteStream)
    if response.headers.get("content-encoding", "").lower() not in ("gzip", "deflate"):
        yield from response.stream
        return
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    for chunk in response.stream:
        while chunk and not inflater.eof:
            yield inflater.decompress(chunk, MIB)
            chunk = inflater.unconsumed_tail
        if inflater.unused_data:
            break
    yield inflater.flush()


def _translate(error: Exception, host: str) -> SapAssetsError:
    """Turn a transport failure into our own exception, which holds no URL."""
    cause = tls_cause(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return SapAssetsError(
            f"The certificate of {host} is not trusted ({cause.verify_message}). "
            "Check the host name; for a private CA, set ca_file."
        )
    if isinstance(cause, ssl.SSLError) and "ALERT" in (getattr(cause, "reason", None) or ""):
        return SapAssetsError(
            f"{host} refused the TLS connection ({cause.reason}). Check client_certificate_file."
        )
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return NotSent(
            f"{host} cannot be reached ({type(error).__name__}). "
            "Check the system's url, the network and any proxy."
        )
    if isinstance(error, httpx.TimeoutException):
        return TimedOut(
            f"{host} did not answer in time. Try again, lower page_size or raise timeout_seconds."
        )
    return NoAnswer(f"The connection to {host} broke ({type(error).__name__}). Try again.")


def _trace(line: str, headers: httpx.Headers) -> None:
    if trace.isEnabledFor(logging.DEBUG):
        shown = (
            f"    {name}: {ascii(value)[1:-1] if name in _PUBLIC_HEADERS else HIDDEN}"
            for name, value in headers.items()
            if name not in _ROUTINE_HEADERS
        )
        trace.debug("%s", "\n".join([line, *shown]))
