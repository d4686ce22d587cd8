"""Keep control characters out of terminals, pages, spreadsheets and messages."""

import re

# Escape sequences could redraw the screen, and bidirectional marks could reorder a line.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(value: object) -> str:
    """Replace the control characters that a terminal would act on."""
    return _CONTROL.sub("\ufffd", str(value))


def one_line(value: object) -> str:
    """Make a value printable and put it on one line, so that it cannot pose as the next."""
    return printable(" ".join(str(value).split()))


def blank_unprintable(text: str) -> str:
    """Put a space in place of each character that does not print, line breaks included."""
    return "".join(c if c.isprintable() else " " for c in text)
