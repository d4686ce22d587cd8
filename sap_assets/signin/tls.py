"""Whom we trust in a TLS handshake, and the client certificate that we present in it."""

import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx

from sap_assets.config.sign_in import CertificateSettings, SignInSettings
from sap_assets.errors import ConfigError
from sap_assets.signin.method import Method, encoded, secret_in

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """A context that trusts the public authorities, and those in the file."""
    context = httpx.create_ssl_context()
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError:
        raise _unreadable(ca_file) from None
    return context


def certificates_in(ca_file: Path) -> str:
    """The file's certificates in PEM form, without any comments or keys around them."""
    try:
        certificates = _CERTIFICATE.findall(ca_file.read_text("ascii", errors="ignore"))
    except FileNotFoundError:
        raise ConfigError(f"ca_file {ca_file} does not exist. Correct the path.") from None
    except OSError:
        raise _unreadable(ca_file) from None
    if not certificates:
        raise _unreadable(ca_file)
    return "\n".join([*certificates, ""])


def _unreadable(ca_file: Path | None) -> ConfigError:
    return ConfigError(f"ca_file {ca_file} cannot be read. It must hold certificates in PEM form.")


def tls_cause(error: BaseException | None) -> ssl.SSLError | None:
    """The TLS failure that an HTTP client's exception wraps, if any."""
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error


class ClientCertificate(Method):
    settings = CertificateSettings

    def __init__(self, file: Path, key_file: Path | None, password: str) -> None:
        super().__init__()
        self._file, self._key_file, self._password = file, key_file, password

    @classmethod
    def configured(cls, settings: SignInSettings, secrets: Mapping[str, str]) -> Self:
        assert settings.client_certificate_file is not None
        password = secret_in(settings.client_key_password_env, "the key's password", secrets)
        return cls(settings.client_certificate_file, settings.client_key_file, password)

    def identity(self) -> list[str]:
        """The certificate's issuer and names, and its public key if it is self-signed."""
        from cryptography import x509
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

        try:
            certificate = x509.load_pem_x509_certificate(self._file.read_bytes())
        except (OSError, ValueError):
            raise self._unreadable() from None
        identity = [certificate.issuer.rfc4514_string(), certificate.subject.rfc4514_string()]
        with suppress(x509.ExtensionNotFound):
            others = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
            identity.append(others.value.public_bytes().hex())
        if certificate.issuer == certificate.subject:
            key = certificate.public_key()
            identity.append(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo).hex())
        return identity

    def load_certificate(self, context: ssl.SSLContext) -> None:
        try:
            # Without a password, even an empty one, OpenSSL would ask on the terminal.
            context.load_cert_chain(self._file, self._key_file, encoded(self._password))
        except (OSError, ValueError):
            raise self._unreadable() from None

    def _unreadable(self) -> ConfigError:
        return ConfigError(
            f"The client certificate {self._file} or its key cannot be read. "
            "Both must be PEM; an encrypted key needs client_key_password_env."
        )
