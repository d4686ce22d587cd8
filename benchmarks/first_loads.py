"""Load each size once, and share it among the parts of a run."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.harness import ITEMS, Run, measure_sync, new_site, product_rows
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.standin import Standin, standin

_SIZES = 10_000, 100_000, 1_000_000
_WATCHER_PATIENCE_SECONDS = 60


class Loaded(NamedTuple):
    """A synced project, its service, and how its first load went."""

    sap: Standin
    site: Site
    rows: int
    run: Run
    # From the start of the process until another one found the last row by a word.
    found_after: float


class FirstLoads(ExitStack):
    """`keep` is a folder in which the largest load outlives the run. Sizes are over `shrink`."""

    def __init__(self, data, keep=None, shrink=1):
        super().__init__()
        self.data, self._keep, self._loaded = data, keep, {}
        self.small, self.large, self.huge = (size // shrink for size in _SIZES)

    def scratch(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def get(self, rows, *, short=False):
        if (rows, short) not in self._loaded:
            is_kept = self._keep and rows == self.huge
            folder = self._keep.resolve() / f"{rows}-rows" if is_kept else self.scratch()
            has_figures = (folder / "load.json").exists()
            self._loaded[rows, short] = (
                self._reopen(folder, rows) if has_figures else self._load(folder, rows, short)
            )
        return self._loaded[rows, short]

    def _load(self, folder, rows, short):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        sap = self.enter_context(standin(ITEMS, tracking="delta"))
        sap.store.file = Path(shutil.move(sap.store.file, folder))
        sap.load("Items", product_rows(self.data, rows, short=short))
        loaded = watched_load(sap, folder, rows)
        saved = urlsplit(sap.origin).port, loaded.run, loaded.found_after
        (folder / "load.json").write_text(json.dumps(saved), encoding="utf-8")
        return loaded

    def _reopen(self, folder, rows):
        """On the same port, or it would count as another system."""
        print(f"  The first load's figures are those of the earlier run in {folder}.")
        port, run, found_after = json.loads((folder / "load.json").read_bytes())
        sap = self.enter_context(standin(ITEMS, tracking="delta", port=port))
        sap.store.file = folder / sap.store.file.name
        return Loaded(sap, new_site(sap, folder), rows, Run(*run), found_after)


def watched_load(sap, folder, rows):
    """A first load, while another process searches for the number in the last row's name."""
    site = new_site(sap, folder)
    command = [sys.executable, "-m", "benchmarks.workers", "await_row", site.path, str(rows - 1)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        try:
            watcher.stdout.readline()  # Its imports are done.
            started = time.time()
            run = measure_sync(site, embedded=rows)
            found_at = json.loads(watcher.communicate(timeout=_WATCHER_PATIENCE_SECONDS)[0])
        finally:
            watcher.kill()
    return Loaded(sap, site, rows, run, found_at - started)
