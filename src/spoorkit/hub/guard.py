"""The checks that every request passes before any route sees it, and the headers on every answer."""

import hashlib
import ipaddress
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spoorkit.core import limits
from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.device_config import EXCHANGE_PATH, is_loopback
from spoorkit.hub.errors import create_error_response
from spoorkit.hub.throttle import Rates
from spoorkit.project.accounts import session_user
from spoorkit.project.store import Project

SIGN_IN_PATH, PHOTO_PATH, SHEET_PATH = "/signin", "/api/phone/photos", "/api/field-sheet"
PHONE_PAGE_PATH = "/static/phone/index.html"
_NOT_JSON = {
    SIGN_IN_PATH: limits.MAX_SIGN_IN_BYTES,
    PHOTO_PATH: limits.MAX_UPLOAD_BYTES,
    SHEET_PATH: limits.MAX_UPLOAD_BYTES,
}
_OPEN_PATHS = {SIGN_IN_PATH, "/static/base.css", "/static/icon.svg"}
_HOST = re.compile(r"(\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(:(?P<port>\d{1,5}))?", re.ASCII)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; media-src 'self'; "
    "img-src 'self' data: blob: https://tile.openstreetmap.org; manifest-src 'self'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "strict-origin",  # OpenStreetMap's tiles need an origin
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def cookie_name(request: Request, purpose: str) -> str:
    """Browsers share cookies between ports, so two projects on one machine need different names."""
    return f"spoorkit-{purpose}-{request.state.port}"


def csrf_token(session: str) -> str:
    return hashlib.sha256(f"csrf:{session}".encode()).hexdigest()


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


@dataclass
class Guard:
    app: ASGIApp
    project: Project
    rates: Rates
    hosts: Collection[str]
    loopback_only: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return
        if scope["type"] == "lifespan" or scope["path"] == EXCHANGE_PATH:  # a device's messages carry their own seal
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        request, answer = Request(scope, receive), self.app
        try:
            self._check_site(request)
            _check_size(request)
            await self._check_user(request)
            if scope["path"] not in _NOT_JSON and int(request.headers.get("content-length", 0)):
                receive = _again(_checked_json(await request.body()), receive)
        except HTTPException as refusal:
            answer = create_error_response(refusal.status_code, refusal.detail, refusal.headers)
        except SpoorkitError:  # from the search for the session, so its cause is not for this sender
            answer = create_error_response(503, "The project's database cannot be used just now.")
        except ClientDisconnect:
            return
        await answer(scope, receive, send_with_headers)

    def _check_site(self, request: Request) -> None:
        host = _HOST.fullmatch(request.headers.get("host", "").lower())
        if not (host and self._goes_by(host["address"] or host["name"])):
            raise HTTPException(400, "This server does not go by that name. Start it with --allow-host.")
        request.state.port = int(host["port"] or 0)
        origin = request.headers.get("origin", f"//{host[0]}")
        if _changes(request) and origin.partition("//")[2].lower() != host[0]:
            raise HTTPException(403, "The request came from another site.")

    def _goes_by(self, name: str) -> bool:
        """Any other name could be a stranger's page that has pointed its own name at this machine."""
        if name in self.hosts or is_loopback(name):
            return True
        try:
            return bool(ipaddress.ip_address(name)) and not self.loopback_only
        except ValueError:
            return False

    async def _check_user(self, request: Request) -> None:
        path, session = request.scope["path"], request.cookies.get(cookie_name(request, "session"), "")
        user = request.state.user = session and await run_in_threadpool(session_user, self.project, session)
        sender = f"user {user.name}" if user else f"stranger {address_of(request)}"
        if self.rates.is_spent(sender):
            message = f"That is more than {limits.MAX_REQUESTS_PER_MINUTE:,} requests a minute. Wait a minute."
            raise HTTPException(429, message, {"Retry-After": "60"})
        self.rates.count(sender)
        if path in _OPEN_PATHS:
            return
        if not user:
            is_page = path == "/" or (path.endswith(".html") and not _changes(request))
            location = f"{SIGN_IN_PATH}?page=phone" if path == PHONE_PAGE_PATH else SIGN_IN_PATH
            redirect = {"Location": location} if is_page else None
            raise HTTPException(303 if redirect else 401, "Sign in first.", redirect)
        given = request.headers.get("x-csrf-token", "")
        if _changes(request) and not secrets.compare_digest(given.encode(), csrf_token(session).encode()):
            raise HTTPException(403, "The request lacks its CSRF token. Reload the page.")


def _changes(request: Request) -> bool:
    return request.method not in ("GET", "HEAD")


def _check_size(request: Request) -> None:
    path, query = request.scope["path"], request.scope["query_string"]
    if len(path) + len(query) > limits.MAX_ADDRESS_BYTES:
        raise HTTPException(414, f"An address may be up to {limits.MAX_ADDRESS_BYTES:,} bytes long.")
    if "\0" in path or b"%00" in query:
        raise HTTPException(400, "An address cannot hold a NUL character.")
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "A request must state its size.")
    if int(request.headers.get("content-length", 0)) > (most := _NOT_JSON.get(path, limits.MAX_REQUEST_BYTES)):
        raise HTTPException(413, f"That is too large: the limit is {most / 10**6:g} MB.")


def _checked_json(body: bytes) -> bytes:
    """Python's own parser takes any depth, NaN and halves of characters, on which the code behind it would fail."""
    try:
        from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"The request must be JSON, at most {limits.MAX_NESTING} deep: {error}.") from error
    if rb"\u0000" in body:
        raise HTTPException(400, "Text cannot hold a NUL character.")
    return body


def _again(body: bytes, receive: Receive) -> Receive:
    """For the route, which reads the body after the guard has."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
