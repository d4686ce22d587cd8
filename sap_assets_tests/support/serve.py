"""The server on a loopback port, in this process, and clients that are signed in to it.

with serving(site) as server:
    server.program("ANNA").post("/api/search", json={"query": "pump"})   # the backend's key
    server.browser("ANNA").get("/")                                      # a session's cookie
    server.nobody().get("/healthz")
"""

import threading
from contextlib import ExitStack, contextmanager

import httpx

from sap_assets.index.search import Searcher
from sap_assets.server.app import create_app
from sap_assets.server.running import http_server, listen
from sap_assets.server.sessions import Session

KEYS = {"backend": "key-of-the-backend-0123", "plant": "key-of-plant-1000-0123"}
BACKEND = """
[serve.clients.backend]
key_env = "BACKEND_KEY"
acts_for_users = true
"""


def write_keys(site):
    lines = "".join(f"{name.upper()}_KEY={key}\n" for name, key in KEYS.items())
    with site.path.with_name(".env").open("a", encoding="utf-8") as file:
        file.write(lines)


class Server:
    def __init__(self, site, app, url, clients):
        self.site, self.app, self.url, self._clients = site, app, url, clients

    def nobody(self, **options):
        client = httpx.Client(
            base_url=self.url, trust_env=False, verify=False, timeout=60, **options
        )
        self._clients.callback(client.close)
        return client

    def bearer(self, token, user=None):
        acting = {"X-Act-As": user} if user else {}
        return self.nobody(headers={"Authorization": f"Bearer {token}"} | acting)

    def program(self, user=None, client="backend"):
        return self.bearer(KEYS[client], user)

    def cookie(self, user, *, by_oidc=True):
        """The name and value of a new session's cookie, and the session."""
        session, auth = Session(user, by_oidc), self.app.state.authenticator
        return auth.session_cookie, auth.sessions.add(session, 3600), session

    def browser(self, user, *, by_oidc=True):
        """A client with a session, as after signing in. Its forms need `csrf=client.csrf`."""
        name, value, session = self.cookie(user, by_oidc=by_oidc)
        client = self.nobody(cookies={name: value}, headers={"Accept": "text/html"})
        client.csrf = session.csrf_token
        return client


@contextmanager
def serving(site, listener=None):
    """Pass a listening socket if the port must be known beforehand."""
    listener = listener or listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with listener, Searcher(site.path) as searcher, ExitStack() as clients:
        app = create_app(searcher, url)
        server = http_server(app)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield Server(site, app, url, clients)
        finally:
            clients.close()
            server.should_exit = True
            thread.join()
