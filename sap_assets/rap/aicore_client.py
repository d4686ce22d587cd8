"""The three calls that SAP AI Core needs: a token, the deployment, and a completion."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, reduce
from operator import getitem
from typing import Any, Self

import httpx
import stamina

from sap_assets.config import read_secret
from sap_assets.config.urls import is_loopback
from sap_assets.errors import ConfigError, SapAssetsError, SignInRefused, TransientError
from sap_assets.plain_text import blank_unprintable
from sap_assets.signin.oauth import ClientCredentials
from sap_assets.sources.odata.failures import failure
from sap_assets.sources.odata.limits import MIB
from sap_assets.sources.odata.redaction import HIDDEN, origin
from sap_assets.sources.odata.wire import Answer, NoAnswer, exchange

_ATTEMPTS = 4
_BUSY = (429, 502, 503, 504)
_TIMEOUT = httpx.Timeout(180, connect=20)
_DEPLOYMENTS = "/lm/deployments?scenarioId=orchestration&executableIds=orchestration&status=RUNNING"
_SETTINGS = {
    "AICORE_CLIENT_ID": ("clientid",),
    "AICORE_CLIENT_SECRET": ("clientsecret",),
    "AICORE_AUTH_URL": ("url",),
    "AICORE_BASE_URL": ("serviceurls", "AI_API_URL"),
}


class _Busy(TransientError):
    pass


class AiCore:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        client_id, secret, auth_url, base_url = _settings(secrets)
        self._sign_in = ClientCredentials(
            _endpoint("AICORE_AUTH_URL", auth_url, "/oauth/token"),
            client_id,
            secret,
            to_check="AICORE_CLIENT_ID and AICORE_CLIENT_SECRET, or AICORE_SERVICE_KEY",
            url_setting="AICORE_AUTH_URL",
            secret_in="body",
        )
        self._base_url = _endpoint("AICORE_BASE_URL", base_url, "/v2")
        self._group = secrets.get("AICORE_RESOURCE_GROUP") or "default"
        if not re.fullmatch(r"[A-Za-z0-9._-]+", self._group):
            raise ConfigError("AICORE_RESOURCE_GROUP may hold only letters, digits, '.' and '-'.")
        local = is_loopback(httpx.URL(self._base_url).host)
        # Only gzip is asked for, because that is what `exchange` inflates.
        headers = {"Accept-Encoding": "gzip", "User-Agent": "sap-assets"}
        self._client = httpx.Client(timeout=_TIMEOUT, headers=headers, trust_env=not local)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def complete(self, body: dict[str, Any]) -> Any:
        """Send an orchestration request, and return the reply's JSON."""
        url = f"{self._deployment_url}/v2/completion"
        headers = self._headers() | {"Content-Type": "application/json"}
        return self._call("POST", url, headers=headers, content=json.dumps(body))

    @cached_property
    def _deployment_url(self) -> str:
        """The URL of the newest running orchestration deployment."""
        listing = self._call("GET", self._base_url + _DEPLOYMENTS, headers=self._headers())
        try:
            newest = max(listing["resources"], key=lambda found: found.get("startTime") or "")
            url = httpx.URL(newest["deploymentUrl"])
        except (LookupError, TypeError, AttributeError, ValueError, httpx.InvalidURL):
            raise SapAssetsError(
                f"SAP AI Core has no running orchestration deployment in the resource group "
                f"'{self._group}'. Create one, or set AICORE_RESOURCE_GROUP."
            ) from None
        if origin(url) != origin(httpx.URL(self._base_url)):
            raise SapAssetsError(
                f"SAP AI Core points to a deployment on {origin(url)}, which gets no request and "
                "no token. If that is your tenant, name it in AICORE_BASE_URL."
            )
        return str(url).rstrip("/")

    def _headers(self) -> dict[str, str]:
        try:
            signed = self._sign_in.headers(self._post_form)
        except SignInRefused as refusal:
            # As SignInRefused it would pause the SAP system, whose user is in order.
            raise SapAssetsError(f"SAP AI Core: {refusal}") from None
        return signed | {"AI-Resource-Group": self._group, "AI-Client-Type": "sap-assets"}

    def _post_form(
        self, url: str, form: dict[str, str], headers: dict[str, str]
    ) -> tuple[int, Any]:
        answer = self._send("POST", url, data=form, headers=headers)
        return answer.status, answer.json_if_any()

    def _call(self, method: str, url: str, **options: Any) -> Any:
        if (answer := self._send(method, url, **options)).status != 200:
            raise self._failure(answer)
        return answer.json()

    def _send(self, method: str, url: str, **options: Any) -> Answer:
        """Tries again while the service is busy. Any other answer is returned."""
        for attempt in stamina.retry_context(_backoff, _ATTEMPTS, timeout=None, wait_max=30):
            with attempt:
                request = self._client.build_request(method, url, **options)
                try:
                    answer = exchange(self._client, request, lambda _: 16 * MIB)
                except NoAnswer as error:
                    raise _Busy(
                        f"SAP AI Core did not answer at {origin(request.url)} "
                        f"({type(error).__name__}). Check the AICORE_* URLs, then propose again."
                    ) from None
                if answer.status in _BUSY:
                    raise self._failure(answer)
        return answer

    def _failure(self, answer: Answer) -> SapAssetsError:
        """Build the exception for an error status, with secrets removed from its text."""
        words = _error_words(answer)
        for secret in filter(None, self._sign_in.sensitive):
            words = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, words)
        text = f"SAP AI Core answered {answer.status}{': ' if words else ''}{words[:400]}."
        if answer.status in (401, 403):
            return SapAssetsError(
                f"{text} Check AICORE_CLIENT_ID, AICORE_CLIENT_SECRET and AICORE_RESOURCE_GROUP."
            )
        if answer.status not in _BUSY:
            return SapAssetsError(f"{text} Check rap.model, or remove it to let the rules decide.")
        busy = _Busy(f"{text} The proposals made so far stand. Propose again later.")
        busy.retry_after = failure(answer, ()).retry_after
        return busy


