"""`sap-assets ui` for real: Dagster's webserver and daemon, and a browser."""

import re
import signal
from contextlib import contextmanager, suppress

import dagster as dg
import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from sap_assets import Searcher
from sap_assets_tests.support.dagster import deployment
from sap_assets_tests.support.grants import TABLES, add_user, read, with_access
from sap_assets_tests.support.raw_odata import get
from sap_assets_tests.support.servers import free_port, started, wait_for
from sap_assets_tests.support.standin import ITEMS, Basic, Raw, items, standin
from sap_assets_tests.support.webhook import ALERTS, webhook

pytestmark = pytest.mark.integration

PATIENCE_SECONDS = 240
# A schedule that fired during a test would add a run.
NEVER = 'cron = "0 0 29 2 *"'


def eventually(condition):
    wait_for(condition, PATIENCE_SECONDS)


def answers(url):
    with suppress(httpx.TransportError):
        return get(f"{url}/server_info").is_success


@contextmanager
def running_ui(site, stop_signal=None):
    port = free_port()
    # As a script's background job, which ignores SIGINT.
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *site.command("ui", "--port", port)]
    url = f"http://127.0.0.1:{port}"
    with started(command) as ui:
        eventually(lambda: ui.poll() is not None or answers(url))
        assert ui.poll() is None
        yield url
        if stop_signal:
            ui.send_signal(stop_signal)
            assert ui.wait(PATIENCE_SECONDS) == 0
            assert not answers(url)


@contextmanager
def browsing(chromium, url):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        # Wide enough for six assets side by side: zoomed out, Dagster shows only their names.
        page = browser.new_page(viewport={"width": 2500, "height": 1100})
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield page


def test_with_the_daemon_an_edit_becomes_searchable_past_a_failure_and_a_check_alerts(
    sap, site, monkeypatch
):
    sap.behaviour.tracking = "delta"
    site.with_items(sap, dataset=f"poll_seconds = 2\n{NEVER}", tables=ALERTS).sync()
    sap.update("Items", "00001", Name="Zeppelin")
    sap.update("Items", "00002", Price=Raw('"cheap"'))
    # The sensor's look passes, and the run that it starts fails.
    sap.fail(500, match="deltatoken", after=1)
    # The exported variable must win, as it does for every other verb.
    site.path.with_name(".env").write_text("ALERT_WEBHOOK=outdated", encoding="utf-8")

    with webhook(monkeypatch) as hook, running_ui(site, signal.SIGHUP), deployment(site) as dagster:
        eventually(lambda: len(hook.alerts) == 2)
        assert site.search("zeppelin")[0].title == "Zeppelin"
        retried, failed = dagster.instance.get_run_records()
        assert "open already" in site.cli("ui", "--port", free_port()).err

    assert hook.subjects == ["items/pages", "items/rows_accepted"]
    assert (failed.dagster_run.is_failure, retried.dagster_run.is_success) == (True, True)
    assert retried.create_timestamp.timestamp() >= failed.end_time + 2


def test_with_the_daemon_a_role_that_is_removed_stops_answering(site):
    with standin(ITEMS, *TABLES) as sap:
        with_access(site, sap, 'cron = "* * * * *"', dataset=NEVER)
        sap.load("Items", items(2))
        add_user(sap, "ANNA", "1000")
        add_user(sap, "MAX", "2000")
        site.sync()
        read(site)
        assert site.search("item", user="ANNA")
        sap.delete("USRBF2", ("ANNA", "M_MATE_WRK", "ANNA"))
        with Searcher(site.path) as searcher, running_ui(site):
            eventually(lambda: not searcher.count("items", user="ANNA").total)
        assert [len(site.search("item", user=user)) for user in ("ANNA", "MAX")] == [0, 1]


def test_in_a_browser_materialize_all_turns_the_demo_green(site, program):
    chromium = program("chromium")
    site.cli("init", "--demo")
    site.replace("\nsystem = ", f"\n{NEVER}\nsystem = ")
    with running_ui(site) as url, deployment(site) as dagster, browsing(chromium, url) as page:
        page.goto(f"{url}/asset-groups")

        page.get_by_role("button", name="Materialize all").click()
        # Routed requests move only while Playwright waits, so let it see the launch through.
        page.get_by_text("Launched run").wait_for()

        eventually(lambda: any(run.is_finished for run in dagster.instance.get_runs()))
        # No sensor has started a second run for the work that this one was about to do.
        (run,) = dagster.instance.get_runs()
        assert run.is_success
        for asset, checks in (("products/pages", 3), ("orders/collection", 3), ("rap/contract", 2)):
            page.goto(f"{url}/assets/{asset}?view=checks")
            expect(page.get_by_text("Succeeded").nth(checks - 1)).to_be_visible(timeout=60_000)
        evaluations = dagster.instance.all_logs(
            run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION
        )
        assert [e.dagster_event.event_specific_data.passed for e in evaluations] == [True] * 30


def test_in_a_browser_a_refused_password_is_red_with_its_cause_and_green_once_corrected(
    program, sap, site, monkeypatch, tmp_path
):
    def set_password(password):
        lines = f"SAP_USER=READER\nSAP_PASSWORD={password}"
        site.path.with_name(".env").write_text(lines, encoding="utf-8")

    def see(text, screenshot):
        expect(page.get_by_text(text).first).to_be_visible(timeout=PATIENCE_SECONDS * 1000)
        page.screenshot(path=tmp_path / f"{screenshot}.png")

    chromium = program("chromium")
    sap.sign_in = Basic(password="first")
    set_password("first")
    sign_in = 'username_env = "SAP_USER"\npassword_env = "SAP_PASSWORD"'
    every_minute = 'cron = "* * * * *"\npoll_seconds = 2'
    site.with_items(sap, system=sign_in, dataset=every_minute, tables=ALERTS).sync()
    sap.sign_in.password = "second"

    with (
        webhook(monkeypatch) as hook,
        running_ui(site) as url,
        deployment(site) as dagster,
        browsing(chromium, url) as page,
    ):
        # The service has no deltas, so only the schedule signs in.
        eventually(lambda: hook.alerts and dagster.red())
        assert "dagster/schedule_name" in dagster.instance.get_runs()[-1].tags
        page.goto(f"{url}/asset-groups")
        see("Failed", "red")
        page.locator("a[href*='items/pages?view=checks']").first.click()
        see(re.compile("Correct SAP_USER or SAP_PASSWORD"), "cause")
        page.goto(hook.alerts[0]["url"])
        see(re.compile("Correct SAP_USER or SAP_PASSWORD"), "alert")

        # SAP resets this count at the next good logon.
        assert sap.sign_in.failures == 1
        set_password("second")

        eventually(lambda: any(run.is_success for run in dagster.instance.get_runs()))
        page.goto(f"{url}/asset-groups")
        expect(page.get_by_text("3 / 3 Passed")).to_have_count(2, timeout=PATIENCE_SECONDS * 1000)
        see("Materialized", "green")
        expect(page.get_by_text("Failed")).to_have_count(0)

    assert hook.subjects == ["s4/sign_in"]
