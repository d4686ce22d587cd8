"""Mark the places where a text holds a query's words, in any form that search accepts."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sap_assets.index.matching import closeness
from sap_assets.index.word_forms import HELD
from sap_assets.stores.words import has_digit, is_syllabic

_TOKEN = re.compile(r"\w(?:\S*\w)?[\u0300-\u036f]*")
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+")
# A code may be spelt apart, as in "KX TS208 W".
_MOST_TOKENS_IN_A_CODE = 3
_Span = tuple[int, int]


class Piece(NamedTuple):
    text: str
    is_marked: bool = False


def mark(text: str, query_words: Sequence[str]) -> list[Piece]:
    """Cut the text into pieces, of which the marked ones hold a word."""
    tokens = [token.span() for token in _TOKEN.finditer(text)]
    spans = sorted(span for word in query_words for span in _places(word, text, tokens))
    pieces, done = [], 0
    for start, end in spans:
        if end > done:
            start = max(start, done)
            pieces += [Piece(text[done:start]), Piece(text[start:end], True)]
            done = end
    return [piece for piece in (*pieces, Piece(text[done:])) if piece.text]


def shorten(pieces: Sequence[Piece], length: int) -> list[Piece]:
    """Keep about `length` characters, from a little before the first mark."""
    rest = list(pieces)
    if sum(len(piece.text) for piece in rest) <= length:
        return rest
    if len(rest) > 1 and not rest[0].is_marked and len(rest[0].text) > length // 3:
        before = rest[0].text[-(length // 3) :]
        rest[0] = Piece(f"… {before.partition(' ')[2] or before}")
    kept: list[Piece] = []
    for piece in rest:
        if len(piece.text) > length and not piece.is_marked:
            after = piece.text[: max(length, 0)]
            return [*kept, Piece(f"{after.rpartition(' ')[0] or after} …")]
        kept.append(piece)
        length -= len(piece.text)
    return kept


def _places(word: str, text: str, tokens: Sequence[_Span]) -> Iterator[_Span]:
    """The shortest spans that hold the word."""
    held = _holding(word, text, tokens)
    for token in held:
        pattern = re.compile(re.escape(word)) if is_syllabic(word) else _WORD
        parts = [part.span() for part in pattern.finditer(text, *token)]
        yield from _holding(word, text, parts) or [token]
    for size in range(2, _MOST_TOKENS_IN_A_CODE + 1) if has_digit(word) else ():
        runs = [(a[0], b[1]) for a, b in zip(tokens, tokens[size - 1 :], strict=False)]
        new = [run for run in runs if not any(run[0] <= start < run[1] for start, _ in held)]
        found = _holding(word, text, new)
        held += found
        yield from found


def _holding(word: str, text: str, spans: Sequence[_Span]) -> list[_Span]:
    rows = closeness([word], [text[start:end] for start, end in spans])
    return [span for span, [close] in zip(spans, rows, strict=True) if close >= HELD]
