"""A child under a scoped path is shown, matched, filtered on and counted under its own value."""

from base64 import urlsafe_b64decode
from decimal import Decimal
from unittest import mock

import orjson
import pytest

from sap_assets import ANY, BLANK, Searcher
from sap_assets.errors import BadRequest, NotFound, SyncDue
from sap_assets.index.evaluation import Case, evaluate
from sap_assets.knowledge.views import ScopedPaths
from sap_assets.operations.export import current_rows, export_lines
from sap_assets.stages.chunks import cut_chunks
from sap_assets.stages.collection import publish_collection
from sap_assets.stages.documents import render_documents
from sap_assets.stages.embeddings import embed_chunks
from sap_assets_tests.support.customers import SETS, add_seller, with_customers
from sap_assets_tests.support.format_1 import downgrade
from sap_assets_tests.support.grants import TABLES, read
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.standin import standin

FIELDS = "Row", "Customer", "Org", "Channel", "Note", "Terms", "Bonus"
AREAS = [
    ("a", "1", "1010", "10", "Ships on pallets", "NET", "5.00"),
    ("b", "1", "2010", "20", "Secret discount", "CASH", "5.00"),
    ("c", "1", "", "10", "Unassigned remark", "", None),
    ("d", "2", "2010", "10", "Harbour delivery", "NET", "7.00"),
]


def holding(org, channel=ANY, **others):
    return {"filters": {"org": org, "channel": channel, "code": ANY, **others}}


def fill(sap):
    """Alpha also has two company codes, and Gamma has no children."""
    names = enumerate(["Alpha", "Beta", "Gamma"], 1)
    sap.load("Items", [{"ID": str(n), "Name": name, "Credit": "100.00"} for n, name in names])
    sap.load("Areas", [dict(zip(FIELDS, area, strict=True)) for area in AREAS])
    for code in ("DE", "US"):
        sap.insert("Companies", Row=code, Customer="1", Memo=f"Memo{code}")
        sap.insert("Books", Row=code, Company=code, Code=code, Entry=f"Entry{code}")
    add_seller(sap, "ANNA", [("1010", "*")], ["*"])


@pytest.fixture(scope="module")
def synced(tmp_path_factory):
    with standin(*SETS, *TABLES) as sap:
        fill(sap)
        site = with_customers(Site(tmp_path_factory.mktemp("site")), sap)
        site.sync()
        read(site)
    with Searcher(site.path) as site.searcher:
        yield site


@pytest.fixture
def sap(site, state_table):
    with standin(*SETS, *TABLES) as service:
        fill(service)
        with_customers(site, service, state_table)
        read(site)
        yield service


def shown(searcher, **access):
    """All that search, list and get say."""
    hits = [searcher.search(query, **access) for query in ("1", "Alpha")]
    page = searcher.list("items", **access)
    records = [searcher.get("items", r.citation.key, **access).record for r in page.records]
    return repr([*map(list, hits), page.records, records])


def names(searcher, **options):
    """The customers on which search, list and count agree."""
    listed = [record.title for record in searcher.list("items", **options).records]
    assert sorted(hit.title for hit in searcher.search("customer", **options)) == listed
    assert searcher.count("items", **options).total == len(listed)
    return listed


@pytest.mark.parametrize("access", [holding("1010"), {"user": "ANNA"}])
def test_another_scopes_child_is_neither_shown_nor_matched(synced, access):
    [hit] = synced.searcher.search("secret discount", **access)

    assert (hit.title, hit.metadata["org"]) == ("Alpha", "1010")
    assert "pallets" in hit.text
    assert hit.missing_words == ["secret", "discount"]
    assert not synced.searcher.search("discount", method="bm25", **access)
    assert not any(w in shown(synced.searcher, **access) for w in ("Secret", "CASH", "Unassigned"))
    assert names(synced.searcher, where={"terms": "CASH"}, **access) == []
    assert names(synced.searcher, where={"terms": {"not": "CASH"}}, **access) == ["Alpha"]


def test_a_record_is_one_hit_and_one_row_with_every_permitted_child(synced):
    both = holding(["1010", "2010"])
    record = synced.searcher.get("items", {"ID": "1"}, **both).record

    assert names(synced.searcher, **both) == ["Alpha", "Beta"]
    assert record.metadata["org"] == ["1010", "2010"]
    assert all(word in record.text for word in ("pallets", "Secret", "CASH", "MemoDE", "EntryUS"))
    assert synced.searcher.search("discount", **both)[0].text == record.text


