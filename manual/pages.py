"""The reference pages. Each is a template whose gaps are filled in from the code."""

from collections.abc import Callable
from pathlib import Path

import jinja2

from manual import commands, http_api, python_api, settings

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
PAGES: dict[str, Callable[[], dict[str, object]]] = {
    "settings.md": settings.parts,
    "commands.md": commands.parts,
    "python.md": python_api.parts,
    "http-api.md": http_api.parts,
}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("manual"), undefined=jinja2.StrictUndefined
)


def render(name: str) -> str:
    """The text that a reference page should have."""
    notice = f"<!-- Written by `make docs` from the code and manual/templates/{name}. -->"
    return f"{notice}\n\n{_TEMPLATES.get_template(name).render(PAGES[name]())}\n"
