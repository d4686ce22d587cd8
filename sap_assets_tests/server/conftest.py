"""A small synced project. ANNA sees plant 1000, MAX plant 2000, and both see the suppliers."""

import shutil

import pytest

from sap_assets_tests.support.grants import TABLES, add_user, read, with_access
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.serve import BACKEND, serving, write_keys
from sap_assets_tests.support.standin import entity_set, standin

ITEMS = entity_set(
    "Items", "ID", "ID Name Text Plant Kind Supplier Price:Decimal Currency Ordered:Date"
)
SUPPLIERS = entity_set("Suppliers", "ID", "ID Name")
ROWS = [
    ("00001", "Water pump", "Moves cold water", "1000", "pump", "S1", "0.10", "EUR", "2026-01-15"),
    ("00002", "Zeppelin pump", "quokka", "2000", "blimp", "S1", "7777.77", "CHF", "2019-07-07"),
    ("00003", "Oil pump <b>", "Moves hot oil", "1000", "pump", "S1", "0.20", "EUR", "2026-02-20"),
    ("00004", "Zeppelin valve", "wombat", "2000", "blimp", "S2", "8888.88", "CHF", "2019-08-08"),
    ("00005", "Brass valve", "Stops water", "1000", "valve", "S2", "1250.00", "EUR", "2026-02-25"),
]  # fmt: skip
RECIPE = """
title_fields = ["Name"]
fields = ["Name", "Text", "Price"]
link = "https://sap.example.com/items/{ID}"
metadata = [
  { source = "Plant", key = "plant", scope = true },
  { source = "Kind", key = "kind" },
  { source = "Supplier", key = "supplier", refers_to = "suppliers" },
  { source = "Price", key = "price", unit = "currency" },
  { source = "Currency", key = "currency" },
  { source = "Ordered", key = "date" },
]
authorization = [{ object = "M_MATE_WRK", fields = { WERKS = "plant" } }]
"""
TABLES_OF_THE_FILE = """
[datasets.suppliers]
system = "s4"
service = "{path}"
recipe = "supplier"
open_to_all_users = true
[recipes.supplier]
entity_set = "Suppliers"
title_fields = ["Name"]
fields = ["Name"]
"""
PLANT_CLIENT = """
[serve.clients.plant]
key_env = "PLANT_KEY"
filters = [{ plant = "1000" }]
datasets = ["items"]
"""


@pytest.fixture(scope="session")
def synced_site(tmp_path_factory):
    """Shared by all tests, so leave it unchanged. Its stand-in is `synced_site.sap`."""
    with standin(ITEMS, SUPPLIERS, *TABLES) as sap:
        names = ["ID", "Name", "Text", "Plant", "Kind", "Supplier", "Price", "Currency", "Ordered"]
        sap.load("Items", [dict(zip(names, row, strict=True)) for row in ROWS])
        sap.load("Suppliers", [{"ID": "S1", "Name": "Acme"}, {"ID": "S2", "Name": "Müller"}])
        add_user(sap, "ANNA", "1000")
        add_user(sap, "MAX", "2000")
        site = Site(tmp_path_factory.mktemp("served"))
        tables = TABLES_OF_THE_FILE.format(path=sap.path) + BACKEND + PLANT_CLIENT
        with_access(site, sap, recipe=RECIPE, tables=tables)
        write_keys(site)
        site.sync("items")
        site.sync("suppliers")
        read(site)
        site.sap = sap
        yield site


@pytest.fixture(scope="module")
def server(synced_site):
    with serving(synced_site) as running:
        yield running


@pytest.fixture(scope="session")
def copy_site(synced_site):
    def copy(folder):
        site = Site(folder)
        shutil.copy(synced_site.path.with_name(".env"), folder)
        toml = synced_site.path.read_text(encoding="utf-8")
        return site.write(f"data_dir = '{synced_site.data_dir}'\n{toml}")

    return copy


@pytest.fixture
def own_site(copy_site, tmp_path):
    """The same index under a configuration file of its own, which a test may change."""
    return copy_site(tmp_path / "own")
