"""Terminal output. Everything passes through here, so that text from SAP stays text."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sap_assets.plain_text import one_line as one_line
from sap_assets.plain_text import printable as printable

# Also what some readers take for a line's end, and halves of characters, which UTF-8 cannot hold.
_UNSAFE_IN_JSON = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Figure(str):
    """A formatted number. A table aligns its column on the right."""


def say(text: object = "") -> None:
    """Print to standard output."""
    print(printable(text), flush=True)


def warn(text: object) -> None:
    """Print to standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def note_left_out(reasons: Mapping[str, object]) -> None:
    """Say on standard error which datasets an answer leaves out, and why, naming each once."""
    for name, reason in reasons.items():
        why = str(reason).removeprefix(f"{name}: ")
        if why.startswith(f"{name} "):
            why = f"It{why.removeprefix(name)}"
        warn(one_line(f"Note: Left out {name}. {why}"))


def json_text(value: Any) -> str:
    """Serialise to JSON, keeping letters as they are and escaping control characters."""
    text = json.dumps(value, default=str, ensure_ascii=False)
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: Any) -> None:
    print(json_text(value), flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print a table: ruled on a terminal, plain and unwrapped in a pipe."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    terminal = sys.stdout.isatty()
    table = Table(
        box=box.SIMPLE_HEAD if terminal else None,
        pad_edge=False,
        show_edge=False,
        collapse_padding=terminal,
    )
    rows = list(rows)
    figures = {n for row in rows for n, cell in enumerate(row) if isinstance(cell, Figure)}
    for number, column in enumerate(columns):
        heading = Text(one_line(column))
        table.add_column(heading, overflow="fold", justify="right" if number in figures else "left")
    for row in rows:
        table.add_row(*(Text("" if cell is None else one_line(cell)) for cell in row))
    if title:
        say(title)
    Console(width=None if terminal else 10_000).print(table)
