"""The three calls that SAP AI Core needs: a token, the deployment, and a completion."""

import json
import math
import os
import re
import time
from contextlib import suppress
from functools import cached_property, reduce
from operator import getitem
from typing import Any, Self

import httpx
import stamina

from sap_assets.config import read_secret
from sap_assets.config.systems import is_loopback
from sap_assets.errors import ConfigError, SapAssetsError, TransientError
from sap_assets.sources.odata.failures import failure
from sap_assets.sources.odata.limits import MIB
from sap_assets.sources.odata.redaction import HIDDEN, origin
from sap_assets.sources.odata.wire import Answer, NoAnswer, exchange

_ATTEMPTS = 4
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
    def __init__(self) -> None:
        client_id, self._secret, auth_url, base_url = _settings()
        self._form = {
            "grant_type": "client_credentials",
            "client_id": client_id,
            "client_secret": self._secret,
        }
        self._auth_url = _endpoint("AICORE_AUTH_URL", auth_url, "/oauth/token")
        self._base_url = _endpoint("AICORE_BASE_URL", base_url, "/v2")
        self._group = os.environ.get("AICORE_RESOURCE_GROUP") or "default"
        if not re.fullmatch(r"[A-Za-z0-9._-]+", self._group):
            raise ConfigError("AICORE_RESOURCE_GROUP may hold only letters, digits, '.' and '-'.")
        self._token, self._renew_at = "", -math.inf
        local = is_loopback(httpx.URL(self._base_url).host)
        # Only gzip is asked for, because that is what `exchange` inflates.
        headers = {"Accept-Encoding": "gzip", "User-Agent": "sap-assets"}
        self._client = httpx.Client(timeout=_TIMEOUT, headers=headers, trust_env=not local)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def complete(self, body: dict[str, Any]) -> Any:
        url = f"{self._deployment_url}/v2/completion"
        headers = self._headers() | {"Content-Type": "application/json"}
        return self._send("POST", url, headers=headers, content=json.dumps(body))

    @cached_property
    def _deployment_url(self) -> str:
        listing = self._send("GET", self._base_url + _DEPLOYMENTS, headers=self._headers())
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
        if time.monotonic() >= self._renew_at:
            grant = self._send("POST", self._auth_url, data=self._form)
            try:
                self._token, lifetime = grant["access_token"], float(grant.get("expires_in", 0))
                if not re.fullmatch(r"[!-~]+", self._token):
                    raise ValueError
            except (LookupError, TypeError, ValueError):
                raise SapAssetsError("No token came back. Check AICORE_AUTH_URL.") from None
            self._renew_at = time.monotonic() + lifetime * 0.9
        return {
            "Authorization": f"Bearer {self._token}",
            "AI-Resource-Group": self._group,
            "AI-Client-Type": "sap-assets",
        }

    def _send(self, method: str, url: str, **options: Any) -> Any:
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
                if answer.status != 200:
                    raise self._failure(answer)
        return answer.json()

    def _failure(self, answer: Answer) -> SapAssetsError:
        words = _error_words(answer)
        for secret in filter(None, (self._secret, self._token)):
            words = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, words)
        text = f"SAP AI Core answered {answer.status}{': ' if words else ''}{words[:400]}."
        if answer.status in (401, 403):
            return SapAssetsError(
                f"{text} Check AICORE_CLIENT_ID, AICORE_CLIENT_SECRET and AICORE_RESOURCE_GROUP."
            )
        if answer.status not in (429, 502, 503, 504):
            return SapAssetsError(f"{text} Check rap.model, or remove it to let the rules decide.")
        busy = _Busy(f"{text} The proposals made so far stand. Propose again later.")
        busy.retry_after = failure(answer, ()).retry_after
        return busy


def _backoff(error: BaseException) -> bool | float:
    if not isinstance(error, _Busy):
        return False
    return True if error.retry_after is None else error.retry_after


def _settings() -> list[str]:
    if not (service_key := os.environ.get("AICORE_SERVICE_KEY")):
        return [read_secret(name, "for rap.model, from SAP AI Core's key") for name in _SETTINGS]
    try:
        key = json.loads(service_key)
        return [str(reduce(getitem, path, key)) for path in _SETTINGS.values()]
    except (ValueError, LookupError, TypeError):
        raise ConfigError(
            "AICORE_SERVICE_KEY must be the service key's JSON, with clientid, clientsecret, url "
            "and serviceurls.AI_API_URL."
        ) from None


def _endpoint(variable: str, url: str, suffix: str) -> str:
    url = url.strip().rstrip("/").removesuffix(suffix) + suffix
    with suppress(httpx.InvalidURL, ValueError):
        parts = httpx.URL(url)
        safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.host))
        if safe and parts.host and not parts.userinfo:
            return url
    raise ConfigError(f"{variable} must be a URL that starts with https://.")


def _error_words(answer: Answer) -> str:
    """The message and the request's ID only: the rest of an error repeats the prompt."""
    with suppress(SapAssetsError, LookupError, TypeError):
        found = answer.json()["error"]
        words = "; ".join(
            str(error["message"])[:300].rstrip(".")
            + (f" (request {error['request_id']})" if "request_id" in error else "")
            for error in (found if isinstance(found, list) else [found])
        )
        return "".join(c if c.isprintable() else " " for c in words)
    return ""
