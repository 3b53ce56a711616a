"""The controls of the Train page, and the dialog for a new species, which Review and Table open too."""

import shutil
import time

import spoorkit
from spoorkit.jobs import retraining
from spoorkit.models import store
from tests.support.controls import Control, fill_dialog, read_column
from tests.support.survey import fill, make_card

CANIDS = ["mammalia", "carnivora", "canidae"]


def create_project(directory, request):
    toy_pack = request.getfixturevalue("toy_pack")
    spoorkit.add_model(toy_pack)
    fill(directory, make_card(directory.parent / "card"), toy_pack)
    shutil.copytree(toy_pack, directory / retraining.CANDIDATE)


def seed_trial(api):
    if store.is_installed("reviews-1"):
        store.remove("reviews-1")
    standing = retraining.Standing(model="toy@1", accuracy=0.5, interval=(0.2, 0.8), by_label={"red fox": 3})
    trial = retraining.Trial(current=standing, new=standing, held_out={"red fox": 6}, trained_on=9, verdict="unclear")
    retraining._save(api.app.state.hub.project.folder, trial)


def list_adopted_packs(_):
    return [pack.name for pack in store.installed() if pack.name != "toy"]


def start_training(api):
    api.json("POST", "training", {"model": "toy"})
    while api.read("task")["state"] == "running":
        time.sleep(0.02)


def add_label(api, name="jackal"):
    api.json("POST", "labels", {"name": name})


def set_bird_taxon(api):
    (label,) = api.read("labels")
    api.json("PUT", f"labels/{label['id']}/taxon", {"ranks": ["Aves"], "version": label["version"]})


def read_labels(api):
    return [(label["name"], [rank for rank in label["ranks"] if rank]) for label in api.read("labels")]


def read_label_rows(page):
    rows = zip(read_column(page, 0, ".labels"), read_column(page, 1, ".labels"), strict=False)
    return [
        (name, [] if taxon == "no taxon" else taxon.lower().split(" \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} "))
        for name, taxon in rows
    ]


def choose_canids(opener, action, values=()):
    def prepare(page):
        page.get_by_text(opener).click()
        button = fill_dialog(page, action, {"Find it": "canid", **dict(values)})
        page.locator(".taxon-results").get_by_text("dog family").click()
        return button

    return prepare


LABELS = {
    "source": "lib/taxa.js",
    "address": "train",
    "seed": add_label,
    "read_screen": read_label_rows,
    "read_database": read_labels,
    "edit_concurrently": set_bird_taxon,
}
# The survey has no reviews, so training starts and then stops with this message.
NO_REVIEWS = "has no reviewed pictures yet"
CONTROLS = [
    Control(
        name="start_training",
        source="pages/train.js",
        route="POST /api/training",
        address="train",
        prepare=lambda page: page.get_by_role("button", name="Train", exact=True),
        read_screen=lambda page: page.get_by_text(NO_REVIEWS).count(),
        read_database=lambda api: sum(NO_REVIEWS in message for message in api.read("task")["messages"]),
        expected=1,
        edit_concurrently=start_training,
        expected_after_edit=1,
        conflicts=False,
    ),
    Control(
        name="adopt",
        source="pages/train.js",
        route="POST /api/training/adopt",
        address="train",
        seed=seed_trial,
        prepare=lambda page: page.get_by_text("Adopt the new pack"),
        read_screen=lambda page: ["reviews-1"] * page.locator("main").get_by_text("Adopted as reviews-1.").count(),
        read_database=list_adopted_packs,
        expected=["reviews-1"],
        edit_concurrently=lambda api: api.json("POST", "training/adopt", {"model": "toy@1"}),
        expected_after_edit=["reviews-1"],
    ),
    Control(
        **LABELS,
        name="add_label",
        route="POST /api/labels",
        prepare=choose_canids("Add a species…", "Add", {"Name": "dhole"}),
        expected=[("jackal", []), ("dhole", CANIDS)],
        expected_after_edit=[("dhole", CANIDS), ("jackal", ["aves"])],
        conflicts=False,
    ),
    Control(
        **LABELS,
        name="set_taxon",
        route="PUT /api/labels/{label_id}/taxon",
        prepare=choose_canids("Taxon…", "Save"),
        expected=[("jackal", CANIDS)],
        expected_after_edit=[("jackal", ["aves"])],
    ),
]