def test_the_keys_of_one_path_must_be_met_by_the_same_child(synced):
    assert names(synced.searcher, **holding("1010", "20")) == []
    assert names(synced.searcher, **holding("1010", terms="CASH")) == []
    with pytest.raises(NotFound):
        synced.searcher.get("items", {"ID": "1"}, **holding("1010", "20"))


def test_a_nested_scope_on_a_second_path_hides_its_parent_row_too(synced):
    text = shown(synced.searcher, **holding("1010", code="DE"))

    assert all(word in text for word in ("pallets", "MemoDE", "EntryDE"))
    assert "US" not in text


def test_blank_shows_a_child_without_a_value_and_a_record_without_children(synced):
    text = shown(synced.searcher, **holding(BLANK))

    assert names(synced.searcher, **holding(BLANK)) == ["Alpha", "Gamma"]
    assert "Unassigned" in text
    assert "pallets" not in text


def test_a_sum_takes_each_permitted_number_once(synced):
    def sums(key, org, **options):
        groups = synced.searcher.count("items", sum=key, **options, **holding(org)).groups
        return {tuple(group.by.values()): group.sum for group in groups}

    assert sums("credit", ANY) == {(): Decimal(300)}
    assert sums("bonus", ANY) == {(): Decimal(17)}
    assert sums("bonus", "1010") == sums("bonus", ANY, where={"org": "1010"}) == {(): Decimal(5)}
    assert sums("bonus", ANY, by="org") == {("1010",): 5, ("2010",): 12, (None,): None}


def test_a_cursor_does_not_tell_a_records_number(synced):
    def number(**access):
        cursor = synced.searcher.list("items", limit=1, **access).next
        return int(orjson.loads(urlsafe_b64decode(cursor + "=="))[1], 16)

    assert len({1, number(**holding("2010")), number(**holding(ANY))}) == 3


def test_an_operator_exports_every_child(synced):
    with synced.workspace() as workspace:
        [alpha, *_] = current_rows(workspace, "documents")
        lines = list(export_lines(workspace, None))

    assert len(lines) == 3
    for text in (alpha["text"], " ".join(chunk["text"] for chunk in lines[0]["chunks"])):
        assert all(word in text for word in ("pallets", "Secret", "Unassigned", "EntryUS"))


def test_a_long_record_is_found_by_a_permitted_childs_last_chunk(site, sap):
    sap.update("Areas", "b", Note="Long story. " * 200 + "Zeppelin")
    site.sync()

    [hit] = site.search("Zeppelin", method="bm25", **holding("2010"))
    assert "Zeppelin" in hit.text
    assert not site.search("Zeppelin", method="bm25", **holding("1010"))


def test_children_that_move_or_go_are_withdrawn_by_the_read_alone(site, sap):
    site.sync()
    # The record keeps the same scope values.
    sap.update("Areas", "a", Org="2010", Channel="20")
    sap.update("Areas", "b", Org="1010", Channel="10")
    sap.delete("Areas", "d")
    site.read()

    with Searcher(site.path) as searcher:
        hits = [*searcher.search("1", user="ANNA"), *searcher.search("Alpha", user="ANNA")]
        assert "pallets" not in repr([hits, searcher.get("items", {"ID": "1"}, user="ANNA")])
        assert not searcher.search("pallets", method="bm25", user="ANNA")
        assert not searcher.search("customer", where={"terms": "NET"}, user="ANNA")
        with pytest.raises(SyncDue):
            searcher.list("items", where={"terms": "NET"}, user="ANNA")
        assert names(searcher, **holding("2010", "10")) == []
        assert names(searcher, **holding(BLANK, "10")) == ["Alpha"]
        site.index()
        assert "Secret" in searcher.search("discount", method="bm25", user="ANNA")[0].text


def test_an_index_that_merged_the_children_stops_leaking_before_any_sync(site, sap):
    merge_children(site)
    assert "Secret" in site.payloads()[0]["text"]
    requests = len(sap.requests)

    with Searcher(site.path) as searcher:
        for is_indexed in (False, True):
            for access in (holding("1010"), {"user": "ANNA"}):
                assert names(searcher, **access) == ["Alpha"]
                assert "Secret" not in shown(searcher, **access)
                assert not searcher.search("discount", method="bm25", **access)
                assert searcher.search("pallets", method="bm25", **access)
                assert not searcher.search("Alpha", where={"terms": "CASH"}, **access)
            assert names(searcher, **holding("1010", "20")) == []
            if not is_indexed:
                with pytest.raises(SyncDue):
                    searcher.count("items", by="terms", user="ANNA")
                site.index()
        assert len(searcher.count("items", by="terms", user="ANNA").groups) == 1
    assert len(sap.requests) == requests


