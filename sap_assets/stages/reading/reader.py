"""The `pages` and `snapshot` assets: bring the records in line with SAP."""

import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import replace

import orjson
import sqlalchemy as sa

from sap_assets.connections.sign_in import is_other_user, user_digest
from sap_assets.erasure.job import erase_first, note_deletions
from sap_assets.errors import ConfigError
from sap_assets.sources.base import REPEATED_KEY, Cursor, CursorExpired, Page, Source
from sap_assets.stages.reading.change_modes import (
    differing_count,
    must_see_everything,
    reason_to_compare,
)
from sap_assets.stages.reading.deletions import Deletions, validated_by_key
from sap_assets.stages.reading.prefetch import prefetched
from sap_assets.stages.reading.record_writer import RecordWriter, Seen, ValidatedPage
from sap_assets.state.clock import seconds_since
from sap_assets.state.progress import FullRead, Reading
from sap_assets.state.queries import count_rows
from sap_assets.state.tables import records, rejects, seen_records
from sap_assets.state.totals import Total
from sap_assets.state.workspace import Outcome, Workspace

# A service may have been mended, so what it lacked is tried again now and then.
_RETRY_UNSUPPORTED_SECONDS = 7 * 24 * 3600


def read_source(
    workspace: Workspace,
    connection: AbstractContextManager[Source],
    *,
    force_full: bool = False,
    allow_deletes: int = 0,
    by_sensor: bool = False,
) -> Outcome:
    """Bring the records in line with SAP, by its changes or by a full read."""
    erase_first(workspace)
    if allow_deletes < 0:
        raise ConfigError(
            f"allow_deletes is {allow_deletes}, but it must be 0 or more. Nothing was read. "
            "Give the number of deletions that you approve."
        )
    with workspace.working_on(Reading.step):
        # Before signing in: a credential swapped in between then costs a comparison, not a miss.
        user = user_digest(workspace)
        with connection as source:
            reader = Reader(workspace, source, allow_deletes)
            outcome = reader.run(user, force_full=force_full, by_sensor=by_sensor)
        # Now, since the later steps may fail or take days.
        note_deletions(workspace)
    return outcome


def is_pending(workspace: Workspace) -> bool:
    """Whether a complete read under the present settings is still to be made."""
    with workspace.state.read() as db:
        progress = Reading.load(db, workspace.name)
    is_complete = progress.epoch and not progress.full_read
    return not is_complete or progress.fingerprints != workspace.fingerprints


