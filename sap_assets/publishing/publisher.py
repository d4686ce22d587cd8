"""Update the live collection, or build another beside it and switch."""

import secrets
import time

from sap_assets.errors import SyncDue
from sap_assets.publishing.audit import audit, count_points
from sap_assets.publishing.points import PointWriter
from sap_assets.publishing.unused import remove_unused
from sap_assets.state.progress import (
    Chunking,
    Embedding,
    Generation,
    Publishing,
    Reading,
    Rendering,
)
from sap_assets.state.workspace import Outcome, Workspace
from sap_assets.stores.base import Collection, CollectionLost, Store
from sap_assets.stores.kinds import configured_store, open_store
from sap_assets.stores.sparse import TOKENISER_VERSION

_LOST = "The collection was missing or could not be read."
_EMPTY = {"done": 0, "words_done": 0, "lacks_vectors": False}


def is_built_for(generation: Generation, workspace: Workspace, model: str) -> bool:
    """Whether the collection fits the present settings and tokeniser, and needs no rebuild."""
    with workspace.state.read() as db:
        ranged_keys = Rendering.load(db, workspace.name).ranged_keys
    return (
        generation.model == model
        and generation.ranged_keys.items() >= ranged_keys.items()
        and generation.alias == workspace.dataset.collection
        and generation.store == configured_store(workspace.project)
        and generation.tokeniser_version == TOKENISER_VERSION
        and set(generation.indexed_keys) >= set(workspace.dataset.recipe.filter_keys)
    )


