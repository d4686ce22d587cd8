"""The access log: who asked, when, by which call, and which documents they got.

Beside SQLite it has a file of its own, because a sync may hold the state's one write lock.
"""

import secrets
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, Self

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from sap_assets.config import Project
from sap_assets.state.database import State
from sap_assets.state.database_errors import explaining_failure

LOG_FILE = "access_log.db"
_WAIT_SECONDS = 30
# Rows in one transaction, since a call that is being logged waits for it.
_BATCH = 1000

# Not one of the state's tables: a restore adds to it, and never replaces it.
entries = sa.Table(
    "access_log",
    sa.MetaData(),
    sa.Column("at", sa.Double, primary_key=True),
    # Tells apart two calls of the same moment.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("user", sa.Text, nullable=False),
    sa.Column("call", sa.Text, nullable=False),
    # JSON: the document IDs of each dataset.
    sa.Column("documents", sa.Text, nullable=False),
    sqlite_with_rowid=False,
)


class Entry(NamedTuple):
    at: float
    user: str
    call: str
    documents: dict[str, list[str]]


class AccessLog:
    """Keep one open for many calls. It connects on first use, and threads may share it."""

    def __init__(self, project: Project, state: State) -> None:
        self._state = state
        self._file = project.data_dir / LOG_FILE
        self._keep_for = project.access.keep_log_for if project.access else timedelta(days=90)
        self._engine = _create_engine(self._file) if state.is_sqlite else state.engine
        self._has_table = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._state.is_sqlite:
            self._engine.dispose()

    def record(self, user: str, call: str, documents: Iterable[tuple[str, str]]) -> None:
        """Store a call with its (dataset, document ID) pairs, or raise: then give no answer."""
        by_dataset: dict[str, list[str]] = {}
        for dataset, document_id in dict.fromkeys(documents):
            by_dataset.setdefault(dataset, []).append(document_id)
        row = {"at": time.time(), "id": secrets.token_hex(4), "user": _printable(user)}
        with self._transaction() as db:
            found = orjson.dumps(by_dataset).decode()
            db.execute(entries.insert(), row | {"call": call, "documents": found})

    def find(self, user: str | None, document_ids: Collection[str], limit: int) -> list[Entry]:
        """The newest entries, of this user (as recorded) and with one of these IDs, if given."""
        query = sa.select(entries).where(entries.c.at >= self._oldest_kept())
        if user is not None:
            query = query.where(entries.c.user == _printable(user))
        if document_ids:
            holds = (entries.c.documents.contains(f'"{i}"', autoescape=True) for i in document_ids)
            query = query.where(sa.or_(*holds))
        with self._transaction() as db:
            rows = db.execute(query.order_by(entries.c.at.desc()).limit(limit))
            return [Entry(r.at, r.user, r.call, orjson.loads(r.documents)) for r in rows]

    def expire(self) -> None:
        """Delete the entries that are older than `keep_log_for`."""
        old = sa.select(entries.c.at).where(entries.c.at < self._oldest_kept()).limit(_BATCH)
        deleted = self.exists()
        while deleted:
            with self._transaction() as db:
                deleted = db.execute(entries.delete().where(entries.c.at.in_(old))).rowcount > 0

    def exists(self) -> bool:
        if self._state.is_sqlite:
            return self._file.exists()
        with self._state.read() as db:
            return sa.inspect(db).has_table(entries.name)

    def copy_to(self, file: Path) -> None:
        """Write the entries that have not expired to a new SQLite file."""
        with _create_engine(file, shared=False).begin() as copy, self._transaction() as db:
            entries.create(copy)
            for batch in self._batches(db):
                copy.execute(entries.insert(), batch)

    def add_from(self, file: Path) -> None:
        """Add the entries of a SQLite file that this log lacks."""
        insert = (sqlite if self._state.is_sqlite else postgresql).insert(entries)
        with _explained(file), _create_engine(file, shared=False).connect() as source:
            for batch in self._batches(source):
                with self._transaction() as db:
                    db.execute(insert.on_conflict_do_nothing(), batch)

    def _batches(self, db: sa.Connection) -> Iterator[list[dict[str, object]]]:
        query = sa.select(entries).where(entries.c.at >= self._oldest_kept())
        rows = db.execute(query, execution_options={"yield_per": _BATCH}).mappings()
        return ([dict(row) for row in batch] for batch in rows.partitions(_BATCH))

    def _oldest_kept(self) -> float:
        return time.time() - self._keep_for.total_seconds()

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with _explained(self._file if self._state.is_sqlite else "PostgreSQL"):
            if not self._has_table:
                self._create_table()
            with self._engine.begin() as db:
                yield db

    def _create_table(self) -> None:
        with self._state.lock("access_log"), self._engine.begin() as db:
            if self._state.is_sqlite:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")
            entries.create(db, checkfirst=True)
        self._has_table = True


def remove_log_file(data_dir: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        (data_dir / f"{LOG_FILE}{suffix}").unlink(missing_ok=True)


def _printable(name: str) -> str:
    """Escape what a database would refuse. An unknown user's name may hold anything."""
    return (name if name.isprintable() else ascii(name))[:256]


def _create_engine(file: Path, *, shared: bool = True) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(file)),
        connect_args={"timeout": _WAIT_SECONDS},
        poolclass=sa.QueuePool if shared else sa.NullPool,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA secure_delete=ON")

    return engine


def _explained(place: object) -> AbstractContextManager[None]:
    return explaining_failure(
        f"The access log in {place}",
        "No user gets an answer that cannot be logged. Check the connection and the free space. "
        "Move a damaged file away, and a new log begins.",
    )
