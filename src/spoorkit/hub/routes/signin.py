"""Signing in, by password or by the owner's link, and out."""

import secrets
from html import escape
from importlib import resources
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import TRIES_WINDOW_S
from spoorkit.hub.context import Hub, TheHub, Viewer
from spoorkit.hub.guard import PHONE_PAGE_PATH, SIGN_IN_PATH, address_of, cookie_name, csrf_token
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Upload
from spoorkit.project import accounts

router = APIRouter()
_api_router = APIRouter(prefix="/api", route_class=IdempotentRoute)


@router.get(SIGN_IN_PATH)
def page(request: Request, hub: TheHub, token: str = "") -> Response:
    if not token:
        return _form("")
    if hub.owner_token and secrets.compare_digest(token.encode(), hub.owner_token.encode()):
        return _signed_in(request, hub, accounts.OWNER.name)
    advice = "Use the one that the server printed when it last started" if hub.owner_token else "Use your account"
    return _form(f"That link has expired. {advice}.", 401)


@router.post(SIGN_IN_PATH)
def sign_in(request: Request, hub: TheHub, form: Upload) -> Response:
    fields = dict(parse_qsl(form.decode(errors="replace")))
    name = accounts.normalise_name(fields.get("name", "").replace("\x00", ""))[: accounts.MAX_NAME_LENGTH]
    try:
        if _password_holds(request, hub, name, fields.get("password", "")):
            return _signed_in(request, hub, name)
    except HTTPException as refusal:
        return _form(refusal.detail, refusal.status_code)
    return _form("Wrong name or password.", 401)


class PasswordRequest(BaseModel):
    old: str
    new: str


def _check_old_password(request: Request, hub: TheHub, user: Viewer, form: PasswordRequest) -> PasswordRequest:
    """A dependency runs before the request's transaction, whose rollback would erase a wrong try from the log."""
    if not _password_holds(request, hub, user.name, form.old):
        raise SpoorkitError("The old password is wrong.")
    return form


@_api_router.post("/password")
def change_password(hub: TheHub, user: Viewer, form: Annotated[PasswordRequest, Depends(_check_old_password)]) -> None:
    accounts.change_user(hub.project, user.name, user.name, password=form.new)


@_api_router.post("/signout")
def sign_out(request: Request, response: Response, hub: TheHub) -> None:
    accounts.end_session(hub.project, request.cookies[cookie_name(request, "session")])
    response.delete_cookie(cookie_name(request, "csrf"))  # by which the phone page knows its user offline
    response.headers["Clear-Site-Data"] = '"cache"'


router.include_router(_api_router)


def _password_holds(request: Request, hub: Hub, name: str, password: str) -> bool:
    address = address_of(request)
    # Tries count against one password, so that a reset, from any process, ends a lock-out.
    account = f"{name} {accounts.read_password_hash(hub.project, name)}"
    if not hub.throttle.admit(account, address):
        raise HTTPException(
            429, f"Too many tries. Wait {TRIES_WINDOW_S // 60} minutes, or ask an admin for a new password."
        )
    with hub.throttle.hashing:
        holds = accounts.check_password(hub.project, name, password)
    if holds:
        hub.throttle.forgive(account, address)
    else:
        known = name in {user.name for user in accounts.list_users(hub.project)}  # or it may be a mistyped password
        hub.project.log(name if known else "someone", "wrong password", f"from {address}")
    return holds


def _signed_in(request: Request, hub: Hub, name: str) -> Response:
    target = PHONE_PAGE_PATH if request.query_params.get("page") == "phone" else "/"
    session, response = accounts.start_session(hub.project, name), RedirectResponse(target, 303)
    for purpose, value in {"session": session, "csrf": csrf_token(session)}.items():
        response.set_cookie(
            cookie_name(request, purpose),
            value,
            accounts.SESSION_S,
            secure=request.scope["scheme"] == "https",
            httponly=purpose == "session",
            samesite="lax",  # strict would drop it on the redirect, when the link is clicked in another app
        )
    return response


def _form(message: str, status: int = 200) -> Response:
    page = resources.files("spoorkit.hub").joinpath("signin.html").read_text("utf-8")
    return HTMLResponse(page.replace("<!-- message -->", escape(message)), status)
