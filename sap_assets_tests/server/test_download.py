"""The table as a CSV file and as a workbook."""

import csv
import io
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pytest

from sap_assets.index import search
from sap_assets.server.pages import download
from sap_assets.server.pages import search as search_page
from sap_assets.server.pages.spreadsheets import write_excel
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
    monkeypatch.setattr(search, "MAX_LIMIT", 1)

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


def test_a_download_is_one_snapshot_whatever_a_sync_changes_meanwhile(own_server, monkeypatch):
    def row_and_sync(record, *layout):
        if record.citation.key == {"ID": "0"}:
            own_server.sap.delete("Items", "3")
            own_server.sap.update("Items", "0", Price="5")
            own_server.site.sync()
        return row(record, *layout)

    row, url = download._row, "/download?dataset=items&sort=price"
    before = rows(own_server, url)
    monkeypatch.setattr(search, "MAX_LIMIT", 1)
    with monkeypatch.context() as patch:
        patch.setattr(download, "_row", row_and_sync)
        assert rows(own_server, url) == before
    assert [row[0] for row in rows(own_server, url)[1:]] == ["1", "2", "0"]


def cells(content):
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    assert "f" not in {cell.data_type for row in sheet for cell in row}
    return list(sheet.values)


def test_a_workbook_keeps_leading_zeros_and_has_real_numbers_and_dates(server):
    answer = server.browser("ANNA").get("/download?dataset=items&sort=-price&format=xlsx")

    assert [(row[0], *row[5:8]) for row in cells(answer.content)] == [
        ("ID", "Price", "Currency", "Ordered"),
        ("00005", 1250, "EUR", datetime(2026, 2, 25)),
        ("00003", 0.2, "EUR", datetime(2026, 2, 20)),
        ("00001", 0.1, "EUR", datetime(2026, 1, 15)),
    ]


def test_what_excel_would_alter_is_written_as_text():
    texts = [*NAMES, "{=1+1}", "3-4", "1E5", "<r>&</r>", "two\nlines"]
    others = [Decimal("1234567890123456.78"), date(1, 1, 1), ["a", Decimal("1.5")], Decimal(0)]
    write_excel(file := io.BytesIO(), texts, [[*others, "x" * 40_000]])

    heading, row = cells(file.getvalue())
    assert list(heading) == texts
    assert row[:5] == ("1234567890123456.78", "0001-01-01", "a | 1.5", 0, "x" * 32_766 + "…")


def test_more_rows_than_excel_holds_are_offered_only_as_csv(server, monkeypatch):
    for module in (download, search_page):
        monkeypatch.setattr(module, "MAX_EXCEL_RECORDS", 2)
    anna = server.browser("ANNA")

    assert "format=xlsx" in anna.get("/?dataset=items&is.kind=pump").text
    assert "format=xlsx" not in anna.get("/?dataset=items").text
    assert anna.get("/download?dataset=items&format=xlsx").status_code == 400
