"""Two identity providers: npm's oidc-provider, and a small one whose tokens a test makes itself.

with serving_with_provider(program, site) as (server, provider):    # adds [serve.oidc] to the file
    server.bearer(provider.tokens("anna")["access_token"])
    page.goto(server.url); provider.sign_in(page, "anna")           # in Chromium

with local_provider() as provider:
    add_oidc(site, provider.issuer)
    provider.token("anna", aud="elsewhere")
"""

import json
import secrets
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Timer
from urllib.parse import parse_qsl

import httpx
import jwt
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from cryptography.hazmat.primitives.asymmetric import rsa

from sap_assets.server.running import listen
from sap_assets_tests.support.npm import npm_package
from sap_assets_tests.support.serve import serving

PROVIDER_VERSION = "9.16.1"
CLIENT_ID = AUDIENCE = "sap-assets"
SECRET = "secret-of-the-oidc-client"


def add_oidc(site, issuer, more=""):
    with site.path.with_name(".env").open("a", encoding="utf-8") as file:
        file.write(f"OIDC_SECRET={SECRET}\n")
    return site.write(f"""{site.path.read_text(encoding="utf-8")}
[serve.oidc]
issuer = "{issuer}"
audience = "{AUDIENCE}"
client_id = "{CLIENT_ID}"
client_secret_env = "OIDC_SECRET"
user_claim = "sap_user"
{more}
""")


@dataclass(frozen=True)
class NpmProvider:
    """It takes any name and password. The account "guest" has no SAP user."""

    issuer: str
    callback: str

    def authorize(self, url, account):
        """Sign in and consent without a browser. Returns the address that it redirects to."""
        with httpx.Client(base_url=self.issuer, trust_env=False, timeout=60) as http:
            forms = [{"prompt": "consent"}, {"prompt": "login", "login": account, "password": "x"}]
            while (url := http.base_url.join(url)).port == http.base_url.port:
                is_form = url.path.startswith("/interaction")
                response = http.post(url, data=forms.pop()) if is_form else http.get(url)
                assert response.is_redirect, response.text
                url = response.headers["location"]
        return url

    def tokens(self, account, resource="https://search.example.com"):
        """An access token and an ID token. A resource may say "elsewhere" or "expired"."""
        verifier = secrets.token_urlsafe(48)
        query = {"client_id": CLIENT_ID, "response_type": "code", "resource": resource}
        query |= {"scope": "openid profile search", "redirect_uri": self.callback}
        query |= {"code_challenge": create_s256_code_challenge(verifier)}
        query |= {"code_challenge_method": "S256"}
        code = self.authorize(httpx.URL("/auth", params=query), account).params["code"]
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
        form |= {"redirect_uri": self.callback}
        with httpx.Client(auth=(CLIENT_ID, SECRET), trust_env=False, timeout=60) as http:
            return http.post(f"{self.issuer}/token", data=form).raise_for_status().json()

    def sign_in(self, page, account):
        """Fill in the provider's two forms, on which the page now is."""
        page.fill("[name=login]", account)
        page.fill("[name=password]", "any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.wait_for_url(lambda url: not url.startswith(self.issuer))


@contextmanager
def npm_provider(program, server_url):
    callback, script = f"{server_url}/auth/callback", Path(__file__).with_name("oidc_provider.mjs")
    library = npm_package(program, "oidc-provider", PROVIDER_VERSION) / "lib/index.js"
    command = [program("node"), script, library, callback, AUDIENCE]
    # Node has been seen to hang while starting, so a silent start is ended and tried again.
    for _ in range(3):
        with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as node:
            (watchdog := Timer(45, node.kill)).start()
            try:
                ready = next((line for line in node.stdout if line.startswith("READY ")), None)
                watchdog.cancel()
                if ready:
                    yield NpmProvider(ready.split()[1], callback)
                    return
            finally:
                watchdog.cancel()
                node.kill()
    raise AssertionError("oidc-provider did not get ready in three starts")


@contextmanager
def serving_with_provider(program, site, more=""):
    listener = listen("127.0.0.1", 0)
    with (
        listener,
        npm_provider(program, f"http://127.0.0.1:{listener.getsockname()[1]}") as provider,
        serving(add_oidc(site, provider.issuer, more), listener) as server,
    ):
        yield server, provider


@cache
def signing_key(name):
    return rsa.generate_private_key(65537, 2048)


class LocalProvider:
    """Publishes the keys named in `key_ids`, and redeems any code for `login_tokens`."""

    def __init__(self, issuer):
        self.issuer, self.key_ids, self.is_down = issuer, ["first"], False
        self.login_tokens, self.userinfo, self.requests = {}, {}, []

    def token(self, user, *, key_id="first", signed_by=None, typ="at+jwt", **claims):
        """A claim that is None is left out."""
        usual = {"iss": self.issuer, "aud": AUDIENCE, "sub": "1", "exp": time.time() + 600}
        claims = {k: v for k, v in (usual | {"sap_user": user} | claims).items() if v is not None}
        key = signing_key(signed_by or key_id)
        return jwt.encode(claims, key, "RS256", {"kid": key_id, "typ": typ})

    def answer(self, path):
        if path == "/keys":
            as_jwk = jwt.get_algorithm_by_name("RS256").to_jwk
            public = {name: signing_key(name).public_key() for name in self.key_ids}
            return {"keys": [as_jwk(key, True) | {"kid": name} for name, key in public.items()]}
        endpoints = ("authorization", "token", "userinfo", "end_session")
        metadata = {f"{name}_endpoint": f"{self.issuer}/{name}" for name in endpoints}
        metadata |= {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/keys"}
        return {"/token": self.login_tokens, "/userinfo": self.userinfo}.get(path, metadata)


@contextmanager
def local_provider():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            form = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            provider.requests.append((self.path, dict(parse_qsl(form))))
            self.send_response(502 if provider.is_down else 200)
            self.end_headers()
            self.wfile.write(json.dumps(provider.answer(self.path)).encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        provider = LocalProvider(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield provider
        finally:
            server.shutdown()
