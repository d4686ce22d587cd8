"""How a route gets the caller and the service."""

from typing import Annotated

from fastapi import Depends, Request

from sap_assets.server.caller import Caller
from sap_assets.server.service import Service


def caller_of(request: Request) -> Caller | None:
    """The caller, or None on a public path and in a request that sign-in refused."""
    caller: Caller | None = request.scope.get("caller")
    return caller


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


# These are async, since FastAPI would run a plain function on a thread.
async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


async def _service(request: Request) -> Service:
    return service_of(request)


CurrentCaller = Annotated[Caller, Depends(_caller)]
CurrentService = Annotated[Service, Depends(_service)]
