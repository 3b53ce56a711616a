"""The controls of the Add page."""

import time

from tests.support.controls import Control
from tests.support.toy import save_photo, scene

directories = {}


def create_project(directory, request):
    directories["card"] = directory.parent / "card"
    save_photo(directories["card"] / "IMG_1.jpg", scene({}))


def start_endless_job(api):
    def wait_until_stopped(reporter):
        with reporter.task("Waiting", None, "files") as advance:
            while True:
                advance(0)
                time.sleep(0.02)

    api.app.state.hub.tasks.start("add", wait_until_stopped)


def replace_job(api):
    api.json("DELETE", "task", {"id": api.read("task")["id"]})
    while api.read("task")["state"] == "running":
        time.sleep(0.02)
    start_endless_job(api)


def read_state(page):
    text = page.locator("main").inner_text()
    return next(
        (state for word, state in {"Added": "done", "Stopped": "stopped", "Stop": "running"}.items() if word in text),
        "idle",
    )


def prepare_start(page):
    page.locator(".folders button").first.wait_for()
    page.get_by_label("Folder", exact=True).fill(str(directories["card"]))
    page.get_by_label("Model").select_option("")
    page.keyboard.press("Tab")
    page.get_by_text("Here: 1 photo").wait_for()
    return page.locator("button", has_text="Start")


def prepare_stop(page):
    """Leave one poll unanswered, which ends the polling, so that the screen shows the first job until the click."""
    button = page.locator("button", has_text="Stop")
    button.wait_for()
    held_polls = []
    page.route("**/api/task", lambda call: call.fallback() if held_polls else held_polls.append(call))
    while not held_polls:
        page.wait_for_timeout(30)
    return button


JOB = {
    "address": "add",
    "read_screen": read_state,
    "read_database": lambda api: api.read("task")["state"],
    "expected_after_edit": "running",
}
CONTROLS = [
    Control(
        **JOB,
        name="start",
        source="pages/add.js",
        route="POST /api/task",
        prepare=prepare_start,
        expected="done",
        edit_concurrently=start_endless_job,
    ),
    Control(
        **JOB,
        name="stop",
        source="lib/task.js",
        route="DELETE /api/task",
        seed=start_endless_job,
        prepare=prepare_stop,
        expected="stopped",
        edit_concurrently=replace_job,
    ),
]
