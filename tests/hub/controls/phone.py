"""The control of the phone page."""

import spoorkit
from tests.support.controls import Control
from tests.support.phone import PHONE_PAGE, encode_photo, replace_queue


def create_project(directory, _):
    spoorkit.create_project(directory)


def prepare_send(page):
    """A photo that failed earlier waits for the button, where a new one would be sent at once."""
    replace_queue(page, [{"owner": "alice", "name": "a.jpg", "file": encode_photo(), "problem": "It failed."}])
    page.reload()
    return page.get_by_text("Send now")


CONTROLS = [
    Control(
        name="send",
        source="phone/upload.js",
        route="POST /api/phone/photos",
        address=PHONE_PAGE,
        prepare=prepare_send,
        read_screen=lambda page: page.get_by_text("Stored on the hub").count(),
        read_database=lambda api: sum(capture["sender"] == "alice" for capture in api.read("captures")),
        expected=1,
        edit_concurrently=lambda api: api.post(
            "/api/phone/photos?author=bob", content=encode_photo()
        ).raise_for_status(),
        expected_after_edit=1,
        conflicts=False,
    )
]
