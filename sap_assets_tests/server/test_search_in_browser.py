"""The search page in Chromium."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from sap_assets_tests.support.browser import barriers, browsing

PHONE, DESK = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
STATES = [
    "/",
    "/?q=water+siemens",
    "/?q=water&dataset=items&is.kind=nothing",
    "/?dataset=items&sort=-price&from.price=0.1",
    "/?dataset=items&typed=en&from.price=much",
    "/records/items?ID=1",
    "/records/suppliers?ID=S1",
    "/nowhere",
]


@contextmanager
def signed_in(program, server, **options):
    name, value, _ = server.cookie("ANNA")
    with browsing(program, server.url, **options) as page:
        page.context.add_cookies([{"name": name, "value": value, "url": server.url}])
        yield page


def test_a_clerk_searches_filters_sorts_downloads_and_opens_a_record(program, server):
    with signed_in(program, server, locale="de-DE", viewport=DESK) as page:
        assert "default-src 'none'" in page.goto("/").headers["content-security-policy"]
        page.get_by_role("searchbox").fill("Watter")
        page.keyboard.press("Enter")
        expect(page.locator("h3 mark")).to_have_text(["Water"])

        page.get_by_role("navigation").get_by_role("link", name="Items").click()
        page.get_by_role("link", name="Tabelle und Summen").click()
        page.locator("[name='to.price']").fill("1.249,99")
        page.locator("[name='from.date']").fill("2026-01-01")
        page.get_by_label("EUR").check()
        page.keyboard.press("Enter")
        expect(page.locator(".totals dd")).to_have_text("0,30 EUR")
        assert "to.price=1249.99" in page.url

        page.get_by_role("table").get_by_role("link", name="Price").click()
        expect(page.get_by_role("rowheader")).to_have_text(["Oil pump <b>", "Water pump"])
        with page.expect_download() as started:
            page.get_by_role("link", name="CSV herunterladen").click()
        lines = started.value.path().read_text(encoding="utf-8-sig").splitlines()
        assert [line.split(";")[5] for line in lines] == ["Price", "0,2", "0,1"]

        page.get_by_role("link", name="Water pump").click()
        expect(page.get_by_role("link", name="In SAP öffnen")).to_be_visible()
        page.go_back()
        expect(page.locator("[name='to.price']")).to_have_value("1.249,99")
        expect(page.get_by_role("rowheader")).to_have_text(["Oil pump <b>", "Water pump"])


@pytest.mark.parametrize(
    ("locale", "colours", "viewport"), [("en-US", "light", DESK), ("de-DE", "dark", PHONE)]
)
def test_every_page_fits_the_screen_and_passes_axe(program, server, locale, colours, viewport):
    with signed_in(program, server, locale=locale, color_scheme=colours, viewport=viewport) as page:
        for address in STATES:
            page.goto(address)
            page.evaluate("document.querySelector('details')?.setAttribute('open', '')")

            assert barriers(page, program) == [], address
            assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        page.evaluate("document.body.append(document.createElement('button'))")
        assert "button-name" in dict(barriers(page, program))
