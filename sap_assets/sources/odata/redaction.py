"""Keeps what a request carries (keys, filter values, tokens) out of messages and the trace."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

import httpx

from sap_assets.plain_text import blank_unprintable

HIDDEN = "…"

# Any other parameter is private, so that a token under a name that we never met stays hidden.
_PUBLIC_PARAMETERS = frozenset(
    [
        "$select",
        "$expand",
        "$orderby",
        "$top",
        "$skip",
        "$count",
        "$inlinecount",
        "$format",
        "paging",
        "saml2",
        "sap-client",
        "sap-language",
    ]
)
_LITERAL = re.compile(r"'(?:[^']|'')*'?|\b[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}|\b\d[\w:.+-]*")
_WORD = re.compile(r"[^\W_]+")
_SHORTEST_FRAGMENT = 4
_MAX_TEXT = 400


def public_url(url: httpx.URL) -> str:
    """Return the URL with its keys, filter values and tokens hidden."""
    return _split_private(url)[0]


def public_text(text: str, url: httpx.URL, secrets: Iterable[str]) -> str:
    """A server's words on one line, less anything that it may have echoed from the request."""
    text = unquote(text)
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(unquote(secret), HIDDEN)
    text = blank_unprintable(text[: _MAX_TEXT * 4])
    # Word by word, because ABAP shortens, capitalises and pads the values in its messages.
    private = {_normalised(word) for word in _WORD.findall(" ".join(_split_private(url)[1]))}

    def hide(match: re.Match[str]) -> str:
        return HIDDEN if _is_echo(_normalised(match[0]), private) else match[0]

    return " ".join(_WORD.sub(hide, text).split())[:_MAX_TEXT]


def _normalised(word: str) -> str:
    return word.casefold().lstrip("0")


def _is_echo(word: str, private: set[str]) -> bool:
    """Whether a word repeats a private word of the request, or a good part of one."""
    return word in private or any(
        min(len(word), len(other)) >= _SHORTEST_FRAGMENT and (word in other or other in word)
        for other in private
    )


def _split_private(url: httpx.URL) -> tuple[str, list[str]]:
    """The URL with its private parts hidden, and those parts."""
    path, bracket, keyed = url.path.partition("(")
    private = _LITERAL.findall(keyed)
    shown = []
    for parameter in filter(None, url.query.decode("ascii").split("&")):
        name, equals, value = map(unquote, parameter.partition("="))
        if name == "$filter":
            private += _LITERAL.findall(value)
            value = _LITERAL.sub(HIDDEN, value)
        elif not equals:
            private.append(name)
            name = HIDDEN
        elif name not in _PUBLIC_PARAMETERS:
            private.append(value)
            value = HIDDEN
        shown.append(name + equals + value)
    text = path + bracket + _LITERAL.sub(HIDDEN, keyed) + ("?" + "&".join(shown) if shown else "")
    return origin(url) + "".join(filter(str.isprintable, text)), private


def origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode('ascii')}"
