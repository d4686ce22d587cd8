"""The `transforms` entries of a recipe: how a value is changed before it is stored."""

from typing import Annotated, Literal

from pydantic import Field

from sap_assets.config.base import Source, Table


class MaskTransform(Table):
    """Replaces characters with stars, as in `M*****`. The length still shows."""

    field: Source
    """The field to mask."""
    kind: Literal["mask"]
    visible_prefix: int = Field(default=0, ge=0)
    """How many characters stay visible at the start."""
    visible_suffix: int = Field(default=0, ge=0)
    """How many stay visible at the end. A value too short to hide anything is masked whole."""


class HashTransform(Table):
    """Replaces a value with its HMAC-SHA-256, under the secret in `hash_key_env`."""

    field: Source
    """The field to hash."""
    kind: Literal["sha256"]


class DateTransform(Table):
    """Cuts a date or timestamp down to its day, month or year."""

    field: Source
    """The field with the date."""
    kind: Literal["date"]
    precision: Literal["day", "month", "year"] = "day"
    """The smallest part that is kept."""


class MapTransform(Table):
    """Replaces each value with the text that you list for it."""

    field: Source
    """The field whose values are replaced."""
    kind: Literal["map"]
    values: dict[str, str]
    """Each value with its replacement, such as `{ 1 = "Person", 2 = "Organisation" }`."""
    unknown: Literal["error", "redact"] = "error"
    """What an unlisted value does: `"error"` sets the row aside, and `"redact"` gives
    `[redacted]`.
    """


class CustomTransform(Table):
    """Replaces a value with what your own Python function returns."""

    field: Source
    """The field whose values the function gets."""
    kind: Literal["custom"]
    function: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    """The function, as `"package.module:name"`. Its module may lie beside the TOML file. It takes
    the value as text, and returns text, a whole number or `None`.
    """
    version: str | int
    """Change this whenever the function changes, so that the next sync replaces the old values."""


Transform = Annotated[
    MaskTransform | HashTransform | DateTransform | MapTransform | CustomTransform,
    Field(discriminator="kind"),
]


def lossy_setting(transform: Transform) -> str | None:
    """Name the setting by which a transform can give two values one result, or return None.

    Values that a map joins explicitly do not count.
    """
    if transform.kind == "map":
        return 'unknown = "redact"' if transform.unknown == "redact" else None
    return None if transform.kind == "sha256" else f"a {transform.kind} transform"
