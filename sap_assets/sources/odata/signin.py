"""Credentials, from the environment to a request's headers and the TLS context."""

import math
import re
import ssl
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress

import httpx

from sap_assets.config import ODataSystem, read_secret
from sap_assets.errors import ConfigError, SapAssetsError, SignInRefused
from sap_assets.sources.odata.failures import failure
from sap_assets.sources.odata.limits import MAX_ERROR_BYTES
from sap_assets.sources.odata.redaction import origin
from sap_assets.sources.odata.wire import exchange

_HEADER_VALUE = re.compile(r"[ -~]+")
_SHARE_OF_LIFETIME_USED = 0.9


class Credentials:
    def __init__(self, system: ODataSystem, secrets: Mapping[str, str]) -> None:
        self._system, self._secrets = system, secrets
        self._headers: dict[str, str] = {}
        self._token_expires = -math.inf
        # Everything that a server's message must not repeat.
        self.sensitive: set[str] = set()
        if system.api_key_env:
            self._headers[system.api_key_header] = self._ascii(system.api_key_env, "the API key")
        if system.token_env:
            token = self._ascii(system.token_env, "the bearer token").removeprefix("Bearer ")
            self.sensitive.add(token)
            self._headers["Authorization"] = f"Bearer {token}"
        if system.username_env and system.password_env:
            self._headers["Authorization"] = self._basic(system.username_env, system.password_env)
        if system.client_id_env and system.client_secret_env:
            self._oauth_client = self._basic(system.client_id_env, system.client_secret_env)

    def headers(self, client: httpx.Client) -> dict[str, str]:
        if self._system.token_url and time.monotonic() >= self._token_expires:
            self._fetch_token(client, self._system.token_url)
        return self._headers

    def expire_token(self) -> None:
        self._token_expires = -math.inf

    def tls_context(self) -> ssl.SSLContext:
        system, context = self._system, httpx.create_ssl_context()
        try:
            if system.ca_file:
                context.load_verify_locations(system.ca_file)
        except OSError:
            raise ConfigError(
                f"ca_file {system.ca_file} cannot be read. It must hold certificates in PEM form."
            ) from None
        if system.client_certificate_file:
            variable = system.client_key_password_env
            # Without a password, OpenSSL would ask for one on the terminal.
            password = self._read(variable, "the password of the client key") if variable else ""
            try:
                context.load_cert_chain(
                    system.client_certificate_file, system.client_key_file, _encoded(password)
                )
            except (OSError, ValueError):
                raise ConfigError(
                    f"The client certificate {system.client_certificate_file} or its key cannot be "
                    "read. Both must be PEM; an encrypted key needs client_key_password_env."
                ) from None
        return context

    def _read(self, variable: str, purpose: str) -> str:
        # A secret that was read from a file often ends in a line break, and no real one does.
        value = read_secret(variable, purpose, self._secrets).strip("\r\n")
        if not value.strip():
            raise ConfigError(f"The environment variable {variable} ({purpose}) is blank. Set it.")
        self.sensitive.add(value.strip())
        return value

    def _ascii(self, variable: str, purpose: str) -> str:
        value = self._read(variable, purpose).strip()
        if not _HEADER_VALUE.fullmatch(value):
            raise ConfigError(
                f"The environment variable {variable} ({purpose}) holds a line break or a "
                "character outside ASCII, which a header cannot carry. Copy the value again."
            )
        return value

    def _basic(self, name_variable: str, password_variable: str) -> str:
        name = read_secret(name_variable, "the name to sign in with", self._secrets).strip()
        password = self._read(password_variable, "the secret to sign in with")
        pair = b64encode(_encoded(f"{name}:{password}")).decode("ascii")
        self.sensitive.add(pair)
        return f"Basic {pair}"

    def _fetch_token(self, client: httpx.Client, url: str) -> None:
        form = {"grant_type": "client_credentials"}
        if self._system.oauth_scope:
            form["scope"] = self._system.oauth_scope
        headers = {"Authorization": self._oauth_client, "Accept": "application/json"}
        asked = time.monotonic()
        request = client.build_request("POST", url, data=form, headers=headers)
        answer = exchange(client, request, lambda _: MAX_ERROR_BYTES)
        if answer.status in (400, 401, 403):
            raise SignInRefused(
                f"{origin(answer.url)} refused the OAuth client ({answer.status}). Check "
                f"{self._system.client_id_env}, {self._system.client_secret_env} and oauth_scope."
            )
        if answer.status == 429 or answer.status >= 500:
            raise failure(answer, self.sensitive)
        grant = None
        with suppress(SapAssetsError):
            grant = answer.json()
        token = grant.get("access_token") if isinstance(grant, dict) else None
        if not grant or not isinstance(token, str) or not _HEADER_VALUE.fullmatch(token):
            raise SapAssetsError(
                f"{origin(answer.url)} answered {answer.status} without an access token. "
                "Check token_url, which usually ends in /oauth/token."
            )
        self.sensitive.add(token)
        self._headers["Authorization"] = f"Bearer {token}"
        self._token_expires = math.inf
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            self._token_expires = asked + float(grant["expires_in"]) * _SHARE_OF_LIFETIME_USED


def _encoded(secret: str) -> bytes:
    return secret.encode("utf-8", "surrogateescape")
