import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from sap_assets.config import load_project
from sap_assets.rap import runs
from sap_assets.standin.rap import AGENT, ANALYST
from sap_assets.state.refusals import Attempt

RELEASE = "Propose('releaseBlock', 'Why not', {'BlockStatus': 'Released'}, %s)"


def test_the_agent_only_reads_listed_fields_as_its_own_user(rap):
    report = rap.propose()
    assert {(r.method, r.user) for r in rap.gateway.requests} == {("GET", AGENT.name)}
    assert "$select=SalesOrder,CustomerName," in rap.gateway.requests[-1].target
    assert "SoldToParty" not in rap.gateway.requests[-1].target + json.dumps(report)


def test_every_page_of_the_queue_is_worked_through(rap):
    rap.add_releasable_orders(45)
    report = rap.propose()
    assert (report["read"], len(report["proposals"]), len(report["left"])) == (49, 48, 1)


def test_a_capped_answer_without_a_next_link_is_paged_on(rap):
    rap.add_releasable_orders(21)
    rap.gateway.rewrite("@odata.nextLink", "unrelated")
    assert rap.propose()["read"] == 25


def test_a_queue_that_cannot_be_read_whole_fails_the_run(rap):
    def ignore_skip(environ, forward):
        environ["QUERY_STRING"] = environ["QUERY_STRING"].replace("skip=20", "skip=0")
        status, headers, body = forward()
        return status, headers, body.replace(b"@odata.nextLink", b"unrelated")

    rap.add_releasable_orders(21)
    rap.gateway.intercept = ignore_skip
    result = rap.run("propose")
    assert result.status == 1
    assert "cannot be read whole" in result.err


def test_a_second_run_proposes_nothing_twice(rap):
    rap.propose()
    again = rap.propose()
    assert (again["proposals"], again["unchanged"]) == ([], 3)


def test_concurrent_runs_lose_and_repeat_no_proposal(rap, state_table):
    rap.configure(state_table)

    def propose(_):
        with rap.state() as state:
            return runs.propose(load_project(rap.config), state, Attempt()).proposed

    with ThreadPoolExecutor(3) as pool:
        made = [name for names in pool.map(propose, range(3)) for name in names]
    assert sorted(made) == list(rap.proposals()) == ["P001", "P002", "P003"]
    assert rap.run("log", "--verify").status == 0


def test_a_changed_order_gets_a_new_proposal_in_place_of_the_old(rap):
    rap.propose()
    rap.edit("4500012001", CreditExposure="260000")
    rap.edit("4500012002", OverdueAmount="1")
    [new] = rap.propose()["proposals"]
    assert "4.0% over" in new["reason"]
    assert rap.states() == {"P001": "stale", "P002": "stale", "P003": "pending", "P004": "pending"}


def test_a_declined_proposal_returns_only_when_the_order_changes(rap):
    rap.propose()
    rap.approve(ANALYST, "P001", stdin="no\n")
    assert rap.propose()["proposals"] == []
    rap.edit("4500012001")
    assert len(rap.propose()["proposals"]) == 1


@pytest.mark.parametrize(
    ("limit", "exposure", "allowed"),
    [
        # In floats, the first of these is a little over 10%.
        ("1.00", "1.10", True),
        ("9000000000000.00", "9900000000000.00", True),
        ("9000000000000.00", "9900000000000.01", False),
        ("0", "5.00", False),
    ],
)
def test_amounts_are_exact_decimals_even_when_sent_as_numbers(rap, limit, exposure, allowed):
    rap.edit("4500012001", CreditLimit=limit, CreditExposure=exposure)
    rap.gateway.rewrite(f'"{exposure}"', exposure)
    facts = {p["key"]["SalesOrder"]: p["facts"] for p in rap.propose()["proposals"]}
    assert facts.get("4500012001", {}).get("CreditExposure") == (exposure if allowed else None)


@pytest.mark.parametrize("etag", ['"*"', "null", '"W/\\"a\\", W/\\"b\\""'])
def test_nothing_is_proposed_without_the_etag_of_one_version(rap, etag):
    rap.gateway.rewrite('"W/\\"2026-01-05T08:00:00.000000Z\\""', etag)
    result = rap.run("propose")
    assert (result.status, "ETag" in result.err, rap.proposals()) == (1, True, {})


def test_one_bad_record_fails_the_run_but_not_the_other_records(rap):
    rap.gateway.rewrite('"42000.00"', '"canary"')
    result = rap.run("propose")
    assert (result.status, "NetAmount" in result.err, "canary" in result.err) == (1, True, False)
    assert len(rap.proposals()) == 2


def test_a_policy_that_raises_is_located_and_quotes_no_record(rap):
    rap.use_policy("return int(order['CustomerName'])")
    result = rap.run("propose")
    assert (result.status, "ValueError at policy_" in result.err) == (1, True)
    assert "Nordwind" not in result.err


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("return order['SoldToParty']", 2, "Add 'SoldToParty'"),
        ("return None", 1, "must return Leave, Propose"),
        ("return Propose('release', '', {})", 2, "Did you mean 'releaseBlock'"),
        ("return " + RELEASE % "None", 1, "must be dictionaries"),
        ("return " + RELEASE % "{}", 1, "no ReviewNote"),
        ("return " + RELEASE % "{'Note': 'x'}", 2, "no parameter of releaseBlock"),
        ("return " + RELEASE % "{'ReviewNote': 'x' * 256}", 1, "over 255 characters"),
        ("return " + RELEASE % "{'ReviewNote': 'x'}, note='Other'", 2, "text parameter"),
        ("return Propose('rejectOrder', '', {}, {'Reason': 'x'})", 2, "no effect"),
    ],
)
def test_a_mistake_in_a_policy_is_explained_and_queues_nothing(rap, body, status, words):
    rap.use_policy(body)
    result = rap.run("propose")
    assert (result.status, words in result.err, rap.proposals()) == (status, True, {})


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"policy": "credit"}, "credit_release"),
        ({"policy": "missing.module:name"}, "Cannot load"),
        ({"fields": ["NetAmont"]}, "Did you mean 'NetAmount'"),
        ({"actions": ["release"]}, "Did you mean 'releaseBlock'"),
        ({"entity_set": "Blocked"}, "Did you mean 'BlockedOrder'"),
    ],
)
def test_a_wrong_name_in_the_configuration_exits_2(rap, setting, words):
    rap.configure(**setting)
    result = rap.run("propose")
    assert (result.status, words in result.err) == (2, True)
