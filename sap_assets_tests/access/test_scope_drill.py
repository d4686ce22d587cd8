"""The scope drill, with the stand-in's own AUTHORITY-CHECK and with CAP as the judge."""

import re

import pytest

from sap_assets.errors import Forbidden
from sap_assets.operations.scope_drill.report import Report
from sap_assets_tests.support.authorizations import TABLES, add_user, enforce, grant, revoke
from sap_assets_tests.support.dagster import deployment
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.standin import entity_set, standin
from sap_assets_tests.support.webhook import ALERTS, webhook

PARTS = entity_set("Items", "ID", "ID Name Plant Group")
GROUP_SCOPE = ', { source = "Group", key = "group", scope = true }'
GROUP_OBJECT = ', { object = "M_MATE_WGR", fields = { BEGRU = "group" } }'
RECIPE = f"""
fields = ["Name"]
metadata = [{{ source = "Plant", key = "plant", scope = true }}{GROUP_SCOPE}]
authorization = [{{ object = "M_MATE_WRK", fields = {{ WERKS = "plant" }} }}{GROUP_OBJECT}]
"""
MAX = ', { user = "MAX", password_env = "DRILL_MAX" }'


@pytest.fixture
def sap():
    """Eight parts in two plants. The last two are secret, and only MAX may see such parts."""
    with standin(PARTS, *TABLES) as sap:
        for n in range(1, 9):
            values = {"Plant": "1000" if n % 2 else "2000", "Group": "SECR" if n > 6 else "OPEN"}
            sap.insert("Items", ID=f"PART-{n}", Name=f"Pump {n}", **values)
        for user, plants, groups in (("ANNA", "1000", "OPEN"), ("MAX", "2*", "*")):
            add_user(sap, user)
            grant(sap, user, "M_MATE_WRK", WERKS=plants)
            grant(sap, user, "M_MATE_WGR", BEGRU=groups)
        checks = {"M_MATE_WRK": {"WERKS": "Plant"}, "M_MATE_WGR": {"BEGRU": "Group"}}
        sap.passwords = enforce(sap, Items=checks)
        yield sap


@pytest.fixture
def site(site, sap, monkeypatch):
    for name, value in {"DRILL_ANNA": "anna", "DRILL_MAX": "max", "TOKEN": "technical"}.items():
        monkeypatch.setenv(name, value)
    access = f"""[access]
kind = "abap"
system = "s4"
service = "{sap.path}"
drill = [{{ user = "ANNA", password_env = "DRILL_ANNA" }}{MAX}]"""
    return site.with_items(sap, system='token_env = "TOKEN"', recipe=RECIPE, tables=access)


@pytest.fixture
def leaky(site):
    """The mapping leaves out the group, so ANNA would get the secret part of her plant."""
    site.replace(GROUP_SCOPE, "").replace(GROUP_OBJECT, "").sync()
    return site


def mend(site):
    site.replace("scope = true }", "scope = true }" + GROUP_SCOPE)
    site.replace('"plant" } }', '"plant" } }' + GROUP_OBJECT).sync()


def drill(site, *options):
    done = site.cli("access", "drill", "--json", *options)
    assert done.status == (0 if done.json["passed"] else 1)
    return done.json


def counts(verdict):
    names = "sap", "ours", "leaked", "withheld"
    return {result["user"]: tuple(map(result.get, names)) for result in verdict["results"]}


def sent_as(sap, user):
    return [r for r in sap.requests if r.basic_credentials and r.basic_credentials[0] == user]


def test_a_right_mapping_passes_with_reads_of_keys_under_the_users_own_credential(site, sap):
    site.sync()

    verdict = drill(site)

    assert verdict["passed"]
    assert counts(verdict) == {"ANNA": (3, 3, 0, 0), "MAX": (4, 4, 0, 0)}
    assert {request.method for request in sap.requests} == {"GET"}
    assert {r.options.get("$select") for r in sent_as(sap, "ANNA")} == {None, "ID"}
    assert not any("technical" in str(request.headers) for request in sent_as(sap, "ANNA"))


