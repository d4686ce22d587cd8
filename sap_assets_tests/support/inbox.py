"""The approval inbox, served for a RAP scenario, and a person who fills in its forms."""

import html
import re
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from sap_assets.rap.inbox import inbox_name
from sap_assets.state.database import State
from sap_assets_tests.support.serve import serving, write_keys

ACCESS = '[access]\nkind = "file"\nfile = "grants.csv"\n'


@contextmanager
def serving_inbox(rap, more="", **settings):
    site = SimpleNamespace(path=rap.config)
    rap.configure(more, **settings)
    write_keys(site)
    with serving(site) as server:
        yield server


@pytest.fixture
def inbox(rap):
    """A server with the walk-through's three proposals."""
    rap.propose()
    rap.gateway.requests.clear()
    with serving_inbox(rap) as server:
        yield server


def name_in(server, name):
    """The inbox's name for an ID such as P001. Anything else stays as it is."""
    if not re.fullmatch("P[0-9]+", name):
        return name
    with State(server.app.state.service.searcher.project) as state:
        return inbox_name(state, int(name[1:]))


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def hidden_fields(response):
    return dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', response.text))


def hide(rap, order, user, status=404):
    """Have SAP hide an order from a user, as its access control would."""

    def intercept(environ, forward):
        request = rap.gateway.requests[-1]
        is_hidden = request.user == user.name and order in request.target
        return (status, {}, b"") if is_hidden else forward()

    rap.gateway.intercept = intercept


class Person:
    """One browser. With `oidc_user`, the identity provider has named its user."""

    def __init__(self, server, oidc_user=None, language="en"):
        self.server = server
        self.client = server.browser(oidc_user or "ANNA", by_oidc=bool(oidc_user))
        self.client.follow_redirects = True
        self.client.headers["Accept-Language"] = language

    def open(self, name=""):
        return self.client.get(f"/approvals/{name_in(self.server, name)}".rstrip("/"))

    def post(self, name, **fields):
        address = f"/approvals/{name_in(self.server, name)}"
        return self.client.post(address, data={"csrf": self.client.csrf} | fields)

    def try_password(self, user, password, **fields):
        return self.post("sign-in", user=user, password=password, **fields)

    def sign_in(self, user):
        assert "Sign out of SAP" in self.try_password(user.name, user.password).text
        return self

    def decide(self, name, choice, note="", shown=None):
        """Send the form of the page `shown`, or of a fresh one."""
        return self.post(name, **hidden_fields(shown or self.open(name)), choice=choice, note=note)
