"""Whatever happens, in any order, the next clean sync makes the index right."""

import tempfile
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path

import pytest
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from sap_assets.errors import SapAssetsError
from sap_assets.stages import points
from sap_assets.stages.reading import Reader
from sap_assets.stages.record_writer import Judged
from sap_assets_tests.support.crashes import crash_at_commit, crash_at_upsert
from sap_assets_tests.support.project import Site
from sap_assets_tests.support.standin import ITEMS, items, standin

# The service's behaviour, the dataset's settings, and whether the mode sees deletions.
MODES = {
    "comparison": ({"paging": "offset"}, "", True),
    "v4-delta": (
        {"tracking": "delta", "partial_rows": True, "tombstones": "4.01", "etags": False},
        "",
        True,
    ),
    "v2-delta": ({"version": 2, "tracking": "delta", "tombstones": "none"}, "", False),
    "watermark": ({}, 'watermark_field = "ChangedAt"', False),
    "odp": ({"tracking": "odp"}, 'change_mode = "odp"', True),
}
# Item 00001 is never touched, so that an empty answer is always a fault.
KEYS = [f"{number:05}" for number in range(2, 8)]
EDITS = list(product(["put", "put", "block", "delete"], KEYS, ["Pump", "Valve", "Seal"]))
EITHER, OFTEN = [True, False], [True, True, False]
# Each event, with the choices for each of its arguments.
EVENTS = {
    "edit": [EDITS],
    "revert": [],
    "expire_tokens": [],
    "edit_during_a_read": [EDITS, range(4), EITHER],
    "sync_into_a_fault": [["500", "cut_off", "hang_up", "show_logon_page"], range(4), EITHER],
    "crash_at_a_commit": [EDITS, [*range(4), *range(4), *range(23)], EITHER],
    "crash_at_an_upsert": [EDITS, OFTEN, OFTEN],
    "clean_sync": [[False, False, True]],
}


class History(RuleBasedStateMachine):
    def __init__(self, mode, events):
        super().__init__()
        self.events = events
        behaviour, self.settings, self.sees_deletions = MODES[mode]
        self.stack = ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.sap = self.stack.enter_context(standin(ITEMS, page_size=2, **behaviour))
        self.sap.load("Items", items(5))
        self.site = self.new_site("kept")
        self.undo = []

    @initialize(chance=st.randoms(use_true_random=True))
    def begin(self, chance):
        # Hypothesis favours near-copies of earlier histories, and there is time for only a few.
        self.chance = chance
        if chance.choice(OFTEN):
            self.sync()

    @rule()
    def something_happens(self):
        event = self.chance.choice(self.events)
        arguments = [self.chance.choice(choices) for choices in EVENTS[event]]
        note(f"{event}{arguments}")
        getattr(self, event)(*arguments)

    def sync(self, full=False):
        # The audit would mend a wrong point, and so hide the bug that made it.
        assert not self.site.sync(force_full=full)["repaired"]

    def new_site(self, name):
        return Site(self.folder / name).with_items(self.sap, dataset=self.settings)

    def rows(self):
        return {row["ID"]: row for row in self.sap.rows("Items")}

    def set_row(self, key, row):
        exists = key in self.rows()
        if row is None:
            if exists:
                self.sap.delete("Items", key)
        elif exists:
            self.sap.update("Items", key, **row)
        else:
            self.sap.insert("Items", ID=key, **row)

    def edit(self, edit):
        kind, key, name = edit
        before = self.rows().get(key)
        self.undo.append((key, before and {f: before[f] for f in ("Name", "Blocked")}))
        self.set_row(key, None if kind == "delete" else {"Name": name, "Blocked": kind == "block"})

    def revert(self):
        if self.undo:
            self.set_row(*self.undo.pop())

    def expire_tokens(self):
        self.sap.expire_tokens()

    def edit_during_a_read(self, edit, after, full):
        self.sap.run(lambda: self.edit(edit), after=after)
        self.troubled_sync(full)

    def sync_into_a_fault(self, fault, after, full):
        if fault == "500":
            self.sap.fail(500, after=after)
        else:
            getattr(self.sap, fault)(after=after)
        self.troubled_sync(full)

    def crash_at_a_commit(self, edit, commit, after):
        self.edit(edit)
        with crash_at_commit(commit, after=after):
            self.sync()

    def crash_at_an_upsert(self, edit, after, reverted):
        self.edit(edit)
        with crash_at_upsert(after=after):
            self.sync()
        if reverted:
            self.revert()

    def clean_sync(self, full):
        self.sync(full)
        rows, indexed = self.rows(), self.site.indexed()
        if not (full or self.sees_deletions):
            indexed = {key: text for key, text in indexed.items() if key in rows}
        assert {key: text.splitlines()[0] for key, text in indexed.items()} == {
            key: f"Name: {row['Name']}" for key, row in rows.items() if not row["Blocked"]
        }

    def troubled_sync(self, full):
        try:
            with suppress(SapAssetsError):
                self.sync(full)
        finally:
            self.sap.heal()

    def teardown(self):
        with self.stack:
            self.clean_sync(full=False)
            self.clean_sync(full=True)
            fresh = self.new_site("fresh")
            fresh.sync()
            assert visible(self.site) == visible(fresh)


def visible(site):
    return [{k: v for k, v in payload.items() if k != "record"} for payload in site.payloads()]


def run_histories(mode, examples, events=tuple(EVENTS)):
    quick = settings(
        max_examples=examples,
        stateful_step_count=16,
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(lambda: History(mode, events), settings=quick)


@pytest.mark.parametrize("mode", MODES)
def test_the_next_clean_sync_makes_the_index_right(mode):
    run_histories(mode, examples=5)


def test_histories_catch_a_cursor_that_is_stored_before_its_rows(monkeypatch):
    judged = Reader._judged

    def cursor_first(reader, *arguments):
        pages = list(judged(reader, *arguments))
        reader._commit(Judged({}, []), pages[-1][0].cursor)
        yield from pages

    monkeypatch.setattr(Reader, "_judged", cursor_first)
    # Only the reading step's commits can show this fault.
    monkeypatch.setitem(EVENTS, "crash_at_a_commit", [EDITS, range(1, 3), EITHER])
    with pytest.raises(AssertionError):
        run_histories("v4-delta", examples=60, events=("crash_at_a_commit", "clean_sync"))


def test_histories_catch_a_point_that_is_written_before_it_is_marked(monkeypatch):
    monkeypatch.setattr(points, "_mark_pending", lambda *_: None)
    with pytest.raises(AssertionError):
        run_histories("v4-delta", examples=60, events=("crash_at_an_upsert", "clean_sync"))
