"""The settings of each sign-in method. In the TOML they are keys of the system's own table."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from sap_assets.config.base import LocalPath, Table, VariableName
from sap_assets.config.urls import HttpUrl

ClientAuthentication = Literal["body", "header", "unencoded_header"]


class MethodSettings(Table):
    # The settings without which the method cannot sign in. Setting them all chooses it.
    required: ClassVar[tuple[str, ...]]


class BasicSettings(MethodSettings):
    required: ClassVar[tuple[str, ...]] = ("username_env", "password_env")

    username_env: VariableName | None = None
    """Basic: the variable with the user's name."""
    password_env: VariableName | None = None
    """Basic: the variable with the password."""


class BearerSettings(MethodSettings):
    required: ClassVar[tuple[str, ...]] = ("token_env",)

    token_env: VariableName | None = None
    """Bearer token: the variable with a token that you obtain and renew."""


class OAuthSettings(MethodSettings):
    token_url: HttpUrl | None = None
    """OAuth: the address at which tokens are issued."""
    client_id_env: VariableName | None = None
    """OAuth: the variable with the client ID. In SuccessFactors it is called the API key."""
    oauth_scope: str | None = None
    """OAuth: the scope to ask for, if the token server needs one."""


class ClientCredentialsSettings(OAuthSettings):
    required: ClassVar[tuple[str, ...]] = ("token_url", "client_id_env", "client_secret_env")

    client_secret_env: VariableName | None = None
    """OAuth client credentials: the variable with the client secret."""
    client_secret_in: ClientAuthentication | None = None
    """OAuth client credentials: how the secret is sent. By default it goes in the header, but one
    with `+` or `%` is tried in each way in turn.
    """


class SamlBearerSettings(OAuthSettings):
    required: ClassVar[tuple[str, ...]] = (
        "token_url",
        "client_id_env",
        "company_id",
        "saml_user_env",
        "saml_key_file",
    )

    company_id: Annotated[str, Field(min_length=1)] | None = None
    """OAuth SAML bearer: the SuccessFactors company ID."""
    saml_user_env: VariableName | None = None
    """OAuth SAML bearer: the variable with the user's ID."""
    saml_key_file: LocalPath | None = None
    """OAuth SAML bearer: the PEM file with the private key that signs the assertion."""
    saml_key_password_env: VariableName | None = None
    """OAuth SAML bearer: the variable with that key's password, if it is encrypted."""


class CertificateSettings(MethodSettings):
    required: ClassVar[tuple[str, ...]] = ("client_certificate_file",)

    client_certificate_file: LocalPath | None = None
    """Client certificate: its PEM file, which may hold the key too."""
    client_key_file: LocalPath | None = None
    """Client certificate: the PEM file with its key, if that is a file of its own."""
    client_key_password_env: VariableName | None = None
    """Client certificate: the variable with the key's password, if it is encrypted."""


class ApiKeySettings(MethodSettings):
    required: ClassVar[tuple[str, ...]] = ("api_key_env",)

    api_key_env: VariableName | None = None
    """API key: the variable with the key."""
    api_key_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "APIKey"
    """API key: the HTTP header in which it is sent."""


# Each of these fills the Authorization header, so a system has at most one.
_EXCLUSIVE = (BasicSettings, BearerSettings, ClientCredentialsSettings, SamlBearerSettings)


class SignInSettings(
    ApiKeySettings,
    CertificateSettings,
    SamlBearerSettings,
    ClientCredentialsSettings,
    BearerSettings,
    BasicSettings,
):
    """The settings of all methods together, as an OData system has them."""

    def uses(self, method: type[MethodSettings]) -> bool:
        """Whether every setting that the method requires is given."""
        return all(getattr(self, key) is not None for key in method.required)

    def check_methods(self) -> None:
        """Raise ValueError if a method's settings are incomplete, or two methods conflict."""
        if self.client_key_file and not self.client_certificate_file:
            raise ValueError("client_key_file needs client_certificate_file.")
        given = {k for method in _EXCLUSIVE for k in method.required if getattr(self, k)}
        candidates = [method for method in _EXCLUSIVE if given <= set(method.required)]
        if not candidates:
            raise ValueError(
                f"set only one way to sign in; {', '.join(sorted(given))} belong to several."
            )
        if given and not any(map(self.uses, candidates)):
            groups = "; or ".join(", ".join(method.required) for method in candidates)
            raise ValueError(f"{groups} must be set together.")
