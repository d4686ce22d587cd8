import json

import pytest

from sap_assets import Searcher
from sap_assets.server.api import answers
from sap_assets_tests.support.dagster import later


@pytest.fixture(scope="module")
def anna(server):
    return server.program("ANNA")


@pytest.mark.parametrize(
    ("call", "arguments", "schema"),
    [
        ("search", {"query": "pump", "where": {"price": {"lt": 1}}, "limit": 3}, answers.Hits),
        ("list", {"dataset": "items", "order_by": "-price", "limit": 2}, answers.Page),
        ("count", {"dataset": "items", "by": ["date:month"], "sum": "price"}, answers.Counts),
        ("get", {"dataset": "suppliers", "key": {"ID": "S2"}}, answers.RecordDetails),
    ],
)
def test_a_call_answers_as_python_does_and_the_schema_has_every_field(
    server, anna, call, arguments, schema
):
    with Searcher(server.site.path) as searcher:
        expected = getattr(searcher, call)(**arguments, user="ANNA").to_json()
    response = anna.post(f"/api/{call}", json=arguments)
    assert response.json() == expected
    assert schema.model_validate(expected, extra="forbid")


def test_datasets_are_described_within_the_callers_access(anna):
    catalog = answers.Catalog.model_validate(anna.get("/api/datasets").json(), extra="forbid")
    items = catalog.datasets[0]
    assert (list(items.key_fields), items.stale, bool(items.read_at)) == (["ID"], False, True)
    keys = {key.key: key for key in items.metadata}
    assert [(v.value, v.records) for v in keys["kind"].common_values] == [("pump", 2), ("valve", 1)]
    assert (keys["price"].type, keys["price"].unit) == ("number", "currency")


def test_decimals_stay_exact_in_both_directions(anna):
    def ask(bound):
        body = f'{{"dataset": "items", "sum": "price", "where": {{"price": {{"lt": {bound}}}}}}}'
        return [group["sum"] for group in anna.post("/api/count", content=body).json()["groups"]]

    assert ask("0.2") == ["0.1"]
    assert ask("0.20000000000000000001") == ["0.3"]


@pytest.mark.parametrize(
    ("call", "more", "status"),
    [("/api/list", {}, 403), ("/api/count", {}, 403), ("/api/get", {"key": "S1"}, 404)],
)
def test_want_of_access_is_a_refusal_and_never_a_total_of_zero(server, anna, call, more, status):
    body = {"dataset": "suppliers"} | more
    unknown = server.program("NOBODY").post(call, json=body)
    with later(27 * 3600):
        too_old = anna.post(call, json=body)
    assert (unknown.status_code, "is not known" in unknown.text) == (status, True)
    assert (too_old.status_code, too_old.json()["error"]) == (503, "sync_due")
    assert "older than max_age" in too_old.text


def test_a_hidden_record_and_a_missing_one_get_the_same_answer(anna):
    hidden, missing = (anna.post("/api/get", json={"dataset": "items", "key": k}) for k in (2, 9))
    assert (hidden.status_code, hidden.text) == (404, missing.text)


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"query": "pump", "user": "MAX"}, 422, "no argument 'user'"),
        ({"query": "pump", "all_scopes": True}, 422, "no argument 'all_scopes'"),
        ({"query": "pump", "filters": {"plant": "2000"}}, 422, "no argument 'filters'"),
        ({"query": "pump", "limit": 0}, 422, "limit: "),
        ({"query": " "}, 400, "empty"),
        ({"query": "pump", "dataset": "itens"}, 400, "Did you mean 'items'"),
        ({"query": "pump", "dataset": "\ud800"}, 400, "no dataset"),
        ({"query": "pump", "where": {"price": "cheap"}}, 400, "is a number"),
        ({"query": "pump", "where": {"price": float("nan")}}, 400, "is a number"),
        ('{"query": "pump", "where": {"price": 1e99999999999999999999}}', 400, "body"),
        ("{'query': 'pump'}", 422, "not valid JSON"),
        ("[" * 100_000, 400, "body"),
        ([], 422, "JSON object"),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_a_wrong_request_is_told_its_mistake(anna, body, status, said):
    response = anna.post("/api/search", content=body if isinstance(body, str) else json.dumps(body))
    assert (response.status_code, response.json()["error"]) == (status, "bad_request")
    assert said in response.json()["message"]
