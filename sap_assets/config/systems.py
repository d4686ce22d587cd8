"""The [systems] tables: where SAP is, and which variables hold its credentials."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sap_assets.config.base import LocalPath, Table, VariableName
from sap_assets.config.sign_in import SignInSettings
from sap_assets.config.urls import http_url, refuse_fragment, require_tls, split_url

_LOGON_FIELDS = {"sap-user", "sap-alias", "sap-password"}


def _normalise_service_root(value: str) -> str:
    """Give a pasted service path or URL a trailing slash, and drop $metadata from it."""
    refuse_fragment(value)
    path, _, query = value.strip().partition("?")
    if query:
        raise ValueError(
            "must end before the '?'. Set sap_client, sap_language or query_parameters "
            "on the system instead."
        )
    path = re.sub(r"/(\$|%24)metadata/?$", "", path, flags=re.IGNORECASE).rstrip("/")
    if "://" in path:
        return http_url(path) + "/"
    return f"/{path.lstrip('/')}/" if path else "/"


def _normalise_sap_client(value: Any) -> str:
    if not re.fullmatch(r"[0-9]{1,3}", text := str(value).strip()):
        raise ValueError('must be three digits, such as "100".')
    return text.zfill(3)


ServiceRoot = Annotated[str, AfterValidator(_normalise_service_root)]
SapClient = Annotated[str, BeforeValidator(_normalise_sap_client)]
SapLanguage = Annotated[str, Field(pattern=r"^\w{1,2}$")]


class ODataSystem(SignInSettings):
    """An SAP system that is read through OData V2 or V4 services."""

    kind: Literal["odata"] = "odata"
    url: ServiceRoot
    """The system's address, such as `https://s4.example.com`. Requests go to no other host, except
    to `token_url`.
    """
    sap_client: SapClient | None = None
    """The SAP client, such as `"100"`. Without it, SAP chooses."""
    sap_language: SapLanguage | None = None
    """The language of texts and labels, such as `"DE"`. Without it, SAP chooses."""
    ca_file: LocalPath | None = None
    """A PEM file with a private certificate authority, trusted beside the public ones."""
    allow_http: bool = False
    """Accept a plain `http://` address for another machine. Credentials and data then travel
    unencrypted.
    """
    rewrite_links: bool = False
    """If SAP's links name another host, as behind a reverse proxy, follow them on `url`. Otherwise
    such a link stops the read.
    """
    query_parameters: dict[str, str] = Field(default_factory=dict)
    """Parameters that are added to every request, such as `{ saml2 = "disabled" }`."""
    timeout_seconds: float = Field(default=120, gt=0)
    """How long SAP may be silent during a request. A whole answer may take ten times as long."""
    attempts: int = Field(default=5, ge=1, le=20)
    """How often a read is tried when the connection breaks, or SAP answers 429, 502, 503 or 504."""

    @model_validator(mode="after")
    def _check_sign_in(self) -> Self:
        split_url(self.url)
        for url in filter(None, (self.url, self.token_url)):
            require_tls(url, allow_http=self.allow_http)
        self.check_methods()
        if not _LOGON_FIELDS.isdisjoint(map(str.lower, self.query_parameters)):
            # SAP would take them over an approver's own credential.
            raise ValueError("query_parameters must not sign in. Use username_env, password_env.")
        return self

    @property
    def location(self) -> str:
        """The scheme, host and port, which identify the system."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"

    def service_url(self, service: str) -> str:
        """Return a service's root URL, ending in a slash. A path is relative to `url`."""
        if "://" in service:
            return service
        if service.startswith(urlsplit(self.url).path):
            return self.location + service
        return self.url + service.lstrip("/")


class HanaSystem(Table):
    """A HANA database that is read with SQL, always over TLS."""

    kind: Literal["hana"] = "hana"
    address: Annotated[str, Field(min_length=1)]
    """The host's name, without the port."""
    port: int = Field(default=443, ge=1, le=65535)
    """The SQL port."""
    username_env: VariableName
    """The variable with the database user's name."""
    password_env: VariableName
    """The variable with the password."""
    ca_file: LocalPath | None = None
    """A PEM file with the private certificate authority that signed the server's certificate."""
    certificate_hostname: str | None = None
    """The name in the server's certificate, if `address` differs from it. An IP address always
    needs this.
    """
    database: str | None = None
    """The tenant's name, if `port` belongs to the system database."""
    sap_client: SapClient | None = None
    """The SAP client whose rows are read, such as `"100"`."""
    sap_language: SapLanguage | None = None
    """The language in which CDS views give their texts, as `"DE"` or `"D"`. By default, English."""
    timeout_seconds: float = Field(default=600, gt=0)
    """The time limit for one statement, and for each wait on the server."""
    attempts: int = Field(default=5, ge=1, le=20)
    """How many tries in a row may make no progress, after a lost connection or while HANA is
    unavailable.
    """

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if re.search(r"/|^[^:]+:\d+$", self.address):
            raise ValueError("address takes the host name alone; put the port in `port`.")
        if self.certificate_hostname == "*":
            raise ValueError(
                "certificate_hostname = '*' would accept any server. "
                "Give the name in the server's certificate."
            )
        return self

    @property
    def location(self) -> str:
        return f"hana://{self.address.lower()}:{self.port}/{self.database or ''}"


class StandinSystem(Table):
    """The built-in stand-ins: OData for a dataset with `service`, HANA for one with `statement`."""

    kind: Literal["standin"] = "standin"
    path: LocalPath = Field(default=".sap_assets_standin", validate_default=True)
    """The folder for the stand-in's rows. It is filled on first use, and safe to delete. It lies
    outside `data_dir`, since erasure must not reach what plays SAP.
    """

    @property
    def location(self) -> str:
        return "standin"


System = Annotated[ODataSystem | HanaSystem | StandinSystem, Field(discriminator="kind")]
