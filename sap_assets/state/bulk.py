"""Write many rows at once, as plain tuples."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import sqlalchemy as sa

_ROWS_PER_STATEMENT = 500
_FIRST_SAMPLE_ROWS = 500


def put_rows(
    db: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Sequence[tuple[Any, ...]]
) -> None:
    """Insert, or overwrite by primary key."""
    if not rows:
        return
    rows = _as_stored(db, table, columns, rows)
    target, conflict = f"INTO {table.name} ({', '.join(columns)})", _on_conflict(table, columns)
    if db.dialect.name == "postgresql":
        marks = ", ".join(["%s"] * len(columns))
        db.exec_driver_sql(f"INSERT {target} VALUES ({marks}) {conflict}", list(rows))
        _analyze_on_doubling(db, table, len(rows))
        return
    # sqlite3's executemany takes Python's lock back for each row, which stalls the thread that
    # fetches the next page. OR FAIL spares a statement journal; the transaction is undone anyway.
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        batch = rows[start : start + _ROWS_PER_STATEMENT]
        values = ", ".join([f"({', '.join('?' * len(columns))})"] * len(batch))
        db.exec_driver_sql(
            f"INSERT OR FAIL {target} VALUES {values} {conflict}", tuple(chain(*batch))
        )


def _as_stored(
    db: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Sequence[tuple[Any, ...]]
) -> Sequence[tuple[Any, ...]]:
    """Apply our own column types, which SQLAlchemy does not do for plain SQL."""
    for at, name in enumerate(columns):
        if isinstance(kind := table.c[name].type, sa.TypeDecorator):
            store, dialect = kind.process_bind_param, db.dialect
            rows = [(*row[:at], store(row[at], dialect), *row[at + 1 :]) for row in rows]
    return rows


def _on_conflict(table: sa.Table, columns: Sequence[str]) -> str:
    key = table.primary_key.columns.keys()
    if not set(key) <= set(columns):
        return ""
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)
    return f"ON CONFLICT ({', '.join(key)}) DO {f'UPDATE SET {updates}' if updates else 'NOTHING'}"


def _analyze_on_doubling(db: sa.Connection, table: sa.Table, added: int) -> None:
    """Refresh PostgreSQL's statistics as a dataset grows, or it would scan it for each row."""
    before = db.info.get(table.name, 0)
    after = db.info[table.name] = before + added
    if (after // _FIRST_SAMPLE_ROWS).bit_length() > (before // _FIRST_SAMPLE_ROWS).bit_length():
        db.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table.name}")
