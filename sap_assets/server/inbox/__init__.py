"""The approval inbox's pages. Its rules are in `sap_assets.rap`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI

from sap_assets.rap.inbox_sign_in import SignIns
from sap_assets.server.inbox.routes import router
from sap_assets.server.service import Service

_SWEEP_SECONDS = 10


def install(app: FastAPI, service: Service) -> None:
    app.state.sap_sign_ins = sign_ins = SignIns()
    service.lifespans.append(partial(_dropping_idle_passwords, sign_ins))
    app.include_router(router, include_in_schema=False)


@asynccontextmanager
async def _dropping_idle_passwords(sign_ins: SignIns) -> AsyncIterator[None]:
    async def sweep() -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            sign_ins.end_idle()

    task = asyncio.create_task(sweep())
    try:
        yield
    finally:
        task.cancel()