class Reader:
    """One read of a dataset from an open source."""

    def __init__(self, workspace: Workspace, source: Source, allow_deletes: int) -> None:
        self._workspace = workspace
        self._state, self._name = workspace.state, workspace.name
        self._source = source
        with self._state.read() as db:
            self._progress = Reading.load(db, self._name)
            self._total = Total.of_live_rows(db, self._name, records, self._progress.head)
        self._writer = RecordWriter(workspace, source.shape, self._progress)
        self._deletions = Deletions(workspace, source, self._writer, self._progress, allow_deletes)
        self._outcome = self._writer.outcome

    def run(self, user: str, *, force_full: bool, by_sensor: bool) -> Outcome:
        """Resume an interrupted read, follow the changes, or read everything, as is needed."""
        workspace, progress, count = self._workspace, self._progress, None
        new_settings = self._adopt_settings(user)
        reason = "it was asked for" if force_full else new_settings
        if not reason:
            self._source.unsupported.update(progress.unsupported)
            reason = reason_to_compare(workspace, progress, by_sensor=by_sensor)
        # The rows read before an interruption may have changed since, which only a delta shows.
        is_strict = must_see_everything(workspace.dataset, by_sensor=by_sensor)
        if not (force_full or (is_strict and progress.delta_misses)) and self._resume():
            reason = None if progress.cursor else "the resumed read gave no cursor"
            self._outcome.facts |= {"mode": "full", "reason": "an interrupted read was resumed"}
        if not reason:
            try:
                self._read_changes()
                if (count := differing_count(workspace, progress, self._source)) is not None:
                    reason = "SAP's count of rows differs from ours"
            except CursorExpired as error:
                reason = "the saved delta link or watermark cannot be followed"
                self._outcome.notices.append(f"Reading everything again. {error}")
        if reason:
            self._outcome.facts |= {"mode": "full", "reason": reason}
            self._read_all(self._begin_full_read(), count)
        return self._finish()

    def _stored(self, db: sa.Connection) -> int:
        return self._total.now(db, self._outcome.growth)

    def _adopt_settings(self, user: str) -> str | None:
        """Store the settings of this read. Returns a reason to read everything, if they are new."""
        progress, current, shape = self._progress, self._workspace.fingerprints, self._source.shape
        earlier = progress.fingerprints
        if earlier is not None and not earlier.markup:
            with self._state.read() as db:
                if not self._writer.cleaning_may_change(db):
                    earlier = replace(earlier, markup=current.markup)
        new_secret = progress.hash_key != self._writer.hash_key_digest
        new_source = is_other_user(progress.user, user) or progress.key_fields != shape.key_fields
        is_new = current != earlier or new_secret or new_source or progress.user != user
        if is_new:
            progress.cursor = progress.full_read = None
        if earlier is None or current.narrows(earlier) or new_secret or new_source:
            progress.begun_epoch += 1
        if earlier is not None:
            if current.erases(earlier) or new_secret:
                progress.erasing_epoch = progress.begun_epoch
            same_source = current.source == earlier.source and progress.user == user
            reselected = progress.reselected or current.selection != earlier.selection
            progress.reselected = same_source and reselected
        progress.fingerprints, progress.user, progress.hash_key = (
            current,
            user,
            self._writer.hash_key_digest,
        )
        progress.key_fields, progress.delta_misses = shape.key_fields, shape.delta_misses
        progress.paths, progress.labels = dict(shape.paths), dict(shape.labels)
        progress.types = {name: t for name, t in progress.types.items() if name in current.fields}
        with self._state.write() as db:
            progress.save(db, self._name)
        if earlier is None:
            return "this is the first read"
        return "the settings changed" if is_new else None

    def _begin_full_read(self) -> FullRead:
        unsupported = self._source.unsupported
        if not unsupported or seconds_since(self._progress.probed_at) > _RETRY_UNSUPPORTED_SECONDS:
            unsupported.clear()
            self._progress.probed_at = time.time()
        # Kept only by a run that ends well, so that a bad hour in SAP leaves no mark.
        self._progress.unsupported = ()
        with self._state.write() as db:
            self._progress.full_read = FullRead(
                started_at=time.time(),
                last_id_before=db.scalar(sa.select(sa.func.max(records.c.id))) or 0,
                records_before=self._stored(db),
            )
            for table in (seen_records, rejects):
                db.execute(table.delete().where(table.c.dataset == self._name))
            self._progress.save(db, self._name)
        return self._progress.full_read

    def _resume(self) -> bool:
        """Finish an interrupted full read. False if there is none, or its bookmark expired."""
        read = self._progress.full_read
        if read is None or read.bookmark is None:
            return False
        try:
            self._read_all(read)
        except CursorExpired:
            return False
        return True

    def _read_all(self, read: FullRead, count: int | None = None) -> None:
        """Read every row, store those that differ, and delete the records that SAP lacks.

        `count` is SAP's count of rows, if that caused this read. It must not cause the next too.
        """
        progress, seen = self._progress, self._seen_so_far(read)
        cursor, expected = None, 0
        with closing(self._validated(self._source.read_all(read.bookmark), read)) as pages:
            for page, validated in pages:
                read.rows, read.bookmark = read.rows + len(page.changes), page.bookmark
                with self._state.write() as db:
                    known = self._writer.apply(db, validated, seen)
                    if known:
                        row = {"dataset": self._name, "record_ids": str(known)}
                        db.execute(seen_records.insert(), row)
                    progress.save(db, self._name)
                seen.add(known)
                cursor, expected = page.cursor, page.expected_rows or expected
        self._deletions.apply(read.records_before, seen, empty=read.rows == 0)
        progress.cursor, progress.full_read, progress.compared_at = cursor, None, read.started_at
        if not progress.held_deletions:
            progress.epoch, progress.reselected = progress.begun_epoch, False
        with self._state.write() as db:
            db.execute(seen_records.delete().where(seen_records.c.dataset == self._name))
            stored = self._stored(db)
            in_sap = max(read.rows, expected) if count is None else count
            progress.rows_not_stored = in_sap - stored
            progress.save(db, self._name)

    def _seen_so_far(self, read: FullRead) -> Seen:
        seen = Seen(read.last_id_before)
        query = sa.select(seen_records.c.record_ids).where(seen_records.c.dataset == self._name)
        with self._state.read() as db:
            for record_ids in db.scalars(query):
                seen.add(orjson.loads(record_ids))
        return seen

    def _read_changes(self) -> None:
        """Apply the changes since the cursor, and ask again for the rows that were set aside."""
        cursor = self._progress.cursor
        assert cursor is not None
        self._outcome.facts.setdefault("mode", cursor.mode)
        with self._state.read() as db:
            records_before = self._stored(db)
            mine = rejects.c.dataset == self._name
            rejected = dict(
                db.execute(sa.select(rejects.c.raw_key, rejects.c.reason).where(mine)).all()
            )
        set_aside = set() if cursor.mode == "odp" else set(rejected)
        with closing(self._validated(self._source.read_changes(cursor), None)) as pages:
            for page, validated in pages:
                # A change to one of two rows with the same key does not show the other.
                set_aside -= {
                    key for key in validated.verdicts if rejected.get(key) != REPEATED_KEY
                }
                self._commit(validated, page.cursor if page.last else cursor)
        for retried in validated_by_key(self._source, self._writer, filter(None, set_aside)):
            self._commit(retried, self._progress.cursor)
        if not self._progress.held_deletions:
            self._deletions.apply(records_before)
        with self._state.write() as db:
            self._total.save(db, self._progress.head, self._outcome.growth)

    def _commit(self, validated: ValidatedPage, cursor: Cursor | None) -> None:
        """Store a page and the cursor that covers it, in one transaction."""
        with self._state.write() as db:
            self._writer.apply(db, validated)
            self._progress.cursor = cursor
            self._progress.save(db, self._name)

    def _validated(
        self, pages: Iterator[Page], read: FullRead | None
    ) -> Generator[tuple[Page, ValidatedPage], None, None]:
        """Each page with its validated rows, counting progress as they are taken."""
        done, total = read.rows if read else 0, None
        with closing(prefetched(pages)) as fetched:
            for page in fetched:
                yield page, self._writer.validate(page.changes, full=read is not None)
                done, total = done + len(page.changes), page.expected_rows or total
                self._outcome.counts["read"] += len(page.changes)
                self._workspace.meter(done, done if page.last else total)
                if page.notice:
                    self._outcome.notices.append(page.notice)

    def _finish(self) -> Outcome:
        """Save that the read has ended, and add the totals to its outcome."""
        progress, outcome = self._progress, self._outcome
        progress.last_mode, progress.finished_at = outcome.facts["mode"], time.time()
        progress.types = dict(self._source.shape.types)
        progress.unsupported = tuple(sorted(map(str, self._source.unsupported)))
        with self._state.write() as db:
            progress.save(db, self._name)
            outcome.total = self._total.save(db, progress.head, outcome.growth)
            outcome.counts["rejected"] = count_rows(db, rejects, rejects.c.dataset == self._name)
        outcome.counts["held_deletions"] = progress.held_deletions
        outcome.version = str(progress.head)
        return outcome
