import logging
import signal
import subprocess
import sys
import threading
import traceback
from datetime import UTC, datetime
from pathlib import Path

import certifi
import pytest
from typer.testing import CliRunner

from sap_assets.cli.app import app
from sap_assets.errors import ConfigError, SapAssetsError, SignInRefused, TransientError
from sap_assets.sources.hana.statement import Sql
from sap_assets.standin.hana.certificates import write_certificates
from sap_assets_tests.support.hana import changes_of, running_hana

DUMMY = Sql("SELECT * FROM DUMMY")
pytestmark = pytest.mark.usefixtures("items")


def shown(caught):
    """All that a log of the exception would hold, apart from our source lines."""
    lines = traceback.format_exception(caught.value)
    return "".join(line for line in lines if not line.startswith("  File"))


def test_a_wrong_password_is_tried_once_and_never_shown(hana, connect):
    client = connect({hana.system.password_env: "hunter2-wrong"})
    for _ in range(3):
        with pytest.raises(SignInRefused, match=hana.system.password_env) as caught:
            client.rows(DUMMY)
    assert hana.account.sign_ins == 1
    assert "hunter2" not in shown(caught)


def test_a_line_break_after_a_secret_is_no_part_of_it(hana, connect):
    client = connect({name: f"{value}\r\n" for name, value in hana.secrets.items()})
    assert client.rows(DUMMY) == [("X",)]


@pytest.mark.parametrize(("code", "task"), [(414, "renew"), (415, "activate"), (416, "unlock")])
def test_an_unusable_account_names_the_administrators_task(hana, connect, code, task):
    hana.control.refuse_sign_ins(code)
    with pytest.raises(SignInRefused, match=task):
        connect().rows(DUMMY)
    assert hana.account.sign_ins == 1


def test_a_refusal_on_reconnecting_ends_the_read_at_once(hana, open_source):
    source = open_source(page_size=20)
    hana.cut_after(100)
    hana.control.refuse_sign_ins(414)
    with pytest.raises(SignInRefused):
        changes_of(source.read_all())
    assert hana.account.sign_ins == 2


@pytest.mark.parametrize("flaw", ["another authority", "no authority", "another name", "no name"])
def test_an_untrusted_server_gets_no_password(hana, connect, tmp_path, flaw):
    write_certificates(hana.system.certificate_hostname, tmp_path / "ca.pem", tmp_path / "key.pem")
    settings = {
        "another authority": {"ca_file": tmp_path / "ca.pem"},
        "no authority": {"ca_file": None},
        "another name": {"certificate_hostname": "other.test"},
        "no name": {"certificate_hostname": None},
    }[flaw]
    with pytest.raises(SapAssetsError, match=r"not trusted.*ca_file") as caught:
        connect(**settings).rows(DUMMY)
    assert not isinstance(caught.value, TransientError)
    assert hana.account.sign_ins == 0


def test_a_missing_ca_file_is_named(connect, tmp_path):
    with pytest.raises(ConfigError, match=r"nowhere\.pem does not exist"):
        connect(ca_file=tmp_path / "nowhere.pem").rows(DUMMY)


def test_a_ca_file_may_be_a_bundle_saved_on_windows(hana, connect, tmp_path):
    public = Path(certifi.where()).read_text("utf-8")
    text = f"{public}# Zertifikat für HANA\n{hana.system.ca_file.read_text('utf-8')}"
    (bundle := tmp_path / "bundle.pem").write_text(text, "utf-8-sig", newline="\r\n")
    assert connect(ca_file=bundle).rows(DUMMY)


def test_a_ca_file_without_a_certificate_is_named(connect, tmp_path):
    (file := tmp_path / "empty.pem").touch()
    with pytest.raises(ConfigError, match=r"empty\.pem cannot be read.*PEM"):
        connect(ca_file=file).rows(DUMMY)


def test_an_unset_password_names_its_variable(hana, connect):
    with pytest.raises(ConfigError, match=f"{hana.system.password_env} .* is not set"):
        connect({hana.system.password_env: ""}).rows(DUMMY)


def test_a_stopped_server_is_a_passing_failure(connect, tmp_path):
    with running_hana(tmp_path) as stopped:
        pass
    with pytest.raises(TransientError, match="cannot be reached"):
        connect(port=stopped.system.port).rows(DUMMY)


@pytest.mark.parametrize(
    ("code", "words"), [(1038, "overloaded"), (1890, "is stopped"), (1894, "in maintenance")]
)
def test_a_server_that_is_not_ready_is_tried_again_and_says_why(hana, connect, code, words):
    hana.control.refuse_sign_ins(code)
    with pytest.raises(TransientError, match=words):
        connect(attempts=3).rows(DUMMY)
    assert hana.account.sign_ins == 3