def merge_children(site):
    """Build the index as format 1 did, and read the grants."""
    with mock.patch.object(ScopedPaths, "__bool__", return_value=False):
        site.sync()
    with site.workspace() as workspace, workspace.state.write() as db:
        downgrade(db)
    read(site)


def test_a_hidden_child_rules_no_record_out_while_the_points_are_merged(site, sap):
    sap.delete("Items", "3")
    add_seller(sap, "BEN", [("", "10")], ["*"])
    merge_children(site)

    with Searcher(site.path) as searcher, site.workspace() as workspace:
        for step in (render_documents, cut_chunks, embed_chunks, publish_collection, None):
            assert names(searcher, **holding(BLANK)) == names(searcher, user="BEN") == ["Alpha"]
            assert "Secret" not in shown(searcher, user="BEN")
            for terms, expected in (("CASH", ["Alpha"]), ("NET", [])):
                hits = searcher.search("customer", where={"terms": {"not": terms}}, user="ANNA")
                assert [hit.title for hit in hits] == expected
            if step:
                step(workspace)


def test_explain_judges_each_child_of_a_merged_document_alone(site, sap):
    add_seller(sap, "BEN", [("1010", "20")], ["*"])
    add_seller(sap, "EVA", [("", "10")], ["*"])
    merge_children(site)

    def state(user):
        return site.cli("explain", "items", "ID=1", "--as", user, "--json").json["state"]

    assert [state(user) for user in ("ANNA", "BEN", "EVA")] == ["served", "hidden", "served"]


def test_children_that_are_blank_in_different_keys_are_no_leak(site, sap):
    sap.update("Areas", "a", Channel="")
    add_seller(sap, "BEN", [("1010", "' '"), ("", "10")], ["*"])
    site.sync()
    read(site)

    with Searcher(site.path) as searcher:
        [result] = evaluate(searcher, [Case(query="Alpha", expected=["1"], user="BEN")]).results

    assert (result.rank, result.scope_leaks) == (1, 0)


def test_evaluation_counts_a_hidden_child_in_a_permitted_hit_as_a_leak(synced):
    too_wide = synced.searcher.search("Alpha", limit=1, **holding(["1010", "2010"]))

    with mock.patch.object(Searcher, "search", return_value=too_wide):
        report = evaluate(synced.searcher, [Case(query="Alpha", user="ANNA")])

    assert report.summary["scope_leaks"] == 1


def test_get_gives_a_record_whose_child_was_edited_since_it_was_rendered(site, sap):
    site.sync()
    sap.update("Areas", "a", Note="Ships in crates")
    sap.delete("Areas", "d")
    site.read()

    with Searcher(site.path) as searcher:
        text = searcher.get("items", {"ID": "1"}, user="ANNA").record.text
        with pytest.raises(NotFound):
            searcher.get("items", {"ID": "2"}, **holding("2010"))

    assert "crates" in text
    assert "Secret" not in text


def test_no_total_is_given_that_would_lack_an_edited_child(site, sap):
    site.sync()
    sap.update("Areas", "a", Bonus="6.00")
    site.read()

    with Searcher(site.path) as searcher:
        for ask in (searcher.count, searcher.list):
            with pytest.raises(SyncDue, match="being updated"):
                ask("items", user="ANNA")
        assert names(searcher, **holding("2010")) == ["Alpha", "Beta"]
        site.index()
        assert str(searcher.count("items", sum="bonus", user="ANNA").groups[0].sum) == "6.00"


def test_a_childs_number_is_not_grouped_by_its_siblings_value(site, sap):
    sap.update("Areas", "a", Bonus=None)
    sap.insert("Areas", Row="e", Customer="1", Org="1010", Channel="10", Bonus="9.00")
    site.sync()

    with Searcher(site.path) as searcher:
        assert [g.sum for g in searcher.count("items", sum="bonus", user="ANNA").groups] == [9]
        with pytest.raises(BadRequest, match="several rows"):
            searcher.count("items", sum="bonus", by="terms", user="ANNA")
