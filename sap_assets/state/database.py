"""The state database: SQLite under data_dir, or PostgreSQL by URL."""

import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from sap_assets.config import Project, read_secret
from sap_assets.errors import ConfigError, SapAssetsError, TransientError
from sap_assets.state import location, locks, ownership, tables, text_order
from sap_assets.state.database_errors import explaining_failure
from sap_assets.state.upgrade import has_current_format, migrate, reporting_upgrade

_SQLITE_WAIT_SECONDS = 600
_SCRATCH = "scratch"


class State:
    """The open state database. Keep transactions short: SQLite has one writer for all datasets."""

    def __init__(self, project: Project, *, restoring: bool = False) -> None:
        self._project = project
        self._id: str | None = None
        self._is_unrecorded = False
        self._lock_timeout = project.state.lock_timeout.total_seconds()
        self._lock_folder = project.data_dir / "locks"
        self._lock_holders: set[int] = set()
        _make_private(project.data_dir)
        self.engine = _create_engine(project)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        try:
            with self.read() as db:
                is_current = has_current_format(db)
            if not is_current:
                self._migrate()
            with self.read() as db:
                ownership.claim(project, db)
                if not restoring:
                    location.require_same_database(project, db)
                    self._record_location(db)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_unrecorded:  # It was empty when it was opened.
            with suppress(SapAssetsError, OSError), self.read() as db:
                self._record_location(db)
        self.engine.dispose()

    @property
    def id(self) -> str:
        """The database's random ID, which marks its collections as its own."""
        self._id = self._id or self._stored_id()
        return self._id

    def has_new_id(self) -> bool:
        """Whether another database's backup was restored since `id` was first read."""
        return self.id != self._stored_id()

    def adopt_restored_data(self) -> bool:
        """Make this the data_dir's one database. True if another PostgreSQL was that until now."""
        data_dir, self._id = self._project.data_dir, None
        with self.read() as db:
            left_postgresql = location.leave_former_database(data_dir, db)
            self._record_location(db)
        return left_postgresql

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection on which each statement sees what is committed when it starts."""
        with _explained(), self.engine.connect() as db:
            yield db

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A connection on which all statements see the same moment. No writer has to wait."""
        with self.read() as db:
            if self.is_sqlite:
                db.exec_driver_sql("BEGIN")
            else:
                db.execution_options(isolation_level="REPEATABLE READ")
            yield db

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction, on disk when the block ends."""
        with _explained(), self.engine.begin() as db:
            if self.is_sqlite:
                # A transaction that starts by reading cannot wait for the write lock later.
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db
            if self._lock_holders:
                locks.require_held(db, self._lock_holders)

    def lock(
        self, name: str, wait_seconds: float | None = None, *, single_use: bool = False
    ) -> AbstractContextManager[None]:
        """A named lock, exclusive among threads and processes, and released if its holder dies."""
        wait = self._lock_timeout if wait_seconds is None else wait_seconds
        if self.is_sqlite:
            return locks.file_lock(self._lock_folder, name, wait, single_use=single_use)
        return locks.advisory_lock(self.read, name, wait, self._lock_holders)

    def scrub(self) -> None:
        """Remove what deleted rows left behind in free space and in the write-ahead log."""
        if (self._project.data_dir / _SCRATCH).exists():
            # Left by a killed backup or restore. One that still runs will remove its own.
            with suppress(locks.LockBusy), scratch_folder(self._project, wait_seconds=0):
                pass
        with self.read() as db:
            db.execution_options(isolation_level="AUTOCOMMIT")
            if not self.is_sqlite:
                db.exec_driver_sql(f"VACUUM ANALYZE {', '.join(tables.metadata.tables)}")
                return
            # secure_delete misses the copies of a row that rebalancing a page leaves behind.
            db.exec_driver_sql("VACUUM")
            if db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                raise TransientError(
                    "Another program is reading the state database, so its log still holds "
                    "erased data. Close that program and run this again."
                )

    def _stored_id(self) -> str:
        with self.read() as db:
            return location.id_of(db)

    def _record_location(self, db: sa.Connection) -> None:
        if not self.is_sqlite:
            self._is_unrecorded = not location.record_postgresql(self._project.data_dir, db)

    def _migrate(self) -> None:
        with reporting_upgrade(), self.lock("migration"):
            if self.is_sqlite:
                with self.read() as db:
                    # Nine vectors fit, where two pages of the default size hold eight.
                    db.exec_driver_sql("PRAGMA page_size=8192")
                    db.exec_driver_sql("PRAGMA journal_mode=WAL")
            # One transaction, so a process that is killed leaves the earlier format whole.
            with self.write() as db:
                migrate(db)


@contextmanager
def scratch_folder(project: Project, wait_seconds: float | None = None) -> Iterator[Path]:
    """An empty private folder for a working copy of the database, removed afterwards."""
    _make_private(project.data_dir)
    folder = project.data_dir / _SCRATCH
    wait = project.state.lock_timeout.total_seconds() if wait_seconds is None else wait_seconds
    with locks.file_lock(project.data_dir / "locks", _SCRATCH, wait, single_use=False):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
        folder.mkdir()
        try:
            with _explained():
                yield folder
        finally:
            shutil.rmtree(folder)


def _make_private(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise SapAssetsError(
            f"Cannot use {folder} as data_dir: {error.strerror}. Choose a folder that you own."
        ) from None


def _create_engine(project: Project) -> sa.Engine:
    if project.state.url_env:
        return _create_postgresql_engine(project.state.url_env, project.secrets)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(project.data_dir / location.SQLITE_FILE)),
        connect_args={"timeout": _SQLITE_WAIT_SECONDS},
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA secure_delete=ON")
        connection.execute("PRAGMA journal_size_limit=67108864")
        connection.execute("PRAGMA wal_autocheckpoint=2000")
        connection.execute("PRAGMA cache_size=-16384")
        text_order.add_to_sqlite(connection)

    return engine


def _create_postgresql_engine(variable: str, secrets: Mapping[str, str]) -> sa.Engine:
    text = read_secret(variable, "the state database's URL", secrets).strip()
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # After an @ in the password, the rest would pass for the host, which errors quote.
    if not url or url.get_backend_name() not in ("postgresql", "postgres") or "@" in str(url.host):
        raise ConfigError(
            f"{variable} must look like postgresql://user:password@host/database, "
            "with the password URL-encoded."
        )
    try:
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 20},
            hide_parameters=True,
            pool_pre_ping=True,
            max_overflow=-1,  # Each held lock keeps a connection.
        )
    except ImportError:
        raise ConfigError(
            'PostgreSQL needs the scale extra. Install it: pip install ".[scale]"'
        ) from None

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        # By default the server would keep the locks of a host that lost power for two hours.
        connection.execute(
            "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; "
            "SET tcp_keepalives_count = 3"
        )
        # Compiling a query with many grants would take far longer than running it.
        connection.execute("SET jit = off")
        connection.commit()

    return engine


def _explained() -> AbstractContextManager[None]:
    return explaining_failure(
        "The state database",
        "Finished work is kept. "
        "Check that the database is reachable and its disk has free space, then run this again.",
    )
