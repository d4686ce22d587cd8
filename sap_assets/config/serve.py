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
    issuer: Annotated[str, AfterValidator(_check_issuer)]
    audience: _Text
    user_claim: _Text
    # Without a client, bearer tokens work and the browser's sign-in does not.
    client_id: _Text | None = None
    client_secret_env: VariableName | None = None
    login_scopes: tuple[_Scope, ...] = ("openid", "profile")
    required_scopes: tuple[_Scope, ...] = ()
    advertised_scopes: tuple[_Scope, ...] | None = None
    ca_file: LocalPath | None = None
    allow_http: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_tls(self.issuer, allow_http=self.allow_http)
        if self.client_secret_env and not self.client_id:
            raise ValueError("client_secret_env needs a client_id.")
        return self


class ClientSettings(Table):
    """A program that signs in with a key."""

    key_env: VariableName
    acts_for_users: bool = False
    user: _Text | None = None
    filters: tuple[dict[str, _Value | list[_Value]], ...] | None = Field(None, min_length=1)
    datasets: tuple[str, ...] | None = Field(None, min_length=1)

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
    max_body_bytes: int = Field(default=262_144, ge=1024)
    # These two count for each user or client.
    requests_per_minute: int = Field(default=30_000, ge=1)
    concurrent_per_caller: int = Field(default=16, ge=1)
    concurrent_requests: int = Field(default=64, ge=2)

    @model_validator(mode="after")
    def _leave_room_for_others(self) -> Self:
        if self.concurrent_per_caller >= self.concurrent_requests:
            raise ValueError(
                f"concurrent_per_caller ({self.concurrent_per_caller}) must be less than "
                "concurrent_requests, or one caller could shut out the rest."
            )
        return self


class ServeSettings(Table):
    url: HttpUrl | None = None
    allow_http: bool = False
    session_lifetime: Duration = Field(default="8h", gt=timedelta(0), validate_default=True)
    oidc: OidcSettings | None = None
    clients: dict[str, ClientSettings] = Field(default_factory=dict)
    limits: Limits = Field(default_factory=Limits)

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
