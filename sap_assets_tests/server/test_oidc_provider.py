"""Sign-in against npm's oidc-provider, whose protocol code is not ours."""

import jwt
import pytest
from playwright.sync_api import expect

from sap_assets_tests.support.browser import barriers, browsing
from sap_assets_tests.support.oidc import npm_provider, serving_with_provider


@pytest.fixture
def running(program, own_site):
    with serving_with_provider(program, own_site, 'required_scopes = ["search"]') as both:
        yield both


def test_only_the_providers_access_token_for_us_and_for_a_user_is_taken(running, program):
    server, provider = running

    def count(token):
        return server.bearer(token).post("/api/count", json={"dataset": "items"})

    anna = provider.tokens("anna")
    assert count(anna["access_token"]).json()["total"] == 3
    assert count(provider.tokens("Max")["access_token"]).json()["total"] == 2
    assert "ID token" in count(anna["id_token"]).json()["message"]
    claims = jwt.decode(anna["access_token"], options={"verify_signature": False})
    with npm_provider(program, server.url) as another:
        refused = [
            anna["id_token"],
            provider.tokens("anna", "https://elsewhere.example.com")["access_token"],
            another.tokens("anna")["access_token"],
            jwt.encode(claims, None, "none", {"typ": "at+jwt"}),
            jwt.encode(claims, "s" * 32, "HS256", {"typ": "at+jwt"}),
        ]
    assert [count(token).status_code for token in refused] == [401] * 5
    assert count(provider.tokens("guest")["access_token"]).status_code == 403


def test_the_providers_token_stops_working_when_it_expires(running):
    server, provider = running
    token = provider.tokens("anna", "https://expired.example.com")["access_token"]
    response = server.bearer(token).get("/api/datasets")
    assert (response.status_code, "has expired" in response.text) == (401, True)


def test_a_browser_signs_in_lands_where_it_wanted_and_signs_out(running, program):
    server, provider = running
    with browsing(program, server.url, provider.issuer) as page:
        page.goto("/?q=pump")
        provider.sign_in(page, "anna")
        assert page.url == f"{server.url}/?q=pump"
        expect(page.locator("main")).to_contain_text("Water pump")
        expect(page.locator("main")).not_to_contain_text("Zeppelin")
        assert "eyJ" not in str([c for c in page.context.cookies() if "sap_assets" in c["name"]])

        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("You have signed out")
        assert barriers(page, program) == []
        assert page.request.get("/api/datasets").status == 401

        page.get_by_role("link", name="Sign in", exact=True).click()
        provider.sign_in(page, "guest")
        expect(page.locator("main")).to_contain_text("no SAP user name")