def test_an_object_left_out_closes_the_dataset_until_a_drill_passes(leaky):
    verdict = drill(leaky)

    assert (verdict["passed"], counts(verdict)["ANNA"]) == (False, (3, 4, 1, 0))
    with pytest.raises(Forbidden, match="closed"):
        leaky.search("pump", dataset="items", user="MAX")
    assert "items is closed to users" in leaky.cli("checkpoint").out
    assert leaky.search("pump", filters={"plant": "1000"})
    mend(leaky)
    with pytest.raises(Forbidden, match="closed"):
        leaky.search("pump", dataset="items", user="MAX")
    assert drill(leaky)["passed"]
    assert len(leaky.search("pump", dataset="items", user="ANNA")) == 3


def test_the_command_that_a_leak_names_reopens_the_dataset_once_a_scope_is_added(leaky):
    said = leaky.cli("access", "drill")
    command = re.search(r"then run `sap-assets (.+?)`", said.out + said.err)[1]
    leaky.replace("scope = true }", "scope = true }" + GROUP_SCOPE)
    leaky.replace('"plant" } }', '"plant" } }' + GROUP_OBJECT)

    assert leaky.cli(*command.split()).status == 0
    assert len(leaky.search("pump", dataset="items", user="ANNA")) == 3


@pytest.mark.parametrize("change", [revoke, lambda *who: grant(*who, "M_MATE_WGR", BEGRU="SECR")])
def test_a_change_of_the_drill_users_roles_mends_no_leak(leaky, sap, change):
    drill(leaky)
    change(sap, "ANNA")

    verdict = drill(leaky)

    assert verdict["closed"] == ["items"]
    assert "roles that ANNA had would still get" in verdict["results"][0]["not_proven"]
    assert leaky.cli("access", "drill", "--corrected-in-sap", "MAX").status == 2
    assert drill(leaky, "--corrected-in-sap", "anna")["passed"]


def test_a_new_mapping_is_proven_only_with_the_roles_that_leaked(leaky, sap):
    drill(leaky)
    revoke(sap, "ANNA")
    mend(leaky)

    assert "ANNA has lost rights" in drill(leaky)["results"][0]["not_proven"]
    grant(sap, "ANNA", "M_MATE_WRK", WERKS="1000")
    grant(sap, "ANNA", "M_MATE_WGR", BEGRU="OPEN")
    assert drill(leaky)["passed"]


def test_a_drill_user_whom_the_grants_refuse_proves_nothing(leaky, sap):
    sap.update("USR02", "ANNA", USTYP="S")
    sap.delete("USR02", "MAX")

    anna, max_ = (result["not_proven"] for result in drill(leaky)["results"])

    assert "not a dialog user" in anna and "not known" in max_
    assert not sent_as(sap, "ANNA")


def test_sync_drills_after_a_failed_dataset_and_passes_over_it(site, sap):
    broken = f'[datasets.broken]\nsystem = "s4"\nservice = "{sap.path}"\nrecipe = "broken"\n'
    site.replace("[access]", f'{broken}[recipes.broken]\nentity_set = "Missing"{RECIPE}[access]')

    assert site.cli("sync").status
    with site.workspace() as workspace:
        report = Report.load(workspace.project, workspace.state)
    assert (report.passed, report.skipped) == (True, {"broken": "is not synced"})


def test_edits_in_sap_since_the_last_sync_are_no_alarm(site, sap):
    site.sync()
    drill(site)
    sap.delete("Items", "PART-1")
    sap.update("Items", "PART-3", Plant="2000")
    sap.insert("Items", ID="PART-9", Name="Pump 9", Plant="1000", Group="OPEN")
    revoke(sap, "MAX")

    verdict = drill(site)

    assert verdict["passed"]
    assert counts(verdict) == {"ANNA": (1, 3, 0, 0), "MAX": (0, 0, 0, 0)}


def test_a_role_given_during_the_drill_is_no_alarm(site, sap):
    site.sync()
    sap.run(lambda: grant(sap, "ANNA", "M_MATE_WRK", WERKS="2000"), match="USR02|USRBF2|UST12")

    assert counts(drill(site))["ANNA"] == (6, 6, 0, 0)


