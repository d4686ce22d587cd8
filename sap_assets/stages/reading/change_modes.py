"""When following changes is enough, and when every row must be compared."""

from datetime import timedelta

import sqlalchemy as sa

from sap_assets.config import Dataset
from sap_assets.sources.base import Source, Unseen
from sap_assets.state.clock import seconds_since
from sap_assets.state.progress import Reading
from sap_assets.state.queries import count_rows
from sap_assets.state.tables import records, rejects
from sap_assets.state.totals import Total
from sap_assets.state.workspace import Workspace

# Under a day, so that a nightly run which starts a little early still compares.
_COMPARE_EVERY = timedelta(hours=20)
_COMPARE_ODP_EVERY = timedelta(days=7)
_WATERMARK_MISSES = "deletions", "rows that leave the filter", "edits that leave the stamp alone"


def reason_to_compare(workspace: Workspace, progress: Reading, *, by_sensor: bool) -> str | None:
    """Why this run must read every row, if it must."""
    dataset, cursor = workspace.dataset, progress.cursor
    if progress.full_read:
        return "the last full read was interrupted"
    if progress.held_deletions:
        return "deletions are held"
    if cursor is None:
        return "there is no delta link or watermark to follow"
    if seconds_since(progress.compared_at) >= reconcile_every(dataset).total_seconds():
        return "the periodic comparison is due"
    if must_see_everything(dataset, by_sensor=by_sensor) and not cursor.sees_everything:
        return f"the delta link may not show {_listed(progress.delta_misses or ('every row',))}"
    not_readable_by_key = sa.true() if cursor.mode == "odp" else rejects.c.raw_key.is_(None)
    with workspace.state.read() as db:
        if count_rows(db, rejects, rejects.c.dataset == dataset.name, not_readable_by_key):
            return "rows that were set aside cannot be asked for by key"
    return None


def must_see_everything(dataset: Dataset, *, by_sensor: bool) -> bool:
    """Whether this run must find every change. A sensor's run, or a chosen mode, need not."""
    return _is_automatic(dataset) and not by_sensor


def differing_count(workspace: Workspace, progress: Reading, source: Source) -> int | None:
    """SAP's count of rows, where the delta hides deletions and the count is not what we expect."""
    hides_deletions = _is_automatic(workspace.dataset) and "deletions" in progress.delta_misses
    if not hides_deletions or progress.rows_not_stored is None or (count := source.count()) is None:
        return None
    with workspace.state.read() as db:
        stored = Total.of_live_rows(db, workspace.name, records, progress.head).now(db)
    return None if count == stored + progress.rows_not_stored else count


def reconcile_every(dataset: Dataset) -> timedelta:
    """How often every row is compared with SAP."""
    if (chosen := dataset.settings.reconcile_every) is not None:
        return chosen
    return _COMPARE_ODP_EVERY if dataset.settings.change_mode == "odp" else _COMPARE_EVERY


def blind_spots(dataset: Dataset, delta_misses: tuple[Unseen, ...]) -> str | None:
    """What the cheap read that the user chose cannot see, if anything."""
    settings = dataset.settings
    if settings.watermark_field:
        way, misses = "A watermark", _listed(_WATERMARK_MISSES)
    elif settings.change_mode in ("delta", "odp") and delta_misses:
        way, misses = f'change_mode = "{settings.change_mode}"', _listed(delta_misses)
    else:
        return None
    hours = reconcile_every(dataset) / timedelta(hours=1)
    every = f"{hours / 24:g} days" if hours >= 48 else f"{hours:.3g} hours"
    return f"{way} does not show {misses}. They wait for the full comparison, every {every}."


def _is_automatic(dataset: Dataset) -> bool:
    return dataset.settings.change_mode == "auto" and not dataset.settings.watermark_field


def _listed(words: tuple[str, ...]) -> str:
    """The words as "a, b or c"."""
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))
