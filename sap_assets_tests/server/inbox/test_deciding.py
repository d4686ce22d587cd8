import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from sap_assets.config import load_project
from sap_assets.rap import inbox as inbox_rules
from sap_assets.standin.rap import ANALYST, MANAGER
from sap_assets_tests.rap.test_erasure import keep_out
from sap_assets_tests.support.inbox import Person, hide, name_in, serving_inbox, text_of
from sap_assets_tests.support.rap import act_then_hang_up, hang_up


@pytest.fixture
def anna(inbox):
    return Person(inbox).sign_in(ANALYST)


def decisions(rap):
    entries = rap.run("log", "--json").json["entries"]
    varying = ("sequence", "at", "hash")
    return [{k: v for k, v in e.items() if k not in varying} for e in entries if "claimed" in e]


def test_a_proposal_shows_its_facts_its_reason_and_what_will_happen(anna):
    page = text_of(anna.open("P001"))
    assert "Sales Order 4500012001" in page
    assert "Customer Nordwind Retail Net Amount 18,400.00 EUR Credit Limit 250,000.00 EUR" in page
    assert "The agent's reason Exposure 256,400.00 is 2.6% over" in page
    assert "“Release Credit Block” under your user ANALYST_ANNA" in page
    assert "Block Status Blocked becomes Released" in page

    anna.client.headers["Accept-Language"] = "de-DE"
    assert "Net Amount 18.400,00" in text_of(anna.open("P001"))
    assert "In SAP ausgeführt" in text_of(anna.decide("P001", "yes"))


def test_the_inbox_writes_the_same_trail_as_the_command(rap, anna):
    refused = text_of(anna.decide("P002", "yes", "Looks fine"))
    assert "SAP does not let ANALYST_ANNA do this SAP says: ANALYST_ANNA may act on" in refused
    assert "said no, but may not decide this" in text_of(anna.decide("P002", "no", "On reflection"))
    by_page = decisions(rap)

    rap.approve(ANALYST, "P002", "--note", "Looks fine", stdin="yes\n")
    rap.approve(ANALYST, "P002", stdin="no: On reflection\n")
    assert [entry["event"] for entry in by_page] == ["approved", "answered", "abstained"]
    assert decisions(rap) == by_page * 2
    assert rap.run("log", "--verify").status == 0


def test_the_agents_text_and_a_note_stay_text(rap):
    markup = "<img src=x onerror=alert(1)>"
    rap.edit("4500012001", CustomerName=markup)
    rap.use_policy(
        "return Propose('releaseBlock', order['CustomerName'], {'BlockStatus': 'Released'}, "
        "{'ReviewNote': order['CustomerName']})"
    )
    rap.propose()
    policy = load_project(rap.config).rap.policy
    with serving_inbox(rap, policy=policy) as server:
        page = Person(server).sign_in(ANALYST).decide("P001", "no", markup)
    assert "<img src=x" not in page.text
    assert text_of(page).count(markup) == 4
    assert (rap.states()["P001"], rap.gateway.posts) == ("declined", [])


@pytest.mark.parametrize("name", ["P001", "P002"], ids=["done", "still pending"])
def test_a_double_click_back_or_a_second_tab_acts_once(rap, anna, name):
    shown = anna.open(name)
    with ThreadPoolExecutor(3) as pool:
        pages = list(pool.map(lambda _: anna.decide(name, "yes", shown=shown), range(3)))
    pages.append(anna.decide(name, "no", shown=shown))
    assert ["Nothing more was sent" in page.text for page in pages].count(False) == 1
    assert len(rap.gateway.posts) == 1
    assert [entry["event"] for entry in decisions(rap)] == ["approved", "answered"]


@pytest.mark.parametrize("choice", ["yes", "no"])
@pytest.mark.parametrize("changes_etag", [True, False])
def test_a_record_that_changed_meanwhile_is_shown_again(rap, anna, choice, changes_etag):
    shown = anna.open("P001")
    if changes_etag:
        rap.edit("4500012001", CreditExposure="999999")
    else:
        rap.put(rap.orders()["4500012001"] | {"CreditExposure": "999999.00"})
    page = anna.decide("P001", choice, "My note", shown)
    assert page.status_code == 409
    assert "256,400.00 EUR is now 999,999.00 EUR" in text_of(page)
    assert "My note</textarea>" in page.text
    assert (rap.gateway.posts, decisions(rap)) == ([], [])


def test_a_form_decides_only_its_own_proposal_for_its_own_user(rap, anna):
    shown = anna.open("P002")
    assert anna.decide("P001", "yes", shown=shown).status_code == 409
    assert anna.sign_in(MANAGER).decide("P002", "yes", shown=shown).status_code == 409
    assert rap.gateway.posts == []


@pytest.mark.parametrize("status", [403, 404])
def test_a_hidden_proposal_looks_like_a_missing_one(rap, inbox, anna, status):
    shown = anna.open("P002")
    hide(rap, "4500012002", ANALYST, status)
    listed = anna.open().text
    assert "4500012001" in listed
    hidden = (name_in(inbox, "P002"), "4500012002", "Alpen")
    assert [word for word in hidden if word in listed] == []
    pages = [anna.open(name) for name in ("P002", "P999", "nonsense")]
    pages += [anna.decide(name, "no", shown=shown) for name in ("P002", "P999")]
    assert {(page.status_code, page.text) for page in pages} == {(404, pages[0].text)}
    assert decisions(rap) == []

    assert "Done in SAP" in Person(inbox).sign_in(MANAGER).decide("P002", "yes").text
    assert anna.open().text == listed


