"""The table as a CSV file."""

import csv
import io

import httpx
import pytest

from sap_assets.server.caller import Caller
from sap_assets.server.pages import download
from sap_assets_tests.support.grants import TABLES, add_user, read, with_access
from sap_assets_tests.support.serve import serving
from sap_assets_tests.support.standin import ITEMS, standin

RECIPE = """
title_fields = ["Name"]
fields = ["Name"]
metadata = [{ source = "Plant", key = "plant", scope = true }, { source = "Price", key = "price" }]
authorization = [{ object = "M_MATE_WRK", fields = { WERKS = "plant" } }]
"""
NAMES = ["=1+1", "Müller;@SUM(A1)", "a,-2+3", "123456789012345678"]


def rows(server, url, language="en"):
    response = server.browser("ANNA").get(url, headers={"Accept-Language": language})
    assert response.content.startswith(b"\xef\xbb\xbf")
    assert response.headers["content-disposition"].startswith('attachment; filename="items-')
    text = io.StringIO(response.content.decode("utf-8-sig"))
    return list(csv.reader(text, delimiter=";" if language == "de" else ","))


@pytest.fixture
def own_server(site):
    with standin(ITEMS, *TABLES) as sap:
        for number, name in enumerate(NAMES):
            sap.insert("Items", ID=str(number), Name=name, Plant="1000", Price="-1234.50")
        add_user(sap, "ANNA", "1000")
        with_access(site, sap, recipe=RECIPE).sync()
        read(site)
        with serving(site) as server:
            server.sap = sap
            yield server


def test_a_download_has_every_match_in_the_tables_order(server, monkeypatch):
    monkeypatch.setattr(download, "MAX_LIMIT", 1)

    heading, *found = rows(server, "/download?dataset=items&sort=-price&from.date=2026-02")

    assert heading[:2] + heading[5:8] == ["ID", "Title", "Price", "Currency", "Ordered"]
    assert [[row[0], *row[5:8]] for row in found] == [
        ["00005", "1250", "EUR", "2026-02-25"],
        ["00003", "0.2", "EUR", "2026-02-20"],
    ]


def test_excel_gets_its_languages_numbers_and_neither_formulas_nor_codes_to_round(own_server):
    english, german = (
        rows(own_server, "/download?dataset=items", code)[1:] for code in ("en", "de")
    )

    assert (english[0][3], german[0][3]) == ("-1234.50", "-1234,50")
    assert [row[1] for row in english] == ["'=1+1", "Müller;'@SUM(A1)", "a,-2+3", f"'{NAMES[3]}"]
    assert german[2][1] == "a,'-2+3"


def test_a_download_that_loses_its_access_half_way_fails_in_the_browser(own_server, monkeypatch):
    def list_and_revoke(caller, dataset, **options):
        page = list_records(caller, dataset, **options)
        if "after" not in options:
            own_server.sap.delete("USRBF2", ("ANNA", "M_MATE_WRK", "ANNA"))
            read(own_server.site)
        return page

    add_user(own_server.sap, "MAX", "2000")
    list_records = Caller.list
    monkeypatch.setattr(Caller, "list", list_and_revoke)
    monkeypatch.setattr(download, "MAX_LIMIT", 2)

    with pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
        own_server.browser("ANNA").get("/download?dataset=items")
