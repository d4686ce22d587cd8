from types import SimpleNamespace
from urllib.parse import urlsplit

from sap_assets.standin.rap import ANALYST, MANAGER
from sap_assets.standin.rap.rules import User
from sap_assets_tests.support.browser import barriers, browsing
from sap_assets_tests.support.inbox import ACCESS, name_in, serving_inbox
from sap_assets_tests.support.oidc import serving_with_provider
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.rap import Scenario, run_cli
from sap_assets_tests.support.serve import serving


def sign_in(page, user):
    page.get_by_label("SAP user", exact=True).fill(user.name)
    page.get_by_label("SAP password").fill(user.password)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out of SAP").wait_for()


def approve(page, order):
    page.get_by_role("link", name=order).click()
    page.get_by_label("Your note").fill("Checked by phone")
    page.get_by_role("button", name="Approve").click()
    return page.get_by_role("status").inner_text()


def walk_through(program, server, anna, max_):
    """From the link that the server prints, as in the manual."""
    with browsing(program, server.url) as page:
        page.goto(f"/?token={server.app.state.authenticator.link_token}")
        page.get_by_role("link", name="Approvals").click()
        assert barriers(page, program) == []
        sign_in(page, anna)
        for order, answer in (
            ("4500012001", "Done in SAP"),
            ("4500012002", f"SAP does not let {anna.name} do this"),
            ("4500012004", "The record has changed since the agent read it"),
        ):
            assert answer in approve(page, order)
            assert barriers(page, program) == []
            page.get_by_role("link", name="All proposals").click()
        page.emulate_media(color_scheme="dark")
        assert barriers(page, program) == []
        page.get_by_role("button", name="Sign out of SAP").click()
        sign_in(page, max_)
        assert "Done in SAP" in approve(page, "4500012002")
        assert barriers(page, program) == []

    def log(*options):
        return run_cli("--config", str(server.site.path), "rap", "log", *options)

    assert "Proposals: 3 (2 done, 1 stale)" in log().out
    assert "SAP answered: 200 (2x), 403 (1x), 412 (1x); answers lost: 0" in log().out
    assert log("--verify").status == 0


def test_the_walk_through_works_in_the_demo(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edit = "standin edit BlockedOrder 4500012004 CreditExposure=84300"
    for command in ("init --demo", "rap propose", edit):
        assert run_cli(*command.split()).status == 0
    with serving(SimpleNamespace(path=tmp_path / "sap_assets.toml")) as server:
        assert ANALYST.password in server.browser(None, by_oidc=False).get("/approvals").text
        walk_through(program, server, ANALYST, MANAGER)


def test_the_walk_through_works_against_cap(program, running_cap, tmp_path, monkeypatch):
    with running_cap() as cap:
        root = urlsplit(cap.v4)
        rap = Scenario(tmp_path, f"http://{root.netloc}", monkeypatch, agent=("reader", "reader"))
        rap.configure(service=root.path)
        rap.propose()
        cap.patch("BlockedOrder('4500012004')", CustomerName="Kessel AG")
        with serving_inbox(rap, service=root.path) as server:
            walk_through(program, server, User("anna", "anna", None), User("max", "max", None))
        orders = cap.get("BlockedOrder")["value"]
    assert [order["BlockStatus"] for order in orders] == ["Released"] * 2 + ["Blocked"] * 2
    assert [order["LastChangedBy"] for order in orders[:2]] == ["anna", "max"]


def test_an_approver_comes_through_the_identity_provider(program, rap):
    rap.configure(ACCESS)
    rap.propose()
    site = Site(rap.folder)
    with (
        serving_with_provider(program, site) as (server, provider),
        browsing(program, server.url, provider.issuer) as page,
    ):
        page.goto(f"/approvals/{name_in(server, 'P001')}")
        provider.sign_in(page, ANALYST.name)
        user = page.get_by_label("SAP user", exact=True)
        assert (user.input_value(), user.is_editable()) == (ANALYST.name, False)
        assert barriers(page, program) == []
        page.get_by_label("SAP password").fill(ANALYST.password)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Approve").dblclick()
        page.get_by_role("status").get_by_text("Done in SAP").wait_for()
    assert [post.user for post in rap.gateway.posts] == [ANALYST.name]
