"""What a Searcher keeps open between searches."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from sap_assets.access.by_user import UserAccess
from sap_assets.config import Project
from sap_assets.config.fingerprints import fingerprints_of
from sap_assets.index.common_values import CommonValueCache
from sap_assets.state.access_log import AccessLog
from sap_assets.state.database import State
from sap_assets.state.progress import Generation, StoreAddress
from sap_assets.state.query_cache import QueryCache
from sap_assets.state.serving import served_generation
from sap_assets.stores.base import Collection, Store
from sap_assets.stores.kinds import open_store


class OpenIndex:
    """The state database and the live collections of one configuration. Safe among threads."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.fingerprints = {
            dataset.name: fingerprints_of(project, dataset) for dataset in project.select()
        }
        self._open = ExitStack()
        self.state = self._open.enter_context(State(project))
        # Every search asks the same few things, and between syncs gets the same answers.
        self.cache = self._open.enter_context(closing(QueryCache(self.state.engine)))
        self.common_values = CommonValueCache()
        self.users = UserAccess(project, self.state)
        self.access_log = self._open.enter_context(AccessLog(project, self.state))
        self._inode = self._database_inode()
        self._stores: dict[StoreAddress, Store] = {}
        self._collections: dict[str, tuple[tuple[StoreAddress, str], Collection]] = {}
        self._lock = threading.Lock()

    def is_replaced(self) -> bool:
        """Whether the state database was deleted or restored since it was opened."""
        is_new_file = self._database_inode() != self._inode
        return is_new_file or self.cache.get("has new ID", self.state.has_new_id)

    def live_generations(self, datasets: Iterable[str]) -> dict[str, Generation]:
        """The generation that serves each dataset now. Raises if one needs a sync first."""
        return {n: self.cache.get(("live", n), partial(self._served, n)) for n in datasets}

    def collection(self, dataset: str, generation: Generation) -> Collection:
        """The generation's collection, kept open until the dataset gets another generation."""
        place = generation.store, generation.name
        with self._lock:
            known = self._collections.get(dataset)
            if known and known[0] == place:
                return known[1]
            if known:
                known[1].close()
            collection = self._store(generation.store).collection(generation.name)
            self._collections[dataset] = place, collection
            return collection

    def close(self) -> None:
        with self._lock, self._open:
            for _, collection in self._collections.values():
                collection.close()

    def _served(self, dataset: str) -> Generation:
        with self.state.read() as db:
            return served_generation(db, dataset, self.fingerprints[dataset])

    def _store(self, address: StoreAddress) -> Store:
        if address not in self._stores:
            store = open_store(self.project, address, self.state.id)
            self._stores[address] = self._open.enter_context(store)
        return self._stores[address]

    def _database_inode(self) -> int | None:
        file = Path(self.state.engine.url.database or "")
        return file.stat().st_ino if self.state.is_sqlite and file.exists() else None
