"""Keys, sessions and the printed link."""

import time

import pytest

from sap_assets.errors import ConfigError
from sap_assets_tests.support.grants import TABLES, add_user, read, with_access
from sap_assets_tests.support.serve import BACKEND, KEYS, serving, write_keys
from sap_assets_tests.support.standin import ITEMS, items, standin


def count(client, dataset="items", **options):
    return client.post("/api/count", json={"dataset": dataset}, **options)


def without_sign_in(site):
    return site.write(site.path.read_text(encoding="utf-8").partition("[serve.")[0])


def open_link(server, path="/"):
    browser = server.nobody(follow_redirects=True)
    return browser, browser.get(path, params={"token": server.app.state.authenticator.link_token})


def csrf_in(page):
    return page.text.partition('name="csrf" value="')[2].partition('"')[0]


def test_a_backend_gets_what_the_user_that_it_names_may_see(server):
    assert count(server.program("anna")).json()["total"] == 3
    assert count(server.program("MAX")).json()["total"] == 2
    unnamed = count(server.program(), "suppliers")
    assert (unnamed.status_code, "X-Act-As" in unnamed.text) == (403, True)
    for users in ([""], ["ANNA", "MAX"], [b"M\xdcLLER"]):
        headers = [("X-Act-As", user) for user in users]
        assert count(server.program(), headers=headers).status_code == 400


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer wrong", f"Basic {KEYS['backend']}", b"\xff"]
)
def test_a_wrong_key_is_refused_even_beside_a_session(server, header):
    response = count(server.browser("ANNA"), headers={"Authorization": header})
    assert response.status_code == 401
    assert response.headers["www-authenticate"].startswith("Bearer ")


def test_only_a_client_that_acts_for_users_may_name_one(server):
    assert count(server.program("MAX", "plant")).status_code == 403
    assert count(server.browser("ANNA"), headers={"X-Act-As": "MAX"}).status_code == 403


def test_a_client_with_filters_gets_nothing_of_other_datasets(server):
    plant = server.program(client="plant")
    assert count(plant).json()["total"] == 3
    assert count(plant, "suppliers").status_code == count(plant, "unknown").status_code == 403
    answers = [
        plant.post("/api/search", json={"query": "Acme"}),
        plant.post("/api/get", json={"dataset": "items", "key": "1"}),
        plant.get("/api/datasets"),
    ]
    assert [(a.status_code, "Acme" in a.text) for a in answers] == [(200, False)] * 3
    assert [each["name"] for each in answers[2].json()["datasets"]] == ["items"]


def test_a_clients_search_goes_on_without_a_dataset_that_cannot_answer(own_site):
    own_site.replace('filters = [{ plant = "1000" }]', "")
    with serving(own_site.replace('["items"]', '["items", "suppliers"]')) as server:
        found = server.program(client="plant").post("/api/search", json={"query": "pump"}).json()
    assert {hit["citation"]["dataset"] for hit in found["hits"]} == {"suppliers"}
    assert list(found["skipped"]) == ["items"]


def test_a_change_of_clients_or_keys_applies_without_a_restart(own_site):
    with serving(own_site) as server:
        own_site.replace("acts_for_users = true", 'user = "MAX"')
        assert count(server.program()).json()["total"] == 2
        own_site.path.with_name(".env").write_text(f"BACKEND_KEY={'n' * 20}", encoding="utf-8")
        assert count(server.program()).status_code == 401
        assert count(server.program(client="plant")).status_code == 401
        assert count(server.bearer("n" * 20)).status_code == 200

        own_site.replace("user = ", "usr = ")
        broken = count(server.bearer("n" * 20))
        assert (broken.status_code, "usr" in broken.text) == (503, False)
        assert server.nobody().get("/healthz").status_code == 200
        own_site.replace("usr = ", "user = ")
        assert count(server.bearer("n" * 20)).status_code == 200

        without_sign_in(own_site)
        assert count(server.nobody()).status_code == count(server.bearer("None")).status_code == 401


def test_a_mistake_elsewhere_leaves_the_sign_in_as_it_is(own_site):
    with serving(own_site.replace("[access]", "[alerts]\ntypo = 1\n[access]")) as server:
        assert server.app.state.authenticator.link_token is None
        assert count(server.program("ANNA")).json()["total"] == 3


