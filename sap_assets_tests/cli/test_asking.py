"""`list`, `count` and `get`, on the command line and in Python."""

import csv
import io
from contextlib import redirect_stdout
from decimal import Decimal

import pytest

from sap_assets import NotFound, Searcher
from sap_assets.cli.spreadsheet import print_csv
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.standin import entity_set, standin

PARTNERS = entity_set("Partners", "ID", "ID Name Group")
ORDERS = entity_set("Orders", "ID", "ID Note Org Customer Amount:Decimal Currency Day:Date")
TOML = """
hash_key_env = "HASH_KEY"
[systems.s4]
kind = "odata"
url = "{origin}"
[datasets]
partners = {{ system = "s4", service = "{path}", recipe = "partner" }}
orders = {{ system = "s4", service = "{path}", recipe = "order" }}
[recipes.partner]
entity_set = "Partners"
title_fields = ["Name"]
fields = ["Name"]
metadata = [{{ source = "Group", key = "group", scope = true }}]
{partner}
[recipes.order]
entity_set = "Orders"
title_fields = ["Note"]
fields = ["Note"]
link = "https://s4.example.com/ui#Order-display?Order={{ID}}"
metadata = [
  {{ source = "Org", key = "org", scope = true }},
  {{ source = "Customer", key = "customer", refers_to = "partners" }},
  {{ source = "Amount", key = "amount", unit = "currency" }},
  {{ source = "Currency", key = "currency" }},
  {{ source = "Day", key = "date" }},
]
{order}
"""
PARTNER_ROWS = [("0000004711", "Müller", "open"), ("0000004712", "Secret AG", "vip")]
ORDER_ROWS = [
    ("1", "Pump", "10", "0000004711", "12000.50", "EUR", "2026-03-02"),
    ("2", "=cmd|' /C calc'!A0", "10", "4711", "-900", "EUR", "2026-03-31"),
    ("3", "Seal\x1b[2J", "10", "0000004712", "20000", "USD", "2026-04-01"),
    ("4", "Hidden pump", "20", "0000004711", "50000", "EUR", "2026-03-15"),
    ("5/ä&x=1", "Valve", "10", "0000009999", "0.25", "EUR", "2025-12-31"),
]
GRANT = {"org": "10", "group": "open"}
CLERK = "--filter", "org=10", "--filter", "group=open"


def synced_site(folder, partner="", order=""):
    with standin(PARTNERS, ORDERS) as sap:
        for entities, rows in ((PARTNERS, PARTNER_ROWS), (ORDERS, ORDER_ROWS)):
            sap.load(entities.name, [dict(zip(entities.by_name, r, strict=True)) for r in rows])
        toml = TOML.format(origin=sap.origin, path=sap.path, partner=partner, order=order)
        site = Site(folder).write(toml)
        (folder / ".env").write_text(f"HASH_KEY={'k' * 40}", encoding="utf-8")
        site.sync("partners")
        site.sync("orders")
    return site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return synced_site(tmp_path_factory.mktemp("asking"))


@pytest.fixture(scope="module")
def searcher(site):
    with Searcher(site.path) as searcher:
        yield searcher


def ids(records):
    return [record["citation"]["key"]["ID"] for record in records]


def related(answer):
    return {
        (r["dataset"], r["key"], r["total"]): sorted(ids(r["records"])) for r in answer["related"]
    }


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["amount>10000"], ["1", "3"]),
        (["amount >= -900", "amount<0.25"], ["2"]),
        (["date=2026-03"], ["2", "1"]),
        (["currency=USD", "currency=CHF"], ["3"]),
        (["customer!=4711", "customer!=9999"], ["3"]),
        (["currency^=US"], ["3"]),
        (["org=20"], []),
        (["currency=x' OR '1'='1"], []),
    ],
)
def test_where_narrows_list_count_search_and_prompt_alike(site, conditions, expected):
    options = *(f"--where={condition}" for condition in conditions), *CLERK, "--json"

    assert (
        ids(site.cli("list", "orders", "--order-by", "amount", *options).json["records"])
        == expected
    )
    assert site.cli("count", "orders", *options).json["total"] == len(expected)
    for verb in ("search", "prompt"):
        assert sorted(ids(site.cli(verb, "pump", *options).json["hits"])) == sorted(expected)


