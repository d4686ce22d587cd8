"""Show how a run goes: bars on a terminal, an occasional line in a pipe."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from sap_assets.cli.output import one_line, warn
from sap_assets.defs.terminal import Terminal, using_terminal


class _Display(Terminal):
    def __init__(self, bars: progress.Progress) -> None:
        self._bars = bars
        self._tasks: dict[str, progress.TaskID] = {}
        self._printing = threading.Lock()

    def move_bar(self, subject: str, done: int, total: int | None) -> None:
        if subject not in self._tasks:
            self._tasks[subject] = self._bars.add_task(subject, total=total)
        self._bars.update(self._tasks[subject], completed=done, total=total)

    def describe_progress(self, text: str) -> None:
        if self._bars.disable:
            self.warn(text)

    def warn(self, text: str) -> None:
        with self._printing:
            warn(one_line(text))


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show on standard error the progress of the steps that run within this block."""
    with (
        progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=Console(stderr=True, quiet=not sys.stderr.isatty()),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not sys.stderr.isatty(),
        ) as bars,
        using_terminal(_Display(bars)),
    ):
        yield
