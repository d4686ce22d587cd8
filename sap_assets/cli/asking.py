"""The verbs `list`, `count` and `get`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from sap_assets.cli.conditions import (
    AllScopes,
    AsUser,
    Conditions,
    FilterPairs,
    access_arguments,
    parse_conditions,
)
from sap_assets.cli.options import DatasetName, JsonFlag, typed_key
from sap_assets.cli.output import (
    Figure,
    note_left_out,
    one_line,
    print_json,
    print_table,
    say,
    warn,
)
from sap_assets.cli.spreadsheet import print_csv
from sap_assets.config.recipes import RESERVED_METADATA
from sap_assets.errors import BadRequest

if TYPE_CHECKING:
    from sap_assets.index.results import Page, RecordDetails, Related
    from sap_assets.index.tabular import Table

CsvFlag = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe in a spreadsheet.")]


def list_records(
    context: typer.Context,
    dataset: DatasetName,
    conditions: Conditions = None,
    order_by: Annotated[
        str | None,
        typer.Option(
            metavar="KEY", help="Sort by this metadata key. Write --order-by=-KEY for descending."
        ),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The number of records, up to 1,000. By default 20, or all with --csv.",
        ),
    ] = None,
    after: Annotated[
        str | None,
        typer.Option(
            metavar="CURSOR", help="Get the next page, with the cursor that the last one printed."
        ),
    ] = None,
    user: AsUser = None,
    filters: FilterPairs = None,
    all_scopes: AllScopes = False,
    as_json: JsonFlag = False,
    as_csv: CsvFlag = False,
) -> None:
    """List the records that meet conditions.

    Unlike a search, it covers every record that may be seen, and gives their total.
    """
    from sap_assets.index.search import PAGE_SIZE, Searcher

    _require_one_format(as_json, as_csv)
    where, access = parse_conditions(conditions), access_arguments(user, filters, all_scopes)
    with Searcher(context.obj) as searcher:
        asked = {"where": where, "order_by": order_by, "after": after, **access}
        if as_csv and limit is None:
            with closing(searcher.list_all(dataset, **asked)) as pages:
                return _print_all_pages(pages)
        page = searcher.list(dataset, limit=PAGE_SIZE if limit is None else limit, **asked)
    note_left_out(page.skipped)
    if as_json:
        return print_json(page.to_json())
    table = page.to_table()
    if as_csv:
        print_csv(table.columns, table.rows)
    elif page.records:
        _print_records(table)
    return (warn if as_csv else say)(_extent(page))


def count(
    context: typer.Context,
    dataset: DatasetName,
    conditions: Conditions = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY",
            help="Group by this metadata key. A date also takes KEY:day, KEY:month and KEY:year. "
            "Repeatable.",
        ),
    ] = None,
    summed: Annotated[
        list[str] | None,
        typer.Option(
            "--sum",
            metavar="KEY",
            help="Add up this metadata key, for each currency or unit. Not repeatable.",
        ),
    ] = None,
    user: AsUser = None,
    filters: FilterPairs = None,
    all_scopes: AllScopes = False,
    as_json: JsonFlag = False,
    as_csv: CsvFlag = False,
) -> None:
    """Count records, and add up their amounts."""
    from sap_assets.index.search import Searcher

    _require_one_format(as_json, as_csv)
    # Taken as a list, or the last of several would silently win.
    if summed and len(summed) > 1:
        raise BadRequest("--sum takes one key. Run `count` once for each.")
    where, access = parse_conditions(conditions), access_arguments(user, filters, all_scopes)
    with Searcher(context.obj) as searcher:
        key = summed[0] if summed else None
        counts = searcher.count(dataset, where=where, by=by or (), sum=key, **access)
    note_left_out(counts.skipped)
    table = counts.to_table()
    if as_json:
        print_json(counts.to_json())
    elif as_csv:
        print_csv(table.columns, table.rows)
    else:
        if counts.groups:
            _print_groups(table, len(counts.groups[0].by))
        say(f"{_records(counts.total)}.")


def get(
    context: typer.Context,
    dataset: DatasetName,
    key: Annotated[
        list[str],
        typer.Argument(
            metavar="KEY=VALUE",
            help="The record's key, as citations show it. Leading zeros are optional.",
        ),
    ],
    limit: Annotated[
        int,
        typer.Option(
            metavar="N", help="The most related records to show of each kind, up to 1,000."
        ),
    ] = 20,
    user: AsUser = None,
    filters: FilterPairs = None,
    all_scopes: AllScopes = False,
    as_json: JsonFlag = False,
    as_csv: CsvFlag = False,
) -> None:
    """Show one whole record, and those related to it.

    Exits 1 if the record is missing or hidden, without saying which.
    """
    from sap_assets.index.search import Searcher

    _require_one_format(as_json, as_csv)
    access = access_arguments(user, filters, all_scopes)
    with Searcher(context.obj) as searcher:
        details = searcher.get(dataset, typed_key(key), limit=limit, **access)
    if as_json:
        print_json(details.to_json())
    elif as_csv:
        table = details.to_table()
        print_csv(table.columns, table.rows)
        for related in details.related:
            if related.total > len(related.records):
                warn(f"Note: {_heading(related)}.")
    else:
        _print_details(details)
    note_left_out(details.errors)


def _require_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise BadRequest("--json and --csv exclude each other. Choose one.")


def _print_all_pages(pages: "Iterator[Page]") -> None:
    """Print every page as one CSV, without holding them all."""
    first = next(pages)
    note_left_out(first.skipped)
    rows = (row for page in chain([first], pages) for row in page.to_table().rows)
    print_csv(first.to_table().columns, rows)


def _print_details(details: "RecordDetails") -> None:
    record = details.record
    say(one_line(record.title))
    for line in record.text.splitlines():
        say(f"    {line}")
    shown = {key: value for key, value in record.metadata.items() if key not in RESERVED_METADATA}
    if shown:
        pairs = (f"{k}={v if isinstance(v, str) else ' | '.join(v)}" for k, v in shown.items())
        say(one_line(f"Metadata: {', '.join(pairs)}"))
    say(one_line(f"Source: {record.citation}"))
    if record.url:
        say(f"Link: {record.url}")
    for related in details.related:
        say(f"\n{_heading(related)}:")
        _print_records(related.to_table())


def _heading(related: "Related") -> str:
    shown = len(related.records)
    part = f"{shown:,} of " if shown < related.total else ""
    link = "referring to it by" if related.direction == "incoming" else "named by its"
    return f"{part}{_records(related.total)} in {related.dataset}, {link} {related.key}"


def _extent(page: "Page") -> str:
    shown = len(page.records)
    part = f"{shown:,} of " if shown < page.total else ""
    more = f" For more, add --after={page.next}" if page.next else ""
    return f"{part}{_records(page.total)}.{more}"


def _records(number: int) -> str:
    return "1 record" if number == 1 else f"{number:,} records"


def _print_records(table: "Table") -> None:
    """Print records without their text and URL, and without a title that only repeats cells."""
    table = table.without_last(2)
    title = table.columns.index("title")
    rests = [[*row[:title], *row[title + 1 :]] for row in table.rows]
    titles = (set(str(row[title]).split()) for row in table.rows)
    if all(
        t <= set(" ".join(map(str, rest)).split()) for t, rest in zip(titles, rests, strict=True)
    ):
        _print_readable([*table.columns[:title], *table.columns[title + 1 :]], rests)
    else:
        _print_readable(table.columns, table.rows)


def _print_groups(table: "Table", keys: int) -> None:
    """Print groups, whose count follows their `keys` values."""
    rows = [[*row[:keys], Figure(f"{row[keys]:,}"), *row[keys + 1 :]] for row in table.rows]
    _print_readable(table.columns, rows, blank="(none)")


def _print_readable(
    columns: Sequence[str], rows: Sequence[Sequence[object]], blank: str = ""
) -> None:
    """Print a table whose numbers have thousands separators and line up at the point."""
    cells = [_readable(column, blank) for column in zip(*rows, strict=True)]
    print_table(columns, zip(*cells, strict=True))


def _readable(column: Sequence[object], blank: str) -> list[object]:
    fractions = (
        format(cell, "f").partition(".")[2] for cell in column if isinstance(cell, Decimal)
    )
    places = max(map(len, fractions), default=0)
    # SAP's trailing zeros are not stored, and an amount reads oddly with one decimal.
    places = 2 if places == 1 else places

    def text(cell: object) -> object:
        if isinstance(cell, list):
            return ", ".join(map(str, cell))
        return Figure(f"{cell:,.{places}f}") if isinstance(cell, Decimal) else cell

    return [blank if cell is None else text(cell) for cell in column]
