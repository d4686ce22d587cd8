"""Every route that the app has and every tool that it lists, as two users and as nobody."""

import re
from collections import defaultdict
from itertools import product

import pytest
from fastapi.routing import iter_route_contexts

from sap_assets.server import paths
from sap_assets.standin.rap import ANALYST, MANAGER
from sap_assets_tests.support.inbox import Person, name_in
from sap_assets_tests.support.mcp import post
from sap_assets_tests.support.rap import rap  # noqa: F401
from sap_assets_tests.support.serve import serving

# Kept apart from the server's own list, so that a new public route needs a change here too.
PUBLIC = {
    "/healthz",
    "/static",
    "/auth/sign-in",
    "/auth/callback",
    "/auth/signed-out",
    "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-protected-resource/mcp",
}
APPROVERS = {"ANNA": ANALYST, "MAX": MANAGER}
ORDERS = {"ANNA": "4500012001", "MAX": "4500012002"}
# Each user's own records and proposal. No request holds these words, so none is an echo.
PRIVATE = {
    "ANNA": re.compile(r'Water pump|Brass|hot oil|"valve|1,?250\b|2026-0[12]|Nordwind|4500012001'),
    "MAX": re.compile(r"Zeppelin|quokka|wombat|blimp|7,?777\.|CHF|2019-0[78]|Alpen|4500012002"),
}
SHOW_DATA = {
    *("/api/search", "/api/list", "/api/count", "/api/get", "/api/datasets"),
    *("/", "/download", "/records/{name}", "/approvals", "/approvals/{name}"),
    *("search", "fetch", "list", "count", "datasets"),
}
# A value for a path's parameter, and a query.
ADDRESSES = [
    ("P001", ""),
    ("P002", "q=pump"),
    ("items", "ID=1"),
    ("items", "ID=2"),
    ("suppliers", "ID=S1"),
    ("items", "dataset=items&is.plant=1000&is.plant=2000"),
]
BODIES = [
    {},
    {"query": "pump", "limit": 10},
    {"query": "pump", "where": {"plant": ["1000", "2000"]}},
    {"dataset": "items"},
    {"dataset": "items", "by": ["kind", "date:month"], "sum": "price"},
    {"dataset": "items", "all_scopes": True},
    *({"dataset": "items", "key": key} for key in (1, 2)),
    {"dataset": "suppliers", "key": "S1"},
    *({"id": record} for record in ("items?ID=1", "items?ID=2", "suppliers?ID=S1")),
]


@pytest.fixture
def server(own_site, rap):  # noqa: F811
    """The index and the proposals in one project. SAP hides each user's order from the other."""
    rap.config = own_site.path
    index = own_site.path.read_text(encoding="utf-8")
    rap.configure()
    proposals = own_site.path.read_text(encoding="utf-8").replace("s4", "erp")
    rap.config = own_site.write(index + proposals).path
    rap.propose()

    def hide_the_others_order(_, forward):
        request = rap.gateway.requests[-1]
        others = [ORDERS[user] for user, sap in APPROVERS.items() if sap.name != request.user]
        return (404, {}, b"") if any(o in request.target for o in others) else forward()

    rap.gateway.intercept = hide_the_others_order
    with serving(own_site) as running:
        yield running


def routes_of(app):
    for route in iter_route_contexts(app.routes):
        for method in sorted(route.methods or ["GET"]):
            yield method, route.path


def ask_route(server, client, method, route):
    addresses = [(re.sub(r"\{.*?\}", name_in(server, v), route), query) for v, query in ADDRESSES]
    if method == "GET":
        yield from (client.get(f"{path}?{query}") for path, query in addresses)
        return
    for path in dict(addresses):
        if paths.is_page(path):
            form = {"csrf": getattr(client, "csrf", ""), "choice": "no", "version": "old"}
            yield client.request(method, path, data=form)
        else:
            yield from (client.request(method, path, json=body) for body in BODIES)


def walk(server, routes):
    """Yield each route or tool, who asked, and an answer."""
    for (method, route), user in product(routes, (*PRIVATE, None)):
        # A new session each time, since a route may end it.
        if user is None:
            clients = [server.nobody()]
        elif route.startswith("/approvals"):
            clients = [Person(server).sign_in(APPROVERS[user]).client, server.program(user)]
        else:
            clients = [server.browser(user) if paths.is_page(route) else server.program(user)]
        for client in clients:
            yield from (
                (route, user, answer) for answer in ask_route(server, client, method, route)
            )
    if ("POST", "/mcp") in routes:
        tools = post(server.program("ANNA"), "tools/list").json()["result"]["tools"]
        clients = {user: server.program(user) for user in PRIVATE} | {None: server.nobody()}
        for tool, user, body in product(tools, clients, BODIES):
            answer = post(clients[user], "tools/call", name=tool["name"], arguments=body)
            yield tool["name"], user, answer


def faults_in(answers):
    faults, shown = set(), defaultdict(set)
    for route, user, answer in answers:
        if user is None and route not in PUBLIC and answer.status_code != 401:
            faults.add(f"{route} needs no sign-in")
        if answer.status_code >= 500:
            faults.add(f"{route} fails")
        for owner, words in PRIVATE.items():
            if words.search(f"{answer.headers.get('location')} {answer.text}"):
                shown[owner].add(route)
                if owner != user:
                    faults.add(f"{route} shows {owner}'s data to {user}")
    return faults, shown


def test_no_route_or_tool_gives_away_a_hidden_record_or_proposal(server):
    faults, shown = faults_in(walk(server, list(routes_of(server.app))))
    assert faults == set()
    # The same requests do find each user's own data, so they would have found another's.
    assert {user: SHOW_DATA - shown[user] for user in PRIVATE} == {"ANNA": set(), "MAX": set()}


def test_the_walk_finds_a_new_route_that_skips_sign_in_or_the_callers_grants(server, monkeypatch):
    searcher, before = server.app.state.service.searcher, set(routes_of(server.app))
    server.app.get("/api/open")(lambda: "hello")
    monkeypatch.setattr(paths, "_PUBLIC", {*paths._PUBLIC, "/api/open"})
    server.app.get("/api/all")(lambda: searcher.list("items", all_scopes=True).to_json())
    assert faults_in(walk(server, set(routes_of(server.app)) - before))[0] == {
        "/api/open needs no sign-in",
        "/api/all shows ANNA's data to MAX",
        "/api/all shows MAX's data to ANNA",
    }
