"""One dataset's trouble, or a mistake elsewhere in the file, stops no search of the others."""

import shutil

import pytest

from sap_assets import Searcher
from sap_assets.errors import BadRequest, ConfigError, Forbidden, SyncDue
from sap_assets.stores.base import CollectionLost
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.standin import ITEMS, items, standin

SCOPE = 'metadata = [{ source = "Plant", key = "plant", scope = true }]'


def dataset(name, recipe=""):
    return f"""
[datasets.{name}]
system = "s4"
service = "/sap/opu/odata/sap/ZTEST_SRV/"
recipe = "{name}"
[recipes.{name}]
entity_set = "Items"
fields = ["Name"]
{recipe}
"""


@pytest.fixture(scope="module")
def synced(tmp_path_factory):
    with standin(ITEMS) as sap:
        sap.load("Items", items(4))
        tables = dataset("other") + dataset("scoped", SCOPE)
        site = Site(tmp_path_factory.mktemp("available")).with_items(sap, tables=tables)
        for name in ("items", "other", "scoped"):
            site.sync(name)
    return site


@pytest.fixture
def site(synced):
    toml = synced.path.read_text(encoding="utf-8")
    yield synced
    synced.write(toml)


@pytest.fixture
def searcher(site):
    with Searcher(site.path) as searcher:
        assert searched(searcher) == ({"items", "other", "scoped"}, {})
        yield searcher


def append(site, toml):
    site.write(f"{site.path.read_text(encoding='utf-8')}\n{toml}")


def searched(searcher):
    hits = searcher.search("part", filters={"plant": "1000"}, limit=50)
    return {hit.citation.dataset for hit in hits}, hits.skipped


@pytest.mark.parametrize("recipe", ["", SCOPE.replace('"plant"', '"site"')])
def test_a_new_dataset_is_left_out_until_it_is_synced(site, searcher, recipe):
    append(site, dataset("new", recipe))

    assert searched(searcher) == ({"items", "other", "scoped"}, {"new": "has not been synced yet"})
    with pytest.raises(SyncDue, match="sync new"):
        searcher.search("part", dataset=["items", "new"], all_scopes=True)


@pytest.mark.parametrize(
    "mistake",
    [
        '[alerts]\nwebhook_ur_env = "HOOK"',
        '[alert]\nwebhook_url_env = "HOOK"',
        "[chunking]\nmax_characters = 1",
        '[rap]\nsystem = "nowhere"',
        '[serve.clients.shop]\nkey_env = "KEY"\ndatasets = ["items"]\nusr = "ANNA"',
        '[server]\nurl = "https://search.example.com"',
        '[systems.unused]\nkind = "odta"',
        "[recipes.unused]\nfeilds = []",
    ],
)
def test_an_unrelated_mistake_is_logged_and_stops_nothing(site, searcher, mistake, caplog):
    append(site, mistake)

    assert searched(searcher) == ({"items", "other", "scoped"}, {})
    assert "sap_assets.toml: " in caplog.text
    assert site.search("part", dataset="items")
    assert site.cli("validate").status == 2


def test_a_wrong_schedule_does_not_stop_its_own_datasets_search(site, searcher):
    site.replace('recipe = "other"', 'recipe = "other"\ncron = "nightly"')
    assert searched(searcher) == ({"items", "other", "scoped"}, {})


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("scope = true", "scope = true, seperator = ','", "Did you mean 'separator'"),
        ('recipe = "scoped"', 'recipe = "scoped"\nfiltre = "x"', "Did you mean 'filter'"),
        ('recipe = "scoped"', 'recipe = "scoped"\nfilter = "Plant eq \'1\'"', "a sync is due"),
    ],
)
def test_an_edit_that_may_narrow_a_dataset_closes_that_one_at_once(
    site, searcher, old, new, reason
):
    append(site, "[alerts]\ntypo = 1")
    site.replace(old, new)

    found, skipped = searched(searcher)
    assert (found, list(skipped)) == ({"items", "other"}, ["scoped"])
    assert reason in skipped["scoped"]
    with pytest.raises((ConfigError, SyncDue), match=reason):
        searcher.search("part", dataset="scoped", all_scopes=True)


@pytest.mark.parametrize(
    "mistake",
    [
        *(f"[{table}]\n{SCOPE}" for table in ("alerts", "serve.oidc", "recipe.item", "recipes")),
        "[state]\nx = 1",
        "[",
    ],
)
def test_a_mistake_that_may_concern_any_dataset_closes_them_all(site, searcher, mistake):
    append(site, mistake)
    with pytest.raises(ConfigError, match=r"sap_assets\.toml"):
        searcher.search("part", dataset="items")


def test_a_dataset_whose_collection_is_lost_is_left_out(site, tmp_path):
    folder = site.data_dir / "index" / site.status("other").publishing.live.name
    shutil.move(folder, tmp_path / "kept")
    try:
        hits = site.search("part", all_scopes=True, limit=50)
        with pytest.raises(CollectionLost):
            site.search("part", dataset="other")
    finally:
        shutil.move(tmp_path / "kept", folder)

    assert {hit.citation.dataset for hit in hits} == {"items", "scoped"}
    assert "sap-assets index" in hits.skipped["other"]


def test_without_any_access_scoped_datasets_are_left_out_and_named(site):
    answer = site.cli("search", "part", "--limit", 50, "--json").json

    assert {hit["citation"]["dataset"] for hit in answer["hits"]} == {"items", "other"}
    assert answer["skipped"]["scoped"].startswith("is scoped")
    assert "Left out scoped" in site.cli("search", "part").err


@pytest.mark.parametrize(
    "options", [{"filters": {}}, {"filters": {"recipe": "item"}}, {"dataset": ["items", "scoped"]}]
)
def test_access_that_falls_short_is_still_an_error(site, options):
    with pytest.raises(Forbidden, match="scoped is scoped"):
        site.search("part", **options)


def test_one_grant_fits_a_dataset_that_lacks_its_scopes(site):
    assert len(site.search("part", dataset="items", filters={"plant": "1000"})) == 4
    with pytest.raises(BadRequest, match="Did you mean 'plant'"):
        site.search("part", dataset="items", filters={"plnt": "1000"})
