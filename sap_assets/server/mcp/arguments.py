"""What each tool takes. A model reads these descriptions."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

_Dataset = Annotated[str, Field(description="A dataset's name, from `datasets`.")]
_Where = Annotated[
    dict[str, Any],
    Field(
        default_factory=dict,
        description="Conditions on metadata keys, all of which must hold. `datasets` has the keys. "
        'A value: {"status": "A"}. Any of several: {"status": ["A", "B"]}. No value: '
        '{"status": null}. Operators: "not" takes the same; "prefix" is for text; "gt", "gte", '
        '"lt" and "lte" are for numbers and dates, as in {"amount": {"gte": 1000, "lt": 5000}}. '
        'A date is a year, month or day: {"date": "2026-03"} is all of March. Write numbers '
        "without thousands separators. Text must match the stored value whole, in its case.",
    ),
]


class Arguments(BaseModel):
    # An unknown argument, such as a user's name, must not seem to have been applied.
    model_config = ConfigDict(extra="forbid")


class SearchArguments(Arguments):
    query: str = Field(
        description="A few words, a name or a record's number, in any language. Put conditions "
        "on dates, amounts and codes in `where`, not here."
    )
    dataset: str | None = Field(None, description="Search only this dataset. By default, all.")
    where: _Where
    limit: int = Field(5, ge=1, le=20, description="The most results to give.")


class FetchArguments(Arguments):
    id: str = Field(
        description="An `id` from another tool's answer. It has the form DATASET?FIELD=VALUE, "
        "with & between the fields of a longer key."
    )
    offset: int = Field(0, ge=0, description="To read on in a long text: its `next_offset`.")


class ListArguments(Arguments):
    dataset: _Dataset
    where: _Where
    order_by: str | None = Field(
        None, description='A metadata key, after "-" for the largest or latest first: "-date".'
    )
    limit: int = Field(20, ge=1, le=50, description="The most records to give.")
    after: str | None = Field(
        None, description="The last answer's `next`. Keep `where` and `order_by` the same."
    )


class CountArguments(Arguments):
    dataset: _Dataset
    where: _Where
    by: list[str] = Field(
        default_factory=list,
        description='Metadata keys to group by. A date takes a period: "date:year", "date:month" '
        'or "date:day".',
    )
    sum: str | None = Field(
        None, description="A number's key to add up. Each currency or unit gets its own group."
    )
    order_by: Literal["-sum", "sum"] | None = Field(
        None,
        description='"-sum" puts the largest sums first; name one currency in `where` to compare '
        "them. By default periods are in order of time, and other groups by their count.",
    )
    limit: int = Field(50, ge=1, le=200, description="The most groups to give.")


class DatasetsArguments(Arguments):
    dataset: str | None = Field(
        None, description="Describe only this dataset, with the common values of its keys."
    )
