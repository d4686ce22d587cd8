"""Answer an error: with JSON to a program, and with a page to a person."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from sap_assets.errors import SapAssetsError
from sap_assets.server.pages import error_page
from sap_assets.server.paths import is_page
from sap_assets.server.problems import Problem

_MISTAKES_SHOWN = 3
_ROUTING = {
    404: ("not_found", "There is nothing at this address. Check it."),
    405: ("method_not_allowed", "This address takes another method. See the header Allow."),
}


def error_response(request: Request, problem: Problem) -> Response:
    request.scope["problem"] = problem.code  # For the log.
    if is_page(request.scope["path"]):
        response = error_page(request, problem)
    else:
        # The message may quote half a character from the request.
        message = problem.message.encode(errors="replace").decode()
        response = JSONResponse({"error": problem.code, "message": message}, problem.status)
    response.headers.update(problem.headers)
    return response


def handle_errors(app: FastAPI) -> None:
    async def respond(request: Request, error: Exception) -> Response:
        return error_response(request, _as_problem(error))

    for kind in (Problem, SapAssetsError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, respond)


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case SapAssetsError():
            return Problem.of(error)
        case HTTPException(status_code=status):
            code, message = _ROUTING.get(status, ("bad_request", error.detail))
            return Problem(status, code, message, error.headers or {})
        case RequestValidationError():
            mistakes = map(_describe, error.errors()[:_MISTAKES_SHOWN])
            return Problem(422, "bad_request", " ".join(mistakes))
    raise error


def _describe(mistake: Mapping[str, Any]) -> str:
    place = ".".join(map(str, mistake["loc"][1:2]))
    if mistake["type"] == "json_invalid":
        return f"The body is not valid JSON at character {place}. Check its quotes and commas."
    if not place:
        return "The body must be a JSON object. /openapi.json describes it."
    if mistake["type"] == "extra_forbidden":
        return f"There is no argument '{place}'. /openapi.json lists them."
    return f"{place}: {mistake['msg']}."
