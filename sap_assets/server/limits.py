"""Refuse at once what is too large, too frequent or too much at a time."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fastapi import Request
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from sap_assets.config.serve import Limits
from sap_assets.server.problems import Problem
from sap_assets.server.service import WORKERS, worker_share

_BODY_SECONDS = 15


@dataclass
class _Load:
    """One caller's requests under way. They always leave a worker to the others."""

    requests: int = 0
    workers: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(WORKERS - 1))


class Limiter:
    """For the event loop only."""

    def __init__(self) -> None:
        self._rates = FixedWindowRateLimiter(MemoryStorage())
        self._loads: dict[str, _Load] = {}

    @contextmanager
    def admit(self, caller: str, limits: Limits) -> Iterator[None]:
        load = self._loads.get(caller) or _Load()
        if load.requests >= limits.concurrent_per_caller:
            message = f"You have {load.requests} requests under way. Wait for one to finish."
            raise Problem(429, "too_many_requests", message, {"Retry-After": "1"})
        if sum(each.requests for each in self._loads.values()) >= limits.concurrent_requests:
            message = "The server is busy. Try again in a moment."
            raise Problem(503, "busy", message, {"Retry-After": "1"})
        self._count(caller, limits.requests_per_minute)
        self._loads[caller] = load
        load.requests += 1
        previous = worker_share.set(load.workers)
        try:
            yield
        finally:
            worker_share.reset(previous)
            load.requests -= 1
            if not load.requests:
                del self._loads[caller]

    def _count(self, caller: str, per_minute: int) -> None:
        rate = RateLimitItemPerMinute(per_minute)
        if not self._rates.hit(rate, caller):
            left = self._rates.get_window_stats(rate, caller).reset_time - time.time()
            seconds = max(1, math.ceil(left))
            message = f"You may make {per_minute:,} requests a minute. Wait {seconds} s."
            raise Problem(429, "too_many_requests", message, {"Retry-After": str(seconds)})


async def read_body(request: Request, most_bytes: int) -> bytes:
    """Read the whole body, unless it is too large or comes too slowly."""
    _check_size(int(request.headers.get("content-length", 0)), most_bytes)
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                _check_size(len(body), most_bytes)
    except (TimeoutError, ClientDisconnect):
        message = "The request's body did not arrive in time. Send it again."
        raise Problem(408, "bad_request", message, {"Connection": "close"}) from None
    return bytes(body)


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise Problem(413, "too_large", f"A request may have {most_bytes:,} bytes. Send less.")


def replaying(body: bytes, receive: Receive) -> Receive:
    """A `receive` that first gives the body that was read already."""
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return pending.pop() if pending else await receive()

    return receive_again
