"""Change a field's value before it is stored. A failure never lets the raw value through."""

import hmac
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

from sap_assets.config.plugins import load_plugin
from sap_assets.config.transforms import DateTransform, MapTransform, MaskTransform, Transform
from sap_assets.knowledge.fields import as_text
from sap_assets.sources.base import Scalar

REDACTED = "[redacted]"
_DATE_LENGTH = {"year": 4, "month": 7, "day": 10}


class Unusable(Exception):
    """A row cannot be stored. The message names a field and a cause, never a value."""


def build_transform(
    settings: Transform, hash_key: bytes | None, folder: Path
) -> Callable[[Scalar], Scalar]:
    """Build the function that transforms a field's values. It raises `Unusable` on failure."""
    change = _function_for_kind(settings, hash_key, folder)

    def transform(value: Scalar) -> Scalar:
        if not (text := as_text(value)):
            return None
        try:
            result = change(text)
            if not isinstance(result, str | int | None):
                raise Unusable(f"returned a {type(result).__name__} instead of text")
        except Exception as error:
            # Another exception's message may quote the value.
            cause = str(error) if isinstance(error, Unusable) else f"raised {type(error).__name__}"
            raise Unusable(f"{settings.field}: the {settings.kind} transform {cause}") from None
        return result

    return transform


def _function_for_kind(
    settings: Transform, hash_key: bytes | None, folder: Path
) -> Callable[[str], object]:
    match settings.kind:
        case "mask":
            return partial(_mask, settings)
        case "sha256":
            assert hash_key is not None
            return lambda text: hmac.digest(hash_key, text.encode(), "sha256").hex()
        case "date":
            return partial(_coarsen_date, settings)
        case "map":
            return partial(_map, settings)
        case "custom":
            return load_plugin(settings.function, folder)


def _mask(settings: MaskTransform, text: str) -> str:
    """Replace all but the visible prefix and suffix with stars; a short text is hidden whole."""
    hidden = len(text) - settings.visible_prefix - settings.visible_suffix
    if hidden <= 0:
        return "*" * len(text)
    start = settings.visible_prefix
    return text[:start] + "*" * hidden + text[start + hidden :]


def _coarsen_date(settings: DateTransform, text: str) -> str:
    # ABAP writes a date as eight digits, and a timestamp as those and more.
    day = text[:8] if text[:8].isdigit() else text[:10]
    try:
        return date.fromisoformat(day).isoformat()[: _DATE_LENGTH[settings.precision]]
    except ValueError:
        raise Unusable("met a value that is not a date") from None


def _map(settings: MapTransform, text: str) -> str:
    """Look up a value's replacement. An unlisted value is redacted or refused."""
    if text not in settings.values and settings.unknown == "error":
        raise Unusable('met an unlisted value; add it, or set unknown = "redact"')
    return settings.values.get(text, REDACTED)
