"""The first step of a search: find candidates, by their key and then by ranking."""

from collections.abc import Iterator, Sequence
from functools import partial

from sap_assets.embedding.embedder import load_embedder
from sap_assets.index.key_lookup import has_same_parts, key_distance, key_matches, possible_keys
from sap_assets.index.key_mentions import Mention, mentions
from sap_assets.index.matching import telling_words
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.ranking import DEPTH, Candidate, Method, Ranking
from sap_assets.index.reranking import MOST_WORDS
from sap_assets.index.targets import Target
from sap_assets.knowledge.identity import chunk_id
from sap_assets.state.model_files import require_same_files
from sap_assets.stores.base import DenseVector
from sap_assets.stores.sparse import query_letter_terms, query_terms

_DEPTH_GROWTH = 4
_LARGEST_BATCH = 1000


def key_candidates(
    index: OpenIndex, query: str, targets: Sequence[Target]
) -> Iterator[tuple[Mention, list[Candidate]]]:
    """For each mention of a key, the first chunks of its documents, the closest spelling first."""
    mentioned = mentions(query)
    texts = [mention.text for mention in mentioned]
    with index.state.read() as db:
        possible = {target: possible_keys(db, target.dataset, texts) for target in targets}
    for mention in mentioned:
        if holders := [target for target in targets if mention.text in possible[target]]:
            yield mention, _by_key(index, mention.text, holders, is_whole=mention.text == query)


def retrieve(
    index: OpenIndex, query: str, targets: Sequence[Target], wanted: int, method: Method
) -> Iterator[list[Candidate]]:
    """Yield each candidate once, best first, in batches that start at `wanted` and double."""
    vectors = {} if method == "bm25" else _embed_query(index, query, targets)
    terms = {} if method == "dense" else query_terms(query)
    letters = query_letter_terms(telling_words(query)[:MOST_WORDS]) if method == "hybrid" else {}
    ranking = Ranking(targets, vectors, terms, letters, partial(_embed_points, index))
    seen: set[str] = set()
    depth, is_complete = max(DEPTH, wanted), False
    while not is_complete:
        candidates, is_complete = ranking.candidates(depth)
        unseen = [candidate for candidate in candidates if candidate.id not in seen]
        seen.update(candidate.id for candidate in unseen)
        start, size = 0, wanted
        while start < len(unseen):
            yield unseen[start : start + size]
            start, size = start + size, min(size * 2, _LARGEST_BATCH)
        depth *= _DEPTH_GROWTH


def _by_key(
    index: OpenIndex, text: str, targets: Sequence[Target], *, is_whole: bool
) -> list[Candidate]:
    # In a sentence, "12 34" and "1.234" are no way to type the key 1234.
    any_separators = is_whole or any(map(str.isalpha, text))
    with index.state.read() as db:
        found = [
            (match, target)
            for target in targets
            for match in key_matches(db, target.dataset, text, target.condition)
            if any_separators or has_same_parts(match.key, text)
        ]
    found.sort(key=lambda pair: key_distance(pair[0].key, text))
    return [Candidate(1.0, chunk_id(match.document_id, 0), target) for match, target in found]


def _embed_query(index: OpenIndex, query: str, targets: Sequence[Target]) -> dict[str, DenseVector]:
    """The query's vector under each model that a target was built with."""
    cache_path = index.project.vector.model_cache_path
    embedders = {target.model: load_embedder(target.model, cache_path) for target in targets}
    for target in targets:
        files = target.dataset, target.model, embedders[target.model].digest
        index.cache.get(files, partial(_require_same_files, index, *files))
    return {model: embedder.embed_query(query) for model, embedder in embedders.items()}


def _embed_points(index: OpenIndex, target: Target, ids: Sequence[str]) -> dict[str, DenseVector]:
    """The vectors of these points' texts, made now and not stored."""
    texts = {point: payload["text"] for point, payload in target.collection.payloads(ids).items()}
    embedder = load_embedder(target.model, index.project.vector.model_cache_path)
    return dict(zip(texts, embedder.embed(list(texts.values())), strict=True))


def _require_same_files(index: OpenIndex, dataset: str, model: str, digest: str) -> None:
    with index.state.read() as db:
        require_same_files(db, dataset, model, digest)
