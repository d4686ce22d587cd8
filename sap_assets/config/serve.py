"""The [serve] table: where the server is reached, who may sign in, and its limits."""

from datetime import timedelta
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from sap_assets.config.base import Duration, LocalPath, Table, VariableName
from sap_assets.config.urls import HttpUrl, require_tls, split_url


def _check_issuer(url: str) -> str:
    """Keep the spelling, since a token's issuer must equal it to the last slash."""
    split_url(url)
    return url.strip()


_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Scope = Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]
_Value = str | int | bool


class OidcSettings(Table):
    """The OpenID Connect provider that signs people in."""

    issuer: Annotated[str, AfterValidator(_check_issuer)]
    """The identity provider's URL, exactly as tokens spell it in `iss`."""
    audience: _Text
    """What an access token must name in `aud` to count as meant for this server."""
    user_claim: _Text
    """The claim that holds the SAP user's name. Users must not be able to edit it."""
    client_id: _Text | None = None
    """This server's ID at the provider. Without it, tokens work and browsers cannot sign in."""
    client_secret_env: VariableName | None = None
    """The variable that holds the client's secret, if it has one."""
    login_scopes: tuple[_Scope, ...] = ("openid", "profile")
    """The scopes that a browser's sign-in asks for, so that it gets `user_claim`."""
    required_scopes: tuple[_Scope, ...] = ()
    """The scopes that every bearer token must have."""
    advertised_scopes: tuple[_Scope, ...] | None = None
    """What MCP clients are told to ask for. By default, `required_scopes` or `login_scopes`."""
    ca_file: LocalPath | None = None
    """A PEM file of further authorities to trust for the provider's certificate."""
    allow_http: bool = False
    """Whether the provider may be reached without TLS on another machine."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_tls(self.issuer, allow_http=self.allow_http)
        if self.client_secret_env and not self.client_id:
            raise ValueError("client_secret_env needs a client_id.")
        return self


class ClientSettings(Table):
    """A program that signs in with a key."""

    key_env: VariableName
    """The variable that holds the key, of at least 16 characters."""
    acts_for_users: bool = False
    """Whether the program names a user in `X-Act-As`, and gets what that user may see."""
    user: _Text | None = None
    """The one SAP user whose grants the program gets."""
    filters: tuple[dict[str, _Value | list[_Value]], ...] | None = Field(None, min_length=1)
    """The program's grants, as `filters` in Python. They must cover every scope of `datasets`."""
    datasets: tuple[str, ...] | None = Field(None, min_length=1)
    """The only datasets that the program may ask."""

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        ways = [self.acts_for_users, self.user, self.filters]
        if sum(map(bool, ways)) > 1:
            raise ValueError("set only one of acts_for_users, user and filters.")
        if self.filters and not self.datasets:
            raise ValueError("filters needs datasets, or a dataset added later would be open.")
        if not (any(ways) or self.datasets):
            raise ValueError(
                "say what this client may see: set acts_for_users, user, or datasets and filters."
            )
        return self


class Limits(Table):
    """How large and how many the requests to the server may be."""

    max_body_bytes: int = Field(default=262_144, ge=1024)
    """The size of the largest request."""
    requests_per_minute: int = Field(default=30_000, ge=1)
    """How many requests each user or client may make in a minute."""
    concurrent_per_caller: int = Field(default=16, ge=1)
    """How many requests each user or client may have under way."""
    concurrent_requests: int = Field(default=64, ge=2)
    """How many requests all callers together may have under way."""

    @model_validator(mode="after")
    def _leave_room_for_others(self) -> Self:
        if self.concurrent_per_caller >= self.concurrent_requests:
            raise ValueError(
                f"concurrent_per_caller ({self.concurrent_per_caller}) must be less than "
                "concurrent_requests, or one caller could shut out the rest."
            )
        return self


class ServeSettings(Table):
    """Where `sap-assets serve` is reached, and who may sign in to it."""

    url: HttpUrl | None = None
    """The address at which clients reach the server. By default, the one that it listens on."""
    allow_http: bool = False
    """Whether `url` may start with http://, so that keys and data travel unencrypted."""
    session_lifetime: Duration = Field(default="8h", gt=timedelta(0), validate_default=True)
    """How long a browser stays signed in."""
    oidc: OidcSettings | None = None
    """Sign-in for people, in a browser or with a bearer token."""
    clients: dict[str, ClientSettings] = Field(default_factory=dict)
    """The programs that sign in with a key, by name."""
    limits: Limits = Field(default_factory=Limits)
    """Beyond these, a request is refused at once."""

    @property
    def has_sign_in(self) -> bool:
        return bool(self.oidc or self.clients)

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if self.url:
            require_tls(self.url, allow_http=self.allow_http)
            if (parts := urlsplit(self.url)).path or parts.query:
                raise ValueError("url must end after the host. Give the server a name of its own.")
        return self
