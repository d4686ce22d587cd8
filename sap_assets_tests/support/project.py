"""A project in a temporary folder, driven as a user or as its assets would drive it.

project = Site(tmp_path).with_items(sap)      # or .write(toml)
project.sync()                                # every step, without Dagster: quick
project.cli("sync", "--json").json            # the command line, in this process
project.run("sync")                           # the command line, as its own process
project.indexed()                             # {key: text}, read from Qdrant itself
"""

import io
import json
import os
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

import numpy as np

from sap_assets.cli import main
from sap_assets.config import load_project
from sap_assets.connections.sign_in import signed_in
from sap_assets.index.search import Searcher
from sap_assets.knowledge.identity import key_text
from sap_assets.operations.status import Status
from sap_assets.stages.chunks import cut_chunks
from sap_assets.stages.collection import publish_collection
from sap_assets.stages.documents import render_documents
from sap_assets.stages.embeddings import embed_chunks
from sap_assets.stages.keywords import publish_keywords
from sap_assets.stages.reading.reader import read_source
from sap_assets.state.progress import Publishing
from sap_assets.state.refusals import Attempt
from sap_assets.state.workspace import open_workspace
from sap_assets.stores.filters import EVERYTHING
from sap_assets.stores.kinds import open_store

ITEM_RECIPE = """
title_fields = ["Name"]
fields = ["Name", "Text", "Price"]
exclude_when = [{ field = "Blocked", equals = true }]
"""


def _holds(path, text):
    """Most of a small shard's files is empty space, which is quicker to skip than to search."""
    needle, empty, tail = text.lower().encode(), bytes(1 << 16), b""
    with path.open("rb") as file:
        while block := file.read(len(empty)):
            if block != empty and needle in (tail + block).lower():
                return True
            tail = block[-len(needle) :]
    return False


def _live_generation(workspace):
    with workspace.state.read() as db:
        return Publishing.load(db, workspace.name).live


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Site:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "sap_assets.toml"
        self.data_dir = folder / ".sap_assets"

    def write(self, toml):
        self.path.write_text(toml, encoding="utf-8")
        return self

    def with_items(self, sap, *, top="", system="", dataset="", recipe=ITEM_RECIPE, tables=""):
        """One dataset, `items`, on a stand-in's entity set Items."""
        return self.write(f"""{top}
[systems.s4]
kind = "odata"
url = "{sap.origin}"
attempts = 1
{system}
[datasets.items]
system = "s4"
service = "{sap.path}"
recipe = "item"
{dataset}
[recipes.item]
entity_set = "Items"
{recipe}
{tables}
""")

    def replace(self, old, new):
        toml = self.path.read_text(encoding="utf-8")
        assert old in toml
        return self.write(toml.replace(old, new))

    @contextmanager
    def workspace(self, dataset=None):
        project = load_project(self.path)
        with open_workspace(project, dataset or next(iter(project.datasets))) as workspace:
            yield workspace

    def read(self, dataset=None, **options):
        """The first asset alone."""
        with self.workspace(dataset) as workspace:
            outcome = read_source(workspace, signed_in(workspace, Attempt()), **options)
        return {**outcome.counts, **outcome.facts, "notices": outcome.notices}

    def index(self, dataset=None):
        """Every step after the first."""
        with self.workspace(dataset) as workspace:
            documents = render_documents(workspace)
            cut_chunks(workspace)
            publish_keywords(workspace)
            embeddings = embed_chunks(workspace)
            collection = publish_collection(workspace)
        return {
            "documents": documents.total,
            "rendered": documents.counts["added"] + documents.counts["changed"],
            "embedded": embeddings.counts["embedded"],
            "upserted": collection.counts["upserted"],
            "repaired": collection.counts["repaired"],
        }

    def sync(self, dataset=None, **options):
        return self.read(dataset, **options) | self.index(dataset)

    def search(self, query, **options):
        with Searcher(self.path) as searcher:
            return searcher.search(query, **options)

    def status(self, dataset=None):
        with self.workspace(dataset) as workspace:
            return Status.load(workspace)

    @contextmanager
    def collection(self, dataset=None):
        with self.workspace(dataset) as workspace:
            live = _live_generation(workspace)
            with (
                open_store(workspace.project, live.store, workspace.state.id) as store,
                store.collection(live.name) as collection,
            ):
                yield collection

    def payloads(self, dataset=None):
        """Every point in Qdrant, with no help from the state database."""
        with self.workspace(dataset) as workspace:
            probe = np.ones(_live_generation(workspace).dimensions, np.float32)
        with self.collection(dataset) as collection:
            found = collection.nearest(probe, EVERYTHING, collection.count() + 1, exact=True)
            payloads = collection.payloads([point.id for point in found]).values()
        return sorted(payloads, key=lambda p: (key_text(p["citation"]["key"]), p["ordinal"]))

    def indexed(self, dataset=None):
        texts = {}
        for payload in self.payloads(dataset):
            texts.setdefault(key_text(payload["citation"]["key"]), []).append(payload["text"])
        return {key: "\n".join(pieces) for key, pieces in texts.items()}

    def files_holding(self, text):
        files = (path for path in self.data_dir.rglob("*") if path.is_file())
        return [str(path.relative_to(self.data_dir)) for path in files if _holds(path, text)]

    def cli(self, *arguments, stdin="", terminal=False):
        out, err, typed = io.StringIO(), io.StringIO(), io.StringIO(stdin)
        typed.isatty = lambda: terminal
        with (
            redirect_stdout(out),
            redirect_stderr(err),
            mock.patch("sys.stdin", typed),
            mock.patch.dict(os.environ),
        ):
            try:
                main(["--config", str(self.path), *map(str, arguments)])
            except SystemExit as stop:
                return Finished(stop.code or 0, out.getvalue(), err.getvalue())
        raise AssertionError("the command line returned without an exit status")

    def command(self, *arguments):
        return [
            sys.executable,
            "-m",
            "sap_assets",
            "--config",
            str(self.path),
            *map(str, arguments),
        ]

    def run(self, *arguments, **options):
        done = subprocess.run(
            self.command(*arguments), capture_output=True, encoding="utf-8", timeout=600, **options
        )
        return Finished(done.returncode, done.stdout, done.stderr)
