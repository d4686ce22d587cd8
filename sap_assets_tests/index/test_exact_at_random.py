"""Lists, counts and searches give what plain Python gives, on both databases and both stores."""

import operator
import random
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest

from sap_assets_tests.support.exact import asking
from sap_assets_tests.support.qdrant import server_url
from sap_assets_tests.support.standin import entity_set, standin

ITEMS = entity_set(
    "Items",
    "ID",
    "ID Name Plant Tags Customer Amount:Decimal.2 Currency Day:Date At:DateTimeOffset",
)
RECIPE = """
fields = ["Name"]
metadata = [
  { source = "Plant", scope = true, separator = "," },
  { source = "Tags", separator = "," },
  { source = "Amount", unit = "Currency" },
  "Customer", "Currency", "Day", "At",
]
"""
ZONE = ZoneInfo("Europe/Berlin")
# A double cannot tell the last three apart.
AMOUNTS = ["-20.00", "-3.50", "0.00", "0.10", "0.20", "9.00", "10.00"]
AMOUNTS += [f"{10**17}.0{n}" for n in range(3)]
# Around the ends of a year and a month, and the night in which Berlin's clocks go forward.
DAYS = [
    date(2025, 12, 31),
    date(2026, 1, 1),
    date(2026, 3, 29),
    date(2026, 3, 31),
    date(2026, 4, 1),
]
TEXTS = {
    "Plant": ["1000", "2000", "3000"],
    "Tags": ["a", "ab", "B", "ü", "50%", "x' OR '1'='1"],
    "Customer": ["0000004711", "4711", "0000000047", "C-1"],
    "Currency": ["EUR", "USD"],
}
TYPED = ["Amount", "Day", "At"]
COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def random_row(chance, number):
    late = timedelta(hours=chance.choice([0, 21, 22, 23]), microseconds=chance.choice([0, -1000]))
    row = {
        "Plant": ",".join(chance.sample(TEXTS["Plant"], chance.randint(1, 2))),
        "Tags": ",".join(chance.sample(TEXTS["Tags"], chance.randint(1, 3))),
        "Customer": chance.choice(TEXTS["Customer"]),
        "Currency": chance.choice(TEXTS["Currency"]),
        "Amount": Decimal(chance.choice(AMOUNTS)),
        "Day": chance.choice(DAYS),
        "At": datetime.combine(chance.choice(DAYS), datetime.min.time(), UTC) + late,
    }
    sparse = {key: value if chance.random() < 0.85 else None for key, value in row.items()}
    return {"ID": f"{number:03}", "Name": "Pump", **sparse}


def random_operand(chance, key):
    if key in TEXTS:
        return chance.choice(TEXTS[key])
    if key == "Amount":
        return chance.choice(AMOUNTS)
    return chance.choice(DAYS).isoformat()[: chance.choice([4, 7, 10])]


def random_where(chance):
    where = {}
    for key in chance.sample([*TEXTS, *TYPED, *TYPED], chance.randint(0, 2)):
        names = ["eq", "not", *(COMPARISONS if key in TYPED else ["prefix"])]
        where[key] = {}
        for name in chance.sample(names, chance.choice([1, 1, 2])):
            value = random_operand(chance, key)
            if name in ("eq", "not"):
                value = [value, *chance.choice([[], [None], [random_operand(chance, key)]])]
            where[key][name] = value[:2] if name == "prefix" else value
    return where


def random_grants(chance):
    def grant():
        plain = {"Currency": ["EUR"]} if chance.random() < 0.2 else {}
        return {"Plant": chance.sample(TEXTS["Plant"], chance.randint(1, 2)), **plain}

    return chance.choice([None, [grant()], [grant(), grant()]])


def values(row, key):
    return [] if row[key] is None else row[key].split(",") if key in TEXTS else [row[key]]


def local_day(value):
    return (value.astimezone(ZONE).date() if isinstance(value, datetime) else value).isoformat()


def compare(how, value, operand):
    if isinstance(value, str):
        return how(value.lstrip("0"), operand.lstrip("0"))
    if isinstance(value, Decimal):
        return how(value, Decimal(operand))
    return how(local_day(value)[: len(operand)], operand)