class Publisher:
    """Keeps one dataset's collection in line with its chunks. Hold the collection's lock."""

    def __init__(self, workspace: Workspace, planned: Embedding | None = None) -> None:
        """`planned` stands in for the embedding's progress, for a step that comes before it."""
        self._workspace = workspace
        self._state, self._name = workspace.state, workspace.name
        self._outcome = Outcome.counting("upserted", "deleted", "repaired", "waiting")
        with self._state.read() as db:
            self._progress = Publishing.load(db, self._name)
            self._embedding = planned or Embedding.load(db, self._name)
            self._chunking = Chunking.load(db, self._name)
            # Text that was published first has taken the collection past the embedding's epoch.
            reached = max(self._embedding.epoch, self._progress.epoch)
            self._epoch = self._chunking.epoch if planned else min(self._chunking.epoch, reached)
            self._erasing_epoch = Reading.load(db, self._name).erasing_epoch
            self._ranged_keys = Rendering.load(db, self._name).ranged_keys

    def publish(self, *, audit_all: bool) -> Outcome:
        """Update the live collection, or rebuild it if it is damaged or no longer fits."""
        if not (self._epoch and self._embedding.settings):
            raise SyncDue(
                f"{self._name}: no complete read of SAP has been embedded yet, so the collection "
                f"is left alone. Run `sap-assets sync {self._name}`."
            )
        progress, wanted = self._progress, self._planned_generation()
        with self._open_store(wanted) as store:
            store.claim(wanted.alias)
            if not (
                progress.live
                and self._is_reusable(progress.live)
                and self._update(store, audit_all)
            ):
                self._rebuild(store, wanted)
        self._clean_up()
        if waiting := self._outcome.counts["waiting"]:
            self._outcome.notices.append(f"{waiting:,} chunks wait for the embeddings asset.")
        else:
            progress.epoch, progress.finished_at = self._epoch, time.time()
            progress.has_views = self._chunking.has_views
        self._save()
        return self._summary()

    def publish_words(self) -> Outcome:
        """Make every chunk's text searchable now. Vectors, audit and scrubbing follow later."""
        progress, wanted = self._progress, self._planned_generation()
        with self._open_store(wanted) as store:
            store.claim(wanted.alias)
            if not self._update_words(store):
                new = self._resume_or_start(store, wanted)
                self._write_words(store, new)
                self._switch_to(new)
        progress.epoch, progress.has_views = self._epoch, self._chunking.has_views
        self._save()
        self._outcome.notices += remove_unused(self._workspace, self._progress)
        return self._outcome

    def erase(self) -> list[str]:
        """Finish an erasure with the vectors at hand. Returns what an operator should know."""
        if live := self._progress.live:
            with self._open_store(live) as store:
                # A server's disk is out of our reach, so a rebuild would gain nothing there.
                if self._progress.rebuild_pending or not self._update(store, audit_all=False):
                    self._rebuild(store, live)
        self._clean_up()
        return self._outcome.notices

    def _planned_generation(self) -> Generation:
        """The collection that the present settings call for, as yet without a name."""
        store = configured_store(self._workspace.project)
        return Generation(
            name="",
            alias=self._workspace.dataset.collection,
            store_kind=store.kind,
            location=store.location,
            model=self._embedding.settings,
            dimensions=self._embedding.dimensions,
            indexed_keys=self._workspace.dataset.recipe.filter_keys,
            ranged_keys=self._ranged_keys,
            clean_since=self._epoch,
        )

    def _is_reusable(self, generation: Generation) -> bool:
        fits = is_built_for(generation, self._workspace, self._embedding.settings)
        return fits and not self._holds_erased_values(generation)

    def _holds_erased_values(self, generation: Generation) -> bool:
        """Whether the collection is older than a change of settings that erased values."""
        # Qdrant keeps overwritten text in its files, so only a new collection is rid of it.
        return generation.clean_since < self._erasing_epoch <= self._epoch

    def _update(self, store: Store, audit_all: bool) -> bool:
        """Write changes to the live collection and audit it. False if it has to be rebuilt."""
        workspace, progress, live = self._workspace, self._progress, self._progress.live
        assert live is not None
        if progress.rebuild_pending:
            return False
        self._retire_building()
        try:
            with store.collection(live.name) as collection:
                waiting = self._writer(live, collection).write_whole()
                fault = audit(workspace, progress, live, collection, everything=audit_all).fault
                if not fault:
                    collection.optimize()
                    self._outcome.counts["waiting"] = waiting
                    return True
        except CollectionLost:
            fault = _LOST
        self._note_damage(fault)
        return False

    def _update_words(self, store: Store) -> bool:
        """Write the changed text to the live collection. False if another has to be built."""
        live = self._progress.live
        if not (live and self._is_reusable(live)) or self._progress.rebuild_pending:
            return False
        self._retire_building()
        try:
            self._write_words(store, live)
        except CollectionLost:
            self._note_damage(_LOST)
            return False
        return True

    def _write_words(self, store: Store, generation: Generation) -> None:
        with store.collection(generation.name) as collection:
            collection.count(exact=False)  # Raises if it is lost, even with nothing to write.
            self._writer(generation, collection).write_words()
            # Left open, the rest would be sealed among whole points, whose graph would then be
            # built twice. A single segment is quicker to overwrite in place.
            if collection.has_filled_a_segment:
                collection.optimize()

    def _writer(self, generation: Generation, collection: Collection) -> PointWriter:
        return PointWriter(self._workspace, self._progress, generation, collection, self._outcome)

    def _note_damage(self, fault: str) -> None:
        self._outcome.notices.append(f"{fault} It was rebuilt from the stored vectors.")
        self._outcome.counts["repaired"], self._progress.rebuild_pending = 1, True

    def _rebuild(self, store: Store, wanted: Generation) -> None:
        """Fill a new collection from the stored vectors, and make it live once it is whole."""
        progress, old = self._progress, self._progress.live
        new = self._resume_or_start(store, wanted)
        # Search keeps the old collection until the new one is whole, unless that one must go.
        must_switch = old and progress.rebuild_pending and old.model == new.model
        with store.collection(new.name) as collection:
            writer = self._writer(new, collection)
            if (waiting := writer.write_whole()) and must_switch:
                writer.write_words()
            collection.optimize()
        self._outcome.counts["waiting"] = waiting
        if must_switch or not waiting:
            self._switch_to(new)

    def _switch_to(self, new: Generation) -> None:
        progress, old = self._progress, self._progress.live
        progress.live, progress.building = new, None
        progress.rebuild_pending, progress.audited_to = False, 0
        if old:
            progress.retired.append(old)
            progress.scrub_pending |= self._holds_erased_values(old)
        else:
            progress.scrub_pending |= self._erasing_epoch > 0
        self._save()

    def _resume_or_start(self, store: Store, wanted: Generation) -> Generation:
        """Return the half-built collection if it is sound and still fits, or create another."""
        progress, building = self._progress, self._progress.building
        if building and building.model == wanted.model and self._is_reusable(building):
            try:
                with store.collection(building.name) as collection:
                    found = audit(self._workspace, progress, building, collection, everything=False)
                    # Without a point, its creation may have stopped short of the payload indexes.
                    if found.points and not found.fault:
                        collection.optimize()
                        return building
            except CollectionLost:
                pass
        self._retire_building()
        name = f"{wanted.alias}-{secrets.token_hex(4)}"
        progress.building = wanted.model_copy(
            update={"name": name, "tokeniser_version": TOKENISER_VERSION, **_EMPTY}
        )
        self._save()
        scopes = self._workspace.dataset.recipe.scope_keys
        indexed_keys = {key: key in scopes for key in wanted.indexed_keys}
        store.create(name, wanted.dimensions, indexed_keys, wanted.ranged_keys)
        return progress.building

    def _retire_building(self) -> None:
        """List the half-built collection, if any, for removal."""
        if self._progress.building:
            self._progress.retired.append(self._progress.building)
            self._progress.building = None

    def _clean_up(self) -> None:
        """Remove what is no longer needed from the store, then from the state database's files."""
        self._outcome.notices += remove_unused(self._workspace, self._progress)
        if self._progress.scrub_pending:
            self._state.scrub()
            # Embedding deletes the vectors of erased text, and may not have run yet.
            is_early = self._embedding.epoch < self._erasing_epoch <= self._epoch
            self._progress.scrub_pending = self._progress.rebuild_pending or is_early
            self._save()

    def _summary(self) -> Outcome:
        if live := self._progress.live:
            with self._state.read() as db:
                _, self._outcome.total = count_points(db, self._name, live)
            self._outcome.version = f"{live.name} {live.done}"
            self._outcome.facts |= {"collection": live.name, "model": live.model}
        return self._outcome

    def _open_store(self, generation: Generation) -> Store:
        return open_store(self._workspace.project, generation.store, self._state.id)

    def _save(self) -> None:
        with self._state.write() as db:
            self._progress.save(db, self._name)
