"""Programs that sign in with a key."""

import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field

from sap_assets.config.secrets import read_secret
from sap_assets.config.serve import ClientSettings
from sap_assets.errors import ConfigError

_SHORTEST_KEY = 16


def is_same_secret(given: str, expected: str) -> bool:
    """Compare in a time that tells nothing about the expected value, nor its length."""
    return hmac.compare_digest(_digest(given), _digest(expected))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


@dataclass(frozen=True)
class Client:
    name: str
    settings: ClientSettings
    key: str = field(repr=False)


def load_clients(
    tables: Mapping[str, ClientSettings], secrets: Mapping[str, str]
) -> tuple[list[Client], list[str]]:
    """The clients whose keys can be used, and what is wrong with the others."""
    by_key: dict[str, list[Client]] = {}
    mistakes = []
    for name, settings in tables.items():
        try:
            key = _read_key(name, settings.key_env, secrets)
            by_key.setdefault(key, []).append(Client(name, settings, key))
        except ConfigError as error:
            mistakes.append(str(error))
    for sharing in by_key.values():
        if len(sharing) > 1:
            names = " and ".join(client.name for client in sharing)
            mistakes.append(f"The clients {names} have the same key. Give each its own.")
    return [first for first, *others in by_key.values() if not others], mistakes


def _read_key(name: str, variable: str, secrets: Mapping[str, str]) -> str:
    key = read_secret(variable, f"the key of the client {name}", secrets).strip()
    if len(key) < _SHORTEST_KEY or not (key.isascii() and key.isprintable()):
        raise ConfigError(
            f"The key in {variable} must have at least {_SHORTEST_KEY} characters, all ASCII. "
            "Make one with `openssl rand -hex 32`."
        )
    return key
