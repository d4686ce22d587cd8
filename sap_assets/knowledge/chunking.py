"""Cut documents into pieces that each carry the title and fit the model's token window."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from sap_assets.config.infrastructure import Chunking
from sap_assets.errors import ConfigError

_BREAKS = ("\n", ". ", " ")
_GAP = re.compile(r"\s")
_SMALLEST_LIMIT = 16


def split_documents(
    documents: Sequence[tuple[str, str]],
    settings: Chunking,
    fits: Callable[[list[str]], list[bool]],
) -> list[list[str]]:
    """Split each (title, text) into chunks, smaller and smaller until `fits` accepts them all.

    It takes many documents at once because tokenising is faster in batches.
    """
    chunked: list[list[str]] = [[] for _ in documents]
    too_long = list(range(len(documents)))
    limit = settings.max_characters
    while too_long:
        if limit < _SMALLEST_LIMIT:
            raise ConfigError("The model's token window is too small. Choose another model.")
        overlap = settings.overlap_characters * limit // settings.max_characters
        for number in too_long:
            chunked[number] = split_text(*documents[number], limit, overlap)
        verdicts = iter(fits([piece for number in too_long for piece in chunked[number]]))
        too_long = [n for n in too_long if False in list(islice(verdicts, len(chunked[n])))]
        limit = limit * 2 // 3
    return chunked


def split_text(title: str, text: str, limit: int, overlap: int) -> list[str]:
    """Split one document into chunks of at most `limit` characters, each with the title."""
    # A title that the text already holds is not repeated: tokens are what a load costs.
    if title in text and len(text) <= limit:
        return [text]
    title = title[: limit // 3].rstrip()
    pieces = _overlapping_pieces(text, limit - len(title) - 1, overlap)
    return [piece if title in piece else f"{title}\n{piece}".rstrip() for piece in pieces]


def _overlapping_pieces(text: str, size: int, overlap: int) -> Iterator[str]:
    start = 0
    while len(text) - start > size:
        end = _last_break(text, start + size // 2, start + size)
        if piece := text[start:end].strip():
            yield piece
        earliest = max(end - overlap, start + size // 4)
        gap = _GAP.search(text, earliest - 1, end)
        start = gap.end() if gap else earliest
    yield text[start:].strip()


def _last_break(text: str, earliest: int, latest: int) -> int:
    """Find where to cut: after the last line break, else sentence, else word in the range."""
    for mark in _BREAKS:
        if (at := text.rfind(mark, earliest, latest)) >= 0:
            return at + len(mark)
    return latest
