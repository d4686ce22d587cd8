"""Evaluation cases: queries with the records that answer them, from a TOML or CSV file."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from sap_assets.access.scopes import parse_filters
from sap_assets.config.base import Table
from sap_assets.config.csv_files import open_csv
from sap_assets.config.loading import explain, read_toml
from sap_assets.errors import ConfigError, suggest

T = TypeVar("T", bound=Table)

# A key as a person would type it, or by its fields.
Key = str | dict[str, Any]

_COLUMNS = (
    "query",
    "expected",
    "forbidden",
    "dataset",
    "user",
    "filters",
    "all_scopes",
    "allow_absent",
)
_REQUIRED_COLUMNS = {"query", "expected"}
_CHECKED_COLUMNS = {"expected", "forbidden", "filters"}
_LIST_MARK = re.compile(r"[|\n]")
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d+E\+\d+")


def _keys(value: Any) -> Any:
    """One key or several, as a list."""
    keys = value if isinstance(value, list | tuple) else [value]
    return [key if isinstance(key, dict) else str(key) for key in keys]


class Case(Table):
    """A test query, with the records that it should find and those that it must not."""

    query: Annotated[str, Field(min_length=1)]
    """What to search for."""
    expected: Annotated[tuple[Key, ...], BeforeValidator(_keys)] = ()
    """Keys, any of which answers the query. Without any, the case only looks for leaks."""
    forbidden: Annotated[tuple[Key, ...], BeforeValidator(_keys)] = ()
    """Keys that this case must never see."""
    allow_absent: bool = False
    """Lets a forbidden key name a record that the index lacks, such as an excluded one."""
    dataset: str | None = None
    """The dataset to search. By default, all."""
    user: str | None = None
    """The user to search as."""
    filters: dict[str, Any] | list[dict[str, Any]] | None = None
    """As in `Searcher.search`."""
    all_scopes: bool = False
    """As in `Searcher.search`."""


class _CaseFile(Table):
    cases: tuple[Case, ...] = ()


def load_cases(path: str | os.PathLike[str]) -> list[Case]:
    """Read the cases of a TOML or CSV file, and refuse a file that has none."""
    file = Path(path)
    if file.suffix.lower() == ".toml":
        cases = list(_validated(_CaseFile, read_toml(file), file.name).cases)
    elif file.suffix.lower() in (".csv", ".tsv", ".txt"):
        cases = list(_csv_cases(file))
    else:
        raise ConfigError(f"{file.name}: save the cases as a .toml or .csv file.")
    if not cases:
        raise ConfigError(f"{file.name} holds no cases. Add a query and its expected key.")
    return cases


def _csv_cases(file: Path) -> Iterator[Case]:
    sheet = open_csv(file, _column_name, _REQUIRED_COLUMNS.issubset)
    if sheet is None:
        raise ConfigError(f"{file.name} needs a header row with the columns query and expected.")
    _check_columns(file, sheet.columns)
    for number, cells in sheet.rows():
        yield _csv_case(sheet.columns, cells, sheet.place(number))


def _column_name(cell: str) -> str:
    return "_".join(cell.strip().strip('"').casefold().split())


def _check_columns(file: Path, columns: list[str]) -> None:
    """Refuse a repeated or misspelt column, which would skip a check. Others are ignored."""
    for column in columns:
        if column not in _COLUMNS and get_close_matches(column, _COLUMNS, cutoff=0.75):
            raise ConfigError(
                f"{file.name}: unknown column '{column}'. {suggest(column, _COLUMNS)}"
            )
        if column in _COLUMNS and columns.count(column) > 1:
            raise ConfigError(f"{file.name} has two columns named '{column}'. Keep one.")


def _csv_case(columns: list[str], cells: list[str], where: str) -> Case:
    """Build the case of one row. `where` names the file and line for errors."""
    if any(cells[len(columns) :]):
        raise ConfigError(f"{where} has more cells than the header. Put the query in quotes.")
    row: dict[str, Any] = {
        c: cell for c, cell in zip(columns, cells, strict=False) if c in _COLUMNS and cell
    }
    if not row.keys() & _CHECKED_COLUMNS:
        raise ConfigError(f"{where} has nothing to check. Give it an expected key, or remove it.")
    for column in row.keys() & _CHECKED_COLUMNS:
        row[column] = [part.strip() for part in _LIST_MARK.split(row[column]) if part.strip()]
        if any(map(_ROUNDED_BY_A_SPREADSHEET.fullmatch, row[column])):
            raise ConfigError(f"{where}: a spreadsheet rounded the key. Format the column as text.")
    if "filters" in row:
        try:
            row["filters"] = parse_filters(row["filters"])
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}") from None
    return _validated(Case, row, where)


def _validated(model: type[T], content: dict[str, Any], where: str) -> T:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise ConfigError(explain(error, where)) from None
