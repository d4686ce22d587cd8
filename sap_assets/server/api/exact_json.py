"""Read and write JSON without losing a digit."""

import json
from collections.abc import Callable, Coroutine
from decimal import Decimal
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders


class _ExactRequest(Request):
    async def json(self) -> Any:
        return json.loads(await self.body(), parse_float=Decimal)


class ExactJsonRoute(APIRoute):
    """Takes any body for JSON, as `curl -d` sends it, and its numbers as decimals."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            return await handler(_ExactRequest(request.scope, request.receive))

        return handle


def json_response(value: Any) -> Response:
    # Half a character, which UTF-8 cannot hold, becomes the escape that JSON has for it.
    text = json.dumps(value, default=str, ensure_ascii=False, separators=(",", ":"))
    return Response(text.encode(errors="backslashreplace"), media_type="application/json")
