import logging
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sap_assets.config import load_project
from sap_assets.rap.inbox_sign_in import SignIns
from sap_assets.rap.lockout import FailureCount
from sap_assets.server import inbox as inbox_pages
from sap_assets.standin.rap import AGENT, ANALYST, MANAGER, USERS
from sap_assets.standin.rap.rules import User
from sap_assets_tests.support.inbox import ACCESS, Person, hidden_fields, serving_inbox
from sap_assets_tests.support.rap import hang_up
from sap_assets_tests.support.serve import BACKEND

PAUSED = "Sign-in is paused"


def sent_as_anna(rap):
    return sum(request.user.strip().upper() == ANALYST.name for request in rap.gateway.requests)


def guess(server, times, name=ANALYST.name):
    return [Person(server).try_password(name, f"guess-{n}") for n in range(times)]


def test_under_oidc_the_sap_user_cannot_be_typed(rap, inbox):
    anna = Person(inbox, oidc_user=ANALYST.name)
    assert 'name="user"' not in anna.open().text
    assert anna.try_password(MANAGER.name, MANAGER.password).status_code == 403
    assert "Signed in to SAP as ANALYST_ANNA" in anna.try_password("", ANALYST.password).text
    assert {request.user for request in rap.gateway.requests} == {ANALYST.name}


def test_a_programs_key_opens_nothing(rap):
    login = {"user": ANALYST.name, "password": ANALYST.password, "choice": "yes"}
    with serving_inbox(rap, ACCESS + BACKEND) as server:
        program = server.program(ANALYST.name)
        answers = [program.get(f"/approvals{path}") for path in ("", "/P001")]
        answers += [program.post(f"/approvals/{path}", data=login) for path in ("sign-in", "P001")]
    assert ({answer.status_code for answer in answers}, rap.gateway.requests) == ({403}, [])


def test_a_link_to_a_proposal_survives_the_sign_in_and_leads_nowhere_else(inbox):
    anna = Person(inbox)
    form = hidden_fields(anna.open("P003"))
    assert anna.try_password(ANALYST.name, ANALYST.password, **form).url == anna.open("P003").url
    page = anna.try_password(ANALYST.name, ANALYST.password, proposal="../auth/signed-out")
    assert page.url.path == "/approvals"


def test_the_agent_and_malformed_names_never_reach_sap(rap, inbox):
    person = Person(inbox)
    assert "can never approve" in person.try_password(" agent_reader", AGENT.password).text
    for name, password in (("ANALYST_ANNA:1", "x"), ("ANALYST_ANNA\0", "x"), ("", "x"), ("A", "")):
        assert person.try_password(name, password).status_code == 422
    assert rap.gateway.requests == []


def test_a_user_without_a_role_is_told_so_and_not_counted(rap, inbox):
    rap.gateway.intercept = lambda *_: (403, {}, b"")
    assert all("does not let this user read" in page.text for page in guess(inbox, 3))


def test_the_password_is_in_no_file_page_cookie_or_log(rap, inbox, caplog):
    caplog.set_level(logging.DEBUG)
    anna = Person(inbox)
    pages = [anna.try_password(ANALYST.name, f"{ANALYST.password}!")]
    pages.append(anna.sign_in(ANALYST).decide("P001", "yes"))
    texts = [caplog.text, str(anna.client.cookies), *(page.text for page in pages)]
    files = [path.read_bytes() for path in rap.folder.rglob("*") if path.is_file()]
    assert not any(ANALYST.password.encode() in data for data in (*files, *map(str.encode, texts)))


def test_after_signing_out_a_form_decides_nothing(rap, inbox):
    anna = Person(inbox).sign_in(ANALYST)
    shown = anna.open("P001")
    assert "SAP password" in anna.post("sign-out").text
    assert "sign-in has ended" in anna.decide("P001", "yes", shown=shown).text
    assert rap.gateway.posts == []


def test_an_idle_password_leaves_memory_without_another_request(rap, monkeypatch):
    monkeypatch.setattr(inbox_pages, "_SWEEP_SECONDS", 0.01)
    with serving_inbox(rap, inbox_idle_timeout="5m") as server:
        anna = Person(server).sign_in(ANALYST)
        [cookie] = anna.client.cookies.values()
        session = server.app.state.authenticator.sessions.get(cookie)
        sign_in = session.state["sap_sign_in"]
        sign_in._used_at -= 290
        assert "Nothing is waiting" in anna.open().text
        sign_in._used_at -= 290
        assert "Nothing is waiting" in anna.open().text
        sign_in._used_at -= 301
        deadline = time.monotonic() + 30
        while sign_in.login and time.monotonic() < deadline:
            time.sleep(0.01)
        assert sign_in.login is None
        assert "sign-in has ended" in anna.open().text


