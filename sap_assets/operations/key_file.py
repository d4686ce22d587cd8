"""The keys for `forget --file`: a CSV with a column for each key field."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from sap_assets.config.csv_files import CsvFile, open_csv
from sap_assets.errors import BadRequest, ConfigError
from sap_assets.operations.forget_requests import Request, raise_problems

_DATASET = "dataset"
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d+E\+\d+")
_KeyChoices = Callable[[str], Sequence[tuple[str, ...]]]


def read_key_file(file: Path, dataset: str | None, key_choices: _KeyChoices) -> list[Request]:
    """One request for each line, or an error that names every bad line.

    Without `dataset`, a column of that name says it. Other columns are ignored.
    """
    choices = key_choices(dataset) if dataset else [(_DATASET,)]
    sheet = _open(file, choices)
    columns = sheet.columns
    key_columns = {_column_name(field) for fields in choices for field in fields}
    requests, problems = [], list[ConfigError]()
    # Sorting a sheet can move keys above its header.
    for line, cells in sheet.rows_above_header():
        if any(cell and name in key_columns for name, cell in zip(columns, cells, strict=False)):
            advice = "Move the header to the top, or delete this line if it holds no key."
            problems.append(BadRequest(f"{sheet.place(line)}: it is above the header. {advice}"))
    for line, cells in sheet.rows():
        try:
            requests.append(_request(columns, cells, dataset, key_choices, sheet.place(line)))
        except ConfigError as error:
            problems.append(BadRequest(f"{sheet.place(line)}: {error}"))
    raise_problems(problems)
    if not requests:
        raise BadRequest(f"{file.name} holds no keys. Put one on each line below the header.")
    return requests


def _open(file: Path, choices: Sequence[tuple[str, ...]]) -> CsvFile:
    """Open the file at the first line that names all the fields of one choice."""
    wanted = [set(map(_column_name, fields)) for fields in choices]
    if sheet := open_csv(file, _column_name, lambda names: any(w <= names for w in wanted)):
        return sheet
    hint = ", or name the dataset before --file" * (choices[0] == (_DATASET,))
    raise BadRequest(f"{file.name} needs a header row that names {', '.join(choices[0])}{hint}.")


def _column_name(cell: str) -> str:
    return "".join(cell.strip().strip('"').casefold().replace("_", " ").split())


def _request(
    columns: list[str], cells: list[str], named: str | None, key_choices: _KeyChoices, where: str
) -> Request:
    """Turn one CSV row into the request to forget its record."""
    if any(cells[len(columns) :]):
        raise BadRequest("it has more cells than the header. Give each key a line of its own.")
    row = dict(zip(columns, cells, strict=False))
    dataset = row.get(_DATASET) or named or ""
    if named and dataset != named:
        raise BadRequest(f"it is for '{dataset}', but the command names {named}.")
    choices = key_choices(dataset)
    fields = next((c for c in choices if set(map(_column_name, c)) <= set(columns)), choices[0])
    key = {field: row.get(_column_name(field), "") for field in fields}
    for field, value in key.items():
        if columns.count(_column_name(field)) != 1:
            raise BadRequest(f"the header must have exactly one column named {field}.")
        if _ROUNDED_BY_A_SPREADSHEET.fullmatch(value):
            raise BadRequest(f"a spreadsheet rounded {field}. Format the column as text.")
    # SAP may leave a part of a key blank, but a line that ends early has lost one.
    if not any(key.values()) or any(_column_name(field) not in row for field in fields):
        raise BadRequest(f"it has no {', '.join(f for f, value in key.items() if not value)}.")
    return Request(dataset, key, where)
