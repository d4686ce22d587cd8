"""The search page, and what all pages share."""

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from sap_assets.server.problems import Problem
from sap_assets.server.service import Service


def install(app: FastAPI, service: Service) -> None:
    """Add this package's routes."""


def error_page(request: Request, problem: Problem) -> Response:
    return PlainTextResponse(problem.message, problem.status)
