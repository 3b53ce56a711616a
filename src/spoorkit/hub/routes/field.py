"""What comes in from the field: devices' envelopes, phones' photos, and the live view of both."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request, Response
from pydantic import AwareDatetime
from sqlalchemy import select
from starlette.requests import ClientDisconnect

from spoorkit.core.errors import ConflictError, MediaError, SpoorkitError
from spoorkit.core.limits import MAX_ENVELOPE_BYTES
from spoorkit.core.observations import main_answer
from spoorkit.formats.device_config import EXCHANGE_PATH
from spoorkit.formats.device_messages import Match
from spoorkit.formats.envelope import header_of
from spoorkit.hub.context import Hub, Reviewer, TheHub, UsersGate, Viewer
from spoorkit.hub.guard import PHOTO_PATH, address_of
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Upload
from spoorkit.jobs.phone import PhonePhoto, phone_packs
from spoorkit.project.gate import GatedText
from spoorkit.project.live import LiveCapture, list_latest_captures
from spoorkit.project.schema import state

router = APIRouter(route_class=IdempotentRoute)


@dataclass(frozen=True)
class PhoneSession:
    user: GatedText
    models: list[str]


@dataclass(frozen=True)
class Prediction:
    kind: str
    label: str
    score: float


@dataclass(frozen=True)
class PhotoResponse:
    media: int
    seen: Prediction | None
    matches: list[Match]
    new_probability: float | None
    model_failed: bool


async def exchange(request: Request) -> Response:
    """It needs no session: the envelope's seal is the device's credential. Only rubbish counts towards the rate."""
    hub: Hub = request.app.state.hub
    size, sender = int(request.headers.get("content-length", 0)), f"rubbish {address_of(request)}"
    if hub.rates.is_spent(sender):
        return Response(status_code=429)
    if size > MAX_ENVELOPE_BYTES or "transfer-encoding" in request.headers:
        hub.rates.count(sender)
        hub.intake.put_aside(None, "too large", min(size, 2**62))
        return Response(status_code=413)
    try:
        if (coming := hub.intake.submit(envelope := await request.body())) is None:
            return Response(status_code=503)
        answer = await asyncio.wrap_future(coming)
    except ClientDisconnect, SpoorkitError:
        return Response(status_code=503)
    if answer == header_of(envelope):
        hub.rates.count(sender)
    # Typed, since a refusal echoes the request's first bytes, which a browser must not take for a page.
    return Response(answer, media_type="application/octet-stream")


router.add_route(EXCHANGE_PATH, exchange, ["POST"])


@router.get("/api/captures/version")
def get_captures_version(hub: TheHub, user: Viewer) -> str:
    """Return a text that changes whenever the user's list may have: after a capture, a review or a change of role."""
    with hub.project.read() as db:
        return f"{db.scalar(select(state.c.revision))} {user.access}"


@router.get("/api/captures")
def list_captures(hub: TheHub, gate: UsersGate) -> list[LiveCapture]:
    with hub.project.read() as db:
        return list_latest_captures(db, gate)


@router.get("/api/phone/session")
def get_phone_session(gate: UsersGate, user: Reviewer) -> PhoneSession:
    return PhoneSession(user=gate.disclose_account_name(user.name), models=phone_packs())


@router.post(PHOTO_PATH)
def add_photo(
    hub: TheHub,
    user: Reviewer,
    content: Upload,
    author: str = "",
    name: str = "photo.jpg",
    model: str | None = None,
    taken_at: AwareDatetime | None = None,
    # As headers, since proxies log addresses.
    x_latitude: Annotated[float | None, Header(ge=-90, le=90)] = None,
    x_longitude: Annotated[float | None, Header(ge=-180, le=180)] = None,
) -> PhotoResponse:
    """Store and identify a photo. `author` is who took it, and must be the signed-in user."""
    if author != user.name:
        raise ConflictError(f"This photo is not from {user.name}, who is signed in now. Reload the page.")
    position = None if x_latitude is None or x_longitude is None else (x_latitude, x_longitude)
    try:
        media_id, report = hub.phones.add(hub.project, user.name, PhonePhoto(content, name, taken_at, position), model)
    except MediaError as error:  # which the page does not try again
        raise HTTPException(422, str(error)) from error
    best = main_answer([finding.observation for finding in report.findings]) if report.findings else None
    prediction = Prediction(best.kind, best.label, best.score) if best else None
    return PhotoResponse(media_id, prediction, report.matches, report.new_probability, bool(report.error))