def test_a_list_is_a_table_whose_footer_leads_to_the_next_page(site):
    command = "list", "orders", "--order-by=-amount", "--limit", 2, *CLERK
    heading, first, second, footer = site.cli(*command).out.splitlines()

    assert heading.split() == ["ID", "title", "org", "customer", "amount", "currency", "date"]
    assert first.index("20,000.00") == second.index("12,000.50")
    assert "\x1b" not in first
    assert footer.startswith("2 of 4 records.")
    rest = site.cli(*command, footer.split()[-1], "--json").json
    assert (rest["total"], ids(rest["records"]), rest["next"]) == (4, ["5/ä&x=1", "2"], None)
    assert set(rest["records"][0]) == {
        "title",
        "text",
        "metadata",
        "citation",
        "url",
        "document_id",
    }


def test_sums_are_exact_and_apart_for_each_currency(site):
    command = "count", "orders", "--by", "date:year", "--sum", "amount", "--where", "date=2026"
    answer = site.cli(*command, *CLERK, "--json").json

    assert answer["total"] == 3
    assert {g["by"]["currency"]: (g["count"], Decimal(g["sum"])) for g in answer["groups"]} == {
        "EUR": (2, Decimal("11100.50")),
        "USD": (1, Decimal(20000)),
    }
    assert "11,100.50" in site.cli(*command, *CLERK).out
    assert site.cli("count", "orders", *CLERK).out == "4 records.\n"


def test_periods_come_in_the_order_of_time(searcher):
    groups = searcher.count("orders", by="date:month", filters=GRANT).groups
    assert [(*g.by.values(), g.count) for g in groups] == [
        ("2025-12", 1),
        ("2026-03", 2),
        ("2026-04", 1),
    ]


def test_a_grouped_count_of_nothing_keeps_its_columns(site):
    command = "count", "orders", "--where", "currency=CHF", "--csv", *CLERK
    assert site.cli(*command, "--by", "org").out == "org,count\n"
    assert site.cli(*command).out == "count\n0\n"


def test_get_follows_references_both_ways_within_the_callers_access(site):
    def get(dataset, key, *access):
        return site.cli("get", dataset, f"ID={key}", *access, "--json").json

    assert related(get("partners", 4711, *CLERK)) == {("orders", "customer", 2): ["1", "2"]}
    assert related(get("partners", 4711, "--all-scopes")) == {
        ("orders", "customer", 3): ["1", "2", "4"]
    }
    assert related(get("orders", 2, *CLERK)) == {("partners", "customer", 1): ["0000004711"]}
    out = site.cli("get", "partners", "ID=4711", "--limit", 1, *CLERK).out
    assert "1 of 2 records in orders, referring to it by customer" in out


def test_a_related_dataset_that_the_grant_does_not_cover_is_named_and_not_shown(site):
    answer = site.cli("get", "partners", "ID=4711", "--filter", "group=open", "--json").json
    assert (answer["related"], list(answer["skipped"])) == ([], ["orders"])


def test_hidden_and_missing_records_look_alike(site, searcher):
    hidden, missing = (site.cli("get", "partners", f"ID={key}", *CLERK) for key in (4712, 9999))

    assert (hidden.status, hidden.out, hidden) == (1, "", missing)
    with pytest.raises(NotFound):
        searcher.get("orders", {"ID": 4}, filters=GRANT)
    for order in ("3", "5/ä&x=1"):
        details = searcher.get("orders", {"ID": order}, filters=GRANT)
        assert (details.related, details.skipped) == ([], {})


@pytest.mark.parametrize(("kind", "total"), [("sha256", [2]), ("mask", [])])
def test_hashed_keys_link_and_masked_ones_link_no_strangers(tmp_path, kind, total):
    rule = 'transforms = [{{ field = "{}", kind = "' + kind + '" }}]'
    site = synced_site(tmp_path, rule.format("ID"), rule.format("Customer"))

    with Searcher(site.path) as searcher:
        [partner] = searcher.list("partners", filters=GRANT).records
        details = searcher.get("partners", partner.citation.key, filters=GRANT | {"org": [10, 20]})

    assert [each.total for each in details.related] == total
    assert ("orders" in details.skipped) == (kind == "mask")
    [record] = site.cli("forget", "partners", "ID=0000004711", "--json").json["records"]
    assert len(record["referring"]) == sum(total)


def test_a_broken_dataset_does_not_close_those_that_refer_to_it(site):
    toml = site.path.read_text(encoding="utf-8")
    try:
        site.replace('fields = ["Name"]', 'feilds = ["Name"]')
        answer = site.cli("get", "orders", "ID=1", *CLERK, "--json").json
    finally:
        site.write(toml)
    assert (answer["record"]["title"], list(answer["skipped"])) == ("Pump", ["partners"])


def test_forget_lists_the_records_that_refer_to_its_record_in_every_scope(site):
    out = site.cli("forget", "partners", "ID=0000004711", "--dry-run").out
    assert [line.split()[1] for line in out.splitlines() if "refers to it" in line] == [
        "ID=1",
        "ID=2",
        "ID=4",
    ]


