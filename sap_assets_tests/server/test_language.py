import re
from decimal import Decimal

import pytest
from babel.messages import extract, pofile
from starlette.requests import Request

from sap_assets.server.language import LOCALES, Language
from sap_assets.server.rendering import render_message

SOURCES = [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")]


def english():
    options = {"**.html": {"trimmed": "true", "silent": "false"}}
    return {found[2] for found in extract.extract_from_dir(LOCALES.parent, SOURCES, options)}


def german():
    for path in LOCALES.glob("de/*.po"):
        with path.open("rb") as file:
            yield from (message for message in pofile.read_po(file, locale="de") if message.id)


def placeholders(text):
    return set(re.findall(r"%\(\w+\)s", str(text)))


def test_every_message_has_german_and_no_german_is_left_over():
    assert english() == {message.id for message in german() if message.string}


def test_german_keeps_the_placeholders():
    assert [m.id for m in german() if placeholders(m.id) != placeholders(m.string)] == []


def test_no_message_has_two_translations():
    seen = {}
    assert [m.id for m in german() if seen.setdefault(m.id, m.string) != m.string] == []


@pytest.mark.parametrize(
    ("accepted", "words"),
    [
        ("de-CH,de;q=0.9,en;q=0.8", "Zum Inhalt"),
        ("fr-FR, DE;q=0.5", "Zum Inhalt"),
        ("en-GB,de;q=0.5", "Skip to content"),
        ("fr", "Skip to content"),
        (";;,-", "Skip to content"),
    ],
)
def test_a_page_is_in_the_browsers_language_and_its_text_stays_text(accepted, words):
    request = Request({"type": "http", "headers": [(b"accept-language", accepted.encode())]})

    page = render_message(request, 404, "<b>Müller</b>", "Try again.").body.decode()

    assert words in page
    assert "&lt;b&gt;Müller" in page


@pytest.mark.parametrize(
    ("value", "decimals", "shown"),
    [
        ("1234.5", 2, "1.234,50"),
        ("0.12345", 2, "0,12345"),
        ("1200", 0, "1.200"),
        ("12345678901234567890123456789.01", 2, "12.345.678.901.234.567.890.123.456.789,01"),
    ],
)
def test_a_number_is_never_rounded(value, decimals, shown):
    assert Language("de").number(Decimal(value), decimals) == shown
