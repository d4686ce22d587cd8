"""The migration from format 1, when it is killed, raced, slow or large."""

import logging
import os
import queue
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import QueueHandler

import pytest
import sqlalchemy as sa

from sap_assets.config import load_project
from sap_assets.state import upgrade
from sap_assets.state.database import State

# Starts a process, kills it at a statement or at its commit, and waits to be told to go on.
KILL_AT = """
import os, signal, sys, alembic.command, sqlalchemy as sa
from sap_assets.config import load_project
from sap_assets.state.database import State
project = load_project(sys.argv[1])

def die_at(statement):
    if line.strip() in statement:
        os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    if not os.fork():
        sa.event.listen(sa.Engine, "after_cursor_execute", lambda *event: die_at(event[2]))
        sa.event.listen(sa.Engine, "commit", lambda _: die_at("COMMIT"))
        State(project)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
KILL_POINTS = (
    "RENAME COLUMN",
    "INSERT INTO metadata_values",
    "CREATE INDEX",
    "UPDATE progress",
    "DROP TABLE forgotten",
    "CREATE TABLE grant_users",
    "UPDATE sap_assets_version",
    "COMMIT",
)
# Says when it has found the old format, and later whether it was the one to migrate.
RACE = """
import sys, alembic.command, sqlalchemy as sa
from sap_assets.config import load_project
from sap_assets.state.database import State
statements, lock = [], State.lock
sa.event.listen(sa.Engine, "after_cursor_execute", lambda *event: statements.append(event[2]))
State.lock = lambda *arguments: (input("ready\\n"), lock(*arguments))[1]
State(load_project(sys.argv[1]))
print(sum("CREATE TABLE metadata_values" in statement for statement in statements))
"""


def start(code, site):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([sys.executable, "-c", code, site.path], **pipes)


def contents(engine):
    with engine.connect() as db:
        return {
            name: sorted(map(tuple, db.exec_driver_sql(f"SELECT * FROM {name}")), key=repr)
            for name in sa.inspect(db).get_table_names()
        }


def open_state(site):
    State(load_project(site.path)).close()


def assert_upgraded(engine, before):
    after = contents(engine)
    assert after[upgrade.VERSION_TABLE] == [(upgrade.SCHEMA_VERSION,)]
    assert [entry[:2] for entry in after["forgotten"]] == before["forgotten"] != []
    for table in before.keys() - {upgrade.VERSION_TABLE, "forgotten", "progress"}:
        assert after[table] == before[table]
    live = [row for row in before["documents"] if not row[3]]
    assert len(after["metadata_values"]) == 2 * len(live) > 0  # A scope hash and a category.


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_migration_changes_nothing_and_can_be_run_again(site, engine, unpack):
    unpack("0001")
    before = contents(engine)

    with start(KILL_AT, site) as killer:
        for point in KILL_POINTS:
            print(point, file=killer.stdin, flush=True)
            assert (point, killer.stdout.readline()) == (point, "-9\n")
            assert contents(engine) == before
    open_state(site)

    assert_upgraded(engine, before)


def test_two_processes_that_start_together_migrate_once(site, engine, unpack):
    unpack("0001")
    before = contents(engine)

    with start(RACE, site) as first, start(RACE, site) as second:
        assert first.stdout.readline() == second.stdout.readline() == "ready\n"
        for racer in (first, second):
            print(file=racer.stdin, flush=True)
        assert sorted(racer.stdout.read() for racer in (first, second)) == ["0\n", "1\n"]

    assert_upgraded(engine, before)


def test_a_step_of_the_old_version_that_still_runs_can_store_no_document(site, engine, unpack):
    unpack("0001")
    write = "UPDATE documents SET content_hash = content_hash"
    with engine.begin() as db:
        db.exec_driver_sql(write)

    open_state(site)

    with pytest.raises(sa.exc.DBAPIError), engine.begin() as db:
        db.exec_driver_sql(write)


def test_a_slow_migration_keeps_saying_that_it_is_at_work(site, engine, unpack, monkeypatch):
    unpack("0001")
    monkeypatch.setattr(upgrade, "_FIRST_REPORT_SECONDS", 0.01)
    monkeypatch.setattr(upgrade, "_REPORT_EVERY_SECONDS", 0.01)
    logged = queue.Queue()
    monkeypatch.setattr(logging.getLogger(upgrade.__name__), "handlers", [QueueHandler(logged)])

    with ThreadPoolExecutor() as pool, engine.begin() as in_the_way:
        in_the_way.exec_driver_sql("UPDATE documents SET deleted = deleted")
        opening = pool.submit(open_state, site)
        reports = [logged.get(timeout=30) for _ in range(2)]

    opening.result()
    assert all(r.levelname == "WARNING" and "Upgrading" in r.getMessage() for r in reports)


def test_a_migration_holds_only_a_batch_of_documents_in_memory(site, engine, unpack):
    unpack("0001")
    count, padding = 6000, " " * 10_000
    with engine.begin() as db:
        db.exec_driver_sql(f"""
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
            INSERT INTO documents (record_id, dataset, sequence, deleted, content)
            SELECT 1000 + i, dataset, 1000 + i, deleted, content || '{padding}'
            FROM n, (SELECT * FROM documents WHERE NOT deleted LIMIT 1) AS one""")

    tracemalloc.start()
    try:
        open_state(site)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < count * len(padding) / 2
    with engine.connect() as db:
        added = db.exec_driver_sql("SELECT count(*) FROM metadata_values WHERE record_id > 1000")
        assert added.scalar() == 2 * count
