import pytest

from sap_assets.standin.rap import ANALYST
from sap_assets_tests.rap.test_erasure import FIRST, ORDERS, erase, keep_out, stored_text
from sap_assets_tests.support.webhook import ALERTS, webhook


def shown(rap):
    verbs = [("proposals",), ("log",), ("proposals", "--json"), ("log", "--json")]
    return [rap.run(*verb).out for verb in verbs]


def test_a_note_is_kept_with_its_decision_and_shown_on_one_line(rap):
    rap.propose()
    rap.approve(ANALYST, "--note", "Phoned\n\x1bthem", stdin="yes\nskip\nNo: Too risky: wait\n")
    notes = [proposal["approver_note"] for proposal in rap.proposals().values()]
    assert notes == ["Phoned them", "", "Too risky: wait"]
    assert all("Phoned them" in text and "Too risky" in text for text in shown(rap))
    assert "Phoned" not in str(rap.orders())
    assert rap.run("log", "--verify").status == 0

    rap.sql("UPDATE rap_audit SET content = replace(content, 'Too risky', 'Fine')")
    assert rap.run("log", "--verify").status == 1


def test_a_note_that_is_too_long_decides_nothing(rap):
    rap.propose()
    result = rap.approve(ANALYST, "P001", "--yes", "--note", "x" * 501)
    assert (result.status, "Shorten it to 500" in result.err, rap.gateway.posts) == (2, True, [])


@pytest.mark.parametrize(
    ("name", "note"),
    [("P001", "quokka"), ("P003", "quokka, as Nordwind Retail"), ("P003", "quokka 4500012001")],
    ids=["on its proposal", "by name", "by key"],
)
def test_erasure_reaches_a_note_about_the_forgotten_record(rap, name, note):
    rap.configure(ORDERS)
    rap.propose()
    rap.approve(ANALYST, name, "P002", stdin=f"no: {note}\nno: wombat\n")
    keep_out(rap.config, key=FIRST, title="Nordwind Retail")
    erase(rap.config)
    everywhere = [stored_text(rap.config), *shown(rap)]
    assert [("quokka" in text, "wombat" in text) for text in everywhere] == [(False, True)] * 5
    assert rap.proposals()[name]["decided_by"] == ANALYST.name
    assert rap.run("log", "--verify").status == 0


def test_notes_are_hidden_while_their_erasure_is_due(rap):
    rap.propose()
    rap.approve(ANALYST, stdin="no: quokka\nskip\nno: quokka, as Nordwind Retail\n")
    keep_out(rap.config, title="Nordwind Retail")
    again = rap.approve(ANALYST, "P001", "P003", "--json").out
    assert not any("quokka" in text for text in (again, *shown(rap)))


def test_the_notice_of_new_proposals_links_to_the_inbox(rap, monkeypatch):
    rap.configure(f'{ALERTS}\n[serve]\nurl = "https://search.example.com/"')
    with webhook(monkeypatch) as hook:
        rap.propose()
    [alert] = hook.alerts
    assert alert["url"] == "https://search.example.com/approvals"
    assert alert["text"].endswith(f"Decide in the approval inbox.\n{alert['url']}")