def test_withheld_records_are_a_warning_and_close_nothing(site, sap):
    enforce(sap, Items={"M_MATE_WRK": {"WERKS": "Plant"}})
    site.sync()

    done = site.cli("access", "drill")

    assert done.status == 0
    assert "Warning: items withholds 1 record(s) that SAP shows to ANNA" in done.err
    assert site.search("pump", dataset="items", user="ANNA")


def test_a_dataset_that_is_not_synced_is_passed_over_and_proves_nothing(site, sap):
    verdict = drill(site)

    assert (verdict["passed"], verdict["skipped"]) == (False, {"items": "is not synced"})
    assert not sap.requests


def test_every_share_has_every_scope_combination(site, sap):
    site.replace("drill = ", "drill_records = 1\ndrill = ").sync()

    for _ in range(3):
        assert counts(drill(site)) == {"ANNA": (1, 1, 0, 0), "MAX": (2, 2, 0, 0)}


def test_shares_cover_the_dataset_and_leaked_keys_are_asked_about_again(leaky):
    leaky.replace("drill = ", "drill_records = 2\ndrill = ")

    verdicts = [drill(leaky) for _ in range(4)]

    assert [verdict["passed"] for verdict in verdicts] == [True, True, True, False]
    assert {result["asked"] for verdict in verdicts for result in verdict["results"]} == {2}
    # With shares of another size, the turn is no longer that of the leaked part.
    leaky.replace("drill_records = 2", "drill_records = 1")
    assert counts(drill(leaky))["ANNA"][2] == 1


def test_a_leaked_record_that_cannot_be_confirmed_again_keeps_the_dataset_closed(leaky, sap):
    drill(leaky)
    sap.update("Items", "PART-7", Plant="3000")

    verdict = drill(leaky)

    assert verdict["closed"] == ["items"]
    assert "sap-assets sync items" in verdict["results"][0]["not_proven"]


def test_a_leak_is_not_confirmed_while_the_grants_cannot_be_read(site, sap):
    site.sync()
    drill(site)
    revoke(sap, "ANNA")
    sap.fail(503, match="UST12", times=None)

    verdict = drill(site)

    assert (verdict["passed"], verdict["closed"]) == (False, [])
    assert "could not be read afresh" in verdict["results"][0]["not_proven"]


def test_a_refused_password_pauses_that_user_alone_until_it_changes(site, sap, monkeypatch):
    site.sync()
    sap.passwords["ANNA"] = "changed"

    first = drill(site)
    on_a_terminal = site.cli("access", "drill", terminal=True)

    assert len(sent_as(sap, "ANNA")) == 1
    assert (first["passed"], first["closed"], counts(first)["MAX"]) == (False, [], (4, 4, 0, 0))
    assert "not proven" in on_a_terminal.out and "Correct DRILL_ANNA" in on_a_terminal.err
    assert site.sync()["documents"] == 8
    drill(site, "--retry-sign-in")
    assert len(sent_as(sap, "ANNA")) == 2
    monkeypatch.setenv("DRILL_ANNA", "changed")
    assert drill(site)["passed"]


def test_neither_a_paused_user_nor_a_removed_one_nor_a_restore_opens_a_dataset(
    leaky, sap, tmp_path
):
    leaky.cli("backup", tmp_path / "before.zip")
    drill(leaky)
    assert leaky.cli("restore", tmp_path / "before.zip", "--overwrite").status == 0
    mend(leaky)
    sap.passwords["ANNA"] = "changed"
    assert drill(leaky)["closed"] == ["items"]

    leaky.replace('{ user = "ANNA", password_env = "DRILL_ANNA" }, ', "")
    assert "--replace ANNA" in leaky.cli("access", "drill").err
    assert leaky.cli("access", "drill", "--replace", "MAX").status == 2
    assert drill(leaky, "--replace", "anna")["passed"]


