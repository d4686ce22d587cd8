"""Which paths need which sign-in. Whatever is not listed as public needs one."""

SIGN_IN = "/auth/sign-in"
CALLBACK = "/auth/callback"
SIGN_OUT = "/auth/sign-out"
SIGNED_OUT = "/auth/signed-out"
PICK_USER = "/auth/user"
HEALTH = "/healthz"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"

_PUBLIC = {SIGN_IN, CALLBACK, SIGNED_OUT, RESOURCE_METADATA, f"{RESOURCE_METADATA}/mcp"}
_FOR_PROGRAMS = ("/api", "/mcp", "/openapi.json", HEALTH, "/.well-known")


def is_under(path: str, *roots: str) -> bool:
    return any(path == root or path.startswith(f"{root}/") for root in roots)


def is_always_served(path: str) -> bool:
    """Whether it needs no sign-in, and answers under load and with a broken configuration too."""
    return path == HEALTH or is_under(path, "/static")


def is_public(path: str) -> bool:
    return path in _PUBLIC or is_always_served(path)


def is_page(path: str) -> bool:
    return not is_under(path, *_FOR_PROGRAMS)


def is_for_browsers_only(path: str) -> bool:
    return is_under(path, "/approvals", "/auth")
