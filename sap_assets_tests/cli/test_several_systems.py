"""`sync` waits for different systems at the same time, and for each no more than it must."""

import os
import signal
import threading
from contextlib import contextmanager
from itertools import count

import dagster as dg
import pytest

from sap_assets.defs import concurrent_runs
from sap_assets.defs.reporting import StepReporter
from sap_assets.stages.reading.reader import Reader
from sap_assets_tests.support.project import ITEM_RECIPE
from sap_assets_tests.support.standin import ITEMS, Basic, items, standin

# Only a test that has failed waits this long.
PATIENCE = 30


@pytest.fixture
def other():
    with standin(ITEMS) as service:
        service.load("Items", items(3))
        yield service


def configure(site, systems, datasets, sign_in=""):
    """`systems` maps names to stand-ins, and `datasets` names to systems."""
    tables = [f'[recipes.item]\nentity_set = "Items"{ITEM_RECIPE}']
    for name, sap in systems.items():
        tables.append(f'[systems.{name}]\nkind = "odata"\nurl = "{sap.origin}"\nattempts = 1')
        tables.append(sign_in if sap.sign_in else "")
    for name, system in datasets.items():
        service = f'service = "{systems[system].path}"'
        tables.append(f'[datasets.{name}]\nsystem = "{system}"\n{service}\nrecipe = "item"')
    return site.write("\n".join(tables))


def test_two_systems_are_read_at_once_while_other_steps_take_turns(sap, other, site, monkeypatch):
    both_asked, at_work, overlaps = threading.Barrier(2), [], []
    for service in (sap, other):
        service.run(lambda: both_asked.wait(PATIENCE), match="Items")
    logging_waits = StepReporter.logging_waits

    @contextmanager
    def watched(reporter, awaited):
        at_work.append(awaited)
        overlaps.append(at_work.count(None))
        with logging_waits(reporter, awaited):
            yield
        at_work.remove(awaited)

    monkeypatch.setattr(StepReporter, "logging_waits", watched)
    configure(site, {"a": sap, "b": other}, {"large": "a", "small": "b"})

    finished = site.cli("sync", "--json")

    assert (finished.status, finished.err, both_asked.broken) == (0, "", False)
    results = finished.json["datasets"]
    assert [(name, r["documents"]) for name, r in results.items()] == [("large", 5), ("small", 3)]
    assert max(overlaps) == 1
    assert len(site.indexed("small")) == 3


def test_a_run_starts_while_another_is_within_dagsters_logging(sap, other, site, monkeypatch):
    is_logging, has_started, waits = threading.Event(), threading.Event(), []
    read, dagster_lock, starts = Reader.run, concurrent_runs.dagster_lock, count()

    class Message:
        """Dagster formats this while it holds its log handler's lock."""

        def __str__(self):
            is_logging.set()
            waits.append(has_started.wait(PATIENCE))
            return "From a user's transform"

    def second_starts_late():
        if next(starts):
            is_logging.wait(PATIENCE)
        return dagster_lock()

    def reading(*arguments, **options):
        if is_logging.is_set():
            has_started.set()
        else:
            dg.get_dagster_logger().warning(Message())
        return read(*arguments, **options)

    monkeypatch.setattr(concurrent_runs, "dagster_lock", second_starts_late)
    monkeypatch.setattr(Reader, "run", reading)
    configure(site, {"a": sap, "b": other}, {"first": "a", "second": "b"})

    assert site.cli("sync").status == 0
    assert set(waits) == {True}


def test_a_refused_password_is_tried_once_and_stops_no_other_system(other, site, monkeypatch):
    monkeypatch.setenv("SAP_USER", "READER")
    monkeypatch.setenv("SAP_PASSWORD", "wrong")
    sign_in = 'username_env = "SAP_USER"\npassword_env = "SAP_PASSWORD"'
    with standin(ITEMS, sign_in=Basic()) as locked:
        datasets = {"first": "a", "second": "a", "third": "b"}
        finished = configure(site, {"a": locked, "b": other}, datasets, sign_in).cli(
            "sync", "--json"
        )

    results = finished.json["datasets"]
    assert [result["succeeded"] for result in results.values()] == [False, False, True]
    assert (finished.status, locked.sign_in.failures) == (1, 1)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_all_reads_and_one_host_is_never_asked_twice_at_once(sap, other, site):
    released = threading.Event()
    both_hang = threading.Barrier(2, action=lambda: os.kill(os.getpid(), signal.SIGINT))
    for service in (sap, other):
        service.run(lambda: (both_hang.wait(PATIENCE), released.wait(PATIENCE)), times=None)
    systems = {"a": sap, "same_host": sap, "b": other}
    configure(site, systems, {"first": "a", "second": "same_host", "third": "b"})

    try:
        finished = site.cli("sync")
    finally:
        released.set()

    # The metadata, and the page that hangs.
    assert (finished.status, len(sap.requests), len(other.requests)) == (1, 2, 2)
    assert "first/pages: The step was interrupted" in finished.err
    assert "third/pages: The step was interrupted" in finished.err
    assert "not started: second." in finished.err
