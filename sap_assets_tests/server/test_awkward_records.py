"""Records whose keys, units and texts are hard to show."""

import pytest
from lxml import html

from sap_assets_tests.support.browser import browsing
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.serve import serving
from sap_assets_tests.support.standin import entity_set, standin

RECIPE = """
title_fields = ["Name"]
fields = ["Text", "Price"]
metadata = [
  { source = "Price", key = "price", unit = "unit" },
  { source = "Unit", key = "unit" },
]
"""
LONG_WORD = "Donaudampfschifffahrt" * 6
ROWS = [
    ("7", "Yen", "First line\nsecond line", "119.00", "JPY", "119"),
    (" 7", "Euro", "", "0", "EUR", "0.00"),
    ("a/b?c&d#e %2F+", "Dinar", "", "0.5", "KWD", "0.500"),
    ("007", "Weight", "", "1.500", "KG", "1.5"),
    (LONG_WORD, LONG_WORD, "", "123456789012345678", "ST", "123,456,789,012,345,678"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with standin(entity_set("Items", "ID", "ID Name Text Price:Decimal Unit")) as sap:
        names = ["ID", "Name", "Text", "Price", "Unit"]
        sap.load("Items", [dict(zip(names, row, strict=False)) for row in ROWS])
        site = Site(tmp_path_factory.mktemp("awkward")).with_items(sap, recipe=RECIPE)
        site.sync()
    with serving(site) as running:
        yield running


def found(server, url, path):
    page = html.fromstring(server.browser(None, by_oidc=False).get(url).text)
    return [each if isinstance(each, str) else each.text_content() for each in page.xpath(path)]


def test_an_amount_has_its_currencys_decimals_and_a_quantity_no_padding(server):
    cells = found(server, "/?dataset=items", "//td[contains(@class, 'number')]")

    assert sorted(cells) == sorted(row[5] for row in ROWS)
    assert {*found(server, "/?dataset=items", "//dd")} == {f"{r[5]} {r[4]}" for r in ROWS}


def test_each_row_links_to_its_own_record(server):
    links = found(server, "/?dataset=items", "//tbody//a/@href")

    titles = [title for link in links for title in found(server, link, "//h1")]
    assert titles == found(server, "/?dataset=items", "//tbody//a")
    assert len(titles) == len(ROWS)


def test_a_text_of_several_lines_is_one_fact(server):
    facts = found(server, "/records/items?ID=7", "//dd")

    assert facts == ["First line\nsecond line", "119\xa0JPY", "7"]


def test_a_long_word_wraps_and_a_long_total_does_not(program, server):
    with browsing(program, server.url, viewport={"width": 1280, "height": 800}) as page:
        page.goto(f"/?token={server.app.state.authenticator.link_token}")
        page.goto("/?dataset=items")

        assert page.locator(".table").evaluate("table => table.scrollWidth <= table.clientWidth")
        lines = "sums => sums.map(sum => sum.getClientRects().length)"
        assert page.locator(".totals strong").evaluate_all(lines) == [1] * len(ROWS)
