"""Kills `sync` at random moments while another process searches, and checks what is left.

python -m benchmarks.kill_test [--kills 100] [--seed 1]
"""

import argparse
import multiprocessing
import random
import subprocess
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from sap_assets import Searcher
from sap_assets.errors import SyncDue
from sap_assets.publishing.points import count_without_vector
from sap_assets.stages.collection import publish_collection
from sap_assets.state.progress import Chunking, Publishing
from sap_assets.state.queries import count_rows, is_live
from sap_assets.state.tables import chunks
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.standin import ITEMS, items, standin

# Enough for a change of every row to get its vectors in several writes.
ROWS = 6500
EDITS_PER_KILL = 150
KILLS_PER_CHECK = 10
# Every third kill follows a change of every row, and is aimed at one of these in turn.
KILLS_PER_REWORDING = 3
BETWEEN, ADDING = "between the words and the vectors", "while vectors were being added"


def keep_searching(config, stop, searches):
    with Searcher(config) as searcher:
        while not stop.wait(0.05):
            try:
                hits = searcher.search("spare part", limit=20)
            except SyncDue:
                assert not searches.value, "search stopped serving"
                continue
            assert len({hit.citation.key["ID"] for hit in hits}) == 20, "a hit is lost or doubled"
            assert all(hit.text.startswith(f"Name: {hit.title}\n") for hit in hits), "a torn point"
            searches.value += 1


def edit(sap, chance):
    """Few names, so that many edits revert an earlier one."""
    present = {row["ID"] for row in sap.rows("Items")}
    for number in chance.sample(range(1, ROWS + 1), EDITS_PER_KILL):
        key, name = f"{number:05}", f"{chance.choice(['Pump', 'Valve', 'Seal'])} {number}"
        if key not in present:
            sap.insert("Items", ID=key, Name=name, Text="Spare part", Blocked=False)
        elif chance.random() < 0.1:
            sap.delete("Items", key)
        else:
            sap.update("Items", key, Name=name, Blocked=chance.random() < 0.05)


def reword(sap, chance):
    """So much new text that its words are published first."""
    lot = chance.randrange(10**6)
    for row in sap.rows("Items"):
        sap.update("Items", row["ID"], Text=f"Spare part of lot {lot}")


def phase_of(workspace):
    """`BETWEEN` or `ADDING` if every text is published and some vectors are not."""
    with workspace.state.read() as db:
        live, head = Publishing.load(db, "items").live, Chunking.load(db, "items").head
        if not (live and live.searchable_to == head and (left := count_without_vector(db, live))):
            return None
        return BETWEEN if left == count_rows(db, chunks, is_live(chunks, "items")) else ADDING


def wait_for(phase, site, sync):
    """First until the new text has come, since the last kill may have left the phase standing."""
    with site.workspace() as workspace:
        for awaited in ({None}, {phase, ADDING}):
            while sync.poll() is None and phase_of(workspace) not in awaited:
                time.sleep(0.05)


def run_sync(sap, site, *options, kill_after=None, counted_from=None):
    """The seconds from its first request to its end, or None if it was killed.

    `kill_after` counts from that request, or from when the sync reaches the phase `counted_from`.
    """
    began = threading.Event()
    sap.before_request = lambda _: began.set()
    with subprocess.Popen(site.command("sync", *options), stdout=subprocess.PIPE) as sync:
        while not began.wait(0.01) and sync.poll() is None:
            pass
        started = time.monotonic()
        if counted_from:
            wait_for(counted_from, site, sync)
        try:
            output, _ = sync.communicate(timeout=kill_after)
        except subprocess.TimeoutExpired:
            sync.kill()
            return None, b""
    assert sync.returncode == 0, "a sync failed"
    return time.monotonic() - started, output


def check(sap, site):
    seconds, output = run_sync(sap, site, "--json")
    rows = {row["ID"]: row["Name"] for row in sap.rows("Items") if not row["Blocked"]}
    points = [(payload["citation"]["key"]["ID"], payload["title"]) for payload in site.payloads()]
    assert points == sorted(rows.items()), "the collection differs from SAP"
    with site.workspace() as workspace:
        audited = publish_collection(workspace, audit_all=True)
    assert not audited.counts["repaired"], "a point has another text's vector"
    return seconds, b'"repaired": true' in output


def edit_and_kill(sap, site, chance, window, number):
    """Whether the sync was killed before it ended."""
    edit(sap, chance)
    full = ["--force-full"] if chance.random() < 0.25 else []
    turn, rest = divmod(number, KILLS_PER_REWORDING)
    if rest:
        return run_sync(sap, site, *full, kill_after=chance.uniform(0, window))[0] is None
    reword(sap, chance)
    phase, delay = (BETWEEN, ADDING)[turn % 2], chance.uniform(0, 1)
    return run_sync(sap, site, *full, kill_after=delay, counted_from=phase)[0] is None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance, spawn = random.Random(options.seed), multiprocessing.get_context("spawn")
    stop, searches = spawn.Event(), spawn.Value("i", 0)
    owing, phases, repairs, window = Counter(), Counter(), 0, 3.0
    with (
        standin(ITEMS, tracking="delta", page_size=50) as sap,
        tempfile.TemporaryDirectory() as folder,
    ):
        sap.load("Items", items(ROWS))
        site = Site(Path(folder)).with_items(sap, dataset="max_delete_share = 1")
        searcher = spawn.Process(
            target=keep_searching, args=(site.path, stop, searches), daemon=True
        )
        searcher.start()
        while owing.total() < options.kills:
            if edit_and_kill(sap, site, chance, window, owing.total()):
                owing[step := site.status().pending_step or "none"] += 1
                with site.workspace() as workspace:
                    phases[phase_of(workspace)] += step in ("embeddings", "collection")
                if owing.total() % KILLS_PER_CHECK == 0 or owing.total() == options.kills:
                    edit(sap, chance)
                    window, repaired = check(sap, site)
                    repairs += repaired
                    print(f"{owing.total()} kills: the collection equals SAP", flush=True)
            assert searcher.is_alive(), "a search failed"
        stop.set()
        searcher.join()
    assert searcher.exitcode == 0, "a search failed"
    print(f"Kills by the first step with work pending afterwards: {dict(owing)}")
    print(f"Kills {BETWEEN}: {phases[BETWEEN]}. Kills {ADDING}: {phases[ADDING]}.")
    print(f"Searches: {searches.value:,}. Checks that had to rebuild the collection: {repairs}.")


if __name__ == "__main__":
    main()
