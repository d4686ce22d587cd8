"""The records that `forget` erased, as keyed hashes, so that no sync brings them back.

The list lives in a file and in the state database, and each restores the other.
"""

import hmac
import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

import orjson
import sqlalchemy as sa

from sap_assets.config import Dataset
from sap_assets.config.terms import fingerprint
from sap_assets.errors import SapAssetsError
from sap_assets.knowledge.fields import as_text
from sap_assets.state.bulk import put_rows
from sap_assets.state.database import State
from sap_assets.state.tables import forgotten

FILE_NAME = "keep_out.json"


def origins_of(dataset: Dataset) -> tuple[str, ...]:
    """The system by name and by address, so that changing either one forgets nothing."""
    client = getattr(dataset.system, "sap_client", None)
    return (
        fingerprint(dataset.settings.system, dataset.entity_set),
        fingerprint(dataset.system.location, client, dataset.entity_set),
    )


class KeepOut:
    def __init__(self, state: State, data_dir: Path) -> None:
        self._state = state
        self._file = data_dir / FILE_NAME
        self._digests = self._merge()

    def __bool__(self) -> bool:
        return bool(self._digests)

    def holds(self, origins: Iterable[str], key: Mapping[str, object]) -> bool:
        return any(
            _digest(secret, origin, key) in digests
            for secret, digests in self._digests.items()
            for origin in origins
        )

    def add(self, origins: Iterable[str], key: Mapping[str, object]) -> None:
        secret = min(self._digests, default=secrets.token_hex(32))
        self._digests = self._merge({(secret, _digest(secret, origin, key)) for origin in origins})

    def _merge(self, new: Iterable[tuple[str, str]] = ()) -> dict[str, set[str]]:
        with self._state.lock("keep_out"):
            with self._state.read() as db:
                stored = {(secret, digest) for secret, digest in db.execute(sa.select(forgotten))}
            filed = self._read_file()
            entries = {*stored, *filed, *new}
            if entries != stored:
                with self._state.write() as db:
                    put_rows(db, forgotten, ("secret", "digest"), list(entries - stored))
            if entries != filed:
                draft = self._file.with_suffix(".new")
                with draft.open("wb") as file:
                    file.write(orjson.dumps(sorted(entries)))
                    file.flush()
                    os.fsync(file)
                draft.replace(self._file)
        digests: dict[str, set[str]] = {}
        for secret, digest in entries:
            digests.setdefault(secret, set()).add(digest)
        return digests

    def _read_file(self) -> set[tuple[str, str]]:
        if not self._file.exists():
            return set()
        try:
            return {(secret, digest) for secret, digest in orjson.loads(self._file.read_bytes())}
        except (ValueError, TypeError):
            raise SapAssetsError(
                f"{self._file} is damaged, so forgotten records could come back. Restore it from a "
                "backup, or delete it to have it written again from the state database."
            ) from None


def _digest(secret: str, origin: str, key: Mapping[str, object]) -> str:
    parts = sorted((name, as_text(value)) for name, value in key.items())
    return hmac.digest(secret.encode(), orjson.dumps([origin, parts]), "sha256").hex()
