"""Accounts, settings and the audit log."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select

from spoorkit.core.clock import iso
from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.options import Role
from spoorkit.hub.context import Admin, TheHub, UsersGate, is_admin
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.jobs.projects import change_settings
from spoorkit.project import accounts
from spoorkit.project.accounts import User
from spoorkit.project.gate import Gate, GatedText
from spoorkit.project.schema import audit
from spoorkit.project.store import Project, Settings, read_settings
from spoorkit.project.versions import Version, compute_version, require_version

router = APIRouter(prefix="/api", dependencies=[is_admin], route_class=IdempotentRoute)
_AUDIT_PAGE_SIZE = 50


class NewUserRequest(BaseModel):
    name: str
    password: str
    role: Role = "viewer"
    trusted: bool = False


class UserReference(BaseModel):
    name: str = Field(max_length=200)
    version: Version


class UserChangeRequest(UserReference):
    role: Role | None = None
    trusted: bool | None = None
    password: str | None = None


class SettingsRequest(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    version: Version
    title: str | None = Field(None, min_length=1, max_length=200)
    grid_degrees: float | None = Field(None, ge=0.0001, le=1)
    hide_banners: bool | None = None


@dataclass(frozen=True)
class UserResponse:
    name: GatedText
    role: Role
    trusted: bool
    version: str


@dataclass(frozen=True)
class SettingsResponse:
    title: str
    grid_degrees: float
    hide_banners: bool
    version: str


@dataclass(frozen=True)
class AuditEntryResponse:
    id: int
    at: str | None
    who: GatedText
    action: str
    detail: GatedText


def describe_user(gate: Gate, user: User) -> UserResponse:
    return UserResponse(gate.disclose_account_name(user.name), user.role, user.trusted, _compute_user_version(user))


@router.get("/users")
def list_users(hub: TheHub, gate: UsersGate) -> list[UserResponse]:
    return [describe_user(gate, user) for user in accounts.list_users(hub.project)]


@router.post("/users")
def add_user(hub: TheHub, user: Admin, form: NewUserRequest) -> None:
    accounts.add_user(hub.project, User(form.name, form.role, form.trusted), form.password, user.name)


@router.patch("/users")
def change_user(hub: TheHub, user: Admin, form: UserChangeRequest) -> None:
    with hub.project.write():
        _require_user(hub.project, user, form, loses_admin=form.role not in (None, "admin"))
        accounts.change_user(hub.project, form.name, user.name, form.role, form.trusted, form.password)


@router.delete("/users")
def remove_user(hub: TheHub, user: Admin, form: UserReference) -> None:
    with hub.project.write():
        _require_user(hub.project, user, form, loses_admin=True)
        accounts.remove_user(hub.project, form.name, user.name)


@router.get("/settings")
def get_settings(gate: UsersGate) -> SettingsResponse:
    return _describe_settings(gate.snapshot.settings)


@router.patch("/settings")
def edit_settings(hub: TheHub, user: Admin, form: SettingsRequest) -> SettingsResponse:
    with hub.project.write() as write:
        require_version(form.version, _describe_settings(read_settings(write.db)).version, "the settings")
        return _describe_settings(change_settings(hub.project, form.model_dump(exclude={"version"}), user.name))


@router.get("/audit")
def list_audit_entries(
    hub: TheHub, gate: UsersGate, before: Annotated[int, Query(ge=0, lt=2**31)] = 2**31 - 1
) -> list[AuditEntryResponse]:
    query = select(audit).where(audit.c.id < before).order_by(audit.c.id.desc()).limit(_AUDIT_PAGE_SIZE)
    with hub.project.read() as db:
        return [
            AuditEntryResponse(
                row.id,
                iso(row.at, 0),
                gate.disclose_account_name(row.who),
                row.action,
                gate.require_exact_text(row.detail),
            )
            for row in db.execute(query)
        ]


def _compute_user_version(user: User) -> str:
    return compute_version(user.role, user.trusted)


def _describe_settings(settings: Settings) -> SettingsResponse:
    values = settings.title, settings.grid_degrees, settings.hide_banners
    return SettingsResponse(*values, compute_version(*values))


def _require_user(project: Project, admin: User, reference: UserReference, loses_admin: bool) -> None:
    """Check, inside the write, that the account is as `admin` saw it, and that the project keeps an admin."""
    name = accounts.normalise_name(reference.name)
    users = {user.name: user for user in (accounts.OWNER, *accounts.list_users(project))}
    if loses_admin and name == admin.name:
        raise SpoorkitError("Ask another admin to do that, so that the project is never left without one.")
    if users.get(admin.name) != admin:  # two admins who demote each other at the same moment
        raise ConflictError("Another admin has just changed your account, so this was not saved.")
    if name not in users:
        raise ConflictError(f"There is no account called {name}: someone else has removed it.")
    require_version(reference.version, _compute_user_version(users[name]), "this account")
