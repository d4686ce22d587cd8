"""A signed-in connection to one OData service."""

import ssl
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import httpx
import stamina

from sap_assets.config import ODataSystem
from sap_assets.config.urls import is_loopback
from sap_assets.errors import ConfigError, SapAssetsError, SignInRefused
from sap_assets.signin.credentials import Credentials, Login
from sap_assets.signin.tls import trusting
from sap_assets.sources.odata import links
from sap_assets.sources.odata.failures import ODataError, failure, http_date, is_logon_page
from sap_assets.sources.odata.limits import (
    MAX_ERROR_BYTES,
    MAX_PAGE_BYTES,
    MAX_REDIRECTS,
    MAX_TRIAL_BYTES,
)
from sap_assets.sources.odata.redaction import origin
from sap_assets.sources.odata.wire import Answer, NoAnswer, TimedOut, exchange

_REDIRECTS = (301, 302, 303, 307, 308)
_WORTH_RETRYING = (429, 502, 503, 504)


class ODataSession:
    """URLs may be absolute or relative to `root`, and must be percent-encoded already.

    With a `login`, the session is that person's, and the system's own user has no part in it.
    """

    def __init__(
        self,
        system: ODataSystem,
        service: str,
        *,
        secrets: Mapping[str, str],
        login: Login | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._system = system
        self._root = _service_root(system, service)
        self.root = str(self._root)
        self._credentials = (
            Credentials.of_person(login, system, secrets)
            if login
            else Credentials.of_system(system, secrets)
        )
        # Every request to the service goes through this, redirects and retries included.
        self.around_send: Callable[[Callable[[], Answer]], Answer] = lambda send: send()
        self._refusal: str | None = None
        self._clock_skew = timedelta()
        is_plain = not any(url.startswith("https") for url in (system.url, system.token_url or ""))
        # Loading the trusted certificates takes longer than a small sync. This context trusts none.
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else trusting(system.ca_file)
        if not is_plain:
            self._credentials.load_certificate(verify)
        try:
            self._client = httpx.Client(
                transport=transport,
                verify=verify,
                timeout=system.timeout_seconds,
                headers={"User-Agent": "sap-assets", "Accept-Encoding": "gzip"},
                # A proxy cannot reach our loopback, and would see a password sent without TLS.
                trust_env=not is_loopback(self._root.host),
            )
        except (ImportError, ValueError, httpx.InvalidURL):
            raise ConfigError(
                "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY cannot be used. "
                "A proxy's address must start with http:// or https://."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def now(self) -> datetime:
        """The time by the server's clock, as far as its answers have told it."""
        return datetime.now(UTC) + self._clock_skew

    def resolve(self, link: str) -> str:
        """The absolute URL. A link to another origin is refused, or moved by `rewrite_links`."""
        url = links.join(self.root, link)
        return links.on_origin(url, self._root, rewrite=self._system.rewrite_links)

    def get(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        *,
        max_bytes: int = MAX_PAGE_BYTES,
        trial: bool = False,
    ) -> Answer:
        """A successful answer, after bounded retries. An error status raises `ODataError`.

        A `trial` may ask too much of the server, so it gives up early: at the first timeout, and
        at a smaller size unless the server confirms that it tracks changes.
        """

        def limit(answered: httpx.Headers) -> int:
            return MAX_TRIAL_BYTES if trial and not confirms_tracking(answered) else max_bytes

        def backoff(error: BaseException) -> bool | float:
            if isinstance(error, ODataError) and error.status in _WORTH_RETRYING:
                return True if error.retry_after is None else error.retry_after
            return isinstance(error, NoAnswer) and not (trial and isinstance(error, TimedOut))

        for attempt in stamina.retry_context(
            backoff, self._system.attempts, timeout=None, wait_initial=0.5, wait_max=30
        ):
            with attempt:
                answer = self._get_once(url, headers or {}, limit)
        return answer

    def post(self, url: str, body: bytes, headers: Mapping[str, str] | None = None) -> Answer:
        """Sends JSON exactly once, follows no redirect, and returns the answer whatever it is.

        `wire.NotSent` means that nothing left; after any other `wire.NoAnswer`, SAP may have acted.
        """
        headers = {"Content-Type": "application/json", **(headers or {})}
        answer = self._send("POST", url, headers, lambda _: MAX_PAGE_BYTES, body)
        if answer.status == 401 and not self._credentials.discard_token():
            self._refusal = self._refusal_text(answer)
        return answer

    def failure(self, answer: Answer) -> ODataError:
        """The exception for an answer's error status. Its message is safe to log."""
        return failure(answer, self._credentials.sensitive)

    def _get_once(
        self, url: str, headers: Mapping[str, str], limit: Callable[[httpx.Headers], int]
    ) -> Answer:
        """Send a GET, following redirects and renewing an expired token once."""
        may_refresh = True
        for _ in range(MAX_REDIRECTS + 1):
            answer = self._send("GET", url, headers, limit)
            if answer.status in _REDIRECTS and "location" in answer.headers:
                url = links.join(str(answer.url), answer.headers["location"])
            elif answer.status == 401 and may_refresh and self._credentials.discard_token():
                may_refresh = False
            elif answer.status == 401 or is_logon_page(answer):
                self._refusal = self._refusal_text(answer)
                raise SignInRefused(self._refusal)
            elif answer.status >= 300:
                raise self.failure(answer)
            else:
                return answer
        raise SapAssetsError(
            f"{origin(self._root)} redirected more than {MAX_REDIRECTS} times. "
            "Check the service's path and the sign-in settings."
        )

    def _send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        limit: Callable[[httpx.Headers], int],
        body: bytes | None = None,
    ) -> Answer:
        """Send one request with the credentials, unless they were refused earlier."""
        if self._refusal:
            raise SignInRefused(self._refusal)
        url = links.with_query(self.resolve(url), self._system.query_parameters)
        try:
            signed = self._credentials.headers(self._post_form)
        except SignInRefused as refusal:
            self._refusal = str(refusal)
            raise
        standing = {
            "Accept": "application/json",
            "sap-client": self._system.sap_client,
            "sap-language": self._system.sap_language,
        }
        merged = httpx.Headers(encoding="utf-8")
        for name, value in (*standing.items(), *headers.items(), *signed.items()):
            if value is not None:
                merged[name] = value
        request = self._client.build_request(method, url, headers=merged, content=body)
        answer = self.around_send(lambda: exchange(self._client, request, limit))
        if server_time := http_date(answer.headers.get("date", "")):
            self._clock_skew = server_time - datetime.now(UTC)
        return answer

    def _post_form(
        self, url: str, form: dict[str, str], headers: dict[str, str]
    ) -> tuple[int, Any]:
        """Post a form to a token endpoint, and return the status and any JSON."""
        headers = headers | {"Accept": "application/json"}
        request = self._client.build_request("POST", url, data=form, headers=headers)
        answer = exchange(self._client, request, lambda _: MAX_ERROR_BYTES)
        if answer.status == 429 or answer.status >= 500:
            raise self.failure(answer)
        return answer.status, answer.json_if_any()

    def _refusal_text(self, answer: Answer) -> str:
        host, variables = origin(self._root), ", ".join(self._system.secret_variables)
        check = f"Check {variables}" if variables else "Check the system's sign-in settings"
        if answer.status == 401:
            return (
                f"{host} refused the sign-in (401). {check}, and sap_client. "
                "It was not tried again, since SAP locks a user after a few failures."
            )
        return (
            f"{host} sent a logon page instead of data, so the sign-in failed. {check} and the "
            'service\'s path; to get past SAML, set query_parameters = { saml2 = "disabled" }.'
        )


def confirms_tracking(headers: httpx.Headers) -> bool:
    return "track-changes" in headers.get("preference-applied", "").lower()


def _service_root(system: ODataSystem, service: str) -> httpx.URL:
    try:
        root = httpx.URL(system.service_url(service).rstrip("/") + "/")
        is_ours = origin(root) == origin(httpx.URL(system.url)) and not root.userinfo
    except (httpx.InvalidURL, ValueError):
        raise ConfigError(
            "The system's url and the service do not make a URL. Check both."
        ) from None
    if not is_ours:
        raise ConfigError(
            f"The service is not on {system.location}, the only place where this system's "
            "credentials may go. Give the path alone."
        )
    return root
