"""Sparse vectors, the same for both stores. Qdrant adds each term's rarity at query time.

A vector has two kinds of term. Word terms are BM25's, and include the other spellings under which
people look for a word. Letter terms are short runs of a word's letters, which find it inside a
compound or behind a typo. Both are hashes, so no vocabulary is stored.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from qdrant_edge import Bm25, Bm25Config, SparseVector, StopwordsSet

from sap_assets.stores.words import (
    UNSPACED,
    grams,
    has_digit,
    is_syllabic,
    spelt,
    stop_words,
    without_umlauts,
    words,
)

# Raise this with any change to `document_vector`: the next sync then rebuilds each collection.
TOKENISER_VERSION = 2

_TYPICAL_TERMS = 64
_TYPICAL_LETTER_TERMS = 200
_NGRAM = 4
_LONGEST_CODE = 24
_LONGEST_SHORT_WORD = 7
_LONGEST_SHORT_QUERY = 3
_STOP_WORD_WEIGHT = 0.2
# A thousand product descriptions already have 13,000 different words.
_CACHED_WORDS = 32_768
# BM25's usual constants, and the weight that they give to a term that occurs twice.
_K, _B = 1.2, 0.75
_TITLE_WEIGHT = 1.375

# No stop words: IT, AT and BE are countries.
_BM25 = Bm25(Bm25Config(avg_len=_TYPICAL_TERMS, ascii_folding=True, stopwords=StopwordsSet()))

_SEPARATORS = re.compile(r"[\W_]+")
_PADDED_NUMBER = re.compile(r"(?<![^\W_])0+(\d+)(?![^\W_])")
_LEADING_ZEROS = re.compile(r"^0+(?=\d)")
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\d(t[\d:.]+z)?|-?\d+\.\d\d")
_UNSPACED = re.compile(f"[{UNSPACED}]+")


def document_vector(payload: Mapping[str, Any]) -> SparseVector:
    """The terms of a chunk. Its text holds the title already, so the title counts twice."""
    title, text = _split(payload["title"]), _split(payload["text"])
    by_word = _BM25.embed_document(" ".join(map(_cached_spellings, title + text)))
    letters = _letter_terms(text)
    weight = (_K + 1) / (1 + _K * (1 - _B + _B * len(letters) / _TYPICAL_LETTER_TERMS))
    terms = dict.fromkeys(letters, weight)
    terms.update(dict.fromkeys(_letter_terms(title), weight * _TITLE_WEIGHT))
    terms.update(zip(by_word.indices, by_word.values, strict=True))
    indices = sorted(terms)
    return SparseVector(indices, [terms[index] for index in indices])


def query_terms(query: str) -> dict[int, float]:
    """The query's word terms, with their weights.

    Stop words count for little: records seldom hold prose, so 'in' would otherwise pass for a
    rare and telling word.
    """
    typed = _split(query)
    terms = dict.fromkeys(word_terms(" ".join(map(_spellings, typed))), 1.0)
    fillers = word_terms(" ".join(map(_spellings, stop_words(query))))
    terms.update({term: _STOP_WORD_WEIGHT for term in fillers if term in terms})
    for word in typed:
        code = _code(word)
        if code.isdecimal() and _NGRAM < len(code) <= _LONGEST_CODE:
            # A number has no n-grams, so it weighs as much as the n-grams of a code of its length.
            terms.update(dict.fromkeys(word_terms(code), len(code) - _NGRAM + 1.0))
    return terms


def query_letter_terms(telling_words: Sequence[str]) -> dict[int, float]:
    """The letter terms of a query's words. Their weights add up to 1."""
    typed = [word for each in telling_words for word in words(spelt(each))]
    if len(typed) <= _LONGEST_SHORT_QUERY:
        runs = [run for word in typed for run in (*_letter_runs(word), *_singular_end(word))]
    else:
        # Each term costs time, and among many words a sample of each is enough.
        runs = [run for word in typed for run in _sample_of_runs(word)]
    terms = set(map(_term, runs))
    return dict.fromkeys(terms, 1 / max(len(terms), 1))


