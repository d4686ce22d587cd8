"""The verb `checkpoint`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from sap_assets.cli.options import DatasetNames, JsonFlag, datasets_and_access, project_of
from sap_assets.cli.output import one_line, print_json, print_table, say, warn

_SHOWN = ("mode", "last_sync", "documents", "chunks", "rejected", "held_deletions")


def checkpoint(
    context: typer.Context,
    datasets: DatasetNames = None,
    reveal_cursors: Annotated[
        bool, typer.Option("--reveal-cursors", help="Show delta links, which can hold key values.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the status of each dataset.

    That is its last sync and last failure, its counts, rows that were set aside, held deletions, a
    paused sign-in and unfinished erasures.
    """
    from sap_assets.erasure.status import project_erasures_due
    from sap_assets.operations import status
    from sap_assets.operations.grants import GrantsStatus
    from sap_assets.operations.scope_drill.report import Report
    from sap_assets.state.database import State
    from sap_assets.state.workspace import Workspace

    project = project_of(context)
    chosen, with_grants = datasets_and_access(project, datasets)
    with State(project) as state:
        grants = GrantsStatus.load(project, state).checkpoint() if with_grants else None
        if grants:
            drill = Report.load(project, state)
            grants["problems"] += drill.errors + drill.warnings
        found = {
            d.name: status.checkpoint(Workspace(project, d, state), reveal_cursor=reveal_cursors)
            for d in chosen
        }
        for notice in status.orphan_notices(project, state):
            warn(f"Note: {notice}")
        erasures = project_erasures_due(project, state)
    if as_json:
        print_json(
            {"datasets": found, "erasures_due": erasures} | ({"access": grants} if grants else {})
        )
        return
    rows = [(name, *(facts[column] for column in _SHOWN)) for name, facts in found.items()]
    if rows:
        print_table(("dataset", *(column.replace("_", " ") for column in _SHOWN)), rows)
    for name, facts in found.items():
        for remark in _remarks(name, facts):
            say(one_line(remark))
        if reveal_cursors and facts["cursor"]:
            say(one_line(f"{name}: cursor {facts['cursor']}"))
    for line in (*(_grants_remarks(grants) if grants else ()), *erasures):
        say(line)


def _grants_remarks(facts: dict[str, Any]) -> Iterator[str]:
    if facts["last_read"]:
        yield f"access: the grants of {facts['users']:,} users were read at {facts['last_read']}."
    yield from (one_line(f"access: {problem}") for problem in facts["problems"])


def _remarks(name: str, facts: dict[str, Any]) -> Iterator[str]:
    """Yield a sentence for each thing about the dataset that needs attention."""
    if facts["owing_step"] or facts["stale"]:
        why = "is stale" if facts["stale"] else f"has work left in {facts['owing_step']}"
        yield f"{name} {why}. Run `sap-assets sync {name}`."
    if count := facts["meaning_pending"]:
        yield (
            f"{name}: meaning is still being indexed. {count:,} of {facts['chunks']:,} chunks are "
            "found only by their words."
        )
    if failure := facts["last_failure"]:
        yield f"{name}: {failure['step']} failed at {failure['at']}. {failure['message']}"
    for key in ("sign_in_paused", "erasure_due", "held_deletions_advice", "blind_spots"):
        if facts[key]:
            yield f"{name}: {facts[key]}"
    if facts["unsupported"]:
        yield f"{name}: its service refuses or ignores {', '.join(facts['unsupported'])}."
    for row in facts["rejected_rows"]:
        key = " ".join(f"{field}={value}" for field, value in (row["key"] or {}).items())
        yield f"{name}: set aside {key or 'a row'}: {row['reason']}"
