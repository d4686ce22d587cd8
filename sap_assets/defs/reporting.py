"""Run a step's plain function, and tell Dagster and the terminal how it goes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dagster as dg

from sap_assets.background import raise_if_stopped
from sap_assets.defs.concurrent_runs import dagster_lock, outside_dagster
from sap_assets.defs.resources import PROJECT_KEY
from sap_assets.defs.runs import Context, reported
from sap_assets.defs.terminal import current_terminal
from sap_assets.operations.time_text import duration_text
from sap_assets.state.workspace import Outcome, Workspace, open_workspace

_LOG_EVERY_SECONDS = 15
# Loading a model can take a while too, and a terminal need not hear of that.
_TERMINAL_PATIENCE_SECONDS = 30


class StepReporter:
    """Reports the progress and the result of one execution of an asset or a check."""

    def __init__(self, context: Context, subject: str) -> None:
        self._context = context
        self._subject = subject
        self._terminal, self._dagster = current_terminal(), dagster_lock()
        self._started = self._logged = self._advanced = time.monotonic()
        self._first_count: tuple[float, int] | None = None

    def log(self, text: str) -> None:
        """Write to the run's log."""
        with self._dagster:
            self._context.log.info(text)

    def meter(self, done: int, total: int | None) -> None:
        """Move the bar, and now and then log the rows done and the time left."""
        raise_if_stopped()
        self._terminal.move_bar(self._subject, done, total)
        now = self._advanced = time.monotonic()
        # The rate leaves out any wait for a lock, and the rows of the run that this one resumes.
        since, done_then = self._first_count = self._first_count or (now, done)
        if now - self._logged < _LOG_EVERY_SECONDS:
            return
        self._logged, text = now, f"{self._subject}: {done:,} rows"
        if total and done_then < done < total:
            left = duration_text((now - since) * (total - done) / (done - done_then))
            text += f" of {total:,} ({done / total:.0%}), about {left} left"
        self.log(text)
        self._terminal.describe_progress(text)

    def announce(self, text: str) -> None:
        """Show a message in the run's log and in the terminal."""
        self.log(f"{self._subject}: {text}")
        self._terminal.warn(f"{self._subject}: {text}")

    @contextmanager
    def logging_waits(self, awaited: str | None = None) -> Iterator[None]:
        """Log, at growing intervals, that the step still runs while it makes no progress."""
        ended = threading.Event()
        doing = f"still waiting for {awaited}" if awaited else "still at work"

        def watch() -> None:
            last_told = 0.0
            while not ended.wait(_LOG_EVERY_SECONDS):
                quiet = time.monotonic() - self._advanced
                if quiet < _LOG_EVERY_SECONDS:
                    last_told = 0
                elif quiet >= 1.5 * last_told:
                    last_told, text = (
                        quiet,
                        f"{self._subject}: {doing}, after {duration_text(quiet)}",
                    )
                    self.log(text)
                    if quiet >= _TERMINAL_PATIENCE_SECONDS:
                        self._terminal.warn(text)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def result(
        self, outcome: Outcome, trigger: str | None = None, /, **extra: Any
    ) -> dg.MaterializeResult[Any]:
        """Log the outcome and turn it into metadata. `trigger` is why a sensor started the run."""
        summary = _summary(outcome, trigger)
        self.log(f"{self._subject}: {summary}")
        for notice in outcome.notices:
            with self._dagster:
                self._context.log.warning(notice)
        metadata = {
            "summary": summary,
            "dagster/row_count": outcome.total,
            **outcome.counts,
            **outcome.facts,
            "seconds": round(time.monotonic() - self._started, 3),
            **({"notices": "\n".join(outcome.notices)} if outcome.notices else {}),
            **extra,
        }
        return dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(outcome.version))


def _summary(outcome: Outcome, trigger: str | None) -> str:
    """Describe a step's outcome in a sentence or two."""
    facts = outcome.facts
    counts = [f"{n:,} {name.replace('_', ' ')}" for name, n in outcome.counts.items() if n]
    because = f", since {facts['reason']}" if "reason" in facts else ""
    sentences = (
        trigger and f"Started by the sensor: {trigger}",
        "mode" in facts and f"{facts['mode'].capitalize()} read{because}:",
        f"{', '.join(counts) or 'no change'}; {outcome.total:,} in all.",
    )
    return " ".join(sentence for sentence in sentences if sentence)


@contextmanager
def running(
    context: Context, dataset: str, name: str, awaited: str | None = None
) -> Iterator[tuple[Workspace, StepReporter]]:
    """Open a step's workspace, with progress and errors reported to Dagster.

    `awaited` is what the step is waiting for whenever it makes no progress. A step that waits for
    nothing needs the cores, so it takes turns with those of the command's other datasets.
    """
    subject = f"{dataset}/{name}"
    with outside_dagster(needs_cores=awaited is None):
        reporter = StepReporter(context, subject)
        with reported(subject), reporter.logging_waits(awaited):
            project = getattr(context.resources, PROJECT_KEY).load()
            with open_workspace(project, dataset) as workspace:
                yield replace(workspace, meter=reporter.meter, announce=reporter.announce), reporter
