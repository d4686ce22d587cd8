"""What `Searcher.datasets` tells a caller."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from sap_assets import ANY, Citation, Searcher
from sap_assets.errors import BadRequest
from sap_assets.index.urls import record_path
from sap_assets_tests.support.customers import SETS, with_customers
from sap_assets_tests.support.grants import TABLES, add_user, read, with_access
from sap_assets_tests.support.standin import ITEMS, standin

RECIPE = """
title_fields = ["Name"]
fields = [{ source = "Name", label = "Article" }]
metadata = [
  { source = "Plant", key = "plant", scope = true },
  { source = "Name", key = "name" },
  { source = "Price", key = "price" },
]
authorization = [{ object = "M_MATE_WRK", fields = { WERKS = "plant" } }]
"""
ROWS = [("Pump", "1000"), ("Pump", "1000"), ("Valve", "1000"), ("Pump", "2000"), ("Rotor", "2000")]


@pytest.fixture
def sap(site, state_table):
    with standin(ITEMS, *TABLES) as service:
        for number, (name, plant) in enumerate(ROWS, 1):
            service.insert("Items", ID=str(number), Name=name, Plant=plant, Price="1.50")
        add_user(service, "ANNA", "1000")
        with_access(site, service, recipe=RECIPE, tables=state_table).sync()
        read(site)
        yield service


@pytest.fixture
def searcher(site, sap):
    with Searcher(site.path) as opened:
        yield opened


def values(searcher, key="name", limit=10, **access):
    [items] = searcher.datasets(common_values=limit, **access or {"user": "ANNA"})
    return next(dict(each.common_values) for each in items.metadata if each.key == key)


def test_a_dataset_is_described_by_keys_types_and_freshness(site, searcher):
    [items] = searcher.datasets(common_values=1, user="ANNA")

    assert (items.description, list(items.key_fields)) == ("Records of Items in SAP.", ["ID"])
    assert [(k.key, k.label, k.type, k.scope, k.more_values) for k in items.metadata] == [
        ("plant", "Plant", "text", True, False),
        ("name", "Article", "text", False, True),
        ("price", "Price", "number", False, False),
    ]
    assert items.to_json()["metadata"][1]["common_values"] == [{"value": "Pump", "records": 2}]
    assert datetime.now(UTC) - items.read_at < timedelta(minutes=5)
    assert not items.stale

    site.replace('recipe = "item"', 'recipe = "item"\ndescription = "Spare parts."')
    assert searcher.datasets(user="ANNA").datasets[0].description == "Spare parts."
    assert site.status().pending_step is None


def test_a_dataset_that_the_caller_cannot_ask_is_only_named_with_the_reason(searcher):
    for access, reason in (({"user": "NOBODY"}, "not known"), ({}, "is scoped")):
        catalog = searcher.datasets(common_values=5, **access)
        assert catalog.datasets == []
        assert reason in catalog.skipped["items"]
    with pytest.raises(BadRequest, match="from 0 to 100"):
        searcher.datasets(common_values=101, user="ANNA")


def test_common_values_follow_grants_reads_and_erasure_at_once(site, sap, searcher):
    assert values(searcher, all_scopes=True) == {"Pump": 3, "Rotor": 1, "Valve": 1}
    assert values(searcher) == {"Pump": 2, "Valve": 1}

    sap.delete("Items", "1")
    site.read()
    assert values(searcher) == {"Pump": 1, "Valve": 1}

    site.index()
    assert values(searcher) == {"Pump": 1, "Valve": 1}
    assert site.cli("forget", "items", "ID=3").status == 0
    assert values(searcher) == {"Pump": 1}

    sap.delete("USRBF2", ("ANNA", "M_MATE_WRK", "ANNA"))
    add_user(sap, "MAX", "2000")
    read(site)
    assert values(searcher) == {}
    assert values(searcher, user="MAX") == {"Pump": 1, "Rotor": 1}


def test_a_repeat_does_not_count_the_records_again(searcher):
    counts = []

    def note(_db, _cursor, statement, *_):
        counts.extend(["count(DISTINCT"] if "count(DISTINCT" in statement else [])

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        first = values(searcher), len(counts)
        assert (values(searcher), len(counts)) == first == ({"Pump": 2, "Valve": 1}, 2)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)


def test_a_hidden_childs_values_are_left_out(site):
    with standin(*SETS, *TABLES) as sap:
        sap.insert("Items", ID="1", Name="Alpha")
        for org, terms in (("1010", "NET"), ("2010", "CASH")):
            sap.insert("Areas", Row=org, Customer="1", Org=org, Channel="10", Terms=terms)
        with_customers(site, sap).sync()
    filters = {"org": "1010", "channel": ANY, "code": ANY}

    with Searcher(site.path) as searcher:
        assert values(searcher, "terms", all_scopes=True) == {"CASH": 1, "NET": 1}
        assert values(searcher, "terms", filters=filters) == {"NET": 1}
        assert values(searcher, "org", filters=filters) == {"1010": 1}


def test_a_records_path_escapes_its_key():
    citation = Citation("orders", "Orders", {"ID": "a&b=/ ü#", "Active": True})

    assert record_path(citation) == "/records/orders?ID=a%26b%3D%2F%20%C3%BC%23&Active=true"
