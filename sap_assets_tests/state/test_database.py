import subprocess
import sys

import pytest
import sqlalchemy as sa

from sap_assets.config import load_project
from sap_assets.errors import ConfigError, TransientError
from sap_assets.state import tables
from sap_assets.state.bulk import put_rows
from sap_assets.state.database import State
from sap_assets.state.upgrade import VERSION_TABLE
from sap_assets_tests.support.servers import (
    PASSWORD,
    POSTGRESQL_TABLE,
    STATE_URL,
    free_port,
    run_sql,
)

OPEN_ON_SIGNAL = """
import sys, alembic.command
from sap_assets.config import load_project
from sap_assets.state.database import State
project = load_project(sys.argv[1])
print("ready", flush=True)
input()
print(State(project).id)
"""


def open_state(site, toml):
    return State(load_project(site.write(toml).path))


def test_processes_that_race_to_create_the_database_agree(site, state_table):
    command = [sys.executable, "-c", OPEN_ON_SIGNAL, site.write(state_table).path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    racers = [subprocess.Popen(command, **pipes) for _ in range(3)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
    for racer in racers:
        print(file=racer.stdin, flush=True)
    identities = [racer.communicate()[0].strip() for racer in racers]

    with open_state(site, state_table) as state:
        assert identities == [state.id] * 3


def test_a_database_from_a_newer_release_is_refused_and_left_alone(site, state_table):
    with open_state(site, state_table) as state:
        with state.write() as db:
            db.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
        with pytest.raises(ConfigError, match="newer sap-assets"):
            open_state(site, state_table)
        with state.read() as db:
            assert db.exec_driver_sql(f"SELECT * FROM {VERSION_TABLE}").all() == [("9999",)]


def test_a_failed_transaction_leaves_nothing_and_quotes_no_value(site, state_table):
    rows = [("items", "canary-key", "why"), ("items", "canary-other", None)]
    with open_state(site, state_table) as state:
        with pytest.raises(TransientError) as caught, state.write() as db:
            put_rows(db, tables.rejects, ("dataset", "raw_key", "reason"), rows)
        with state.read() as db:
            assert db.execute(sa.select(tables.rejects)).all() == []

    assert "canary" not in str(caught.value)
    assert caught.value.__suppress_context__


@pytest.mark.parametrize("dagster_is_first", [True, False])
def test_dagster_can_share_the_database(site, postgresql_url, dagster_is_first):
    from dagster_postgres import DagsterPostgresStorage

    if not dagster_is_first:
        open_state(site, POSTGRESQL_TABLE).close()
    storage = DagsterPostgresStorage(postgresql_url.replace(":", "+psycopg2:", 1))
    [(version,)] = run_sql(postgresql_url, "SELECT * FROM alembic_version")

    with open_state(site, POSTGRESQL_TABLE) as state, state.read() as db:
        for table in tables.metadata.tables.values():
            db.execute(sa.select(table))
        assert state.id

    assert storage.run_storage.get_runs() == []
    assert storage.run_storage.alembic_version() == (version, version)


@pytest.mark.parametrize(
    ("spoil", "status", "cause"),
    [
        (lambda url: url.replace(PASSWORD, "canary-wrong"), 1, "password authentication failed"),
        (lambda url: url + "_missing", 1, "does not exist"),
        (lambda url: f"{url.rpartition(':')[0]}:{free_port()}/state", 1, "refused"),
        (lambda url: url.replace("postgresql", "mysql"), 2, "must look like"),
        (lambda url: url.partition("@")[0], 2, "must look like"),
        (lambda url: url.replace("tester:", "tester:x@"), 2, "URL-encode"),
        (lambda url: "", 2, "is not set"),
    ],
    ids=["password", "database", "port", "scheme", "no-host", "at-sign", "unset"],
)
def test_a_wrong_url_gets_one_line_without_the_password(
    site, sap, postgresql_url, monkeypatch, spoil, status, cause
):
    monkeypatch.setenv(STATE_URL, spoil(postgresql_url))
    done = site.with_items(sap, tables=POSTGRESQL_TABLE).cli("checkpoint")
    assert (done.status, len(done.err.splitlines())) == (status, 1)
    assert cause in done.err
    assert "canary" not in done.err


def test_the_planner_learns_of_a_new_dataset_while_it_loads(site, postgresql_url):
    """Otherwise it compares each chunk with every vector, and a first load takes quadratic time."""
    with open_state(site, POSTGRESQL_TABLE) as state:
        for batch in range(8):
            rows = [("items", "model", f"{batch}-{number}", b"") for number in range(512)]
            with state.write() as db:
                put_rows(db, tables.vectors, tables.vectors.columns.keys(), rows)

    explain = "EXPLAIN (FORMAT JSON) SELECT FROM vectors WHERE dataset = 'items'"
    [([plan],)] = run_sql(postgresql_url, explain)
    assert plan["Plan"]["Plan Rows"] >= 2048
