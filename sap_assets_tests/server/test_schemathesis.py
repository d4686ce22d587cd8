"""Requests that Schemathesis makes up from the schema, valid and not."""

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from sap_assets.server.api import openapi_schema
from sap_assets_tests.support.serve import KEYS

SCHEMA = schemathesis.openapi.from_dict(openapi_schema())
OPERATIONS = [each.ok() for each in SCHEMA.get_all_operations()]
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
KEY_NAMES = st.sampled_from(["kind", "price", "date", "supplier", "plant"])


def with_real_names(body, draw):
    """Made-up names would all be refused at once, and their values never looked at."""
    body = body | {"dataset": "items"}
    for name in body.keys() & {"order_by", "by", "sum"}:
        body[name] = draw(KEY_NAMES)
    if isinstance(body.get("where"), dict):
        body["where"] = {draw(KEY_NAMES): value for value in body["where"].values()}
    if isinstance(body.get("key"), dict):
        body["key"] = dict.fromkeys(["ID"], next(iter(body["key"].values()), 1))
    return body


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_no_request_gets_a_500_or_an_answer_that_the_schema_lacks(server, operation):
    signed_in, statuses = {"Authorization": f"Bearer {KEYS['backend']}", "X-Act-As": "ANNA"}, set()
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

    @settings(max_examples=25)
    @given(cases, st.data())
    def ask(case, data):
        if isinstance(case.body, dict) and data.draw(st.integers(0, 3)) < 3:
            case.body = with_real_names(case.body, data.draw)
        response = case.call_and_validate(server.url, headers=signed_in, checks=CHECKS)
        statuses.add(response.status_code)

    ask()
    assert statuses & {200, 404}
