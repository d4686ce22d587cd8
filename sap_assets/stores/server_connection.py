"""Reaching a Qdrant server: its key, retries, and its failures in our own words."""

import ssl
import warnings
from collections.abc import Callable, Mapping
from typing import ParamSpec, TypeVar

import stamina
from qdrant_client import QdrantClient
from qdrant_client.common.client_exceptions import QdrantException, ResourceExhaustedResponse
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from sap_assets.config import read_secret
from sap_assets.config.infrastructure import VectorSettings
from sap_assets.errors import ConfigError, SapAssetsError, TransientError
from sap_assets.signin.tls import tls_cause, trusting

P = ParamSpec("P")
R = TypeVar("R")

_ATTEMPTS = 4
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60


class NotFound(SapAssetsError):
    """The server answered 404."""


class Connection:
    def __init__(self, settings: VectorSettings, url: str, secrets: Mapping[str, str]) -> None:
        self._url = url
        with warnings.catch_warnings():
            # The configuration allows plain HTTP only on loopback or by the user's choice.
            warnings.filterwarnings("ignore", "Api key is used with an insecure connection")
            self.client = QdrantClient(
                url=url,
                port=None,
                api_key=_api_key(settings, url, secrets),
                verify=trusting(settings.ca_file) if settings.ca_file else True,
                timeout=settings.timeout_seconds,
                check_compatibility=False,
            )

    def call(self, request: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Send a request, retrying passing failures. All of ours can safely be sent twice."""

        @stamina.retry(
            on=_retry_delay,
            attempts=_ATTEMPTS,
            # stamina's own limit is shorter than one request's, so a timeout would get no retry.
            timeout=None,
            wait_initial=_FIRST_WAIT_SECONDS,
            wait_jitter=_FIRST_WAIT_SECONDS,
        )
        def ask_qdrant() -> R:
            try:
                return request(*args, **kwargs)
            except (UnexpectedResponse, ResponseHandlingException, QdrantException) as error:
                raise _translate_error(error, self._url) from None

        return ask_qdrant()


def _retry_delay(error: BaseException) -> bool | float:
    """Whether to try again, or after how many seconds if the server has said so."""
    if not isinstance(error, TransientError):
        return False
    return float(min(error.retry_after, _LONGEST_WAIT_SECONDS)) if error.retry_after else True


def _api_key(settings: VectorSettings, url: str, secrets: Mapping[str, str]) -> str | None:
    """The key for the configured server. A former server must not be sent it, and gets None."""
    if not settings.api_key_env or url != settings.url:
        return None
    key = read_secret(settings.api_key_env, "the Qdrant API key", secrets).strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{settings.api_key_env} holds characters that no API key has. Check it.")
    return key


def _translate_error(error: Exception, url: str) -> SapAssetsError:
    """Our error for a failed request, without the server's words, which can quote a payload."""
    if isinstance(tls := tls_cause(error), ssl.SSLCertVerificationError):
        return SapAssetsError(
            f"The certificate of Qdrant at {url} is not trusted ({tls.verify_message}). "
            "Check the host name in vector.url; for a private CA, set vector.ca_file."
        )
    status = error.status_code or 0 if isinstance(error, UnexpectedResponse) else None
    if status is None or status in (408, 429) or status >= 500:
        cause = f"HTTP {status}" if status else type(getattr(error, "source", error)).__name__
        unavailable = TransientError(
            f"Qdrant at {url} is not answering properly ({cause}). Finished work is kept. "
            "Check vector.url, and that the server is up and has disk space, then try again."
        )
        if isinstance(error, ResourceExhaustedResponse):
            unavailable.retry_after = error.retry_after_s
        return unavailable
    if status in (401, 403):
        return SapAssetsError(
            f"Qdrant at {url} refused access (HTTP {status}). Check the key that "
            "vector.api_key_env names: a sync needs one that may manage collections."
        )
    return (NotFound if status == 404 else SapAssetsError)(
        f"Qdrant at {url} refused a request (HTTP {status}). Its log says why. Check the limits "
        "of its strict mode, and that vector.url is its REST address, usually on port 6333."
    )