def test_hits_and_records_link_to_sap_with_the_key_escaped(site, searcher):
    url = "https://s4.example.com/ui#Order-display?Order=5%2F%C3%A4%26x%3D1"

    assert searcher.search("valve", filters=GRANT)[0].url == url
    assert searcher.list("orders", order_by="date", filters=GRANT).records[0].url == url
    assert url in site.cli("search", "valve", *CLERK).out
    assert searcher.get("partners", {"ID": "4711"}, filters=GRANT).record.url is None


def test_results_become_data_frames(searcher):
    listed = searcher.list("orders", where={"currency": "EUR"}, filters=GRANT).to_frame()
    nothing = searcher.list("orders", where={"currency": "CHF"}, filters=GRANT).to_frame()
    counted = searcher.count("orders", sum="amount", filters=GRANT).to_frame()
    found = searcher.search("pump", filters=GRANT).to_frame()
    got = searcher.get("partners", {"ID": "4711"}, filters=GRANT).to_frame()

    assert listed["amount"].sum() == Decimal("11100.75")
    assert (len(nothing), list(nothing)) == (0, list(listed))
    assert counted.set_index("currency").loc["EUR"].to_list() == [3, Decimal("11100.75")]
    assert found.loc[0, ["dataset", "title"]].to_list() == ["orders", "Pump"]
    assert got["dataset"].to_list() == ["partners", "orders", "orders"]


def test_csv_holds_every_page_with_formulas_disarmed_and_numbers_intact(site, monkeypatch):
    monkeypatch.setattr("sap_assets.index.search.MAX_LIMIT", 3)
    out = site.cli("list", "orders", "--order-by", "amount", "--csv", *CLERK).out

    rows = list(csv.DictReader(io.StringIO(out)))
    assert [row["ID"] for row in rows] == ["2", "5/ä&x=1", "1", "3"]
    assert (rows[0]["title"], Decimal(rows[0]["amount"])) == ("'=cmd|' /C calc'!A0", -900)
    assert "1 of 4 records" in site.cli("list", "orders", "--csv", "--limit", 1, *CLERK).err


def test_a_csv_file_opens_in_excel_as_text_whatever_its_separator(tmp_path):
    cells = ["+1+1", "\t@SUM(A1)", "-2+3", "a;=1", "a\n=1", "Müller", Decimal("-1E+3"), None]
    with (tmp_path / "out.csv").open("w", encoding="utf-8") as file, redirect_stdout(file):
        print_csv(["=x"], [cells])

    assert (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines() == [
        "\ufeff'=x",
        "'+1+1,'@SUM(A1),'-2+3,a;'=1,a | =1,Müller,-1000,",
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("list orders --where amount", "Put it in quotes"),
        ("list orders --where amount=>5", "one of = != <"),
        ("list orders --where currency=", "has no value"),
        ("list orders --where amount>1 --where amount>2", "twice"),
        ("list orders --where amont>1", "Did you mean 'amount'"),
        ("search pump --where amont>1", "Did you mean 'amount'"),
        ("list orders --where amount>10.000,50", "10000.50"),
        ("list orders --where date=03/04/2026", "2026-03"),
        ("list orders --where currency>EUR", "text"),
        ("list orders --after nonsense", "cursor"),
        ("list orders --limit 0", "1,000"),
        ("list order", "Did you mean 'orders'"),
        ("list orders --csv --json", "Choose one"),
        ("count orders --sum date", "number"),
        ("count orders --sum amount --sum date", "one key"),
        ("get orders 1", "FIELD=VALUE"),
        ("get orders Order=1", "is ID"),
    ],
)
def test_bad_input_gets_one_line_with_the_accepted_form(site, command, message):
    done = site.cli(*command.split(), *CLERK)

    assert (done.status, done.out, len(done.err.splitlines())) == (2, "", 1)
    assert message in done.err


@pytest.mark.parametrize("command", ["list orders", "count orders", "get orders ID=1"])
def test_a_condition_on_a_scope_is_no_access(site, command):
    where = [] if command.startswith("get") else ["--where", "org=10"]
    done = site.cli(*command.split(), *where)
    assert (done.status, done.out, "is scoped" in done.err) == (2, "", True)


def test_only_a_filter_is_said_to_need_its_leading_zeros(site):
    search = "search", "order", "--dataset", "orders"

    assert "leading zeros" in site.cli(*search, "--filter", "org=99").out
    said = site.cli(*search, "--all-scopes", "--where", "org=99").out
    assert said.startswith("No hits. In --where") and "zeros" not in said