def _backoff(error: BaseException) -> bool | float:
    """Tell stamina whether to retry, or how many seconds to wait first."""
    if not isinstance(error, _Busy):
        return False
    return True if error.retry_after is None else error.retry_after


def _settings(secrets: Mapping[str, str]) -> list[str]:
    """Read the client ID, secret and two URLs, from the service key or their own variables."""
    if not (service_key := secrets.get("AICORE_SERVICE_KEY")):
        return [
            read_secret(name, "for rap.model, from SAP AI Core's key", secrets)
            for name in _SETTINGS
        ]
    try:
        key = json.loads(service_key)
        return [str(reduce(getitem, path, key)) for path in _SETTINGS.values()]
    except (ValueError, LookupError, TypeError):
        raise ConfigError(
            "AICORE_SERVICE_KEY must be the service key's JSON, with clientid, clientsecret, url "
            "and serviceurls.AI_API_URL."
        ) from None


def _endpoint(variable: str, url: str, suffix: str) -> str:
    """Make the URL end in `suffix`, and require HTTPS unless it stays on this machine."""
    url = url.strip().rstrip("/").removesuffix(suffix) + suffix
    with suppress(httpx.InvalidURL, ValueError):
        parts = httpx.URL(url)
        safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.host))
        if safe and parts.host and not parts.userinfo:
            return url
    raise ConfigError(f"{variable} must be a URL that starts with https://.")


def _error_words(answer: Answer) -> str:
    """Extract an error's message and request ID. The rest of it repeats the prompt."""
    with suppress(SapAssetsError, LookupError, TypeError):
        found = answer.json()["error"]
        words = "; ".join(
            str(error["message"])[:300].rstrip(".")
            + (f" (request {error['request_id']})" if "request_id" in error else "")
            for error in (found if isinstance(found, list) else [found])
        )
        return blank_unprintable(words)
    return ""
