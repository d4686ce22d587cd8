"""What a released version stored opens, whole, in this one."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from sap_assets.state import rap_tables, tables
from sap_assets.state.upgrade import SCHEMA_VERSION, VERSION_TABLE
from sap_assets.stores.sparse import TOKENISER_VERSION

VERSIONS = [f"{number:04}" for number in range(1, int(SCHEMA_VERSION) + 1)]
MICE = {"dataset": "products", "filters": {"category": "Mice"}}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_data_directory_is_searched_and_synced_without_redoing_anything(
    site, unpack, version
):
    unpack(version)
    sequence = site.path.with_name("last_sequence.txt").read_text(encoding="utf-8")

    (hit,) = site.search("HT-1061", **MICE, limit=1)
    assert hit.citation.key == {"ProductID": "HT-1061"}

    followed, compared = site.sync("products"), site.sync("products", force_full=True)
    assert followed["mode"] == "delta"
    for result in (followed, compared):
        assert [result[count] for count in ("added", "changed", "embedded", "repaired")] == [0] * 4
    assert "HT-1060" not in site.indexed("products")
    (forgotten,) = site.cli("export", "products", "--since", sequence, "--json").json
    assert forgotten["operation"] == "delete"
    assert site.cli("rap", "proposals").out.count("pending") == 3
    assert site.cli("rap", "log", "--verify").status == 0


def test_an_old_collection_is_served_until_it_is_rebuilt_without_sap_or_embedding(site, unpack):
    unpack("0001")
    before = site.search("pointing device", **MICE, method="dense")
    assert site.status("products").publishing.live.tokeniser_version == 1

    result = site.index("products")

    after = site.search("pointing device", **MICE, method="dense")
    assert (result["embedded"], len(site.indexed("products"))) == (0, result["documents"])
    assert site.status("products").publishing.live.tokeniser_version == TOKENISER_VERSION
    assert [hit.text for hit in after] == [hit.text for hit in before] != []
    assert [hit.score for hit in after] == pytest.approx([hit.score for hit in before], abs=1e-3)


def test_the_migrations_build_the_tables_that_the_code_uses(sap, site, state_table):
    assert rap_tables.proposals.metadata is tables.metadata
    site.with_items(sap, tables=state_table)
    with site.workspace() as workspace, workspace.state.read() as db:
        context = MigrationContext.configure(db, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
