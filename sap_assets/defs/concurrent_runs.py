"""Run the datasets of several systems at once, so that a command waits for them together.

Each system has a thread, in which its datasets follow one another. All steps but the reading take
turns, so that cores and memory are used as for one dataset. Dagster's own code runs in one thread
at a time, since it is not made for several runs in one process.
"""

import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Protocol, TypeVar

from sap_assets.background import POLL_SECONDS, STOP, in_background, raise_if_stopped
from sap_assets.config import Dataset


class _Report(Protocol):
    @property
    def interrupted(self) -> bool: ...


R = TypeVar("R", bound=_Report)

_MOST_SYSTEMS = 4
# How long an interrupted command waits for its steps to finish their batches.
_GRACE_SECONDS = 15
_CORES: ContextVar[threading.Semaphore | None] = ContextVar("cores", default=None)
_DAGSTER: ContextVar[threading.Semaphore | None] = ContextVar("dagster", default=None)


def run_datasets(
    datasets: Sequence[Dataset], run: Callable[[Dataset], R], *, overlap: bool
) -> dict[str, R]:
    """Run each dataset, and return the reports in their order. After Ctrl-C, none is started."""
    reports: dict[str, R] = {}
    by_host = defaultdict(list)
    for dataset in datasets:
        by_host[dataset.system.location].append(dataset)

    def in_order(some: Sequence[Dataset]) -> None:
        for dataset in some:
            with dagster_lock():
                raise_if_stopped()
                reports[dataset.name] = run(dataset)
            if reports[dataset.name].interrupted:
                return

    if not overlap or len(by_host) < 2:
        in_order(datasets)
    else:
        was_stopped = _run_all([partial(in_order, some) for some in by_host.values()])
        if was_stopped and not any(report.interrupted for report in list(reports.values())):
            raise KeyboardInterrupt
    return {dataset.name: reports[dataset.name] for dataset in datasets if dataset.name in reports}


def dagster_lock() -> AbstractContextManager[object]:
    """What to hold for a call to Dagster from within `outside_dagster`."""
    return _DAGSTER.get() or nullcontext()


@contextmanager
def outside_dagster(*, needs_cores: bool) -> Iterator[None]:
    """Let the command's other runs go on during a step's work, and wait for its turn if need be."""
    with ExitStack() as stack:
        if dagster := _DAGSTER.get():
            dagster.release()
            stack.callback(dagster.acquire)
        if needs_cores and (cores := _CORES.get()):
            stack.enter_context(_holding(cores))
        yield


def _run_all(calls: Sequence[Callable[[], None]]) -> bool:
    """Make each call in a thread. Returns whether Ctrl-C or SIGTERM came meanwhile."""
    stop = threading.Event()
    systems, cores, dagster = map(threading.Semaphore, (_MOST_SYSTEMS, 1, 1))

    def start(call: Callable[[], None]) -> None:
        STOP.set(stop)
        _CORES.set(cores)
        _DAGSTER.set(dagster)
        with _holding(systems):
            call()

    with _signals_setting(stop):
        futures = [in_background(partial(start, call)) for call in calls]
        while wait(futures, POLL_SECONDS).not_done and not stop.is_set():
            pass
    if wait(futures, _GRACE_SECONDS).not_done:
        raise KeyboardInterrupt
    for future in futures:
        if (error := future.exception()) and not isinstance(error, KeyboardInterrupt):
            raise error
    return stop.is_set()


@contextmanager
def _holding(semaphore: threading.Semaphore) -> Iterator[None]:
    while not semaphore.acquire(timeout=POLL_SECONDS):
        raise_if_stopped()
    try:
        raise_if_stopped()
        yield
    finally:
        semaphore.release()


@contextmanager
def _signals_setting(stop: threading.Event) -> Iterator[None]:
    """Within the block, Ctrl-C and SIGTERM only set `stop`."""
    with ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                former = signal.signal(number, lambda *_: stop.set())
                restoring.callback(signal.signal, number, former)
        yield
