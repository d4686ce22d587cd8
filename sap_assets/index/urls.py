"""The addresses of a record: in SAP, and on our own record page."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from sap_assets.config.recipes import LINK_FIELD, Recipe
from sap_assets.index.hits import Citation
from sap_assets.knowledge.fields import as_text


def record_url(recipe: Recipe, key: Mapping[str, object]) -> str | None:
    """The recipe's link with the key filled in, or None if there is no link or it does not fit.

    The link may have been edited since the last sync checked it against the key.
    """
    if not recipe.link or recipe.transforms_any(key) or not {*recipe.link_fields} <= {*key}:
        return None
    return LINK_FIELD.sub(lambda field: quote(exact_text(key[field[1]]), safe=""), recipe.link)


def exact_text(value: object) -> str:
    """A key's value with its spaces, since " 7" and "7" are two records in SAP."""
    return value if isinstance(value, str) else as_text(value)


def record_path(citation: Citation) -> str:
    """The path of the record's page on our server, such as /records/orders?SalesOrder=4711."""
    key = {field: exact_text(value) for field, value in citation.key.items()}
    return f"/records/{quote(citation.dataset, safe='')}?{urlencode(key, quote_via=quote)}"
