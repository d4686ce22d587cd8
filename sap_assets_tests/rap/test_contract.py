import tracemalloc
import xml.etree.ElementTree as ElementTree

import pytest

from sap_assets.sources.odata.limits import MAX_METADATA_BYTES
from sap_assets.standin.rap import ANALYST
from sap_assets_tests.support.outside import shared
from sap_assets_tests.support.rap import run_cli

LONGER_NOTE = ('"Reason" Type="Edm.String" MaxLength="255"', '"Reason" Type="Edm.String"')


def test_the_contract_reviews_the_service_and_lists_the_tools(rap):
    contract = rap.run("contract", "--json").json
    assert contract["review"]["ETag"] == "LocalLastChangedAt"
    assert "CreditLimit" in contract["review"]["Fields that SAP sets"]
    assert (
        contract["review"]["Actions that write"] == "releaseBlock(ReviewNote), rejectOrder(Reason)"
    )
    assert [(tool["name"], tool["needs_approval"]) for tool in contract["tools"]] == [
        ("list_BlockedOrder", False),
        ("get_BlockedOrder", False),
        ("propose_releaseBlock", True),
        ("propose_rejectOrder", True),
    ]


def test_an_action_that_is_not_configured_gets_no_tool(rap):
    rap.configure(actions=["releaseBlock"])
    shown = rap.run("contract").out
    assert ("propose_releaseBlock" in shown, "propose_rejectOrder" in shown) == (True, False)


def test_a_changed_contract_is_shown_and_stops_older_proposals(rap):
    rap.propose()
    rap.gateway.rewrite(*LONGER_NOTE)
    shown = rap.run("contract").out
    assert "action rejectOrder changed" in shown
    assert "P001, P002, P003" in shown
    assert set(rap.states().values()) == {"stale"}
    assert len(rap.propose()["proposals"]) == 3


def test_approval_notices_a_changed_contract_by_itself(rap):
    rap.propose()
    rap.gateway.rewrite(*LONGER_NOTE)
    result = rap.approve(ANALYST, "P001", "--yes")
    assert (result.status, "contract has changed" in result.out, rap.gateway.posts) == (1, True, [])


def test_a_proposal_never_reaches_another_client(rap):
    rap.propose()
    rap.configure('sap_client = "200"')
    assert (rap.approve(ANALYST, "P001", "--yes").status, rap.gateway.posts) == (1, [])


def test_a_translated_label_is_no_change(rap):
    rap.propose()
    rap.gateway.rewrite("Credit Limit", "Kreditlimit")
    assert rap.run("contract", "--json").json["changes"] == []
    assert set(rap.states().values()) == {"pending"}


def test_where_no_etag_is_declared_we_compare_it_ourselves(rap):
    rap.gateway.rewrite("OptimisticConcurrency", "Unrelated")
    assert "none declared" in rap.run("contract").out
    rap.propose()
    rap.edit("4500012001")
    assert (rap.approve(ANALYST, "P001", "--yes").status, rap.gateway.posts) == (1, [])


@pytest.mark.parametrize("name", ["rap-travel.v4.xml", "rap-sales-order.v4.xml"])
def test_every_row_action_of_a_real_service_is_listed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = shared(f"data/odata/metadata/{name}")
    document = ElementTree.parse(file)
    expected = {
        (entity_set.get("Name"), action.get("Name"))
        for entity_set in document.iterfind(".//{*}EntitySet")
        for action in document.iterfind(".//{*}Action[@IsBound='true']")
        if action.find("{*}Parameter").get("Type") == entity_set.get("EntityType")
    }
    contracts = run_cli("rap", "contract", "--file", str(file), "--json").json["contracts"]
    assert len(expected) > 10
    assert {(c["entity_set"], a["name"]) for c in contracts for a in c["actions"]} == expected


def test_actions_on_a_whole_collection_are_reviewed_but_get_no_tool():
    file = str(shared("data/odata/metadata/rap-travel.v4.xml"))
    shown = run_cli("rap", "contract", "--file", file, "--entity-set", "Travel").out
    assert ("createActiveTemplate" in shown, "propose_createActive" in shown) == (True, False)


def test_a_missing_file_and_a_v2_service_are_explained(tmp_path):
    file = tmp_path / "v2.xml"
    assert run_cli("rap", "contract", "--file", str(file)).status == 2
    file.write_text(
        '<Edmx Version="1.0"><DataServices><Schema Namespace="A"/></DataServices></Edmx>',
        encoding="utf-8",
    )
    result = run_cli("rap", "contract", "--file", str(file))
    assert (result.status, "V4" in result.err) == (2, True)


def test_an_oversized_file_is_refused_without_being_read_whole(tmp_path):
    file = tmp_path / "huge.xml"
    with file.open("wb") as huge:
        huge.truncate(3 * MAX_METADATA_BYTES)
    tracemalloc.start()
    try:
        result = run_cli("rap", "contract", "--file", str(file))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "larger than the limit" in result.err
    assert peak < 2 * MAX_METADATA_BYTES


def test_validate_checks_the_service_and_reads_no_record(rap):
    result = run_cli("--config", str(rap.config), "validate", "--json")

    assert result.json["rap"] == {"valid": True, "actions": ["releaseBlock", "rejectOrder"]}
    assert all(request.target.endswith("$metadata") for request in rap.gateway.requests)
    assert rap.events("contract") == []


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ({"actions": ["releaseBlok"]}, "Did you mean 'releaseBlock'?"),
        ({"policy": "credit"}, "no built-in policy"),
        ({"model": "any"}, "AICORE_"),
    ],
)
def test_validate_finds_what_propose_would_stop_at(rap, setting, advice):
    rap.configure(**setting)
    result = run_cli("--config", str(rap.config), "validate")
    assert (result.status, result.out) == (2, "")
    assert advice in result.err
