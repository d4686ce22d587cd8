"""From nothing to a working configuration."""

import tomllib

import pytest

from sap_assets.config import Project, load_project
from sap_assets_tests.support.outside import ROOT, shared

PRODUCTS = "--service", "/sap/opu/odata4/demo/products/$metadata"


@pytest.fixture
def demo(site):
    assert site.cli("init", "--demo").status == 0
    return site


def test_init_writes_a_file_that_loads_and_never_overwrites_one(site):
    assert site.cli("init").status == 0
    assert list(load_project(site.path).datasets) == ["partners"]
    before = site.path.read_bytes()

    assert site.cli("init", "--demo").status == 2
    assert site.path.read_bytes() == before


def test_the_checkout_holds_the_same_demo_that_init_writes(demo):
    assert demo.path.read_bytes() == (ROOT / "sap_assets.toml").read_bytes()


def test_a_missing_file_points_to_init(site):
    finished = site.cli("sync")
    assert finished.status == 2
    assert "sap-assets init" in finished.err


def test_inspect_lists_entity_sets_and_a_saved_file_says_the_same(demo, tmp_path):
    saved = tmp_path / "my metadata.xml"

    live = demo.cli("inspect", "demo", *PRODUCTS, "--save", saved, "--json").json

    assert live["version"] == "4"
    assert {s["name"]: s["keys"] for s in live["entity_sets"]}["Products"] == ["ProductID"]
    assert demo.cli("inspect", "--file", saved, "--json").json == live
    assert "Edm.Decimal" in demo.cli("inspect", "--file", saved, "--entity-set", "Products").out


def test_inspect_walks_hanas_catalog(demo):
    assert "SALES_ORDERS" in (objects := demo.cli("inspect", "demo", "--schema", "EPM").out)
    assert "SALARIES" not in objects
    columns = demo.cli("inspect", "demo", "--schema", "EPM", "--object", "SALES_ORDERS").out
    assert "DECIMAL(15,2)" in columns
    assert "SYS" in demo.cli("inspect", "demo", "--include-system").out


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((), "Name either a system"),
        (("dmeo",), "Did you mean 'demo'?"),
        (("demo",), "--service PATH"),
        (("demo",), "/sap/opu/odata/sap/ZDEMO_ODP_SRV"),
        (("demo", "--object", "X"), "needs --schema"),
        (("demo", *PRODUCTS, "--entity-set", "Product"), "Did you mean 'Products'?"),
        (("demo", "--schema", "EPM", "--save", "x.xml"), "HANA has none"),
        (("--file", "absent.xml"), "Check the path"),
    ],
)
def test_inspect_says_what_is_wrong_with_its_selectors(demo, arguments, advice):
    finished = demo.cli("inspect", *arguments)
    assert finished.status == 2
    assert advice in finished.err


@pytest.mark.parametrize(
    ("selectors", "name", "rows"),
    [
        ((*PRODUCTS, "--entity-set", "Products"), "products_2", 106),
        (
            ("--service", "/sap/opu/odata/sap/ZDEMO_ODP_SRV", "--entity-set=Products"),
            "products_2",
            106,
        ),
        (("--schema", "EPM", "--object", "SALES_ORDERS"), "sales_orders", 1029),
    ],
)
def test_a_draft_appended_to_the_file_reads_as_it_stands(demo, selectors, name, rows):
    draft = demo.cli("draft", "demo", *selectors).out
    demo.write(demo.path.read_text(encoding="utf-8") + draft)

    assert demo.read(name)["added"] == rows


@pytest.mark.parametrize(
    ("file", "entity_set", "kept", "left_out"),
    [
        (
            "s4-business-partner.v2.xml",
            "A_BusinessPartner",
            {"BusinessPartner", "OrganizationBPName1", "Industry"},
            {"FirstName", "LastName", "BirthDate", "CreatedByUser", "to_BusinessPartnerBank/IBAN"},
        ),
        (
            "s4-business-partner.v2.xml",
            "A_BusinessPartnerBank",
            {"BusinessPartner"},
            {"IBAN", "BankAccount", "BankAccountHolderName", "SWIFTCode"},
        ),
        (
            "successfactors-user.v2.xml",
            "User",
            {"department"},
            {"ssn", "email", "salary", "gender"},
        ),
        ("s4-product.v2.xml", "A_Product", {"Product", "ProductGroup", "NetWeight"}, set()),
    ],
)
def test_a_draft_leaves_personal_and_bank_fields_commented_out(
    site, file, entity_set, kept, left_out
):
    path = shared(f"data/odata/metadata/{file}")
    draft = site.cli("draft", "--file", path, "--entity-set", entity_set).out

    system = {"systems": {"s4": {"kind": "standin"}}}
    (recipe,) = Project.model_validate(tomllib.loads(draft) | system).recipes.values()

    assert kept <= set(recipe.stored_sources)
    assert all(f'# {{ source = "{field}"' in draft for field in left_out)
    assert left_out.isdisjoint(recipe.stored_sources)


def test_an_argument_from_a_script_saved_as_latin_1_is_refused_by_its_cause(demo):
    name = "Name=Müller".encode("latin-1").decode("utf-8", "surrogateescape")
    finished = demo.cli("standin", "edit", "Products", "HT-1000", name)
    assert (finished.status, "not UTF-8" in finished.err) == (2, True)


def test_version_is_the_packages(site):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert site.cli("--version").out == f"sap-assets {project['version']}\n"
