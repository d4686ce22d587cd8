import os
from unittest import mock

import dagster as dg
import pandas as pd
import pytest

from sap_assets import build_definitions
from sap_assets.config import load_project
from sap_assets.errors import ConfigError
from sap_assets.operations.steps import step_names
from sap_assets.stages import documents
from sap_assets.state.progress import KEYWORDS, STEPS, Reading
from sap_assets_tests.support.dagster import ALL_PASSED, deployment
from sap_assets_tests.support.project import ITEM_RECIPE
from sap_assets_tests.support.standin import Basic, Raw
from sap_assets_tests.support.webhook import ALERTS, webhook

CHAIN = ["pages", "documents", "chunks", "keywords", "embeddings", "collection"]


def reported(result):
    made = (e.materialization for e in result.get_asset_materialization_events())
    return {m.asset_key.path[-1]: {k: v.value for k, v in m.metadata.items()} for m in made}


def checks(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def test_the_demo_defines_the_contracts_names_without_touching_the_disk(site):
    site.cli("init", "--demo")
    definitions = build_definitions(site.path)
    dg.Definitions.validate_loadable(definitions)

    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert {f"partners/{name}" for name in CHAIN} | {"orders/snapshot", "rap/proposals"} < set(
        specs
    )
    assert all(spec.description and spec.kinds for spec in specs.values())
    assert specs["orders/snapshot"].freshness_policy
    assert not specs["orders/collection"].freshness_policy
    repository = definitions.get_repository_def()
    assert repository.get_schedule_def("partners_nightly").job_name == "partners_sync"
    for automation in (*repository.schedule_defs, *repository.sensor_defs):
        assert automation.default_status.value == "RUNNING"
    assert repository.has_sensor_def("partners_changes")
    assert list(site.path.parent.iterdir()) == [site.path]


def test_each_step_has_a_lock_that_erasure_and_restore_take(sap, site):
    project = load_project(site.with_items(sap).path)

    # `keywords` writes the collection, and so takes that step's lock.
    later = [name for name in step_names(project, project.dataset("items"))[1:] if name != KEYWORDS]
    assert (Reading.step, *later) == STEPS


@pytest.mark.parametrize("tables", ["", '[scale]\nbroker_url_env = "BROKER"'])
def test_embedding_waits_for_the_words_and_the_collection_for_both(sap, site, tables):
    if tables:
        tables += '\n[state]\nurl_env = "STATE"\n[vector]\nurl = "http://127.0.0.1:6333"'
    specs = build_definitions(site.with_items(sap, tables=tables).path).resolve_all_asset_specs()

    after = {spec.key.path[-1]: {dep.asset_key.path[-1] for dep in spec.deps} for spec in specs}
    assert after["keywords"] == {"chunks"}
    assert after["embeddings"] == {"chunks", "keywords"}
    assert after["collection"] == {"keywords", "embeddings"}


def test_a_systems_card_names_its_address_and_variables_but_no_secret(tmp_path, monkeypatch):
    path = tmp_path / "sap_assets.toml"
    system = 'url = "https://localhost:1"\nusername_env = "WHO"\npassword_env = "WORD"'
    path.write_text(f'[systems.erp]\nkind = "odata"\n{system}', encoding="utf-8")
    monkeypatch.setenv("WORD", "canary")

    card = build_definitions(path).resources["sap_assets_system_erp"].description

    assert all(fact in card for fact in ("https://localhost:1", "WHO", "WORD"))
    assert "canary" not in card


def test_each_asset_reports_its_rows_changes_and_seconds(sap, site):
    with deployment(site.with_items(sap)) as dagster:
        result = dagster.run()

    assert list(reported(result)) == CHAIN
    for name, facts in reported(result).items():
        rows = 0 if name == "keywords" else 5  # So few are not published ahead of their vectors.
        assert (facts["dagster/row_count"], facts["deleted"]) == (rows, 0)
        assert facts["seconds"] > 0
        assert "preview" not in facts
    assert {name: check.passed for name, check in checks(result).items()} == ALL_PASSED


def test_a_preview_is_shown_where_the_dataset_asks_for_one(sap, site):
    with deployment(site.with_items(sap, dataset="preview = true")) as dagster:
        assert "Spare part number 1" in reported(dagster.run())["documents"]["preview"]


@pytest.mark.parametrize(("expected", "passes"), [("00003", True), ("99999", False)])
def test_retrieval_quality_runs_the_datasets_cases(sap, site, expected, passes):
    cases = f"query,expected\nspare part number 3,{expected}\n"
    site.path.with_name("cases.csv").write_text(cases, encoding="utf-8")

    with deployment(site.with_items(sap, dataset='cases = "cases.csv"')) as dagster:
        check = checks(dagster.run())["retrieval_quality"]

    assert (check.passed, check.severity) == (passes, dg.AssetCheckSeverity.WARN)
    assert check.metadata["hit_at_1"].value == float(passes)


def test_a_host_projects_asset_takes_documents_and_chunks_as_dataframes(sap, site):
    @dg.asset(ins={name: dg.AssetIn(["items", name]) for name in ("documents", "chunks")})
    def report(documents: pd.DataFrame, chunks: pd.DataFrame):
        return list(documents["title"]), list(chunks["ordinal"])

    scoped = ITEM_RECIPE + 'metadata = [{ source = "Plant", scope = true }]'
    ours = build_definitions(site.with_items(sap, recipe=scoped).path)
    host = dg.Definitions(
        [report], executor=dg.multiprocess_executor, resources={"io_manager": dg.mem_io_manager}
    )

    result = (
        dg.Definitions.merge(host, ours)
        .resolve_implicit_global_asset_job_def()
        .execute_in_process()
    )

    assert result.output_for_node("report") == ([f"Item {n}" for n in range(1, 6)], [0] * 5)


def test_definitions_refuse_to_load_beside_an_approvers_credential(sap, site, monkeypatch):
    monkeypatch.setenv("SAP_APPROVER_PASSWORD", "canary")
    with pytest.raises(ConfigError, match="SAP_APPROVER_PASSWORD is set"):
        build_definitions(site.with_items(sap).path)


def test_definitions_read_the_dotenv_beside_the_file_wherever_dagster_starts(sap, site):
    site.with_items(sap).path.with_name(".env").write_text("ONE=file\nTWO=file", encoding="utf-8")

    with mock.patch.dict(os.environ, TWO="exported"):
        build_definitions(site.path)

        assert (os.environ["ONE"], os.environ["TWO"]) == ("file", "exported")


def test_no_password_delta_token_or_record_text_reaches_dagster_or_an_alert(
    sap, site, monkeypatch, capfd, caplog
):
    caplog.set_level("DEBUG")
    sap.sign_in, sap.behaviour.tracking = Basic(password="canary-password"), "delta"
    monkeypatch.setenv("SAP_USER", "READER")
    monkeypatch.setenv("SAP_PASSWORD", "canary-password")
    sap.update("Items", "00001", Name="canary-text")
    sap.insert("Items", ID="canary-key", Name="Bad", Price=Raw('"canary-price"'))
    sign_in = 'username_env = "SAP_USER"\npassword_env = "SAP_PASSWORD"'
    site.with_items(sap, system=sign_in, tables=ALERTS)
    said = []

    def buggy(*arguments):
        raise ValueError(repr(arguments))

    def fails(dagster):
        said.append(dagster.tick())
        assert not dagster.run().success
        sap.heal()

    with webhook(monkeypatch) as hook, deployment(site) as dagster:
        with monkeypatch.context() as patch:
            patch.setattr(documents, "_render", buggy)
            fails(dagster)
        sap.respond({"value": [], "@odata.deltaLink": "Items?$deltatoken=canary-token"})
        sap.fail(
            400, message="Token canary-token of canary-password", match="canary-token", times=None
        )
        site.sync()
        fails(dagster)
        for fault in (sap.hang_up, sap.show_logon_page):
            fault(times=None)
            fails(dagster)
        sap.respond('{"value": [{"Name": "canary-text"', times=None)
        fails(dagster)
        sap.fail(500, message="Partner canary-text is locked", times=None)
        fails(dagster)
        sap.sign_in.password = "changed"
        finished = site.cli("--trace", "sync")
        said += [finished.out, finished.err, dagster.tick("sap_assets_alerts")]

    assert len(hook.alerts) >= 4
    assert "canary" not in str([said, hook.alerts, capfd.readouterr(), caplog.text])
    assert site.files_holding("canary-token") != []
    assert [file for file in site.files_holding("canary") if file.startswith("dagster")] == []
    assert site.files_holding("canary-password") == []
