"""A backup is a ZIP archive: a manifest, and the state database as SQLite, whatever it runs on.

That copy carries its schema version, so the ordinary migrations bring an old backup up to date.
The access log, if there is one, is a further member. ZIP's checksums show any damage.
"""

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from sap_assets.errors import ConfigError
from sap_assets.state import grant_tables, rap_tables
from sap_assets.state.access_log import LOG_FILE
from sap_assets.state.location import SQLITE_FILE, open_sqlite
from sap_assets.state.upgrade import has_current_format, migrate, reporting_upgrade

_MANIFEST = "sap-assets-backup.json"
_FORMAT = 1
_DATABASES = SQLITE_FILE, LOG_FILE
_BATCH = 500
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError


def all_tables() -> list[sa.Table]:
    # Each module adds its tables to the one metadata when it is imported.
    (metadata,) = {grant_tables.reads.metadata, rap_tables.audit.metadata}
    return metadata.sorted_tables


def copy_tables(source: sa.Connection, target: sa.Connection, tables: Iterable[sa.Table]) -> None:
    """Replace the target's rows, a batch at a time."""
    for table in tables:
        target.execute(table.delete())
        rows = source.execute(sa.select(table), execution_options={"yield_per": _BATCH})
        for batch in rows.mappings().partitions(_BATCH):
            target.execute(table.insert(), [dict(row) for row in batch])
        if target.dialect.name == "postgresql" and (key := table.autoincrement_column) is not None:
            sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))


def is_backup(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return _MANIFEST in archive.namelist()
    except zipfile.BadZipFile:
        return False


@contextmanager
def writing(file: Path, scratch: Path) -> Iterator[sa.Connection]:
    """An empty database to fill. `file` appears whole, or stays as it was.

    An access log that the block puts in `scratch` is packed too.
    """
    manifest = {"format": _FORMAT, "taken_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    draft = file.with_name(f"{file.name}.partial")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            with open_sqlite(scratch / SQLITE_FILE) as db:
                db.exec_driver_sql("PRAGMA synchronous=OFF")
                migrate(db)
                yield db
                db.commit()
            with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(_MANIFEST, json.dumps(manifest))
                for name in _DATABASES:
                    if (scratch / name).exists():
                        archive.write(scratch / name, name)
            output.flush()
            os.fsync(output)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def reading(file: Path, scratch: Path) -> Iterator[tuple[sa.Connection, str]]:
    """The backup's database, checked and in today's schema, and when it was taken.

    Its access log, if it has one, is unpacked into `scratch`.
    """
    newer = ConfigError(
        f"{file} was written by a newer sap-assets. Nothing was changed. Upgrade this one."
    )
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != _FORMAT:
                raise newer
            for name in {SQLITE_FILE, *archive.namelist()}.intersection(_DATABASES):
                with archive.open(name) as packed, (scratch / name).open("wb") as copy:
                    shutil.copyfileobj(packed, copy)
    except _DAMAGE:
        raise ConfigError(
            f"{file} is damaged, cut off, or not from `sap-assets backup`. Nothing was changed. "
            "Copy it again, or use another backup."
        ) from None
    with open_sqlite(scratch / SQLITE_FILE) as db:
        try:
            is_current = has_current_format(db)
        except ConfigError:
            raise newer from None
        if not is_current:
            with reporting_upgrade():
                migrate(db)
        db.commit()
        yield db, manifest["taken_at"]