@pytest.mark.parametrize(("language", "key"), [(None, "E"), ("de", "D"), ("ZH", "1"), ("c", "c")])
def test_a_session_has_the_variables_that_cds_views_read(connect, language, key):
    names = ("CLIENT", "CDS_CLIENT", "LOCALE_SAP", "SAP_SYSTEM_DATE")
    select = ", ".join(f"SESSION_CONTEXT('{name}')" for name in names)
    before = f"{datetime.now(UTC):%Y%m%d}"
    client = connect(sap_client="200", sap_language=language)
    ((*values, day),) = client.rows(Sql(f"SELECT {select} FROM DUMMY"))

    assert values == ["200", "200", key]
    assert day in (before, f"{datetime.now(UTC):%Y%m%d}")


def test_an_unknown_language_is_refused_before_signing_in(hana, connect):
    with pytest.raises(ConfigError, match=r"sap_language 'QQ'.*T002"):
        connect(sap_language="QQ").rows(DUMMY)
    assert hana.account.sign_ins == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot signal one thread")
def test_an_interrupt_ends_a_wait_for_hana_and_nothing_more_is_sent(hana, connect):
    def interrupt_once_it_hangs():
        while hana.fault_is_pending:
            pass
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # Longer than the whole suite takes.
    hana.stall_after(0, seconds=3600)
    threading.Thread(target=interrupt_once_it_hangs, daemon=True).start()
    with pytest.raises(KeyboardInterrupt), connect(timeout_seconds=120) as client:
        client.rows(DUMMY)

    with pytest.raises(SapAssetsError, match="was stopped"):
        client.rows(DUMMY)
    assert hana.account.sign_ins == 1


def test_a_tenant_can_be_named(connect):
    assert connect(database="HXE").rows(DUMMY) == [("X",)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ('SELECT * FROM "TEST"."NOPE"', r"datasets\.items: .*missing or not granted.*TEST\.NOPE"),
        ('SELECT "NOPE" FROM "TEST"."ITEMS"', "column .* does not exist.*NOPE"),
        ("SELECT FROM WHERE", "cannot parse"),
        ('SELECT * FROM "EPM"."SALARIES"', "grant SELECT"),
    ],
)
def test_a_statement_that_hana_refuses_is_explained_and_not_retried(
    hana, open_source, statement, message
):
    with pytest.raises(SapAssetsError, match=message):
        open_source(statement)
    assert hana.account.sign_ins == 1


@pytest.mark.parametrize("value", ["top-secret", 987654321987654321987654321])
def test_a_parameter_of_the_wrong_type_is_not_shown(open_source, value):
    with pytest.raises(ConfigError, match="parameter does not fit") as caught:
        open_source('SELECT * FROM "TEST"."ITEMS" WHERE "ID" = ?', parameters=[value])
    assert str(value) not in shown(caught)


@pytest.mark.parametrize(("code", "message"), [(613, "timeout_seconds"), (339, "error 339")])
def test_a_lasting_error_during_a_read_is_not_retried_or_quoted(hana, open_source, code, message):
    source = open_source()
    hana.fail_after(50, code)
    with pytest.raises(SapAssetsError, match=message) as caught:
        changes_of(source.read_all())
    assert "planned fault" not in shown(caught)


def test_a_silent_server_times_out(hana, connect):
    hana.stall_after(0, seconds=60)
    with pytest.raises(TransientError, match="timeout_seconds"):
        connect(timeout_seconds=1, attempts=1).rows(DUMMY)


def test_the_trace_shows_statements_and_no_values(hana, open_source, caplog, capsys):
    # It is the command line that sends stamina's reports to the trace.
    assert CliRunner().invoke(app, ["sync", "--help"]).exit_code == 0
    caplog.set_level(logging.DEBUG)
    statement = 'SELECT * FROM "TEST"."ITEMS" WHERE "NAME" NOT IN (?, \'literal\') -- remark'
    source = open_source(statement, parameters=["bound"], page_size=20)
    hana.cut_after(100)
    changes_of(source.read_all())

    assert not capsys.readouterr().out
    assert {record.name for record in caplog.records} == {"sap_assets.trace"}
    assert 'FROM "TEST"."ITEMS"' in caplog.text
    assert "error -10807" in caplog.text
    for hidden in ("bound", "literal", "remark", "Item 1", hana.account.password):
        assert hidden not in caplog.text


def test_the_driver_is_not_loaded_until_it_is_needed():
    code = "import sys, sap_assets.sources.hana.source; sys.exit('hdbcli' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
