"""The verbs `search`, `prompt` and `evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sap_assets.cli.conditions import (
    AllScopes,
    AsUser,
    Conditions,
    FilterPairs,
    access_arguments,
    parse_conditions,
)
from sap_assets.cli.options import JsonFlag, project_of
from sap_assets.cli.output import note_left_out, one_line, print_json, print_table, say, warn
from sap_assets.cli.startup import mostly_imports
from sap_assets.errors import SapAssetsError

if TYPE_CHECKING:
    from sap_assets.index.evaluation import Report
    from sap_assets.index.hits import Hit
    from sap_assets.index.results import Hits

_EXCERPT_CHARACTERS = 300

Datasets = Annotated[
    list[str] | None,
    typer.Option(
        "--dataset", metavar="NAME", help="Search only this dataset. Repeatable. By default, all."
    ),
]
Limit = Annotated[int, typer.Option(metavar="N", help="The number of hits, up to 1,000.")]


def search(
    context: typer.Context,
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="Words, a part number or a business key.")
    ],
    datasets: Datasets = None,
    conditions: Conditions = None,
    user: AsUser = None,
    filters: FilterPairs = None,
    all_scopes: AllScopes = False,
    limit: Limit = 5,
    as_json: JsonFlag = False,
) -> None:
    """Find the records that best match a query.

    Each hit names the SAP record that it came from.
    """
    access = access_arguments(user, filters, all_scopes)
    hits = _search_index(context, "search", query, datasets, conditions, access, limit)
    if as_json:
        print_json(hits.to_json())
    elif hits:
        say("\n\n".join(_format_hit(number, hit) for number, hit in enumerate(hits, 1)))
    elif user:
        say("No hits. `sap-assets access show USER` says what a user may see.")
    elif filters:
        say("No hits. Filter values must match exactly, in case and leading zeros too.")
    elif conditions:
        say("No hits. In --where, case matters, and a record must meet every condition.")
    else:
        say("No hits.")


def prompt(
    context: typer.Context,
    question: Annotated[
        str, typer.Argument(metavar="QUESTION", help="What to ask the language model.")
    ],
    datasets: Datasets = None,
    conditions: Conditions = None,
    user: AsUser = None,
    filters: FilterPairs = None,
    all_scopes: AllScopes = False,
    limit: Limit = 5,
    as_json: JsonFlag = False,
) -> None:
    """Print a prompt for a language model.

    It holds the question, and the best hits as numbered sources to answer from. No model is called.
    """
    from sap_assets.index.prompt import build_prompt

    access = access_arguments(user, filters, all_scopes)
    hits = _search_index(context, "prompt", question, datasets, conditions, access, limit)
    text = build_prompt(question, hits)
    if as_json:
        print_json({"prompt": text, **hits.to_json()})
    else:
        say(text)


def evaluate(
    context: typer.Context,
    cases: Annotated[
        Path,
        typer.Argument(
            metavar="CASES", help="A TOML or CSV file of queries, with the keys they should find."
        ),
    ],
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run only this dataset's cases.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure search quality with test queries.

    Reports how high the expected records rank, hits without a citation, and leaks: hits that a case
    must not see.

    Exits 1 on a leak.
    """
    from sap_assets.index import evaluation
    from sap_assets.index.search import Searcher

    with Searcher(project_of(context)) as searcher:
        report = evaluation.evaluate(searcher, evaluation.load_cases(cases), dataset)
    if as_json:
        results = [asdict(result) for result in report.results]
        print_json(report.summary | {"results": results, "meaning_pending": report.meaning_pending})
    else:
        _print_report(report)
    _note_meaning_pending(report.meaning_pending)
    if leaks := report.summary["scope_leaks"]:
        raise SapAssetsError(
            f"Hits outside their case's scope: {leaks}. Check the recipe's scope fields against "
            "those cases before anyone searches."
        )


def _search_index(
    context: typer.Context,
    call: str,
    query: str,
    datasets: list[str] | None,
    conditions: list[str] | None,
    access: dict[str, Any],
    limit: int,
) -> "Hits":
    with mostly_imports():
        from sap_assets.index.search import Searcher

        where = parse_conditions(conditions)
        with Searcher(context.obj) as searcher:
            hits = searcher.logging_as(call).search(
                query, dataset=datasets or None, where=where, limit=limit, **access
            )
    note_left_out(hits.errors)
    _note_meaning_pending(hits.meaning_pending)
    return hits


def _note_meaning_pending(datasets: list[str]) -> None:
    if datasets:
        warn(
            f"Note: Meaning is still being indexed for {', '.join(datasets)}, "
            "so some records are found only by their words."
        )


def _format_hit(number: int, hit: "Hit") -> str:
    text = one_line(" | ".join(hit.text.splitlines()))
    excerpt = text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}..."
    lines = [f"[{number}] {one_line(hit.title)}  (score {hit.score:.2f})", excerpt]
    if hit.missing_words:
        lines.append(one_line(f"Missing words: {', '.join(hit.missing_words)}"))
    lines.append(one_line(f"Source: {hit.citation}"))
    if hit.url:
        lines.append(f"Link: {hit.url}")
    return "\n    ".join(lines)


def _print_report(report: "Report") -> None:
    rows = [
        (
            r.query,
            r.rank or ("not found" if r.expects_answer else ""),
            r.missing_citations,
            r.scope_leaks,
        )
        for r in report.results
    ]
    print_table(["Query", "Rank", "Missing citations", "Scope leaks"], rows)
    say()
    figures = [f"{v:.3f}" if isinstance(v, float) else v for v in report.summary.values()]
    columns = ["Cases", "hit@1", "hit@5", "MRR@10", "Missing citations", "Scope leaks"]
    print_table(columns, [figures])
