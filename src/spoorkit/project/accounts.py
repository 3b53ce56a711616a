"""Accounts, passwords and sessions."""

import hashlib
import secrets
import time
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import get_args

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import select

from spoorkit.core.clock import DAY_S
from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.options import Role
from spoorkit.project.gate import Access
from spoorkit.project.schema import sessions, users
from spoorkit.project.store import Project, Write

SESSION_S = 14 * DAY_S
MIN_PASSWORD, MAX_PASSWORD = 10, 1_000
MAX_NAME_LENGTH = 64
_NAME_PUNCTUATION = (
    ".@_'+- \N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # Persian and Sinhala spell with the joiners
)
_HASHER = PasswordHasher()


@dataclass(frozen=True)
class User:
    name: str
    role: Role
    trusted: bool = False
    """May see exact positions and field text without being an admin."""

    @property
    def access(self) -> Access:
        return Access(exact=self.trusted or self.role == "admin", people=self.role != "viewer")

    def has_role(self, role: Role) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)


OWNER = User("owner", "admin")
"""Whoever can read the project's folder: at the command line, or by the link that `serve` prints."""


def normalise_name(name: str) -> str:
    """Return an account's name as it is stored. Keyboards differ in how they encode accents and apostrophes."""
    return unicodedata.normalize("NFC", name.strip().casefold()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _is_valid_name(name: str) -> bool:
    """Letters include combining marks, without which Thai and Indic names cannot be written."""
    is_spelled = all(unicodedata.category(char)[0] in "LMN" or char in _NAME_PUNCTUATION for char in name)
    return is_spelled and any(map(str.isalnum, name)) and len(name) <= MAX_NAME_LENGTH and name != OWNER.name


def list_users(project: Project) -> list[User]:
    with project.read() as db:
        return [
            User(*row) for row in db.execute(select(users.c.name, users.c.role, users.c.trusted).order_by(users.c.name))
        ]


def add_user(project: Project, user: User, password: str, by: str) -> None:
    name = normalise_name(user.name)
    if not _is_valid_name(name):
        raise SpoorkitError(
            f"A name is up to {MAX_NAME_LENGTH} letters, digits, spaces and .@_'+- and cannot be '{OWNER.name}'."
        )
    values = _checked(user.role, user.trusted, password)
    with project.write() as write:
        if write.db.scalar(select(users.c.id).where(users.c.name == name)):
            raise ConflictError(f"There is a user called {name} already.")
        write.insert(users, name=name, **values)
        write.log(by, "add user", f"{name}: {user.role}{', trusted' if user.trusted else ''}")


def change_user(
    project: Project,
    name: str,
    by: str,
    role: Role | None = None,
    trusted: bool | None = None,
    password: str | None = None,
) -> None:
    """A new password ends the user's sessions."""
    values = _checked(role, trusted, password)
    with project.write() as write:
        user_id = _find(write, name)
        write.db.execute(users.update().where(users.c.id == user_id).values(id=user_id, **values))
        if password is not None:
            write.db.execute(sessions.delete().where(sessions.c.user_id == user_id))
        changes = ("password" if key == "password_hash" else f"{key} {value}" for key, value in values.items())
        write.log(by, "change user", f"{name}: {', '.join(changes)}")


def remove_user(project: Project, name: str, by: str) -> None:
    """Their reviews stay, under their name."""
    with project.write() as write:
        user_id = _find(write, name)
        write.db.execute(sessions.delete().where(sessions.c.user_id == user_id))
        write.db.execute(users.delete().where(users.c.id == user_id))
        write.log(by, "remove user", name)


def read_password_hash(project: Project, name: str) -> str | None:
    with project.read() as db:
        password_hash: str | None = db.scalar(select(users.c.password_hash).where(users.c.name == name))
    return password_hash


def check_password(project: Project, name: str, password: str) -> bool:
    stored = read_password_hash(project, name)
    try:
        # An unknown name costs as much as a wrong password, so the time taken does not tell who has an account.
        return _HASHER.verify(stored or _decoy(), password) and stored is not None
    except VerificationError:
        return False


def start_session(project: Project, name: str) -> str:
    """Gives the session's token, of which only a hash is stored."""
    token, now = secrets.token_urlsafe(32), int(time.time())
    with project.write() as write:
        write.db.execute(sessions.delete().where(sessions.c.expires_at < now))
        user_id = None if name == OWNER.name else _find(write, name)
        write.insert(sessions, token_hash=_hash(token), user_id=user_id, expires_at=now + SESSION_S)
        write.log(name, "sign in")
    return token


def session_user(project: Project, token: str) -> User | None:
    query = select(users.c.name, users.c.role, users.c.trusted).select_from(sessions.outerjoin(users))
    with project.read() as db:
        row = db.execute(
            query.where(sessions.c.token_hash == _hash(token), sessions.c.expires_at > time.time())
        ).first()
    return None if row is None else User(*row) if row.name else OWNER


def end_session(project: Project, token: str) -> None:
    with project.write() as write:
        write.db.execute(sessions.delete().where(sessions.c.token_hash == _hash(token)))


def end_owner_sessions(project: Project) -> None:
    """Sign out whoever came by a sign-in link, which no account lists and no admin can remove."""
    with project.write() as write:
        write.db.execute(sessions.delete().where(sessions.c.user_id.is_(None)))


def _find(write: Write, name: str) -> int:
    found: int | None = write.db.scalar(select(users.c.id).where(users.c.name == normalise_name(name)))
    if found is None:
        raise SpoorkitError(f"There is no user called {name}.")
    return found


def _checked(role: Role | None, trusted: bool | None, password: str | None) -> dict[str, object]:
    if role not in (None, *get_args(Role)):
        raise SpoorkitError(f"The roles are {', '.join(get_args(Role))}.")
    if password is not None and not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise SpoorkitError(f"A password needs from {MIN_PASSWORD} to {MAX_PASSWORD:,} characters.")
    values = {"role": role, "trusted": trusted, "password_hash": password and _HASHER.hash(password)}
    return {name: value for name, value in values.items() if value is not None}


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_hex())


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