def test_a_sync_and_new_grants_apply_without_a_restart(site):
    with standin(ITEMS, *TABLES) as sap:
        sap.load("Items", items(5))
        add_user(sap, "ANNA", "*")
        write_keys(with_access(site, sap, tables=BACKEND))
        read(site)
        with serving(site) as server:
            due = count(anna := server.program("ANNA"))
            assert (due.status_code, due.json()["error"]) == (503, "sync_due")
            site.sync()
            assert count(anna).json()["total"] == 5
            add_user(sap, "MAX", "2000")
            sap.update("USR02", ("100", "ANNA"), UFLAG=64)
            read(site)
            assert count(server.program("MAX")).json()["total"] == 2
            assert (count(anna).status_code, "is locked" in count(anna).text) == (403, True)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("PLANT_KEY", "BACKEND_KEY", "the same key"),
        ("PLANT_KEY", "UNSET_KEY", "UNSET_KEY .* is not set"),
        ("PLANT_KEY", "SHORT_KEY", "at least 16"),
        ('["items"]', '["itens"]', "Did you mean 'items'"),
        ("acts_for_users", "acts_for_user", "Did you mean 'acts_for_users'"),
        ("[serve.clients.plant]", "[server.clients.plant]", "Did you mean 'serve'"),
    ],
)
def test_a_mistake_in_a_client_stops_the_start(own_site, monkeypatch, old, new, said):
    monkeypatch.setenv("SHORT_KEY", "secret")
    with pytest.raises(ConfigError, match=said), serving(own_site.replace(old, new)):
        pass


def test_a_project_that_only_has_approvals_needs_no_grants(site):
    write_keys(site.write(BACKEND))
    with serving(site) as server:
        assert server.program().get("/openapi.json").status_code == 200


def test_a_form_needs_its_own_sessions_token_and_signing_out_ends_the_session(server):
    anna, other = server.browser("ANNA"), server.browser("ANNA")
    cookies = dict(anna.cookies)
    for form in ({"data": {}}, {"data": {"csrf": other.csrf}}, {"json": {}}):
        assert anna.post("/auth/sign-out", **form).status_code == 403
    assert anna.post("/api/count", content='{"dataset": "items"}').status_code == 403
    assert count(anna).status_code == 200
    assert anna.post("/auth/sign-out", data={"csrf": anna.csrf}).status_code == 303
    assert count(server.nobody(cookies=cookies)).status_code == 401
    assert count(other).status_code == 200


def test_a_key_opens_no_page_for_browsers_and_a_cookie_no_tool(server):
    for path in ("/approvals", "/approvals/1", "/auth/user"):
        assert server.program("ANNA").get(path).status_code == 403
    assert server.browser("ANNA").post("/mcp", json={}).status_code == 401


def test_someone_signed_in_as_themselves_cannot_pick_another_user(server):
    anna = server.browser("ANNA")
    assert anna.post("/auth/user", data={"csrf": anna.csrf, "user": "MAX"}).status_code == 403


def test_the_links_holder_picks_a_user_until_the_session_expires(own_site, monkeypatch):
    with serving(without_sign_in(own_site)) as server:
        assert server.nobody().get("/", params={"token": "guessed"}).status_code == 401
        browser, picker = open_link(server, "/records/items")
        assert "token" not in str(picker.url)
        assert 'value="ANNA"' in picker.text
        assert count(browser).status_code == 403

        form = {"csrf": csrf_in(picker)}
        assert "no such user" in browser.post(picker.url, data=form | {"user": "WHO"}).text
        assert browser.post(picker.url, data=form | {"user": "max"}).url.path == "/records/items"
        assert count(browser).json()["total"] == 2
        token = server.app.state.authenticator.link_token
        assert count(server.bearer(token, "ANNA")).json()["total"] == 3

        tomorrow = time.time() + 8 * 3600
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert count(browser).status_code == 401


def test_the_link_stops_working_once_a_sign_in_is_set_up(own_site):
    toml = own_site.path.read_text(encoding="utf-8")
    with serving(without_sign_in(own_site)) as server:
        browser, _ = open_link(server)
        own_site.write(toml)
        assert count(browser).status_code == open_link(server)[1].status_code == 401
        assert count(server.bearer(server.app.state.authenticator.link_token)).status_code == 401


def test_without_users_the_links_holder_gets_only_what_has_no_scope(own_site):
    toml = without_sign_in(own_site).path.read_text(encoding="utf-8")
    own_site.write(toml.replace(toml[toml.index("[access]") : toml.index("[datasets.supp")], ""))
    with serving(own_site) as server:
        browser, start = open_link(server)
        assert (start.url.path, start.status_code) == ("/", 200)
        assert count(browser, "suppliers").json()["total"] == 2
        refused = count(browser)
        assert (refused.status_code, "--all-scopes" in refused.text) == (403, False)
        found = browser.post("/api/search", json={"query": "pump"}).json()
        assert {hit["citation"]["dataset"] for hit in found["hits"]} == {"suppliers"}
        assert "[access]" in found["skipped"]["items"]