def test_two_refused_passwords_reach_sap_across_spellings_and_restarts(rap):
    for name in (ANALYST.name, " analyst_anna ", "Analyst_Anna\t"):
        with serving_inbox(rap) as server:
            guess(server, 1, name)
    with serving_inbox(rap) as server:
        page = Person(server).try_password(ANALYST.name, ANALYST.password).text
        assert (PAUSED in page, "rap unblock ANALYST_ANNA" in page) == (True, True)
        assert sent_as_anna(rap) == 2
        Person(server).sign_in(MANAGER)

        assert "has 2 tries again" in rap.run("unblock", "analyst_anna").out
        Person(server).sign_in(ANALYST)
    assert "nothing has changed" in rap.run("unblock", ANALYST.name).out
    assert len(rap.events("sign_in_unblocked")) == 1


def test_concurrent_guesses_spend_two_tries(rap, inbox):
    people = [Person(inbox) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        pages = list(pool.map(lambda p: p.try_password(ANALYST.name, p.client.csrf), people))
    assert ({page.status_code for page in pages}, sent_as_anna(rap)) == ({403}, 2)


def test_a_sign_in_form_that_is_sent_twice_spends_one_try(rap, inbox):
    anna = Person(inbox)
    form = hidden_fields(anna.open())
    for _ in range(3):
        assert "SAP refused this user" in anna.try_password(ANALYST.name, "typo", **form).text
    assert sent_as_anna(rap) == 1


def test_a_success_restarts_the_count(inbox):
    for _ in range(3):
        assert PAUSED not in guess(inbox, 1)[0].text
        Person(inbox).sign_in(ANALYST)


def test_a_crash_before_sap_has_answered_counts_as_a_failure(rap, monkeypatch):
    def crash(count, _answer):
        count.store = lambda: None
        raise SystemExit

    project = load_project(rap.config)
    with monkeypatch.context() as patch:
        patch.setattr(FailureCount, "_judge", crash)
        for sign_ins in (SignIns(), SignIns()):
            sign_in = sign_ins.add(project, ANALYST.name, "wrong")
            with pytest.raises(SystemExit), sign_ins.visit(project, sign_in):
                pass
    with serving_inbox(rap) as server:
        assert PAUSED in guess(server, 1)[0].text
    assert sent_as_anna(rap) == 2


@pytest.mark.parametrize(
    "in_place_of_401",
    [
        lambda target: (302, {"Location": "/logon"}, b""),
        lambda target: (200, {"Content-Type": "text/html"}, b"<html>Log on</html>"),
        lambda target: (504, {}, b""),
        lambda target: (200, {}, b"<edmx:Edmx/>") if "metadata" in target else (401, {}, b""),
        hang_up,
    ],
    ids=["redirect", "logon page", "gateway timeout", "public metadata", "lost answer"],
)
def test_every_request_with_a_wrong_password_counts(rap, inbox, in_place_of_401):
    def intercept(_environ, forward):
        request = rap.gateway.requests[-1]
        return in_place_of_401(request.target) if request.user else forward()

    rap.gateway.intercept = intercept
    assert PAUSED in guess(inbox, 4)[-1].text
    assert sent_as_anna(rap) == 2


@pytest.mark.parametrize("outage", [hang_up, lambda: (502, {}, b""), lambda: (503, {}, b"")])
def test_an_outage_does_not_use_up_the_tries(rap, inbox, outage):
    rap.gateway.intercept = lambda *_: outage()
    for _ in range(3):
        assert Person(inbox).try_password(ANALYST.name, ANALYST.password).status_code == 503
    rap.gateway.intercept = None
    Person(inbox).sign_in(ANALYST)


def test_a_password_that_stops_working_is_sent_once_by_all_browsers(rap, inbox, monkeypatch):
    browsers = [Person(inbox).sign_in(ANALYST) for _ in range(3)]
    monkeypatch.setitem(USERS, ANALYST.name, User(ANALYST.name, "new", ANALYST.limit))
    rap.gateway.requests.clear()
    assert all("SAP refused this user" in browser.open().text for browser in browsers * 2)
    assert sent_as_anna(rap) == 1
    guess(inbox, 3)
    assert sent_as_anna(rap) == 2


def test_a_password_refused_at_the_action_counts_too(rap, inbox):
    anna = Person(inbox).sign_in(ANALYST)
    rap.gateway.on_post(lambda _forward: (401, {}, b""))
    assert "SAP refused this user" in anna.decide("P001", "yes").text
    assert PAUSED in guess(inbox, 1)[0].text
    assert rap.states()["P001"] == "pending"


def test_an_open_session_sends_nothing_while_its_user_is_blocked(rap, inbox):
    anna = Person(inbox).sign_in(ANALYST)
    rap.gateway.requests.clear()
    guess(inbox, 2)
    assert (PAUSED in anna.open().text, sent_as_anna(rap)) == (True, 2)


def test_the_command_adds_to_the_count_and_its_success_ends_the_block(rap, inbox):
    rap.approve(User(ANALYST.name, "wrong", None))
    assert PAUSED in guess(inbox, 2)[0].text
    assert sent_as_anna(rap) == 2
    assert rap.approve(ANALYST).status == 0
    Person(inbox).sign_in(ANALYST)
