"""Write rows as CSV or as an Excel workbook. No text becomes a formula, and no digit is lost."""

import csv
import re
from codecs import getwriter
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from itertools import chain
from tempfile import TemporaryDirectory
from typing import IO, Any

from babel.numbers import get_decimal_symbol
from xlsxwriter import Workbook

from sap_assets.index.csv_cells import cell_text, csv_cell
from sap_assets.plain_text import printable
from sap_assets.server.language import Language

# Excel's limits. The heading takes one row.
MAX_EXCEL_RECORDS = 1_048_575
_MAX_CHARACTERS = 32_767
_MAX_DIGITS = 15
_FIRST_YEAR = 1900
# Excel would take this for a number, and turn all but its first 15 digits into zeros.
_LONG_CODE = re.compile(r"0*[1-9][0-9]{15,}")
_COLUMN_WIDTH = 20
_Rows = Iterable[Sequence[object]]


def write_csv(file: IO[bytes], heading: Sequence[str], rows: _Rows, language: Language) -> None:
    """Write the form of CSV that Excel expects in this language."""
    mark = get_decimal_symbol(language.code)
    # Without the byte-order mark, Excel reads UTF-8 in the system's code page.
    writer = csv.writer(getwriter("utf-8-sig")(file), delimiter=";" if mark == "," else ",")
    for row in chain([heading], rows):
        writer.writerow(csv_cell(_kept_whole(value), mark) for value in row)


def _kept_whole(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _LONG_CODE.fullmatch(value) else value


def write_excel(file: IO[bytes], heading: Sequence[str], rows: _Rows) -> None:
    """Write typed cells, so that Excel does not take 0010 for a number or 3-4 for a date."""
    with (
        TemporaryDirectory() as folder,
        Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book,
    ):
        sheet = book.add_worksheet()
        sheet.set_column(0, len(heading) - 1, _COLUMN_WIDTH)
        sheet.set_row(0, None, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        style = cache(lambda pattern: book.add_format({"num_format": pattern}))
        for number, row in enumerate(chain([heading], rows)):
            for column, value in enumerate(row):
                if pattern := _number_format(value):
                    sheet.write(number, column, value, style(pattern))
                elif value:
                    _write_text(sheet, number, column, value)


def _number_format(value: object) -> str | int | None:
    """The format for a value that Excel can hold exactly as a number or a date."""
    match value:
        case Decimal() if len(format(abs(value), "f").replace(".", "").strip("0")) <= _MAX_DIGITS:
            places = len(format(value, "f").partition(".")[2])
            return f"#,##0.{'0' * places}".rstrip(".")
        case date() if value.year >= _FIRST_YEAR:
            # Built-in formats, which follow the reader's regional settings.
            return 22 if isinstance(value, datetime) else 14
    return None


def _write_text(sheet: Any, row: int, column: int, value: object) -> None:
    text = printable(value if isinstance(value, str) else cell_text(value, "."))
    if len(text) > _MAX_CHARACTERS:
        text = f"{text[: _MAX_CHARACTERS - 1]}…"
    if text.startswith("<r>"):
        # XlsxWriter would take it for its own markup, and not escape it.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
