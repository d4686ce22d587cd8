"""Bearer tokens and the browser's sign-in, with a provider whose tokens the tests make."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import jwt
import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from sap_assets.server.auth import provider as provider_module
from sap_assets_tests.support.oidc import add_oidc, local_provider
from sap_assets_tests.support.serve import serving


@pytest.fixture(scope="module")
def shared(copy_site, tmp_path_factory):
    site = copy_site(tmp_path_factory.mktemp("oidc"))
    with local_provider() as provider, serving(add_oidc(site, provider.issuer)) as server:
        yield server, provider


@pytest.fixture
def own(own_site):
    with local_provider() as provider, serving(add_oidc(own_site, provider.issuer)) as server:
        yield server, provider


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock by which keys age."""

    def move(seconds):
        moved = provider_module.monotonic() + seconds
        monkeypatch.setattr(provider_module, "monotonic", lambda: moved)

    move(0)
    return move


def count(client):
    return client.post("/api/count", json={"dataset": "items"})


def status(server, token):
    return count(server.bearer(token)).status_code


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({}, 200),
        ({"aud": ["other", "sap-assets"]}, 200),
        ({"typ": "JWT", "scp": "search"}, 200),
        ({"typ": "JWT", "scope": ["search"]}, 200),
        ({"typ": "JWT", "scope": "openid", "token_use": "access"}, 200),
        ({"aud": "other"}, 401),
        ({"aud": None}, 401),
        ({"iss": "https://other.example.com"}, 401),
        ({"exp": 1_700_000_000}, 401),
        ({"exp": None}, 401),
        ({"nbf": 99_999_999_999}, 401),
        ({"signed_by": "stranger"}, 401),
        ({"typ": "JWT"}, 401),
        ({"typ": "JWT", "nonce": "n"}, 401),
        ({"typ": "JWT", "scope": "openid profile", "at_hash": "h"}, 401),
        ({"typ": "JWT", "scope": ["openid"], "nonce": "n"}, 401),
        ({"typ": "JWT", "scope": "search", "token_use": "refresh"}, 401),
        ({"sap_user": None}, 403),
        ({"sap_user": ["ANNA"]}, 403),
        ({"sap_user": "ANNA "}, 403),
        ({"sap_user": "jürgen"}, 403),
    ],
    ids=str,
)
def test_a_token_counts_only_if_it_is_a_valid_access_token_for_us(shared, claims, expected):
    server, provider = shared
    response = count(server.bearer(provider.token("anna", **claims)))
    assert response.status_code == expected
    assert response.json().get("total") == (3 if expected == 200 else None)


def test_a_token_without_an_asymmetric_signature_is_refused(shared):
    server, provider = shared
    claims = jwt.decode(provider.token("anna"), options={"verify_signature": False})
    header = {"kid": "first", "typ": "at+jwt"}
    assert status(server, jwt.encode(claims, None, "none", header)) == 401
    assert status(server, jwt.encode(claims, "s" * 32, "HS256", header)) == 401
    assert status(server, "a.b.c") == 401


def test_a_users_token_cannot_act_as_another(shared):
    server, provider = shared
    assert count(server.bearer(provider.token("anna"), "MAX")).status_code == 403


def test_a_client_is_told_where_to_sign_in_and_which_scopes_to_ask_for(own):
    server, provider = own
    assert 'scope="openid profile"' in server.nobody().post("/mcp").headers["www-authenticate"]
    scopes = 'required_scopes = ["search"]\nadvertised_scopes = ["api://x/search"]\n'
    server.site.replace("user_claim", f"{scopes}user_claim")
    challenge = server.nobody().post("/mcp").headers["www-authenticate"]
    metadata = server.nobody().get(challenge.split('resource_metadata="')[1].split('"')[0]).json()
    assert metadata["resource"] == f"{server.url}/mcp"
    assert metadata["authorization_servers"] == [provider.issuer]
    assert metadata["scopes_supported"] == ["api://x/search"]
    assert status(server, provider.token("anna", scope="openid search")) == 200
    refused = count(server.bearer(provider.token("anna", scope="research")))
    assert refused.status_code == 403
    assert 'error="insufficient_scope"' in refused.headers["www-authenticate"]


