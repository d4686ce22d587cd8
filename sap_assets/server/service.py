"""What all routes share: the one Searcher, the public URL and the worker threads."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import ParamSpec, TypeVar

from sap_assets.index.search import Searcher

_P = ParamSpec("_P")
_T = TypeVar("_T")

# More threads only compete for the interpreter. With fewer, one slow call holds up the rest.
WORKERS = min(8, max(4, os.cpu_count() or 1))
# The workers that the current request's caller may use at once.
worker_share: ContextVar[asyncio.Semaphore | None] = ContextVar("worker_share", default=None)


class Service:
    def __init__(self, searcher: Searcher, url: str) -> None:
        self.searcher = searcher
        # As clients reach the server, with no slash at the end.
        self.url = url
        # Each is entered when the server starts, and left when it stops.
        self.lifespans: list[Callable[[], AbstractAsyncContextManager[object]]] = []
        self._workers = ThreadPoolExecutor(WORKERS, thread_name_prefix="search")
        self._turn = asyncio.Lock()

    async def run(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Call the index on a worker thread. Not for calls to SAP, which would hold up searches."""
        call = partial(work, *args, **kwargs)
        async with worker_share.get() or nullcontext():
            return await asyncio.get_running_loop().run_in_executor(self._workers, call)

    async def run_in_turn(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Run one such call at a time. The others wait without a worker, so searches go on.

        For counting common values, which reads all of a caller's records after each change.
        """
        async with self._turn:
            return await self.run(work, *args, **kwargs)

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)
