"""Programs that sign in with a key."""

import hashlib
import hmac
from collections.abc import Mapping

from sap_assets.config.secrets import read_secret
from sap_assets.config.serve import ClientSettings
from sap_assets.errors import ConfigError

_SHORTEST_KEY = 16


def is_same_secret(given: str, expected: str) -> bool:
    """Compare in a time that tells nothing about the expected value, nor its length."""
    return hmac.compare_digest(_digest(given), _digest(expected))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def read_key(name: str, client: ClientSettings, secrets: Mapping[str, str]) -> str:
    key = read_secret(client.key_env, f"the key of the client {name}", secrets).strip()
    if len(key) < _SHORTEST_KEY or not (key.isascii() and key.isprintable()):
        raise ConfigError(
            f"The key in {client.key_env} must have at least {_SHORTEST_KEY} ASCII characters. "
            "Make one with `openssl rand -hex 32`."
        )
    return key
