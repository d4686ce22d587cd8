"""Write a value as a CSV cell in which no text from SAP can act as a formula."""

import re
from decimal import Decimal

from sap_assets.plain_text import one_line

_FORMULA = '(?=[\\s"]*[=+\\-@\uff1d\uff0b\uff0d\uff20])'
# Both go by the decimal mark. A file with decimal commas has semicolons between its cells.
_NUMBER = {".": re.compile(r"-?[0-9]+(\.[0-9]+)?"), ",": re.compile(r"-?[0-9]+(,[0-9]+)?")}
# An Excel that expects the other separator starts a new cell at each, even inside our quotes.
_FORMULA_START = {".": re.compile(f"(^|;){_FORMULA}"), ",": re.compile(f"(^|[,;]){_FORMULA}")}


def csv_cell(value: object, decimal_mark: str = ".") -> str:
    """The cell's text, with an apostrophe before whatever a spreadsheet would calculate."""
    text = one_line(cell_text(value, decimal_mark))
    is_number = _NUMBER[decimal_mark].fullmatch(text)
    return text if is_number else _FORMULA_START[decimal_mark].sub(r"\1'", text)


def cell_text(value: object, decimal_mark: str) -> str:
    """A value, or several, as one line of text."""
    if isinstance(value, list):
        return " | ".join(cell_text(each, decimal_mark) for each in value)
    if isinstance(value, Decimal):
        return format(value, "f").replace(".", decimal_mark)
    return "" if value is None else " | ".join(str(value).splitlines())
