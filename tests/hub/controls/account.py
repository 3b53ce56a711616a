"""The controls of the Account page. Both end the session, so the screen then shows the sign-in form."""

from sqlalchemy import select

from spoorkit.project.schema import sessions, users
from tests.support.controls import Control
from tests.support.survey import PASSWORD


def create_project(directory, request):
    """It needs no media."""


def is_signed_in(api):
    with api.app.state.hub.project.read() as db:
        return db.scalar(select(sessions.c.id).join(users).where(users.c.name == "alice")) is not None


def prepare_password(page):
    page.get_by_label("Password now").fill(PASSWORD)
    page.get_by_label("New password").fill("another long one")
    return page.locator("button", has_text="Change it")


SESSION = {
    "source": "pages/account.js",
    "address": "account",
    "read_screen": lambda page: not page.url.endswith("/signin"),
    "read_database": is_signed_in,
    "expected": False,
    "edit_concurrently": lambda api: api.change_user("PATCH", "alice", password="set by an admin"),
    "expected_after_edit": False,
    "conflicts": False,
}
CONTROLS = [
    Control(**SESSION, name="password", route="POST /api/password", prepare=prepare_password),
    Control(**SESSION, name="sign_out", route="POST /api/signout", prepare=lambda page: page.get_by_text("Sign out")),
]