def test_a_password_goes_only_to_the_systems_named_for_its_user(site, sap):
    site.replace('"DRILL_MAX"', '"DRILL_MAX", systems = ["other"]')
    assert "no system 'other'" in site.cli("access", "drill").err
    site.replace("[access]", '[systems.other]\nkind = "standin"\n[access]').sync()

    assert list(counts(drill(site))) == ["ANNA"]
    assert not sent_as(sap, "MAX")


@pytest.mark.parametrize(("path", "leaked"), [("/Items", 3), ("$metadata", 0)])
def test_a_403_for_the_rows_hides_them_and_one_for_the_service_proves_nothing(
    site, sap, path, leaked
):
    def forbid_anna(request):
        sap.heal()
        if request in sent_as(sap, "ANNA") and request.target.count(path):
            sap.fail(403, match="")

    site.sync()
    sap.before_request = forbid_anna

    verdict = drill(site)

    assert (verdict["passed"], counts(verdict)["ANNA"][2]) == (False, leaked)


def test_the_check_fails_and_alerts_with_counts_alone_and_follows_the_command(leaky, monkeypatch):
    leaky.replace("[access]", f"{ALERTS}\n[access]")
    with webhook(monkeypatch) as hook, deployment(leaky) as dagster:
        done = leaky.cli("sync", "access")
        (run,) = dagster.instance.get_runs()
        events = repr(dagster.instance.all_logs(run.run_id))
        assert "1 record(s) to ANNA" in dagster.red()["access/grants:scope_drill"]
        mend(leaky)
        drill(leaky)
        dagster.tick("sap_assets_alerts")
        assert "access/grants:scope_drill" not in dagster.red()

    assert done.status == 1
    assert hook.subjects[0] == "access/scope_drill"
    for secret in ("PART-", "SECR", "Pump", "technical"):
        assert secret not in events + repr(hook.alerts) + done.out + done.err


def test_with_cap_as_judge_right_grants_pass_and_a_wide_one_closes_the_dataset(
    running_cap, tmp_path, site, monkeypatch
):
    def set_grants(*rows):
        lines = ["user,dataset,company", *(f"{user},items,{code}" for user, code in rows)]
        site.path.with_name("grants.csv").write_text("\n".join(lines), encoding="utf-8")

    monkeypatch.setenv("ADMIN", "admin")
    right = ("anna", 1000), ("max", 2000), ("max", 3000)
    with running_cap() as cap:
        site.write(f"""
[systems.cap]
kind = "odata"
url = "{cap.v4}"
username_env = "ADMIN"
password_env = "ADMIN"
[datasets.items]
system = "cap"
service = "{cap.v4}"
recipe = "OpenItem"
[recipes.OpenItem]
entity_set = "OpenItem"
fields = ["ItemText"]
metadata = [{{ source = "CompanyCode", key = "company", scope = true }}]
[access]
kind = "file"
file = "grants.csv"
drill = [
  {{ user = "anna", password_env = "DRILL_ANNA" }}, {{ user = "max", password_env = "DRILL_MAX" }},
]""").sync()
        set_grants(*right)
        passing = drill(site)
        set_grants(*right, ("anna", 2000))
        assert site.cli("sync", "access").status == 1
        failing = drill(site)
        with pytest.raises(Forbidden, match="closed"):
            site.search("invoice", dataset="items", user="max")
        set_grants(*right)
        assert drill(site)["passed"]

    assert passing["passed"]
    assert counts(passing) == {"anna": (19, 19, 0, 0), "max": (36, 36, 0, 0)}
    assert (failing["passed"], counts(failing)["anna"]) == (False, (19, 37, 18, 0))
    assert site.search("invoice", dataset="items", user="max")


def test_the_demo_answers_two_users_differently_and_passes_without_credentials(tmp_path):
    demo = Site(tmp_path / "demo")
    demo.cli("init", "--demo")
    demo.sync("quotations")

    verdict = drill(demo)

    assert verdict["passed"]
    assert counts(verdict) == {"ANNA": (4, 4, 0, 0), "MAX": (4, 4, 0, 0), "INES": (7, 7, 0, 0)}
    for user, customer in {"ANNA": "Becker", "MAX": "DelBont"}.items():
        assert customer in demo.search("discount", dataset="quotations", user=user)[0].title