def meets(held, name, asked):
    if name == "prefix":
        return any(v.startswith(asked) for v in held)
    if name in COMPARISONS:
        return any(compare(COMPARISONS[name], value, asked) for value in held)
    is_equal = any(compare(operator.eq, v, operand) for v in held for operand in asked if operand)
    return (is_equal or (None in asked and not held)) == (name == "eq")


def select(rows, where, grants):
    def is_granted(row, grant):
        return all(set(values(row, key)) & set(allowed) for key, allowed in grant.items())

    return [
        row
        for row in rows
        if any(is_granted(row, grant) for grant in grants or [{}])
        and all(meets(values(row, k), *each) for k in where for each in where[k].items())
    ]


def sort_key(value):
    return value.lower().replace("ü", "u") if isinstance(value, str) else value


def ordered(rows, order_by):
    key, descending = order_by.lstrip("-"), order_by.startswith("-")
    first = max if descending else min
    held = [row for row in rows if values(row, key)]
    held.sort(key=lambda row: first(map(sort_key, values(row, key))), reverse=descending)
    return [row["ID"] for row in held + [row for row in rows if not values(row, key)]]


def grouped(rows, by):
    key, _, period = by.partition(":")
    groups = defaultdict(list)
    for row in rows:
        for value in values(row, key) or [None]:
            label = value and period and local_day(value)[: {"year": 4, "month": 7}[period]]
            groups[label or value, row["Currency"]].append(row["Amount"])
    sums = {g: [Fraction(a) for a in amounts if a is not None] for g, amounts in groups.items()}
    return {g: (len(groups[g]), sum(sums[g]) if sums[g] else None) for g in groups}


def check_at_random(ask, chance, rows, times, moved=()):
    """Rows that `moved` to a plant that no grant names still count for an operator."""
    for _ in range(times):
        asked = random_where(chance), random_grants(chance)
        searchable = select(rows, *asked)
        expected = select([*rows, *(() if asked[1] else moved)], *asked)
        expected.sort(key=lambda row: row["ID"])
        order_by = chance.choice(["", "-"]) + chance.choice([*TEXTS, *TYPED])
        by = chance.choice(["Tags", "Customer", "Day:month", "At:month", "At:year"])

        assert ask.keys(*asked, order_by=order_by, limit=7) == ordered(expected, order_by), asked
        assert ask.count(*asked).total == len(expected), asked
        assert ask.count(*asked, by=by).total == len(expected), asked
        assert ask.groups(*asked, by=by, sum="Amount") == grouped(expected, by), asked
        found = ask.search("pump", *asked, limit=(limit := chance.choice([3, 100])))
        assert found <= {row["ID"] for row in searchable}, asked
        assert len(found) == min(limit, len(searchable)), asked


@pytest.mark.parametrize("store", ["embedded", "server"])
def test_lists_counts_and_searches_agree_with_python(site, state_table, monkeypatch, store):
    chance = random.Random(f"{store} {state_table}")
    rows = [random_row(chance, number) for number in range(40)]
    vector = f'[vector]\nurl = "{server_url(monkeypatch)}"\n' if store == "server" else ""
    with standin(ITEMS) as sap:
        sap.load("Items", rows)
        dataset = f'timezone = "{ZONE.key}"'
        site.with_items(sap, dataset=dataset, recipe=RECIPE, tables=vector + state_table).sync()
        with asking(site) as ask:
            check_at_random(ask, chance, rows, 40)

            withdrawn = chance.sample(rows, 8)
            sap.delete("Items", *(row["ID"] for row in withdrawn[:4]))
            moved = [dict(row) for row in withdrawn[4:]]
            for row in withdrawn[4:]:
                row["Plant"] = "9000"
                sap.update("Items", row["ID"], Plant="9000")
            site.read()
            check_at_random(ask, chance, [row for row in rows if row not in withdrawn], 10, moved)

            assert not site.index()["repaired"]
            check_at_random(ask, chance, [row for row in rows if row not in withdrawn[:4]], 10)
