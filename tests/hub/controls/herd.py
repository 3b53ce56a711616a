"""The controls of the Lameness page."""

import re
import shutil

import spoorkit
from spoorkit.models.home import packs_folder
from tests.gait import walks
from tests.support.controls import Control


def create_project(directory, _):
    poses, scores = walks.herd(directory.with_name("walks"), range(1, 13), 1)
    pack = spoorkit.train_lameness(poses, directory.with_name("gait"), scores=scores, lame_from=3, effort="quick").pack
    spoorkit.add_model(pack)
    spoorkit.lameness(poses, pack, project=directory)


def read_review(api):
    walk = api.read("herd/walks/1")
    return walk["animal"], walk["summary"]["vet_score"]


def read_screen_review(page):
    text = page.locator("main").inner_text()
    name, score = re.search(r"^Cow (\w+)$", text, re.MULTILINE), re.search(r"scored this walk ([\d.]+)\.", text)
    return name and name[1], score and float(score[1])


def score_first_walk(api):
    api.json("POST", "herd/reviews/1", {"score": 2})


def prepare_grade(page):
    page.get_by_label("Cow", exact=True).fill("74")
    return page.get_by_role("button", name="4", exact=True)


def prepare_key(page):
    page.get_by_label("Or between").wait_for()
    return lambda: page.keyboard.press("4")


def prepare_form(page):
    page.get_by_label("Or between").fill("2.5")
    return page.get_by_role("button", name="Save")


def score_all_walks(api):
    for directory in packs_folder().glob("herd-*"):
        shutil.rmtree(directory)
    for cow in api.read("herd")["cows"][1:]:
        api.json("POST", f"herd/reviews/{cow['latest']}", {"score": 1 + int(cow["animal"]) % 4})


def score_remaining_walk(api):
    api.json(
        "POST", f"herd/reviews/{next(walk['id'] for walk in list_walks(api) if not walk['vet_score'])}", {"score": 4}
    )


def list_walks(api):
    return [walk for cow in api.read("herd")["cows"] for walk in cow["walks"]]


def build_task_control(name, button_name, message):
    """A button that starts a background task. The state is whether the task has ended with `message`."""
    return Control(
        name=name,
        source="herd/packs.js",
        route=f"POST /api/herd/packs/{name}",
        address="herd/1",
        seed=score_all_walks,
        prepare=lambda page: page.get_by_role("button", name=button_name, exact=True),
        read_screen=lambda page: message in page.locator("main").inner_text(),
        read_database=lambda api: message in "".join(api.read("task")["messages"]),
        expected=True,
        edit_concurrently=score_remaining_walk,
        expected_after_edit=True,
        conflicts=False,
    )


REVIEW = {
    "source": "herd/walk.js",
    "route": "POST /api/herd/reviews/{walk_id}",
    "address": "herd/1",
    "read_screen": read_screen_review,
    "read_database": read_review,
    "edit_concurrently": score_first_walk,
    "expected_after_edit": ("1", 2),
}
CONTROLS = [
    Control(**REVIEW, name="grade", prepare=prepare_grade, expected=("74", 4)),
    Control(**REVIEW, name="grade_key", prepare=prepare_key, expected=("1", 4)),
    Control(**REVIEW, name="form", prepare=prepare_form, expected=("1", 2.5)),
    build_task_control("scoring", "Score", "12 walks scored"),
    build_task_control("learning", "Learn", "Installed as"),
]
