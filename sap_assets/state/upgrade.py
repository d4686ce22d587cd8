"""Bring a state database to this version's format, by the scripts in migrations/."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from sap_assets.errors import ConfigError

SCHEMA_VERSION = "0002"
# Dagster keeps its own version under Alembic's default name, perhaps in the same database.
VERSION_TABLE = "sap_assets_version"
_FIRST_REPORT_SECONDS = 3.0
_REPORT_EVERY_SECONDS = 30.0

_log = logging.getLogger(__name__)


def has_current_format(db: sa.Connection) -> bool:
    """False for an empty or older database. Raises `ConfigError` for a newer one."""
    if not sa.inspect(db).has_table(VERSION_TABLE):
        return False
    version: str = db.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar() or ""
    if version > SCHEMA_VERSION:
        raise ConfigError(
            f"The state database was written by a newer sap-assets: it has format "
            f"{version.lstrip('0')}, and this version reads up to {SCHEMA_VERSION.lstrip('0')}. "
            "Nothing was changed. Upgrade sap-assets here too."
        )
    return version == SCHEMA_VERSION


def migrate(db: sa.Connection, version: str = SCHEMA_VERSION) -> None:
    """Run the migrations that the database lacks, in the caller's transaction."""
    from alembic import command, config

    if has_current_format(db):  # Another process got there first.
        return
    settings = config.Config(attributes={"connection": db})
    scripts = str(Path(__file__).with_name("migrations"))
    settings.set_main_option("script_location", scripts.replace("%", "%%"))
    command.upgrade(settings, version)


@contextmanager
def reporting_upgrade() -> Iterator[None]:
    """Log at intervals that an upgrade, or the wait for one, is still going on."""
    started, ended = time.monotonic(), threading.Event()

    def report() -> None:
        pause = _FIRST_REPORT_SECONDS
        while not ended.wait(pause):
            pause = _REPORT_EVERY_SECONDS
            _log.warning(
                "Upgrading the stored data to this version's format (%.0f s so far). "
                "This happens once. If it is stopped, nothing is lost and it starts again.",
                time.monotonic() - started,
            )

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
