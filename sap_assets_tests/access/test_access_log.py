"""Who got which documents: written by every call as a user, and read with `access log`."""

import pytest

from sap_assets import Searcher
from sap_assets.errors import TransientError
from sap_assets_tests.support.dagster import later
from sap_assets_tests.support.grants import read
from sap_assets_tests.support.project import Site

RECIPE = """
fields = ["Name"]
metadata = [{ source = "Plant", key = "plant", scope = true }]
"""
ACCESS = '[access]\nkind = "file"\nfile = "grants.csv"\nmax_age = "365d"\n'
DAY = 24 * 3600


def prepared(site, sap, tables=""):
    site.with_items(sap, recipe=RECIPE, tables=ACCESS + tables).sync()
    grants = "user,dataset,plant\nANNA,items,1000\nMAX,items,2000"
    site.path.with_name("grants.csv").write_text(grants, encoding="utf-8")
    read(site)
    return site


def logged(site, *arguments):
    return site.cli("access", "log", "--json", *arguments).json["entries"]


def users(site, *arguments):
    return [entry["user"] for entry in logged(site, *arguments)]


def test_the_log_says_who_got_which_documents_and_holds_no_query(site, sap, state_table):
    hits = prepared(site, sap, state_table).search("confidential zeppelin", user="ANNA")
    site.search("item", user="MAX")
    ids = [hit.document_id for hit in hits]

    (entry,) = logged(site, "--user", "anna")

    assert (entry["call"], entry["documents"]) == ("search", {"items": ids})
    assert users(site) == ["MAX", "ANNA"]
    assert users(site, "--limit", 1) == users(site, "items", "ID=2") == ["MAX"]
    assert users(site, "--document", ids[0]) == ["ANNA"]
    assert users(site, "--document", "%") == users(site, "items", "ID=9") == []
    assert "Name the whole key" in site.cli("access", "log", "items").err
    assert not site.files_holding("zeppelin")


def test_each_page_of_a_whole_list_is_logged_before_it_is_given(site, sap, monkeypatch):
    monkeypatch.setattr("sap_assets.index.search.MAX_LIMIT", 1)
    given = []
    with Searcher(prepared(site, sap).path) as searcher:
        for page in searcher.list_all("items", user="ANNA"):
            given.insert(0, {"items": [record.document_id for record in page.records]})
            assert logged(site)[0]["documents"] == given[0]

    assert len(given) > 1
    assert [entry["documents"] for entry in logged(site)] == given


def test_a_name_with_an_umlaut_is_found_in_either_case(site, sap):
    prepared(site, sap).search("item", user="Müller")

    assert users(site, "--user", "müller") == users(site, "--user", "MÜLLER") == ["MÜLLER"]


def test_a_forgotten_record_can_still_be_looked_up_by_its_key(site, sap):
    prepared(site, sap).search("item", user="ANNA")
    assert site.cli("forget", "items", "ID=00001").status == 0

    assert users(site, "items", "ID=00001") == ["ANNA"]


def test_a_search_is_logged_while_a_sync_holds_the_state(site, sap):
    with prepared(site, sap).workspace() as workspace, workspace.state.write():
        assert site.search("item", user="ANNA")

    assert users(site) == ["ANNA"]


def test_no_answer_is_given_that_cannot_be_logged(site, sap):
    prepared(site, sap)
    (site.data_dir / "access_log.db").write_text("damaged" * 100, encoding="utf-8")

    with Searcher(site.path) as searcher, pytest.raises(TransientError, match="access log"):
        searcher.search("item", user="ANNA")


def test_entries_are_deleted_after_90_days_by_the_read_of_the_grants(site, sap):
    prepared(site, sap).search("item", user="ANNA")
    with later(89 * DAY):
        site.search("item", user="MAX")
        assert users(site) == ["MAX", "ANNA"]
    with later(91 * DAY):
        assert site.cli("sync", "access").status == 0

    assert users(site) == ["MAX"]


def test_a_restore_brings_the_log_back_and_keeps_later_entries(site, sap, tmp_path, state_table):
    prepared(site, sap).search("item", user="ANNA")
    assert site.cli("backup", tmp_path / "first.zip").status == 0
    other = prepared(Site(tmp_path / "other"), sap, state_table)
    other.search("item", user="MAX")

    for _ in range(2):
        assert other.cli("restore", tmp_path / "first.zip", "--overwrite").status == 0
    assert users(other) == ["MAX", "ANNA"]
    assert other.cli("backup", tmp_path / "second.zip").status == 0
    assert site.cli("restore", tmp_path / "second.zip", "--overwrite").status == 0
    assert users(site) == ["MAX", "ANNA"]
