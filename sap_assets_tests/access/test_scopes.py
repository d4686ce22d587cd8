"""Search fails closed, on both stores."""

import random
from contextlib import closing

import pytest

from sap_assets import Searcher
from sap_assets.access.scopes import ScopeNotFiltered, access_from_filters
from sap_assets.errors import BadRequest, ConfigError, Forbidden, SyncDue
from sap_assets.index.open_index import OpenIndex
from sap_assets.index.pipeline import run_search
from sap_assets.stores.filters import NOTHING
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.qdrant import memory_qdrant
from sap_assets_tests.support.standin import entity_set, standin

ITEMS = entity_set("Items", "ID", "ID Name Company Roles Year:Int32 Open:Boolean")
RECIPE = """
title_fields = ["Name"]
fields = ["Name"]
metadata = [
  { source = "Company", key = "company", scope = true },
  { source = "Roles", key = "role", scope = true, separator = "," },
  { source = "Year", key = "year" },
  { source = "Open", key = "open" },
]
"""
ROWS = [
    {"ID": "1", "Name": "pump", "Company": "1000", "Roles": "A", "Year": 2025, "Open": True},
    {"ID": "2", "Name": "pump", "Company": "1000", "Roles": "B", "Year": 2024, "Open": False},
    {"ID": "3", "Name": "pump", "Company": "2000", "Roles": "A,B"},
    {"ID": "4", "Name": "pump", "Roles": "A"},
]
OPEN_DATASET = """
[datasets.public]
system = "s4"
service = "{path}"
recipe = "public"
[recipes.public]
entity_set = "Items"
fields = ["Name"]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with standin(ITEMS) as sap:
        sap.load("Items", ROWS)
        tables = OPEN_DATASET.format(path=sap.path)
        site = Site(tmp_path_factory.mktemp("scopes")).with_items(sap, recipe=RECIPE, tables=tables)
        site.sync("items")
        site.sync("public")
    return site


def keys(hits, dataset="items"):
    return {hit.citation.key["ID"] for hit in hits if hit.citation.dataset == dataset}


@pytest.mark.parametrize("query", ["pump", "1"], ids=["words", "key"])
@pytest.mark.parametrize(
    ("filters", "message"),
    [
        (None, "no filter on company, role"),
        ({}, "no filter on company, role"),
        ([{}], "no filter on company, role"),
        ([], "empty list of grants"),
        ({"company": "1000"}, "no filter on role"),
        ({"compny": "1000", "role": "A"}, "Did you mean 'company'"),
        ({"company": [], "role": "A"}, "empty"),
        ({"company": None, "role": "A"}, "empty"),
        ({"company": " ", "role": "A"}, "empty"),
        ({"company": ["1000", ""], "role": "A"}, "empty"),
        ({"company": {"any": "1000"}, "role": "A"}, "holds a dict"),
        ({"company": 1000.0, "role": "A"}, "holds a float"),
        ([{"company": "1000", "role": "A"}, {"role": "B"}], "grant 2 has no filter on company"),
        ("company=1000", "must map"),
        ([{"company": "1000", "role": "A"}] * 1001, "at most 1,000 grants"),
    ],
)
def test_an_unclear_filter_is_an_error(site, query, filters, message):
    with pytest.raises(ConfigError, match=message):
        site.search(query, dataset="items" if filters is None else None, filters=filters)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"company": "1000", "role": ["A", "B"]}, {"1", "2"}),
        ({"company": {1000, 2000}, "role": "A"}, {"1", "3"}),
        ([{"company": "1000", "role": "A"}, {"company": "2000", "role": "B"}], {"1", "3"}),
        ({"company": "1000", "role": ("A", "B"), "year": 2025, "open": True}, {"1"}),
        ({"company": "*", "role": "A"}, set()),
        ({"company": "10000", "role": "AB"}, set()),
    ],
)
def test_hits_meet_one_whole_grant(site, filters, expected):
    assert keys(site.search("pump", dataset="items", filters=filters)) == expected


def test_all_scopes_lifts_the_duty_to_filter_but_no_filter(site):
    assert keys(site.search("pump", dataset="items", all_scopes=True)) == {"1", "2", "3", "4"}
    assert keys(site.search("pump", filters={"role": "B"}, all_scopes=True, limit=9)) == {"2", "3"}
    for options in ({"all_scopes": "false"}, {"all_scopes": True, "filters": {"role": []}}):
        with pytest.raises(ConfigError):
            site.search("pump", **options)


def test_one_datasets_scope_leaves_an_open_dataset_open_and_an_ordinary_filter_does_not(site):
    grant = {"company": "1000", "role": "A"}

    hits = site.search("pump", filters=grant, limit=9)
    assert (keys(hits), len(keys(hits, "public"))) == ({"1"}, 4)
    hits = site.search("pump", filters=grant | {"year": 2025}, limit=9)
    assert (keys(hits), keys(hits, "public")) == ({"1"}, set())
    with pytest.raises(ConfigError, match="no metadata key 'year'"):
        site.search("pump", dataset="public", filters=grant | {"year": 2025})


def test_an_open_searcher_obeys_a_scope_that_is_added_to_the_file(tmp_path):
    with standin(ITEMS) as sap:
        sap.load("Items", ROWS)
        site = Site(tmp_path).with_items(sap, recipe='fields = ["Name"]')
        site.sync()
        with Searcher(site.path) as searcher:
            assert len(searcher.search("pump")) == 4
            site.with_items(sap, recipe='fields = ["Name"]\nmetadata = ["Year"]')
            with pytest.raises(SyncDue, match="cannot filter on 'Year' yet"):
                searcher.search("pump", filters={"Year": 2025})

            site.with_items(sap, recipe=RECIPE)
            grant = {"company": "2000", "role": "A"}
            with pytest.raises(ConfigError, match="is scoped"):
                searcher.search("pump")
            with pytest.raises(SyncDue):
                searcher.search("pump", filters=grant)
            site.sync()
            assert keys(searcher.search("pump", filters=grant)) == {"3"}

            site.write("[datasets")
            with pytest.raises(ConfigError, match="not valid TOML"):
                searcher.search("pump", filters=grant)


COMPANIES, ROLES, WORDS = ["10", "100", "1000"], ["A", "B", "AB"], ["pump", "seal", "valve", "hose"]


def random_scope(chance):
    roles = ",".join(chance.sample(ROLES, chance.randint(0, 2)))
    return {"Company": chance.choice([*COMPANIES, None, ""]), "Roles": roles}


def random_grant(chance):
    return {
        "company": chance.sample(COMPANIES, chance.randint(1, 2)),
        "role": chance.sample(ROLES, chance.randint(1, 2)),
    }


def allowed(rows, grants):
    return {
        key
        for key, row in rows.items()
        for grant in grants
        if row["Company"] in grant["company"] and {*row["Roles"].split(",")} & {*grant["role"]}
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("store", ["edge", "server"])
def test_random_searches_find_all_that_is_in_scope_and_nothing_else(
    tmp_path, monkeypatch, store, seed
):
    chance = random.Random(seed)
    tables = f'[vector]\nurl = "{memory_qdrant(monkeypatch).url}"' if store == "server" else ""
    rows = {
        str(n): {"ID": str(n), "Name": " ".join(chance.choices(WORDS, k=2)), **random_scope(chance)}
        for n in range(80)
    }

    def search_at_random(withheld=frozenset()):
        for _ in range(20):
            grants = [random_grant(chance) for _ in range(chance.randint(1, 3))]
            query, limit = (
                chance.choice([*WORDS, *chance.sample([*rows], 4)]),
                chance.randint(1, 60),
            )
            found = keys(searcher.search(query, filters=grants, limit=limit))
            assert found <= allowed(rows, grants)
            assert len(found) >= min(limit, len(allowed(rows, grants) - withheld))

    with standin(ITEMS) as sap:
        sap.load("Items", rows.values())
        site = Site(tmp_path).with_items(sap, recipe=RECIPE, tables=tables)
        site.sync()
        with Searcher(site.path) as searcher:
            search_at_random()
            moved = chance.sample([*rows], 30)
            for key in moved:
                scope = random_scope(chance)
                rows[key] |= scope
                sap.update("Items", key, **scope)
            for key in moved[:5]:
                del rows[key]
                sap.delete("Items", key)
            site.read()
            search_at_random(withheld={*moved})
            site.index()
            search_at_random()


def test_what_a_caller_asks_for_narrows_their_access_and_never_widens_it(site):
    with Searcher(site.path) as searcher, closing(OpenIndex(searcher.project)) as index:
        grant = {"company": "1000", "role": ["A", "B"]}
        access = access_from_filters(index.project.select(["items"]), grant, all_scopes=False)

        def found(query, where):
            return keys(run_search(index, query, access, where, limit=9, method="hybrid"))

        for query in ("pump", "3"):
            assert found(query, {"role": "B"}) == {"2"}
            assert found(query, {"company": ["1000", "2000"]}) == {"1", "2"}
            assert found(query, {"company": "2000"}) == set()
        assert access.condition("public") == NOTHING


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"dataset": "items"}, ScopeNotFiltered),
        ({"filters": {"company": "1000"}}, ScopeNotFiltered),
        ({"filters": {"compny": "1000"}}, BadRequest),
        ({"all_scopes": True, "limit": 0}, BadRequest),
    ],
)
def test_a_forbidden_request_is_told_from_a_wrong_one(site, options, kind):
    with pytest.raises(ConfigError) as refusal:
        site.search("pump", **options)
    assert (refusal.type, refusal.value.exit_status) == (kind, 2)
    assert isinstance(refusal.value, Forbidden) == (kind is ScopeNotFiltered)


def test_hidden_records_with_a_like_key_do_not_crowd_out_a_permitted_one(tmp_path, monkeypatch):
    monkeypatch.setattr("sap_assets.index.key_lookup._MAX_MATCHES", 2)
    companies = {"7": "1", "07": "2", "007": "3", "0007": "4"}
    rows = [{"ID": k, "Name": "pump", "Company": c, "Roles": "A"} for k, c in companies.items()]
    with standin(ITEMS) as sap:
        sap.load("Items", rows)
        site = Site(tmp_path).with_items(sap, recipe=RECIPE)
        site.sync()

    for key, company in companies.items():
        [hit] = site.search("7", filters={"company": company, "role": "A"})
        assert (hit.citation.key["ID"], hit.score) == (key, 1)