def test_no_page_or_address_has_an_id_whose_gaps_would_tell_of_hidden_proposals(anna):
    pages = [anna.open("P003"), anna.decide("P001", "yes"), anna.open()]
    assert [re.findall(r"\bP00[0-9]\b", f"{page.url} {page.text}") for page in pages] == [[]] * 3
    assert anna.client.get("/approvals/P003").status_code == 404


def test_a_changed_currency_gets_a_row_and_no_text_can_reverse_its_digits(rap, anna):
    rap.edit("4500012001", Currency="JPY", CustomerName="\u202e0001")
    page = text_of(anna.open("P001"))
    assert "Currency EUR is now JPY" in page
    assert "Nordwind Retail is now \ufffd0001" in page


def test_an_edited_proposal_or_trail_offers_no_decision(rap, anna):
    anna.decide("P002", "yes")
    shown = anna.open("P001")
    rap.sql("UPDATE rap_proposals SET content = replace(content, 'Nordwind', 'Other')")
    rap.sql("UPDATE rap_audit SET at = 'never' WHERE event = 'answered'")
    assert anna.decide("P001", "yes", shown=shown).status_code == 404
    assert "The stored proposal is not valid" in anna.open("P002").text
    assert ("4500012004" in anna.open().text, len(rap.gateway.posts)) == (True, 1)


def test_a_policy_that_fails_leaves_the_proposal_pending(rap):
    rap.propose()
    rap.use_policy("return 1 / 0")
    policy = load_project(rap.config).rap.policy
    with serving_inbox(rap, policy=policy) as server:
        anna = Person(server).sign_in(ANALYST)
        assert 'name="choice"' not in anna.open("P001").text
        assert "could not be checked" in anna.decide("P001", "yes").text
    assert (rap.states()["P001"], rap.gateway.posts) == ("pending", [])


def test_a_proposal_for_another_system_is_not_shown(rap):
    rap.propose()
    with serving_inbox(rap, more='sap_client = "200"') as server:
        anna = Person(server).sign_in(ANALYST)
        assert "Nothing is waiting for you" in anna.open().text
        assert anna.open("P001").status_code == 404


def test_pages_of_the_list_hold_each_readable_proposal_once(rap, anna, monkeypatch):
    monkeypatch.setattr(inbox_rules, "PAGE_SIZE", 1)
    hide(rap, "4500012002", ANALYST)
    [more] = re.findall(r'href="(.*)">More proposals', anna.open().text)
    last = text_of(anna.client.get(more))
    assert (re.findall("450001200.", last), "More proposals" in last) == (["4500012004"], False)


def test_the_result_is_shown_when_the_record_leaves_the_service(rap, anna):
    def only_blocked(environ, forward):
        is_read = environ["REQUEST_METHOD"] == "GET" and "4500012001" in environ["REQUEST_URI"]
        return (404, {}, b"") if is_read and rap.gateway.posts else forward()

    rap.gateway.intercept = only_blocked
    shown = anna.open("P001")
    for _ in range(2):
        page = anna.decide("P001", "yes", shown=shown).text
        assert ("Done in SAP" in page, "Nordwind" in page) == (True, False)


def test_a_lost_answer_is_settled_by_reading_and_never_sent_again(rap, anna, monkeypatch):
    rap.gateway.on_post(act_then_hang_up)
    assert "Done in SAP" in anna.decide("P001", "yes").text
    rap.gateway.on_post(hang_up)
    page = anna.decide("P003", "yes").text
    assert ("not yet clear" in page, 'name="choice"' in page) == (True, False)

    monkeypatch.setattr(inbox_rules, "_SECONDS_FOR_SAP_TO_FINISH", -1)
    assert "can be approved again" in anna.open("P003").text
    assert len(rap.gateway.posts) == 2


def test_a_refused_note_decides_nothing_and_is_not_lost(rap, anna):
    keep_out(rap.config, title="Kessel Maschinen")
    for note, advice in (("x" * 501, "Shorten the note"), ("Ask Kessel Maschinen", "name out")):
        page = anna.decide("P001", "yes", note)
        assert (page.status_code, advice in page.text, note in page.text) == (422, True, True)
    assert rap.gateway.posts == []
    assert "Kessel" not in anna.open().text


def test_an_sap_that_is_down_says_what_to_do_and_the_inbox_recovers(rap, anna):
    shown = anna.open("P001")
    rap.gateway.intercept = lambda *_: hang_up()
    for page in (anna.open(), anna.open("P001"), anna.decide("P001", "yes", shown=shown)):
        assert (page.status_code, "SAP is not answering" in page.text) == (503, True)
    rap.gateway.intercept = None
    assert "Done in SAP" in anna.decide("P001", "yes", shown=shown).text


def test_a_project_without_an_agent_says_what_to_do(server):
    person = Person(server)
    for page in (person.open(), person.open("P001"), person.try_password("ANNA", "secret")):
        assert (page.status_code, "with a [rap] table" in page.text) == (404, True)
