"""Run a step's plain function, and tell Dagster and the terminal how it goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import dagster as dg

from sap_assets.defs.resources import PROJECT_KEY
from sap_assets.defs.runs import TERMINAL, Context, reported
from sap_assets.stages.workspace import Outcome, Workspace, open_workspace

_LOG_EVERY_SECONDS = 15


class Step:
    """One execution of an asset or a check."""

    def __init__(self, context: Context, subject: str) -> None:
        self._context = context
        self._subject = subject
        self._started = self._logged = time.monotonic()
        self._first_count: tuple[float, int] | None = None

    def meter(self, done: int, total: int | None) -> None:
        TERMINAL.debug("%s: %s of %s", self._subject, done, total)
        now = time.monotonic()
        # The rate leaves out any wait for a lock, and the rows of the run that this one resumes.
        since, done_then = self._first_count = self._first_count or (now, done)
        if now - self._logged < _LOG_EVERY_SECONDS:
            return
        self._logged, text = now, f"{self._subject}: {done:,} rows"
        if total and done_then < done < total:
            left = timedelta(seconds=round((now - since) * (total - done) / (done - done_then)))
            text += f" of {total:,} ({done / total:.0%}), about {left} left"
        self._context.log.info(text)
        TERMINAL.info(text)

    def announce(self, text: str) -> None:
        self._context.log.info("%s: %s", self._subject, text)
        TERMINAL.warning("%s: %s", self._subject, text)

    def result(self, outcome: Outcome, **extra: Any) -> dg.MaterializeResult[Any]:
        for notice in outcome.notices:
            self._context.log.warning(notice)
        metadata = {
            "dagster/row_count": outcome.total,
            **outcome.counts,
            **outcome.facts,
            "seconds": round(time.monotonic() - self._started, 3),
            **({"notices": "\n".join(outcome.notices)} if outcome.notices else {}),
            **extra,
        }
        return dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(outcome.version))


@contextmanager
def running(context: Context, dataset: str, name: str) -> Iterator[tuple[Workspace, Step]]:
    subject = f"{dataset}/{name}"
    step = Step(context, subject)
    with reported(subject):
        project = getattr(context.resources, PROJECT_KEY).load()
        with open_workspace(project, dataset) as workspace:
            yield replace(workspace, meter=step.meter, announce=step.announce), step
