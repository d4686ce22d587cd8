"""Carry out the erasures that are on record. Any step may, and may be cut short at any point.

Nothing here loads a model or asks SAP.
"""

import time
from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa

from sap_assets.config import Project
from sap_assets.erasure.drop import erase_from_removed, finish_drop
from sap_assets.erasure.status import (
    erasure_work_due,
    has_rap_data,
    is_purge_due,
    kept_out_of,
    removed_dataset_needs_erasure,
)
from sap_assets.errors import SapAssetsError
from sap_assets.publishing.publisher import Publisher
from sap_assets.rap.erasure import erase_forgotten
from sap_assets.state.aliases import record_aliases
from sap_assets.state.database import State
from sap_assets.state.erasing_rows import ForgottenRows
from sap_assets.state.erasures import RAP, Drop, Erasure
from sap_assets.state.keep_out import load_keep_out
from sap_assets.state.keep_out_entries import merge_entries
from sap_assets.state.origins import origins_of
from sap_assets.state.progress import Publishing, Reading
from sap_assets.state.tombstones import (
    has_deletions_after,
)
from sap_assets.state.workspace import Workspace, all_locks, unwatched


def erase_first(workspace: Workspace) -> None:
    """Call before a step takes its lock, so that it builds on no forgotten or dropped row.

    Files that cannot be cleaned now stay due, and do not keep the step from its work.
    """
    project, state = workspace.project, workspace.state
    record_aliases(project, state)
    merge_entries(state, project.data_dir)
    lifts = _record_origins(workspace).lifts
    if erasure_work_due(workspace) or lifts != kept_out_of(workspace).lifts:
        with all_locks(project, state, workspace.name, workspace.announce):
            finish_drop(project, state, workspace.name, servers=False)
            _erase_rows(workspace)
            with suppress(SapAssetsError):
                _erase_files(workspace)


def _record_origins(workspace: Workspace) -> Erasure:
    """Record what a dataset reads before its first row, so that erasure finds it if renamed."""
    dataset = workspace.dataset
    with workspace.state.read() as db:
        erasure = Erasure.load(db, dataset.name)
    if not erasure.origins:
        erasure = Erasure(origins=origins_of(dataset), entity_set=dataset.entity_set)
        with workspace.state.write() as db:
            erasure.save(db, dataset.name)
    return erasure


def finish_erasures(
    project: Project,
    state: State,
    announce: Callable[[str], None] = unwatched,
    *,
    wait: bool = True,
) -> list[SapAssetsError]:
    """Do all that is due in the project. Returns why parts of it stay due."""
    merge_entries(state, project.data_dir)
    record_aliases(project, state)
    with state.read() as db:
        names = dict.fromkeys([*Drop.load_all(db), *project.datasets, *Erasure.load_all(db)])
    failures = []
    for name in [*(name for name in names if name != RAP), RAP]:
        try:
            if name == RAP:
                _erase_proposals(project, state)
            else:
                _finish_dataset(project, state, name, announce, wait=wait)
        except SapAssetsError as error:
            failures.append(error)
    return failures


def _finish_dataset(
    project: Project, state: State, name: str, announce: Callable[[str], None], *, wait: bool
) -> None:
    with state.read() as db:
        is_dropping, erasure = Drop.load(db, name) != Drop(), Erasure.load(db, name)
    if name in project.datasets:
        workspace = Workspace(project, project.dataset(name), state, announce=announce)
        if is_dropping or erasure_work_due(workspace):
            with all_locks(project, state, name, announce, wait=wait):
                finish_drop(project, state, name, servers=True)
                _erase_rows(workspace)
                _erase_files(workspace)
    elif is_dropping or removed_dataset_needs_erasure(
        erasure, load_keep_out(state, project.data_dir)
    ):
        with all_locks(project, state, name, announce, wait=wait):
            erase_from_removed(project, state, name)
            finish_drop(project, state, name, servers=True)


def note_deletions(workspace: Workspace) -> None:
    """Record when SAP's deletions were first seen, to purge in time. Hold a step's lock."""
    name, dataset = workspace.name, workspace.dataset
    with workspace.state.read() as db:
        stored, head = Erasure.load(db, name), Reading.load(db, name).head
        erasure = stored.model_copy(
            update={"origins": origins_of(dataset), "entity_set": dataset.entity_set}
        )
        if erasure.deleted_at is None:
            if has_deletions_after(db, name, erasure.clean_to):
                erasure.deleted_at = time.time()
            else:
                erasure.clean_to = head
    if head and erasure != stored:
        with workspace.state.write() as db:
            erasure.save(db, name)


def _erase_rows(workspace: Workspace) -> None:
    """Apply the keep-out list, and record in the same transaction that the files must follow."""
    state, name, kept_out = workspace.state, workspace.name, kept_out_of(workspace)
    with state.read() as db:
        erasure, reading = Erasure.load(db, name), Reading.load(db, name)
        is_new = kept_out.version != erasure.version
        found = ForgottenRows.find(db, name, kept_out) if is_new else ForgottenRows()
    with state.write() as db:
        if reading.fingerprints is not None:
            if kept_out.lifts != erasure.lifts:
                # No delta reports a record that is merely let in again.
                reading.cursor = reading.full_read = None
            if is_new or is_purge_due(workspace, erasure):
                found.delete(db, name, workspace.dataset.entity_set, reading)
                _schedule_rebuild(db, name)
                erasure.files_pending, erasure.clean_to = True, reading.head
            reading.save(db, name)
        erasure.origins, erasure.entity_set = (
            origins_of(workspace.dataset),
            workspace.dataset.entity_set,
        )
        erasure.version, erasure.lifts = kept_out.version, kept_out.lifts
        erasure.save(db, name)


def _schedule_rebuild(db: sa.Connection, name: str) -> None:
    publishing = Publishing.load(db, name)
    publishing.scrub_pending = True
    publishing.rebuild_pending |= bool(publishing.live and publishing.live.is_embedded)
    publishing.retired += filter(None, [publishing.building])
    publishing.building = None
    publishing.save(db, name)


def _erase_files(workspace: Workspace) -> None:
    state, name = workspace.state, workspace.name
    with state.read() as db:
        erasure = Erasure.load(db, name)
    if not erasure.files_pending:
        return
    try:
        notices = Publisher(workspace).erase()
    except SapAssetsError:
        state.scrub()  # The database need not wait for the index.
        raise
    for notice in notices:
        workspace.announce(notice)
    erasure.files_pending, erasure.deleted_at = False, None
    with state.write() as db:
        erasure.save(db, name)


def _erase_proposals(project: Project, state: State) -> None:
    version = load_keep_out(state, project.data_dir).version
    with state.read() as db:
        if version == Erasure.load(db, RAP).version:
            return
    if has_rap_data(state):
        try:
            erase_forgotten(project, state)
        finally:
            state.scrub()
    with state.write() as db:
        Erasure(version=version).save(db, RAP)
