"""The identity provider's endpoints and signing keys, fetched when they are needed."""

import asyncio
import logging
import math
from contextlib import suppress
from time import monotonic
from typing import Any

import httpx
import jwt

from sap_assets.config.serve import OidcSettings
from sap_assets.config.urls import require_tls
from sap_assets.server.problems import Problem
from sap_assets.signin.tls import tls_cause, trusting

_log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
# A key that the provider has withdrawn stops working after this time.
_REFRESH_SECONDS = 300
# While the provider is down, its last keys are trusted for this long.
_TRUST_SECONDS = 3600
# After a fetch that did not help, so that made-up tokens cannot flood the provider.
_PAUSE_SECONDS = 5
_ENDPOINTS = ("jwks_uri", "authorization_endpoint", "token_endpoint", "userinfo_endpoint")


def provider_down() -> Problem:
    return Problem(
        503,
        "unavailable",
        "The identity provider cannot be reached, so nobody can sign in with it. Try again "
        "shortly. The server's log has the cause.",
        {"Retry-After": str(_PAUSE_SECONDS)},
    )


class Provider:
    def __init__(self, settings: OidcSettings) -> None:
        self.settings = settings
        self.tls = trusting(settings.ca_file)
        self._metadata: dict[str, Any] = {}
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._paused_until = -math.inf
        self._is_down = False
        self._fetching = asyncio.Lock()

    async def metadata(self) -> dict[str, Any]:
        """The discovery document."""
        await self._refresh_unless_known(None)
        return self._metadata

    async def keys(self, key_id: str | None) -> list[dict[str, Any]]:
        """The signing keys with this ID, as JWKs. A token that names none may match any."""
        await self._refresh_unless_known(key_id)
        return self._matching(key_id)

    def _matching(self, key_id: str | None) -> list[dict[str, Any]]:
        if monotonic() - self._fetched_at > _TRUST_SECONDS:
            return []
        return [key for key in self._keys if key_id in (None, key.get("kid"))]

    def _is_fresh(self, key_id: str | None) -> bool:
        return monotonic() - self._fetched_at < _REFRESH_SECONDS and bool(self._matching(key_id))

    async def _refresh_unless_known(self, key_id: str | None) -> None:
        # Those who can do with the keys at hand never wait for another's fetch.
        if self._is_fresh(key_id) or (self._fetching.locked() and self._matching(key_id)):
            return
        async with self._fetching:
            if not self._is_fresh(key_id) and monotonic() >= self._paused_until:
                await self._refresh()
                if not self._is_fresh(key_id):
                    self._paused_until = monotonic() + _PAUSE_SECONDS
        if self._is_down and not self._matching(key_id):
            raise provider_down()

    async def _refresh(self) -> None:
        try:
            self._metadata, self._keys = await self._fetch()
            self._fetched_at, self._is_down = monotonic(), False
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            self._is_down = True
            _log.warning("Cannot read the keys of %s: %s", self.settings.issuer, _cause(error))

    async def _fetch(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        issuer = self.settings.issuer
        async with httpx.AsyncClient(verify=self.tls, timeout=TIMEOUT_SECONDS) as http:
            metadata = await _get(http, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            if (named := metadata.get("issuer")) != issuer:
                raise ValueError(f"it calls itself {named!r}. Spell serve.oidc.issuer that way.")
            for name in _ENDPOINTS:
                require_tls(str(metadata.get(name, "")), allow_http=self.settings.allow_http)
            listed = (await _get(http, str(metadata.get("jwks_uri")))).get("keys")
        keys = [key for key in listed if _can_sign(key)] if isinstance(listed, list) else []
        if not keys:
            raise ValueError("it lists no public key for signatures. Have it sign with RS256.")
        return metadata, keys


async def _get(http: httpx.AsyncClient, url: str) -> dict[str, Any]:
    response = await http.get(url)
    with suppress(ValueError):
        if response.is_success and isinstance(content := response.json(), dict):
            return content
    raise ValueError(f"{url} gave status {response.status_code} and no JSON object. Check issuer.")


def _can_sign(key: Any) -> bool:
    try:
        return bool(jwt.PyJWK(key).key_type != "oct" and key.get("use", "sig") == "sig")
    except (jwt.PyJWTError, AttributeError, ValueError):
        return False


def _cause(error: Exception) -> str:
    if tls_cause(error):
        return "its certificate is not trusted. Name its authority in serve.oidc.ca_file."
    if isinstance(error, ValueError):
        return str(error)
    return f"it did not answer ({type(error).__name__}). Check issuer and the network."
