"""What every step is given, and what it reports."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from sap_assets.config import Dataset, Project
from sap_assets.config.fingerprints import Fingerprints, fingerprints_of
from sap_assets.state.database import State
from sap_assets.state.locks import LockBusy
from sap_assets.state.progress import STEPS, part_step

# Called with the rows done so far, and their total where it is known.
Meter: TypeAlias = Callable[[int, int | None], None]


def unwatched(*_: object) -> None:
    """Ignore progress and messages: the default where nobody is watching."""
    pass


@dataclass(frozen=True)
class Workspace:
    """A dataset with its project and state database, and where to report progress."""

    project: Project
    dataset: Dataset
    state: State
    meter: Meter = unwatched
    # Tells whoever watches the step something that cannot wait for its end.
    announce: Callable[[str], None] = unwatched
    # A check may report what a step found after this time, and need not look again.
    run_started_at: float = math.inf

    @property
    def name(self) -> str:
        return self.dataset.name

    @cached_property
    def fingerprints(self) -> Fingerprints:
        return fingerprints_of(self.project, self.dataset)

    def lock(self, step: str, wait_seconds: float | None = None) -> AbstractContextManager[None]:
        return self.state.lock(f"{self.name}.{step}", wait_seconds)

    @contextmanager
    def working_on(self, step: str) -> Iterator[None]:
        """Hold the step's lock, announcing any wait for it."""
        with ExitStack() as held:
            try:
                held.enter_context(self.lock(step, wait_seconds=0))
            except LockBusy:
                self.announce("waiting for another run to finish this step")
                held.enter_context(self.lock(step))
            yield

    def is_busy(self) -> bool:
        """Whether a step is at work, whatever started it."""
        try:
            for step in STEPS:
                with self.lock(step, wait_seconds=0):
                    pass
        except LockBusy:
            return True
        return False


@contextmanager
def all_locks(
    project: Project, state: State, name: str, announce: Callable[[str], None], *, wait: bool = True
) -> Iterator[None]:
    """Hold the lock of every step of a dataset, which need not be configured."""
    parts = map(part_step, range(project.scale.embedding_parts if project.scale else 0))
    with ExitStack() as held:
        for step in (*STEPS, *parts):
            try:
                held.enter_context(state.lock(f"{name}.{step}", 0))
            except LockBusy:
                if not wait:
                    raise
                announce(f"waiting for another run to finish the {step} step of {name}")
                held.enter_context(state.lock(f"{name}.{step}"))
        yield


@contextmanager
def open_workspace(project: Project, name: str) -> Iterator[Workspace]:
    dataset = project.dataset(name)
    with State(project) as state:
        yield Workspace(project, dataset, state)


@dataclass
class Outcome:
    """What a step reports. `total` is what it holds afterwards; the counts are this run's."""

    counts: dict[str, int]
    total: int = 0
    # Moves whenever the step's rows do.
    version: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    @property
    def growth(self) -> int:
        """The rows added, less those deleted."""
        return self.counts["added"] - self.counts["deleted"]

    @classmethod
    def counting(cls, *names: str) -> "Outcome":
        """An outcome with each of these counts at zero."""
        return cls(dict.fromkeys(names, 0))
