"""The RAP scenario as a user meets it: a configuration, a service on loopback, the command line."""

import base64
import io
import json
import logging
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from urllib.parse import unquote

import pytest
import sqlalchemy as sa

from sap_assets.cli import main
from sap_assets.config import load_project
from sap_assets.standin.rap import AGENT, ENTITY_SET, ROOT, RapStandin
from sap_assets.standin.rap.orders import blocked_order, open_orders
from sap_assets.standin.serving import serve
from sap_assets.state.database import State
from sap_assets_tests.support.project import Finished

RAP_TABLE = {
    "system": "s4",
    "service": ROOT,
    "entity_set": ENTITY_SET,
    "filter": "BlockStatus eq 'Blocked'",
    "fields": [
        "CustomerName",
        "NetAmount",
        "Currency",
        "CreditLimit",
        "CreditExposure",
        "OverdueAmount",
        "BlockStatus",
    ],
    "actions": ["releaseBlock", "rejectOrder"],
    "policy": "credit_release",
}


@dataclass
class Request:
    method: str
    target: str
    user: str
    if_match: str | None


class Gateway:
    """Records each request. `intercept(environ, forward)` may answer in the service's place."""

    def __init__(self, app):
        self.app, self.requests, self.intercept = app, [], None

    @property
    def posts(self):
        return [request for request in self.requests if request.method == "POST"]

    def __call__(self, environ, start_response):
        scheme, _, secret = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        user = base64.b64decode(secret).decode().partition(":")[0] if scheme == "Basic" else secret
        method, target = environ["REQUEST_METHOD"], unquote(environ["REQUEST_URI"])
        self.requests.append(Request(method, target, user, environ.get("HTTP_IF_MATCH")))

        def forward():
            head = []
            body = b"".join(self.app(environ, lambda *given: head.extend(given)))
            headers = {name: value for name, value in head[1] if name != "Content-Length"}
            return int(head[0][:3]), headers, body

        status, headers, body = self.intercept(environ, forward) if self.intercept else forward()
        start_response(f"{status} Answer", list(headers.items()))
        return [body]

    def on_post(self, answer):
        """`answer(forward)` takes the place of the service for each POST."""
        self.intercept = lambda environ, forward: (
            answer(forward) if environ["REQUEST_METHOD"] == "POST" else forward()
        )

    def rewrite(self, old, new):
        def intercept(_environ, forward):
            status, headers, body = forward()
            return status, headers, body.replace(old.encode(), new.encode())

        self.intercept = intercept


def hang_up(_forward=None):
    raise ConnectionResetError


def act_then_hang_up(forward):
    forward()
    hang_up()


class Scenario:
    def __init__(self, folder, url, monkeypatch, agent=(AGENT.name, AGENT.password)):
        self.folder, self.url, self.monkeypatch = folder, url, monkeypatch
        self.config = folder / "sap_assets.toml"
        monkeypatch.setenv("SAP_USER", agent[0])
        monkeypatch.setenv("SAP_PASSWORD", agent[1])
        self.configure()

    def configure(self, more="", **rap):
        lines = "\n".join(
            f"{key} = {json.dumps(value)}" for key, value in (RAP_TABLE | rap).items()
        )
        self.config.write_text(
            f'[systems.s4]\nkind = "odata"\nurl = "{self.url}"\nattempts = 1\n'
            f'username_env = "SAP_USER"\npassword_env = "SAP_PASSWORD"\n{more}\n[rap]\n{lines}\n',
            encoding="utf-8",
        )

    def use_policy(self, body, **rap):
        """`body` is that of a function of `order`. Each gets a module name of its own."""
        name = f"policy_{abs(hash((self.folder, body)))}"
        imports = "from decimal import Decimal\nfrom sap_assets.rap import Leave, Propose\n"
        code = f"{imports}def decide(order):\n    {body}\n"
        (self.folder / f"{name}.py").write_text(code, encoding="utf-8")
        self.configure(policy=f"{name}:decide", **rap)

    def run(self, *arguments, stdin="", env=None, trace=False):
        first = ["--config", str(self.config), *(["--trace"] if trace else [])]
        return run_cli(*first, "rap", *arguments, stdin=stdin, env=env)

    def propose(self):
        result = self.run("propose", "--json")
        assert result.status == 0, result.err
        return result.json

    def approve(self, user, *arguments, stdin=""):
        env = {"SAP_APPROVER_PASSWORD": user.password}
        return self.run("approve", "--as", user.name, *arguments, stdin=stdin, env=env)

    def proposals(self):
        return {p["id"]: p for p in self.run("proposals", "--json").json["proposals"]}

    def states(self):
        return {name: proposal["state"] for name, proposal in self.proposals().items()}

    def events(self, event):
        return [e for e in self.run("log", "--json").json["entries"] if e["event"] == event]

    @contextmanager
    def state(self):
        with State(load_project(self.config)) as state:
            yield state

    def sql(self, statement, **values):
        with self.state() as state, state.write() as db:
            db.execute(sa.text(statement), values)


class StandinScenario(Scenario):
    sap: RapStandin
    gateway: Gateway

    def orders(self):
        return {order["SalesOrder"]: order for order in self.sap.rows(ENTITY_SET)}

    def edit(self, number, **changes):
        self.sap.edit(ENTITY_SET, number, changes)

    def put(self, *orders):
        """Writes past the service, so an ETag changes only if the order says so."""
        with open_orders(self.sap.folder) as stored:
            for order in orders:
                stored.put(order)

    def add_releasable_orders(self, count):
        self.put(*(blocked_order(f"46{n:08}", "C", "More", 10, 100, 105, 0) for n in range(count)))


@pytest.fixture
def rap(tmp_path, monkeypatch):
    gateway = Gateway(RapStandin(tmp_path / "sap"))
    with serve(gateway) as url:
        scenario = StandinScenario(tmp_path, url, monkeypatch)
        scenario.sap, scenario.gateway = gateway.app, gateway
        yield scenario


def run_cli(*arguments, stdin="", env=None):
    out, err, status = io.StringIO(), io.StringIO(), 0
    trace = logging.getLogger("sap_assets.trace")
    level = trace.level
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr(sys, "argv", ["sap-assets", *arguments])
        patch.setattr(sys, "stdin", io.StringIO(stdin) if isinstance(stdin, str) else stdin)
        patch.setattr(trace, "handlers", trace.handlers)
        patch.setattr(trace, "propagate", trace.propagate)
        for name, value in (env or {}).items():
            patch.setenv(name, value)
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
        finally:
            trace.setLevel(level)
    return Finished(status, out.getvalue(), err.getvalue())
