"""Order the chunks of one or more collections by meaning and by words together.

Both scores of every candidate are added on scales that do not depend on which dataset it is in.
Scaling each list by its own spread would give the best of an irrelevant dataset a top place, and
would let a chance match on one word count as much as a match on a part number.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from sap_assets.index.targets import Target
from sap_assets.stores.base import DenseVector, TermWeights

Method = Literal["hybrid", "dense", "bm25"]

# Candidates from each side, unless more are needed.
DEPTH = 50
# A match on a rare word scores about 8 in BM25, so three of them weigh as much as the same meaning.
_BM25_WEIGHT = 0.04
# When candidates are chosen, all of a query's letters weigh as much as this many rare words.
_LETTERS_WEIGHT = 5
# A search embeds at most this many texts of a dataset whose points lack their vector.
_MOST_EMBEDDED = 20

# Makes the vectors that these points of a target lack, by point ID.
EmbedPoints = Callable[[Target, Sequence[str]], dict[str, DenseVector]]


class Candidate(NamedTuple):
    """A point that may become a hit, once it is authorised."""

    score: float
    id: str
    target: Target


class _Scores(NamedTuple):
    cosines: dict[str, float]
    bm25: dict[str, float]
    # BM25 together with the letter terms, for the points that were found by them.
    with_letters: dict[str, float]
    is_complete: bool


class Ranking:
    """Ranks the points of several targets for one query."""

    def __init__(
        self,
        targets: Sequence[Target],
        vectors: dict[str, DenseVector],
        terms: TermWeights,
        letters: TermWeights,
        embed: EmbedPoints,
    ) -> None:
        """`vectors` has the query by model. Any of the three kinds of query may be empty."""
        self._targets = targets
        self._vectors = vectors
        self._embed = embed
        self._embedded: dict[Target, dict[str, DenseVector]] = {}
        self._terms = dict(zip(targets, _reweight_across_collections(targets, terms), strict=True))
        self._letters = {
            target: {term: weight * _LETTERS_WEIGHT * scale for term, weight in letters.items()}
            for target, scale in zip(targets, _size_corrections(targets), strict=True)
        }

    def candidates(self, depth: int) -> tuple[list[Candidate], bool]:
        """The most promising first, and whether a greater depth would add none.

        Letter terms affect the order but not the score, because they also match by chance.
        """
        found = {target: self._score(target, depth) for target in self._targets}
        ranked = []
        for target, (cosines, bm25, with_letters, _) in found.items():
            same_model = (found[other] for other in found if other.model == target.model)
            baseline = _baseline_cosine(
                [cosine for each in same_model for cosine in each.cosines.values()]
            )
            for point in cosines.keys() | with_letters.keys():
                meaning = (cosines.get(point, baseline) - baseline) / max(1 - baseline, 0.01)
                words = bm25.get(point, 0)
                promise = meaning + _BM25_WEIGHT * with_letters.get(point, words)
                score = _squash(meaning + _BM25_WEIGHT * words)
                ranked.append((promise, Candidate(score, point, target)))
        ranked.sort(key=lambda pair: (-pair[0], pair[1].id))
        is_complete = all(each.is_complete for each in found.values())
        return [candidate for _, candidate in ranked], is_complete

    def _score(self, target: Target, depth: int) -> _Scores:
        """Fetch one target's best points by cosine and by terms, and give each both scores."""
        collection, condition = target.collection, target.condition
        vector, terms = self._vectors.get(target.model), self._terms[target]
        sparse = {**self._letters[target], **terms}
        cosines = {} if vector is None else dict(collection.nearest(vector, condition, depth))
        with_letters = dict(collection.nearest(sparse, condition, depth)) if sparse else {}
        is_complete = max(len(cosines), len(with_letters)) < depth
        # A list says nothing about the points that only the other list has.
        bm25 = collection.scores(terms, list(cosines | with_letters)) if terms else {}
        if vector is not None:
            cosines |= collection.scores(vector, list(with_letters.keys() - cosines.keys()))
            lacking = [point for point in with_letters if point not in cosines]
            cosines |= self._missing_cosines(target, vector, lacking)
        return _Scores(cosines, bm25, with_letters, is_complete)

    def _missing_cosines(
        self, target: Target, query: DenseVector, lacking: Sequence[str]
    ) -> dict[str, float]:
        """Embed the best matches that a load has not reached yet.

        They would otherwise lose to any record that is merely similar and has its vector.
        """
        if lacking and target not in self._embedded:
            self._embedded[target] = self._embed(target, lacking[:_MOST_EMBEDDED])
        made = self._embedded.get(target, {})
        return {point: float(made[point] @ query) for point in lacking if point in made}


def raised(score: float, bonus: float) -> float:
    """The score after adding a bonus to the sum that it was made from."""
    centred = 2 * score - 1
    return _squash(centred / (1 - abs(centred)) + bonus)


def _squash(total: float) -> float:
    """Map any sum to a number between 0 and 1, keeping the order."""
    return (1 + total / (1 + abs(total))) / 2


def _size_corrections(targets: Sequence[Target]) -> list[float]:
    """Factors that make up for no term being very rare in a small collection.

    A query has too many letter terms to ask for the IDF of each, as we do for words.
    """
    if len(targets) < 2:
        return [1.0] * len(targets)
    sizes = [target.collection.count(exact=False) for target in targets]
    return [math.log(sum(sizes) + 2) / math.log(size + 2) for size in sizes]


def _baseline_cosine(cosines: list[float]) -> float:
    """The cosine that counts as no match: the lowest of the best `DEPTH`.

    Models differ in how close they put unrelated texts, so closeness is measured from here.
    """
    return min(sorted(cosines, reverse=True)[:DEPTH], default=0)


def _reweight_across_collections(
    targets: Sequence[Target], terms: TermWeights
) -> list[TermWeights]:
    """Weights that turn each collection's own IDF of a term into its IDF over all of them."""
    if len(targets) < 2 or not terms:
        return [terms] * len(targets)
    sizes = [target.collection.count(exact=False) for target in targets]
    idfs = [target.collection.idfs(list(terms)) for target in targets]
    # Qdrant's IDF is ln((size + 1) / (frequency + 0.5)).
    frequency = dict.fromkeys(terms, 0.0)
    for size, own in zip(sizes, idfs, strict=True):
        for term, idf in own.items():
            frequency[term] += max((size + 1) / math.exp(idf) - 0.5, 0)
    overall = {term: math.log((sum(sizes) + 1) / (frequency[term] + 0.5)) for term in terms}
    return [
        {term: terms[term] * max(overall[term], 0) / idf for term, idf in own.items() if idf > 0}
        for own in idfs
    ]
