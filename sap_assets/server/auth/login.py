"""A browser's sign-in at the identity provider: the code flow, with PKCE. No token is kept."""

import logging
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
from authlib.common.urls import add_params_to_uri
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from sap_assets.server.auth.provider import TIMEOUT_SECONDS, Provider, provider_down
from sap_assets.server.auth.tokens import Claims, user_in, verify
from sap_assets.server.problems import Problem

_log = logging.getLogger(__name__)


def random_text() -> str:
    return secrets.token_urlsafe(48)


@dataclass(frozen=True, repr=False)
class Attempt:
    """A sign-in that has gone to the provider and has not come back yet."""

    # The value of a cookie, so that no other browser can finish it.
    browser: str
    next_path: str
    redirect_uri: str
    nonce: str = field(default_factory=random_text)
    verifier: str = field(default_factory=random_text)


def sign_in_failed(cause: str) -> Problem:
    _log.warning("A browser's sign-in failed: %s", cause)
    return Problem(403, "sign_in_failed", f"The sign-in failed: {cause}")


@dataclass(frozen=True)
class Login:
    provider: Provider
    client_id: str
    client_secret: str | None = field(repr=False)

    async def start_url(self, attempt: Attempt, state: str, *, ask_again: bool) -> str:
        """Where the browser signs in. `ask_again` has the provider ignore its own session."""
        url: str = prepare_grant_uri(
            await self._endpoint("authorization_endpoint"),
            self.client_id,
            "code",
            attempt.redirect_uri,
            list(dict.fromkeys(("openid", *self.provider.settings.login_scopes))),
            state,
            nonce=attempt.nonce,
            code_challenge=create_s256_code_challenge(attempt.verifier),
            code_challenge_method="S256",
            prompt="login" if ask_again else None,
        )
        return url

    async def finish(self, attempt: Attempt, code: str) -> str:
        """Redeem the code, and return the SAP user that signed in."""
        try:
            async with httpx.AsyncClient(verify=self.provider.tls, timeout=TIMEOUT_SECONDS) as http:
                tokens = await self._redeem(http, attempt, code)
                identity = await self._identity(attempt, str(tokens.get("id_token")))
                claims = await self._naming_user(http, identity, str(tokens.get("access_token")))
        except httpx.HTTPError as error:
            _log.warning("The identity provider did not answer (%s).", type(error).__name__)
            raise provider_down() from None
        return user_in(claims, self.provider.settings.user_claim)

    async def sign_out_url(self) -> str | None:
        """Where the browser can end its session at the provider too."""
        with suppress(Problem):
            if url := (await self.provider.metadata()).get("end_session_endpoint"):
                return str(add_params_to_uri(url, {"client_id": self.client_id}))
        return None

    async def _endpoint(self, name: str) -> str:
        if not (url := (await self.provider.metadata()).get(name)):
            raise sign_in_failed(f"the identity provider has no {name}. Check serve.oidc.issuer.")
        return str(url)

    async def _redeem(self, http: httpx.AsyncClient, attempt: Attempt, code: str) -> Claims:
        offered = (await self.provider.metadata()).get("token_endpoint_auth_methods_supported")
        takes_basic = not offered or "client_secret_basic" in offered
        method = "client_secret_basic" if takes_basic else "client_secret_post"
        client = ClientAuth(
            self.client_id, self.client_secret, method if self.client_secret else "none"
        )
        form = prepare_token_request(
            "authorization_code",
            redirect_uri=attempt.redirect_uri,
            code=code,
            code_verifier=attempt.verifier,
        )
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        url, headers, body = client.prepare(
            "POST", await self._endpoint("token_endpoint"), kind, form
        )
        response = await http.post(url, headers=headers, content=body)
        if response.is_server_error:
            response.raise_for_status()
        if not response.is_success:
            raise sign_in_failed(
                f"the identity provider refused the code with status {response.status_code}. "
                "If this happens again, check client_id and the client's secret."
            )
        return _json_object(response)

    async def _identity(self, attempt: Attempt, id_token: str) -> Claims:
        try:
            claims = await verify(self.provider, id_token, self.client_id)
        except Problem as problem:
            raise problem if problem.status == 503 else sign_in_failed(problem.message) from None
        is_ours = claims.get("azp", self.client_id) == self.client_id
        if not (is_ours and claims.get("sub") and claims.get("nonce") == attempt.nonce):
            raise sign_in_failed("the ID token belongs to another sign-in. Start again.")
        return claims

    async def _naming_user(self, http: httpx.AsyncClient, identity: Claims, token: str) -> Claims:
        """Providers put the user's claim in the ID token, the access token or the user info."""
        settings = self.provider.settings
        if settings.user_claim in identity:
            return identity
        with suppress(Problem):
            claims = await verify(self.provider, token, settings.audience)
            if settings.user_claim in claims:
                return claims
        if url := (await self.provider.metadata()).get("userinfo_endpoint"):
            info = _json_object(await http.get(url, headers={"Authorization": f"Bearer {token}"}))
            if info.get("sub") == identity["sub"]:
                return info
        return {}


def _json_object(response: httpx.Response) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(content := response.json(), dict):
            return content
    return {}
