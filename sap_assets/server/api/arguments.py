"""What the API's calls take. The Searcher checks the values, and words their mistakes."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from sap_assets.index.listing import MAX_LIMIT
from sap_assets.index.ranking import Method
from sap_assets.index.search import MAX_QUERY_CHARACTERS, PAGE_SIZE
from sap_assets.index.where import OPERATORS

_VALUE = {"type": ["string", "number", "boolean", "null"]}
_VALUES = {"anyOf": [_VALUE, {"type": "array", "items": _VALUE, "minItems": 1}]}
_OPERATORS = {
    "type": "object",
    "properties": {name: _VALUES if name in ("eq", "not") else _VALUE for name in OPERATORS},
    "additionalProperties": False,
}

_Dataset = Annotated[str, Field(description="The dataset's name, as /api/datasets lists it.")]
_Limit = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
_Where = Annotated[
    dict[str, Annotated[Any, WithJsonSchema({"anyOf": [_VALUES, _OPERATORS]})]] | None,
    Field(
        description="Metadata keys, each with a value, a list of values, or the operators eq, "
        "not, gt, gte, lt, lte and prefix. A record must meet all. null stands for no value."
    ),
]


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


def _example(**arguments: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [arguments]})


class SearchArguments(_Arguments):
    model_config = _example(query="lightweight notebook", dataset="products", limit=3)

    query: str = Field(min_length=1, max_length=MAX_QUERY_CHARACTERS)
    """A question, some words or a record's key."""
    dataset: str | list[str] | None = None
    """The dataset or datasets to search. By default, all that the caller can ask."""
    where: _Where = None
    limit: _Limit = 5
    """The most hits to give."""
    method: Method = "hybrid"
    """How to rank. `dense` (meaning) and `bm25` (words) are there for comparison."""


class ListArguments(_Arguments):
    model_config = _example(dataset="orders", where={"amount": {"gt": 10000}}, order_by="-amount")

    dataset: _Dataset
    where: _Where = None
    order_by: str | None = None
    """A metadata key, after `-` for descending order."""
    limit: _Limit = PAGE_SIZE
    """The most records in a page."""
    after: str | None = None
    """The `next` of the page before."""


class CountArguments(_Arguments):
    model_config = _example(dataset="orders", by=["date:month"], sum="amount")

    dataset: _Dataset
    where: _Where = None
    by: str | list[str] = Field(default_factory=list)
    """The metadata keys to group by. For a date, `KEY:month` or `KEY:year`."""
    sum: str | None = None
    """A number to add up. It is always grouped by its currency or unit too."""


class GetArguments(_Arguments):
    model_config = _example(dataset="products", key={"ProductID": "HT-1000"})

    dataset: _Dataset
    key: dict[str, Annotated[Any, WithJsonSchema(_VALUE)]] | str | int
    """The record's key, as in a citation. A key of one field may be given as its value alone."""
    limit: _Limit = PAGE_SIZE
    """The most related records for each reference."""
