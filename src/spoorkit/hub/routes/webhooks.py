"""Adding, editing, testing and removing webhooks."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from spoorkit.core.errors import ConflictError
from spoorkit.formats.device_messages import Text
from spoorkit.formats.webhook_bodies import BodyFormat
from spoorkit.hub.context import Admin, TheHub, is_admin
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Id
from spoorkit.jobs.webhooks import call_with_test_message, check_webhooks
from spoorkit.project import webhooks
from spoorkit.project.versions import Version, compute_version, require_version

router = APIRouter(prefix="/api/webhooks", dependencies=[is_admin], route_class=IdempotentRoute)


class TriggersRequest(BaseModel):
    species: Annotated[list[Text], Field(max_length=200)] = []
    people: bool = False
    silent_hours: float | None = None

    def to_triggers(self) -> webhooks.Triggers:
        return webhooks.Triggers(self.species, self.people, self.silent_hours)


class NewWebhookRequest(TriggersRequest):
    url: str = Field(max_length=2_000)
    body_format: BodyFormat = "auto"
    plain_text: bool = False


class WebhookVersionRequest(BaseModel):
    version: Version


class EditWebhookRequest(TriggersRequest, WebhookVersionRequest):
    pass


@dataclass(frozen=True, kw_only=True)
class WebhookResponse(webhooks.Webhook):
    version: str


@router.get("")
def list_webhooks(hub: TheHub) -> list[WebhookResponse]:
    return [
        WebhookResponse(**vars(hook), version=_compute_webhook_version(hook)) for hook in check_webhooks(hub.project)
    ]


@router.post("")
def add_webhook(hub: TheHub, user: Admin, form: NewWebhookRequest) -> int:
    with hub.project.write() as write:
        return webhooks.add_webhook(
            write, form.url.strip(), form.to_triggers(), form.plain_text, form.body_format, user.name
        )


@router.put("/{number}")
def edit_webhook(hub: TheHub, user: Admin, number: Id, form: EditWebhookRequest) -> None:
    with hub.project.write() as write:
        _require_webhook(write.db, number, form.version)
        webhooks.edit_webhook(write, number, form.to_triggers(), user.name)


@router.delete("/{number}")
def remove_webhook(hub: TheHub, user: Admin, number: Id, form: WebhookVersionRequest) -> None:
    with hub.project.write() as write:
        _require_webhook(write.db, number, form.version)
        webhooks.remove_webhook(write, number, user.name)


@router.post("/{number}/test")
def send_test_call(hub: TheHub, user: Admin, number: Id, form: WebhookVersionRequest) -> str:
    """Return why the call failed, or an empty string."""
    with hub.project.read() as db:  # not a write, whose lock would be held for the length of the call
        _require_webhook(db, number, form.version)
    return call_with_test_message(hub.project, number, user.name)


def _compute_webhook_version(hook: webhooks.Webhook) -> str:
    """The number of a removed webhook is used again, so the address is part of the version."""
    return compute_version(hook.address, hook.body_format, hook.species, hook.people, hook.silent_hours)


def _require_webhook(db: Connection, number: int, version: str) -> None:
    hook = next((hook for hook in webhooks.list_webhooks(db) if hook.number == number), None)
    if hook is None:
        raise ConflictError(f"There is no webhook {number}: someone else has removed it.")
    require_version(version, _compute_webhook_version(hook), "this webhook")