def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(own, wait):
    server, provider = own
    assert status(server, provider.token("anna")) == 200
    provider.key_ids = ["first", "second"]
    assert status(server, provider.token("anna", key_id="second")) == 200
    provider.key_ids = ["second"]
    wait(301)
    assert status(server, provider.token("anna")) == 401


def test_unknown_keys_cause_one_fetch_and_not_one_each(own, wait):
    server, provider = own
    tokens = [provider.token("anna", key_id=str(n), signed_by="first") for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda token: status(server, token), tokens)) == {401}
    assert [path for path, _ in provider.requests].count("/keys") == 1


def test_a_provider_that_is_down_gives_503_unless_its_keys_are_at_hand(own, wait):
    server, provider = own
    token, provider.is_down = provider.token("anna"), True
    down = count(server.bearer(token))
    assert (down.status_code, "identity provider" in down.text) == (503, True)
    assert server.nobody().get("/auth/sign-in").status_code == 503
    assert count(server.program("ANNA")).status_code == 200
    for seconds, provider.is_down, expected in (
        (6, False, 200),
        (600, True, 200),
        (3600, True, 503),
    ):
        wait(seconds)
        assert status(server, token) == expected


def begin(server, provider, next_path="/", **claims):
    """A browser that has been to the provider, and the callback that it was sent to."""
    browser = server.nobody()
    sent = httpx.URL(browser.get("/auth/sign-in", params={"next": next_path}).headers["location"])
    id_token = provider.token("anna", typ="JWT", **{"nonce": sent.params["nonce"]} | claims)
    provider.login_tokens = {"id_token": id_token, "access_token": "opaque"}
    browser.challenge = sent.params["code_challenge"]
    return browser, f"{sent.params['redirect_uri']}?code=c&state={sent.params['state']}"


def test_a_sign_in_uses_pkce_and_finishes_once_in_the_browser_that_began_it(shared):
    server, provider = shared
    browser, callback = begin(server, provider, "/?q=pump")
    done = browser.get(callback)
    assert done.headers["location"] == "/?q=pump"
    assert "HttpOnly" in done.headers["set-cookie"]
    assert (
        create_s256_code_challenge(provider.requests[-1][1]["code_verifier"]) == browser.challenge
    )
    assert count(browser).json()["total"] == 3
    assert browser.get(callback).status_code == 403

    _, callback = begin(server, provider)
    assert (stranger := server.nobody()).get(callback).status_code == 403
    assert count(stranger).status_code == 401


@pytest.mark.parametrize(
    "claims",
    [{"nonce": "other"}, {"aud": "other"}, {"azp": "other"}, {"exp": 1}, {"sap_user": None}],
    ids=str,
)
def test_a_wrong_id_token_signs_nobody_in(shared, claims):
    browser, callback = begin(*shared, **claims)
    assert (browser.get(callback).status_code, count(browser).status_code) == (403, 401)


@pytest.mark.parametrize(("subject", "expected"), [("1", 200), ("2", 401)])
def test_the_user_may_come_from_the_same_persons_user_info(own, subject, expected):
    server, provider = own
    provider.userinfo = {"sub": subject, "sap_user": "MAX"}
    browser, callback = begin(server, provider, sap_user=None)
    browser.get(callback)
    assert count(browser).status_code == expected


@pytest.mark.parametrize(
    "address", ["https://example.com", "//example.com", "/\\example.com", "/\t/example.com", ""]
)
def test_a_sign_in_never_leads_to_another_site(shared, address):
    browser, callback = begin(*shared, address)
    assert browser.get(callback).headers["location"] == "/"


def test_a_page_of_an_expired_session_offers_the_way_back_to_it(shared, monkeypatch):
    browser, callback = begin(*shared)
    browser.get(callback)
    tomorrow = time.time() + 8 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    page = browser.get("/?q=pump", headers={"Sec-Fetch-Site": "same-origin"})
    assert page.status_code == 401
    assert "/auth/sign-in?next=%2F%3Fq%3Dpump" in page.text


def test_a_change_of_the_provider_signs_every_browser_out(own):
    browser, callback = begin(*own)
    browser.get(callback)
    own[0].site.replace('"sap_user"', '"sap_name"')
    assert count(browser).status_code == 401
