"""Verify the identity provider's tokens, and read the SAP user from them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jwt

from sap_assets.access.grants import user_key
from sap_assets.config.serve import OidcSettings
from sap_assets.server.auth.provider import Provider
from sap_assets.server.problems import Problem

Claims = Mapping[str, Any]

# With a symmetric algorithm, whoever can verify a token could also make one.
_ALGORITHMS = (
    "EdDSA",
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
)
_CLOCK_SKEW_SECONDS = 10
_REASONS: Mapping[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAudienceError: "is meant for another audience",
    jwt.InvalidIssuerError: "comes from another issuer",
    jwt.MissingRequiredClaimError: "lacks its issuer, audience or expiry",
}


def invalid_token(reason: str) -> Problem:
    return Problem(401, "invalid_token", f"The token {reason}. Sign in again, or check the key.")


async def user_of_access_token(provider: Provider, token: str) -> str:
    """The SAP user that a bearer token stands for. Raises a `Problem` if it is refused."""
    settings = provider.settings
    claims = await verify(provider, token, settings.audience)
    if not _is_access_token(jwt.get_unverified_header(token), claims, settings):
        message = (
            "The token is an ID token, or cannot be told from one. Send an access token that has "
            "the type at+jwt, or a scope other than openid."
        )
        raise Problem(401, "invalid_token", message)
    if missing := [scope for scope in settings.required_scopes if scope not in _scopes(claims)]:
        message = f"The token lacks the scope {' '.join(missing)}. Ask for it when you sign in."
        raise Problem(403, "insufficient_scope", message)
    return user_in(claims, settings.user_claim)


async def verify(provider: Provider, token: str, audience: str) -> Claims:
    """The claims of a token that the provider signed for this audience, and that is valid now."""
    try:
        header = jwt.get_unverified_header(token)
        if (algorithm := header.get("alg")) not in _ALGORITHMS:
            raise invalid_token("is not signed with an asymmetric algorithm, such as RS256")
        for key in await provider.keys(header.get("kid")):
            if key.get("alg", algorithm) != algorithm:
                continue
            with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError):
                return jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    [algorithm],
                    options={"require": ["exp", "iss", "aud"]},
                    audience=audience,
                    issuer=provider.settings.issuer,
                    leeway=_CLOCK_SKEW_SECONDS,
                )
    except jwt.PyJWTError as error:
        raise invalid_token(_REASONS.get(type(error), "is neither a known key nor a JWT")) from None
    raise invalid_token("is not signed by the identity provider")


def user_in(claims: Claims, claim: str) -> str:
    """The claim as SAP spells a user. Only ASCII case may differ, or two people could merge."""
    name = claims.get(claim)
    if isinstance(name, str) and name and name.isprintable():
        capitals = "".join(letter.upper() if letter.isascii() else letter for letter in name)
        if capitals == user_key(name):
            return capitals
    raise Problem(
        403,
        "no_user",
        f"The identity provider gave no SAP user name in the claim '{claim}'. Ask its "
        "administrator to put the name there, as SAP spells it.",
    )


def _is_access_token(header: Claims, claims: Claims, settings: OidcSettings) -> bool:
    """Tell an access token from an ID token, which may have the same issuer and audience."""
    if str(header.get("typ")).lower() in ("at+jwt", "application/at+jwt"):
        return True
    kind = str(claims.get("typ") or claims.get("token_use")).lower()
    if kind in ("id", "refresh", "offline") or claims.keys() & {"at_hash", "c_hash"}:
        return False
    # Cloud Foundry's UAA, on which XSUAA is built, gives its ID tokens the scope openid.
    if any(scope != "openid" for scope in _scopes(claims)) or kind in ("bearer", "access"):
        return True
    # An ID token's audience is a client. Where ours is not known, a URI is taken for an API's.
    audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    client = settings.client_id
    is_for_client = client in audiences if client else ":" not in settings.audience
    return not is_for_client and "nonce" not in claims


def _scopes(claims: Claims) -> list[object]:
    """Entra ID names them `scp`, and XSUAA gives a list."""
    scopes = claims.get("scope") or claims.get("scp") or []
    return scopes if isinstance(scopes, list) else [*str(scopes).split()]
