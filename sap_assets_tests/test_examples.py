import runpy
import shutil
import subprocess
import sys

import dagster as dg
import pytest

from sap_assets import build_definitions
from sap_assets_tests.support.hana import running_hana
from sap_assets_tests.support.outside import ROOT, shared
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.standin import ApiKey, entity_set, northwind, standin

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(tmp_path):
    return lambda name: Site(shutil.copytree(EXAMPLES / name, tmp_path / name))


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


@pytest.mark.parametrize(
    "path", sorted(EXAMPLES.glob("*/sap_assets.toml")), ids=lambda path: path.parent.name
)
def test_each_configuration_loads_in_dagster(path):
    dg.Definitions.validate_loadable(build_definitions(path))


def test_the_s4hana_example_fits_saps_own_metadata(example, sap, monkeypatch):
    for variable in ("SAP_USER", "SAP_PASSWORD", "ALERT_WEBHOOK"):
        monkeypatch.setenv(variable, "set")
    for name in ("business-partner", "product", "sales-order"):
        edmx = shared(f"data/odata/metadata/s4-{name}.v2.xml").read_text(encoding="utf-8")
        sap.respond(edmx, match=f"API_{name.upper().replace('-', '_')}")

    finished = example("s4hana").replace("https://s4.example.com", sap.origin).cli("validate")

    assert (finished.status, finished.out.count(": valid")) == (0, 3), finished.err


def test_the_sandbox_example_sends_its_key_below_the_gateways_path(example, sap, monkeypatch):
    monkeypatch.setenv("SAP_API_KEY", ApiKey().key)
    edmx = shared("data/odata/metadata/s4-business-partner.v2.xml").read_text(encoding="utf-8")
    sap.respond(edmx, match=r"^/s4hanacloud/sap/opu/odata/sap/API_BUSINESS_PARTNER/\$metadata")
    site = example("accelerator_hub").replace("https://sandbox.api.sap.com", sap.origin)

    assert site.cli("validate").status == 0
    assert sap.requests[0].headers["apikey"] == ApiKey().key


def test_the_hana_example_reads_one_clients_live_materials(example, tmp_path, monkeypatch):
    sizes = {"MANDT": 3, "MATNR": 18, "SPRAS": 1, "MAKTX": 40, "MTART": 4, "LVORM": 1, "LAEDA": 8}
    rows = [
        ("100", "0001", "E", "Pump", "FERT", "", "20260101"),
        ("100", "0001", "D", "Pumpe", "FERT", "", "20260101"),
        ("100", "0002", "E", "Retired", "FERT", "X", "20260101"),
        ("200", "0001", "E", "Another client's", "FERT", "", "20260101"),
    ]
    site = example("hana").replace("RAG_READ", "TEST")
    with running_hana(tmp_path) as hana:
        columns = {name: f"NVARCHAR({size})" for name, size in sizes.items()}
        hana.create("MATERIALS", columns, rows, key=["MANDT", "MATNR", "SPRAS"])
        for variable, value in hana.secrets.items():
            monkeypatch.setenv(variable, value)
        datasets = site.path.read_text(encoding="utf-8").partition("[datasets.")
        site.write(f'{hana.toml()}sap_client = "100"\n{"".join(datasets[1:])}').sync()

    assert site.indexed() == {"100 0001": "Description: Pump\nMaterial: 0001\nType: FERT"}


def test_the_question_script_shows_each_user_their_own_orders_only(site):
    site.cli("init", "--demo")
    site.replace('key = "region" }', 'key = "region", scope = true }')
    site.replace('"CHANGED_AT"\nopen_to_all_users = true', '"CHANGED_AT"')
    site.replace("""ORDERS"'""", """ORDERS" WHERE "ORDER_ID" < ?'\nparameters = ["500000040"]""")
    site.sync("orders")
    regions = {
        p["citation"]["key"]["ORDER_ID"]: p["metadata"]["region"] for p in site.payloads("orders")
    }

    clerk, stranger = (
        python(
            EXAMPLES / "answer_question.py", user, "Who ordered notebooks?", cwd=site.path.parent
        )
        for user in ("emea_clerk", "stranger")
    )

    assert [region for order, region in regions.items() if order in clerk.stdout] == ["EMEA"] * 5
    assert (stranger.returncode, stranger.stdout) == (1, "")


def test_the_host_project_materialises_its_own_asset_from_ours(example):
    defs = runpy.run_path(example("host_project").path.with_name("definitions.py"))["defs"]

    result = defs.resolve_implicit_global_asset_job_def().execute_in_process()

    assert sum(result.output_for_node("partners_by_grouping").values()) == 45


def test_the_component_loads_the_same_definitions(example, monkeypatch):
    monkeypatch.syspath_prepend(example("component").path.parent)

    defs = runpy.run_module("my_project.definitions")["defs"]

    dg.Definitions.validate_loadable(defs)
    assert dg.AssetKey(["partners", "collection"]) in defs.resolve_all_asset_keys()
    assert defs.resolve_job_def("partners_sync")


def test_the_smoke_test_passes_against_stand_ins():
    airlines = entity_set("Airlines", "AirlineCode", "AirlineCode Name")
    with northwind(version=2, page_size=20) as v2, standin(airlines) as v4:
        v4.insert("Airlines", AirlineCode="AA", Name="American Airlines")
        v4.insert("Airlines", AirlineCode="MU", Name="China Eastern Airlines")
        script = EXAMPLES / "public_services" / "smoke_test.py"

        finished = python(script, "--northwind", v2.url, "--trippin", v4.url)

    assert finished.returncode == 0, finished.stderr
    assert "Chai: products: Products(ProductID=1)" in finished.stdout
