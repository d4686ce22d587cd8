"""Show a record briefly, under an ID that `fetch` can read."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote

from sap_assets.errors import BadRequest
from sap_assets.index.tabular import Cited
from sap_assets.index.urls import record_path
from sap_assets.server.mcp.answers import Link

_PAGES = "/records/"
# Longer than any number that is stored, so no number is ever cut.
_VALUE_CHARACTERS = 250


def shorten(text: str, characters: int = _VALUE_CHARACTERS) -> str:
    return text if len(text) <= characters else f"{text[:characters]}…"


def link(record: Cited, server_url: str) -> Link:
    """Its URL leads into SAP if the recipe has a link, and otherwise to our record page."""
    path = record_path(record.citation)
    url = record.url or server_url + path
    return Link(id=path.removeprefix(_PAGES), title=shorten(record.title), url=url)


def summary(record: Cited, server_url: str, *, characters: int, values: int) -> dict[str, Any]:
    """The fields of a `Summary`, with at most so much text and so many values of each key."""
    whole = {key: held for key, held in record.metadata.items() if key != "recipe"}
    metadata = {
        key: [shorten(v) for v in held[:values]] if isinstance(held, list) else shorten(held)
        for key, held in whole.items()
    }
    return link(record, server_url).model_dump() | {
        "text": shorten(record.text, characters),
        "metadata": metadata,
        "cut": len(record.text) > characters or metadata != whole,
    }


def parse_id(text: str, server_url: str) -> tuple[str, Mapping[str, str]]:
    """The dataset and key that an ID names. The address of our record page will do too."""
    dataset, _, query = text.strip().removeprefix(server_url + _PAGES).partition("?")
    # An ID writes a space as %20, so a plus is itself.
    pairs = parse_qsl(query.replace("+", "%2B"), keep_blank_values=True)
    if not pairs or len(dict(pairs)) < len(pairs) or "/" in dataset:
        raise BadRequest(
            "That is no record's id. Give the `id` of a result of `search` or `list`, which has "
            "the form DATASET?FIELD=VALUE."
        )
    return unquote(dataset), dict(pairs)
