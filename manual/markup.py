"""Markdown that reads the same on a git host and in MkDocs."""

import re
from collections.abc import Iterable, Sequence

UNDESCRIBED = "**No description.**"


def blocks(*parts: str) -> str:
    """Join paragraphs, headings and tables, leaving out the empty ones."""
    return "\n\n".join(filter(None, parts))


def fenced(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table, or nothing if there are no rows."""
    lines = [_row(row) for row in rows]
    return "\n".join([_row(columns), "|---" * len(columns) + "|", *lines]) if lines else ""


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def either(choices: Iterable[str]) -> str:
    """Join words as "a, b or c"."""
    *first, last = dict.fromkeys(choices)
    return f"{', '.join(first)} or {last}" if first else last


def anchor(heading: str, separator: str = "-") -> str:
    """A heading's anchor, as git hosts make it."""
    return re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", separator)


def link_to(heading: str, text: str = "") -> str:
    """A link to a heading on the same page."""
    return f"[{text or heading}](#{anchor(heading)})"