def word_terms(text: str) -> list[int]:
    """BM25's terms for the words as they stand: stemmed as English, and folded to ASCII."""
    return _BM25.embed_query(text).indices


def _split(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).casefold().split()


def _spellings(word: str) -> str:
    """All spellings of a word, joined by spaces: müller gives mueller and muller."""
    word = spelt(word)
    if _UNSPACED.search(word):
        return " ".join(map(_forms, _UNSPACED.sub(_bigrams, word).split()))
    return _forms(word)


# Records repeat their labels and most of their words.
_cached_spellings = lru_cache(maxsize=_CACHED_WORDS)(_spellings)


def _forms(word: str) -> str:
    """A folded word, its forms as a code, and the word with ae, oe and ue as a, o and u."""
    forms = [word] if word.isalpha() else [word, *_code_forms(word)]
    if (plain := without_umlauts(word)) != word:
        forms.append(plain)
    return " ".join(forms)


def _code(word: str) -> str:
    """The word without separators and leading zeros. A date or an amount is no code."""
    if _DATE_OR_AMOUNT.fullmatch(word.rstrip(",;")):
        return ""
    return _LEADING_ZEROS.sub("", _SEPARATORS.sub("", word))


def _code_forms(word: str) -> list[str]:
    """Other ways to type a code: KX-TS208W as kxts208w and its n-grams, and 000123 as 123.

    A number is not cut into n-grams, since 5009999 has nothing to do with 5009998.
    """
    if not (code := _code(word)):
        return []
    forms = _PADDED_NUMBER.findall(word)
    if sum(map(bool, _SEPARATORS.split(word))) > 1:
        forms.append(code)
    if _NGRAM < len(code) <= _LONGEST_CODE and has_digit(code) and not code.isdecimal():
        forms += grams(code, _NGRAM)
    return forms


def _bigrams(run: re.Match[str]) -> str:
    """Split text that has no spaces into overlapping pairs of characters."""
    text = run[0]
    return f" {' '.join(text[start : start + 2] for start in range(len(text)))} "


def _letter_terms(tokens: Iterable[str]) -> set[int]:
    return set().union(*map(_letter_terms_of_token, tokens))


@lru_cache(maxsize=_CACHED_WORDS)
def _letter_terms_of_token(token: str) -> tuple[int, ...]:
    return tuple(_term(run) for word in words(spelt(token)) for run in _letter_runs(word))


def _letter_runs(word: str) -> list[str]:
    """Runs of four letters, in which a space marks the word's start or end."""
    if is_syllabic(word):
        return [*word, *grams(word, 2)]
    if has_digit(word) or len(word) < 3:
        return []
    plain = without_umlauts(word)
    runs = grams(f" {word} ", _NGRAM)
    if plain != word:
        runs += grams(f" {plain} ", _NGRAM)
    if _NGRAM <= len(plain) <= _LONGEST_SHORT_WORD:
        # One typo can spoil every run of a short word, but not both of its ends.
        runs += f" {plain[:2]}", f"{plain[-2:]} "
    return runs


def _sample_of_runs(word: str) -> list[str]:
    """Every second run from the inside of the word, which a compound has too."""
    if is_syllabic(word) or has_digit(word) or len(word) < _NGRAM:
        return _letter_runs(word)
    return grams(without_umlauts(word), _NGRAM)[::2] or _letter_runs(word)


def _singular_end(word: str) -> list[str]:
    """Without its ending, a short plural meets the end of a compound: Räder and Zahnrad."""
    short = (each for each in (word, without_umlauts(word)) if _NGRAM <= len(each) <= _NGRAM + 1)
    return [f"{each[:3]} " for each in short if each.isalpha()]


def _term(run: str) -> int:
    return zlib.crc32(run.encode())
