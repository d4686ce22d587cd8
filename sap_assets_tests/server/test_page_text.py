"""Marked words, typed amounts and shown values."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sap_assets.index.catalog import KeyInfo
from sap_assets.index.matching import telling_words
from sap_assets.server.language import Language
from sap_assets.server.pages.amounts import read_amount, write_amount
from sap_assets.server.pages.columns import Column, readable
from sap_assets.server.pages.marking import mark, shorten


def bracketed(pieces):
    return "".join(f"[{piece.text}]" if piece.is_marked else piece.text for piece in pieces)


@pytest.mark.parametrize(
    ("query", "marked"),
    [
        ("mueller", "Firma [Müller], Köln"),
        ("müller", "Firma [Mu\u0308ller]."),
        ("notebok", "A [Notebook] bag"),
        ("pumpe", "Die [Kreiselpumpe] leckt"),
        ("schlauch", "Zwei [Schläuche]"),
        ("the pump", "the [pump]/valve"),
        ("wifi", "With [Wi-Fi]."),
        ("ht1000", "([HT-1000]), not HT-10001"),
        ("kx-ts208w", "Phone [KX TS208 W] white"),
        ("4711", "Order [0000004711]"),
        ("50", "12.50 for [50]"),
        ("1.234,50", "Costs [1234.5]"),
        ("dell", "Modell"),
        ("水泵", "离心[水泵]漏水"),
    ],
)
def test_words_are_marked_in_each_form_that_search_matches(query, marked):
    text = marked.replace("[", "").replace("]", "")

    assert bracketed(mark(text, telling_words(query))) == marked


@given(st.text("aä1 -.,\n<水", max_size=30), st.text("aä1 -水", max_size=8))
def test_marking_keeps_every_character(text, query):
    assert "".join(piece.text for piece in mark(text, telling_words(query))) == text


def test_a_long_text_is_cut_around_its_first_mark():
    pieces = mark("one " * 50 + "pump" + " two" * 50, ["pump"])

    assert bracketed(shorten(pieces, 30)) == "… one one [pump] two two two …"


@pytest.mark.parametrize(
    ("typed", "english", "german"),
    [
        ("1.234,50", "1234.5", "1234.5"),
        ("1,234.50", "1234.5", "1234.5"),
        ("1 234,5", "1234.5", "1234.5"),
        ("1'234.50", "1234.5", "1234.5"),
        ("-12,5", "-12.5", "-12.5"),
        ("1.234,50-", "-1234.5", "-1234.5"),
        ("1.250-", None, "-1250"),
        ("1.250,-", "1250", "1250"),
        (",5", "0.5", "0.5"),
        ("5-10", None, None),
        ("0.125", "0.125", "0.125"),
        ("1.000.000", "1000000", "1000000"),
        ("10.000", None, "10000"),
        ("10,000", "10000", None),
        ("1,23,4", None, None),
        ("1.2.3", None, None),
        ("10k", None, None),
        ("NaN", None, None),
    ],
)
def test_an_amount_is_read_as_meant_or_refused(typed, english, german):
    read = [read_amount(typed, Language(code)) for code in ("en", "de")]

    assert read == [text and Decimal(text) for text in (english, german)]


@given(st.integers(-(10**12), 10**12) | st.integers(0, 10**6), st.integers(0, 5))
def test_a_written_amount_reads_back_in_either_language(digits, places):
    amount, languages = Decimal(digits).scaleb(-places), [Language("en"), Language("de")]

    assert {read_amount(write_amount(amount, a), b) for a in languages for b in languages} == {
        amount
    }


@pytest.mark.parametrize(
    ("kind", "stored", "shown"),
    [
        ("timestamp", "2026-03-31T22:30:00Z", "01.04.2026, 00:30 CEST"),
        ("timestamp", "9999-12-31T23:59:59Z", "31.12.9999, 23:59 UTC"),
        ("date", "20260331", "31.03.2026"),
        ("date", "soon", "soon"),
        ("number", "1234.5-", "-1.234,5"),
        ("boolean", "true", "Ja"),
        ("text", "0001.5", "0001.5"),
    ],
)
def test_a_value_is_shown_by_its_type(kind, stored, shown):
    info = KeyInfo("key", "Key", kind, False, None, None)

    assert Column(info, "Europe/Berlin", Language("de")).show(stored) == shown


def test_technical_names_become_readable():
    names = ["ORDER_ID", "SalesOrganization", "VATNumber", "open_items", "Netto Preis"]
    labels = ["Order ID", "Sales organization", "VAT number", "Open items", "Netto Preis"]

    assert list(map(readable, names)) == labels
