"""Where a dataset stands, from the state database alone."""

from dataclasses import dataclass
from typing import Any, Self

import orjson
import sqlalchemy as sa

from sap_assets.config import Project
from sap_assets.erasure.status import erasure_due
from sap_assets.operations.steps import steps_of
from sap_assets.operations.time_text import duration_text, iso_time
from sap_assets.publishing.points import count_without_vector
from sap_assets.stages.reading.change_modes import blind_spots
from sap_assets.state.clock import seconds_since
from sap_assets.state.database import State
from sap_assets.state.failures import IS_FAILURE, Failure, load_failures
from sap_assets.state.progress import Publishing, Reading
from sap_assets.state.queries import count_rows, is_live
from sap_assets.state.refusals import Attempt, pause_reason
from sap_assets.state.tables import progress, rejects
from sap_assets.state.workspace import Workspace

_REJECTS_SHOWN = 20
# The step under which the change sensor's failures are kept.
POLL = "poll"


@dataclass(frozen=True)
class Status:
    """A dataset's freshness, failures and pending work."""

    workspace: Workspace
    reading: Reading
    publishing: Publishing

    @classmethod
    def load(cls, workspace: Workspace) -> Self:
        name = workspace.name
        with workspace.state.read() as db:
            return cls(workspace, Reading.load(db, name), Publishing.load(db, name))

    @property
    def synced_at(self) -> float | None:
        """When SAP was last read and the collection last written, whichever is longer ago."""
        return min(self.reading.finished_at or 0, self.publishing.finished_at or 0) or None

    @property
    def is_stale(self) -> bool:
        allowed = self.workspace.dataset.stale_after.total_seconds()
        ends = self.reading.finished_at, self.publishing.finished_at
        return self.synced_at is not None and max(map(seconds_since, ends)) > allowed

    @property
    def staleness(self) -> str | None:
        """Why the collection cannot be trusted to equal SAP, and what to do, if so."""
        name, allowed = self.workspace.name, self.workspace.dataset.stale_after.total_seconds()
        if self.synced_at is None:
            return f"No sync has finished yet. Run `sap-assets sync {name}`."
        if not self.is_stale:
            return None
        return (
            f"The collection is stale: no sync has finished for {duration_text(allowed)}. It shows "
            f"SAP as of {iso_time(self.synced_at)}. Check that the schedule {name}_nightly is on, "
            f"then materialise all of the dataset's assets, or run `sap-assets sync {name}`."
        )

    @property
    def failures(self) -> dict[str, Failure]:
        """The open failures, by step. A finished read ends an earlier one to read or to poll."""
        reads = POLL, self.workspace.dataset.reading_asset
        since_read = seconds_since(self.reading.finished_at)
        return {
            step: failure
            for step, failure in load_failures(self.workspace.state, self.workspace.name).items()
            if step not in reads or seconds_since(failure.at) <= since_read
        }

    @property
    def pending_step(self) -> str | None:
        """The first asset that has work left, whatever SAP may have changed."""
        steps = steps_of(self.workspace.project, self.workspace.dataset)
        return next((step.name for step in steps if step.is_pending(self.workspace)), None)

    @property
    def held_deletions(self) -> str | None:
        """Say which deletions are held and how to allow them, if there are any."""
        if not (count := self.reading.held_deletions):
            return None
        name = self.workspace.name
        cause = (
            f"SAP returned no rows, though {count:,} are indexed"
            if self.reading.read_empty
            else f"{count:,} records are missing from SAP's answer or can no longer be read"
        )
        return (
            f"{cause}. They were not deleted. Check the filter and the SAP user's roles; if the "
            f"records are really gone, run `sap-assets sync {name} --allow-deletes {count}`."
        )


def sign_in_pause(project: Project, state: State, system: str) -> str | None:
    """Why unattended runs do not sign in to the system, if they do not."""
    attempt = Attempt(unattended=True)
    return pause_reason(state, system, project.system(system), attempt, project.secrets)


def stored_datasets(state: State) -> set[str]:
    with state.read() as db:
        return set(db.scalars(sa.select(progress.c.dataset).where(~IS_FAILURE)))


def orphan_notices(project: Project, state: State) -> list[str]:
    """A notice for each dataset that is stored but no longer configured."""
    return [
        f"{name} is no longer configured, but its records are still stored. "
        f"Erase them with `sap-assets drop {name}`."
        for name in sorted(stored_datasets(state) - set(project.datasets))
    ]


def reject_reasons(workspace: Workspace) -> dict[str, int]:
    """How many rows are set aside for each reason, the commonest first."""
    count = sa.func.count()
    query = sa.select(rejects.c.reason, count).where(rejects.c.dataset == workspace.name)
    with workspace.state.read() as db:
        return dict(db.execute(query.group_by(rejects.c.reason).order_by(count.desc())).all())


def checkpoint(workspace: Workspace, *, reveal_cursor: bool) -> dict[str, Any]:
    """The facts that `sap-assets checkpoint` shows for one dataset."""
    status, name = Status.load(workspace), workspace.name
    reading, cursor = status.reading, status.reading.cursor
    hides_key = workspace.dataset.recipe.transforms_any(reading.key_fields)
    rejected = sa.select(rejects.c.raw_key, rejects.c.reason).where(rejects.c.dataset == name)
    tables = [step.table for step in steps_of(workspace.project, workspace.dataset)]
    with workspace.state.read() as db:
        counts = {t.name: count_rows(db, t, is_live(t, name)) for t in tables if t is not None}
        counts["meaning_pending"] = count_without_vector(db, status.publishing.live)
        counts["rejected"] = count_rows(db, rejects, rejects.c.dataset == name)
        rejected_rows = [
            {"key": orjson.loads(key) if key and not hides_key else None, "reason": reason}
            for key, reason in db.execute(rejected.order_by(rejects.c.id).limit(_REJECTS_SHOWN))
        ]
    failure = max(status.failures.values(), default=None)
    return {
        "mode": cursor.mode if cursor else reading.last_mode and "full",
        "last_mode": reading.last_mode,
        "blind_spots": blind_spots(workspace.dataset, reading.delta_misses),
        "unsupported": list(reading.unsupported),
        "last_sync": iso_time(status.synced_at),
        "last_comparison": iso_time(reading.compared_at),
        "stale": status.is_stale,
        "last_failure": failure and failure._asdict() | {"at": iso_time(failure.at)},
        "sign_in_paused": sign_in_pause(
            workspace.project, workspace.state, workspace.dataset.settings.system
        ),
        "erasure_due": erasure_due(workspace),
        "owing_step": status.pending_step,
        **counts,
        "rejected_rows": rejected_rows,
        "held_deletions": reading.held_deletions,
        "held_deletions_advice": status.held_deletions,
        "model": status.publishing.live and status.publishing.live.model,
        "cursor": cursor and (cursor.position if reveal_cursor else "(hidden)"),
    }
