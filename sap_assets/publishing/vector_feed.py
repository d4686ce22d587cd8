"""Add vectors to a collection that was published without them, while embedding goes on."""

from contextlib import ExitStack, suppress

from sap_assets.errors import SapAssetsError
from sap_assets.publishing.points import PointWriter
from sap_assets.state.locks import LockBusy
from sap_assets.state.progress import Generation, Publishing
from sap_assets.state.workspace import Workspace
from sap_assets.stores.base import Collection
from sap_assets.stores.kinds import open_store

# Each write ends with a flush, so a few of the embedder's batches go together.
VECTORS_PER_WRITE = 2000


class VectorFeed:
    """Follows one embedding run. Whatever it leaves out, the `collection` step writes."""

    def __init__(self, workspace: Workspace, model: str) -> None:
        self._workspace, self._model = workspace, model
        self._unwritten = self._written_to = 0
        self._has_failed = False
        self._held = ExitStack()
        self._open: tuple[str, Collection] | None = None

    def advance(self, sequence: int, embedded: int) -> None:
        """Note that this many vectors were stored for the chunks up to `sequence`."""
        self._unwritten += embedded
        if self._unwritten < VECTORS_PER_WRITE or self._has_failed:
            return
        try:
            with self._workspace.lock(Publishing.step, wait_seconds=0):
                self._write(sequence)
        except LockBusy:
            pass  # Embedding does not wait. The next batch tries again.
        except SapAssetsError as error:
            self._has_failed = True
            self._workspace.announce(f"the index gets its vectors when embedding ends. {error}")

    def close(self) -> None:
        self._open = None
        # Every write was flushed already, so a failure to close loses nothing.
        with suppress(SapAssetsError):
            self._held.close()

    def _write(self, sequence: int) -> None:
        with self._workspace.state.read() as db:
            progress = Publishing.load(db, self._workspace.name)
        live = None if progress.rebuild_pending else progress.live
        if live and live.lacks_vectors and live.model == self._model:
            writer = PointWriter(self._workspace, progress, live, self._collection(live))
            writer.add_vectors(after=self._written_to, until=sequence)
            self._written_to = sequence
        self._unwritten = 0

    def _collection(self, live: Generation) -> Collection:
        """The live collection, which stays open between writes because opening is slow."""
        if self._open is None or self._open[0] != live.name:
            self.close()
            project, owner = self._workspace.project, self._workspace.state.id
            store = self._held.enter_context(open_store(project, live.store, owner))
            self._open = live.name, self._held.enter_context(store.collection(live.name))
        return self._open[1]
