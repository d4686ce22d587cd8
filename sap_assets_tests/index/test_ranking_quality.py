from statistics import mean

import pytest

from benchmarks import ranking_sets
from benchmarks.ranking import measure, summarise, synced
from sap_assets import Searcher
from sap_assets.stores.base import Point
from sap_assets_tests.support.outside import shared

pytestmark = pytest.mark.integration


def test_abt_buy_reaches_its_thresholds_and_hybrid_beats_both_halves(tmp_path):
    figures = measure(ranking_sets.shops(shared("data"), "abt", "buy", "name"), tmp_path)

    print(figures)
    hybrid = figures.pop("hybrid")
    assert hybrid["cases"] == 1076
    assert hybrid["hit_at_1"] >= 0.945
    assert hybrid["mrr_at_10"] >= 0.95
    assert all(hybrid["mrr_at_10"] > half["mrr_at_10"] for half in figures.values())


def test_with_half_the_vectors_missing_neither_half_is_favoured(tmp_path):
    shops = ranking_sets.shops(shared("data"), "abt", "buy", "name")
    site = synced(shops.records, tmp_path)
    stripped = [p for p in site.payloads() if int(p["citation"]["key"]["ID"]) % 2]
    with site.collection() as collection:
        collection.write([Point(p["chunk_id"], None, p) for p in stripped], [])
    # Each search embeds what it finds without a vector, so a sample keeps this short.
    sample = shops._replace(queries=shops.queries[::7])

    with Searcher(site.path) as searcher:
        found = [searcher.search(query) for query, _ in sample.queries]
        by_words = summarise(searcher, sample, "bm25")["hit_at_1"]

    keys = [[hit.citation.key["ID"] for hit in hits] for hits in found]
    assert 0.45 < mean(int(key) % 2 for top in keys for key in top) < 0.55
    right = (top[:1] == expected for top, (_, expected) in zip(keys, sample.queries, strict=True))
    assert mean(right) >= by_words


def test_hybrid_beats_both_halves_on_questions_in_other_words(tmp_path):
    figures = measure(ranking_sets.epm_questions(shared("data")), tmp_path)

    hybrid = figures.pop("hybrid")
    assert hybrid["hit_at_1"] >= 0.825
    assert all(hybrid["mrr_at_10"] > half["mrr_at_10"] for half in figures.values())


def hybrid_figures(labelled, folder):
    return measure(labelled, folder, ["hybrid"])["hybrid"]


def test_german_names_are_found_with_a_typo_and_by_their_group(tmp_path):
    typos, groups = ranking_sets.cpv_typos(shared("data")), ranking_sets.cpv_groups(shared("data"))

    with Searcher(synced(typos.records, tmp_path).path) as searcher:
        assert summarise(searcher, typos)["hit_at_1"] >= 0.95
        assert summarise(searcher, groups)["share_of_top_5"] >= 0.285


def test_german_names_are_found_with_a_typo_inside_long_texts(tmp_path):
    assert (
        hybrid_figures(ranking_sets.cpv_typos_in_long_texts(shared("data")), tmp_path)["hit_at_1"]
        >= 0.8
    )


def test_companies_are_found_with_a_letter_dropped(tmp_path):
    assert hybrid_figures(ranking_sets.company_names(shared("data")), tmp_path)["hit_at_1"] >= 0.95
