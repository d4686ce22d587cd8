"""The page on which the holder of the printed link picks a user to try."""

from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from sap_assets.access.grants import load_account
from sap_assets.config import Project
from sap_assets.errors import Forbidden
from sap_assets.server import paths
from sap_assets.server.auth.refusals import local_path
from sap_assets.server.auth.routes import NextPath, sign_in_state
from sap_assets.server.caller import Caller
from sap_assets.server.dependencies import CurrentCaller
from sap_assets.server.rendering import render
from sap_assets.server.sessions import Session
from sap_assets.state import grant_tables
from sap_assets.state.database import State

router = APIRouter()

_USERS_SHOWN = 24


@router.get(paths.PICK_USER)
async def picker(request: Request, caller: CurrentCaller, next_path: NextPath = "/") -> Response:
    _require_link_holder(caller)
    return await _picker_page(request, caller, next_path)


@router.post(paths.PICK_USER)
async def pick(
    request: Request,
    caller: CurrentCaller,
    user: Annotated[str, Form()] = "",
    next_path: NextPath = "/",
) -> Response:
    _require_link_holder(caller)
    auth, methods = sign_in_state(request)
    if (name := await auth.service.run(_known_name, methods.project, user)) is None:
        return await _picker_page(request, caller, next_path, unknown=user)
    response = RedirectResponse(local_path(next_path), 303)
    auth.start_session(request, response, Session(name, by_oidc=False), methods)
    return response


def _require_link_holder(caller: Caller) -> None:
    if caller.by_oidc:
        raise Forbidden("You are signed in as yourself, and cannot pick another user.")


async def _picker_page(
    request: Request, caller: Caller, next_path: str, unknown: str | None = None
) -> Response:
    auth, methods = sign_in_state(request)
    if methods.project.access is None:
        return RedirectResponse(local_path(next_path), 303)
    return render(
        request,
        "auth/picker.html",
        200 if unknown is None else 400,
        users=await auth.service.run(_first_users, methods.project),
        unknown=unknown,
        next_path=local_path(next_path),
        csrf=caller.csrf_token,
    )


def _first_users(project: Project) -> list[str]:
    name = grant_tables.users.c.name
    with State(project) as state, state.read() as db:
        return list(db.scalars(sa.select(name).order_by(name).limit(_USERS_SHOWN)))


def _known_name(project: Project, typed: str) -> str | None:
    with State(project) as state, state.read() as db:
        account = load_account(db, typed)
    return account.name if account else None
