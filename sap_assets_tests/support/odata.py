"""The OData client, pointed at a real server or at answers that a test writes out."""

import ssl
from contextlib import contextmanager, nullcontext
from functools import partial
from unittest import mock
from urllib.parse import unquote

import httpx

from sap_assets.config import Dataset, ODataSystem, Recipe
from sap_assets.config.datasets import DatasetSettings
from sap_assets.sources.base import BadRow, Row, Tombstone
from sap_assets.sources.odata.session import ODataSession
from sap_assets.sources.odata.source import ODataSource

ROOT = "https://s4.example/sap/opu/odata/sap/ZS/"
BASIC = {"username_env": "USER", "password_env": "PASSWORD"}


def dataset(recipe=None, **settings):
    """By default, the Name of each of the Items."""
    if not isinstance(recipe, Recipe):
        recipe = Recipe(**{"entity_set": "Items", "fields": ["Name"], **(recipe or {})})
    settings = DatasetSettings(system="s4", recipe="items", service="/", **settings)
    return Dataset("items", settings, ODataSystem(url=ROOT), recipe)


def session(server, secrets=None, **system):
    """The server is a service's URL, or a function from a request to its answer."""
    url, transport = (ROOT, httpx.MockTransport(server)) if callable(server) else (server, None)
    system = ODataSystem(**{"url": url, **system})
    # Scripted answers cross no TLS, and loading the trusted certificates would be most of a test.
    trusting_none = partial(ssl.SSLContext, ssl.PROTOCOL_TLS_CLIENT)
    with mock.patch("httpx.create_ssl_context", trusting_none) if transport else nullcontext():
        return ODataSession(system, "/", secrets=secrets or {}, transport=transport)


@contextmanager
def source(server, recipe=None, system=None, secrets=None, **settings):
    with session(server, secrets, **(system or {})) as opened:
        yield ODataSource(opened, dataset(recipe, **settings))


def changes(pages):
    pages = list(pages)
    assert [page.last for page in pages] == [False] * (len(pages) - 1) + [True]
    return [change for page in pages for change in page.changes]


def brief(found):
    """Each row as its key, each tombstone as "-key", each bad row as "?key"."""
    signs = {Row: "", Tombstone: "-", BadRow: "?"}
    return [signs[type(c)] + ",".join(map(str, (c.key or {}).values())) for c in found]


def read(server, recipe=None, **settings):
    with source(server, recipe, **settings) as opened:
        return changes(opened.read_all())


def edmx(version, fields="ID Name", keys="ID", name="Items", flags="", inside="", beside=""):
    """One set. A field is "Name", "Name:Int32" or 'Name:Int32:sap:sortable="false"'."""
    properties = ""
    for field in fields.split():
        field_name, kind, attribute = [*field.split(":", 2), "", ""][:3]
        kind = kind if "." in kind else f"Edm.{kind or 'String'}"
        properties += f'<Property Name="{field_name}" Type="{kind}" {attribute}/>'
    references = "".join(f'<PropertyRef Name="{key}"/>' for key in keys.split())
    return f"""<?xml version="1.0" encoding="utf-8"?>
<edmx:Edmx Version="{"4.0" if version == 4 else "1.0"}" xmlns:edmx="urn:edmx" xmlns:sap="urn:sap">
<edmx:DataServices><Schema Namespace="Z" xmlns="urn:edm">
<EntityType Name="Row"><Key>{references}</Key>{properties}{inside}</EntityType>{beside}
<EntityContainer Name="C"><EntitySet Name="{name}" EntityType="Z.Row" {flags}/></EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>""".encode()


def with_texts(version, **options):
    """Items, each with any number of texts under to_Text."""
    beside = """<EntityType Name="Text"><Key><PropertyRef Name="Line"/></Key>
        <Property Name="Line" Type="Edm.String"/><Property Name="Text" Type="Edm.String"/>
        </EntityType><Association Name="A"><End Role="T" Type="Z.Text" Multiplicity="*"/>
        </Association>"""
    link = 'Type="Collection(Z.Text)"' if version == 4 else 'Relationship="Z.A" ToRole="T"'
    inside = f'<NavigationProperty Name="to_Text" {link}/>'
    return edmx(version, inside=inside, beside=beside, **options)


def rows(*ids):
    return [{"ID": str(number), "Name": f"Item {number}"} for number in ids]


def v2(results, **control):
    return {"d": {"results": results, **{f"__{name}": v for name, v in control.items()}}}


def v4(value, **control):
    return {"value": value, **{f"@odata.{name}": v for name, v in control.items()}}


class Script:
    """Gives its answers in turn, then empty pages. One is a body, a status or a response."""

    def __init__(self, metadata, *answers):
        self.metadata, self.answers, self.requests = metadata, list(answers), []

    def __call__(self, request):
        if request.url.path.endswith("$metadata"):
            return httpx.Response(200, content=self.metadata)
        self.requests.append(request)
        answer = self.answers.pop(0) if self.answers else v2([])
        if callable(answer):
            answer = answer(request)
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, int):
            return httpx.Response(answer)
        if isinstance(answer, bytes):
            return httpx.Response(200, content=answer)
        return answer if isinstance(answer, httpx.Response) else httpx.Response(200, json=answer)

    @property
    def asked(self):
        """Each request below the root, decoded."""
        return [unquote(str(request.url)).removeprefix(ROOT) for request in self.requests]


def tracked(body):
    return httpx.Response(200, json=body, headers={"Preference-Applied": "odata.track-changes"})
