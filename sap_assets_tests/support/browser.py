"""Chromium, with axe-core to check a page for accessibility.

with browsing(program, url, locale="de-DE") as page:   # fails on a breach of the content policy
    page.goto("/")
    assert barriers(page, program) == []
"""

import subprocess
from contextlib import contextmanager
from functools import cache

from filelock import FileLock
from platformdirs import user_cache_path
from playwright.sync_api import sync_playwright

from sap_assets_tests.support.outside import unavailable

AXE_VERSION = "4.14.1"
# Describing and sending back the checks that passed would take longer than the checks.
_VIOLATIONS = """axe.run({preload: false, resultTypes: ["violations"]}).then(
    found => found.violations.map(rule => [rule.id, rule.nodes.map(node => node.html)]))"""


@contextmanager
def browsing(program, url, *also_reached, **options):
    """A page that can reach only these addresses. `options` are those of a Playwright context."""
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        context = browser.new_context(base_url=url, **options)
        context.set_default_timeout(60_000)
        reached = (url, *also_reached)
        context.route(lambda address: not address.startswith(reached), lambda route: route.abort())
        console = []
        context.on("console", lambda message: console.append(message.text))
        yield context.new_page()
        assert [line for line in console if "Content Security Policy" in line] == []


def barriers(page, program):
    """Every rule of axe-core that the page breaks, with the elements at fault."""
    # Unlike a script element, this is not subject to the page's content security policy.
    page.evaluate(_axe_source(program))
    return page.evaluate(_VIOLATIONS)


@cache
def _axe_source(program):
    folder = user_cache_path("sap-assets-tests", ensure_exists=True) / f"axe-{AXE_VERSION}"
    script = folder / "node_modules/axe-core/axe.min.js"
    with FileLock(folder.with_name("axe.lock")):
        if not script.exists():
            command = [program("npm"), "install", "--prefix", folder, f"axe-core@{AXE_VERSION}"]
            npm = subprocess.run(command, capture_output=True, encoding="utf-8")
            if npm.returncode:
                unavailable(f"axe-core could not be installed: {npm.stderr[-500:]}")
    return script.read_text(encoding="utf-8")
