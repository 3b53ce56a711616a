"""Naming animals, measuring prints and training from reviews, in Chromium."""

import shutil
from datetime import timedelta
from functools import partial

import numpy as np
import pytest
from playwright.sync_api import expect

import spoorkit
from spoorkit.core.options import DEFAULT_ENCODER
from spoorkit.jobs import retraining
from spoorkit.models.home import cache_folder, key_of
from tests.support import toy
from tests.support.lessons import coat
from tests.support.survey import START, exported, hub_for

pytestmark = pytest.mark.usefixtures("empty_home")
NAME = "<img src=x onerror=alert(1)> 50%/=Zuri"


@pytest.fixture
def cats(empty_project, tmp_path):
    """Cat 3, whom the pack knows, in a burst of two; then a stranger at two sites, ten days apart."""
    for number, (site, day, cat) in enumerate([("east", 0, 3), ("east", 0, 3), ("east", 2, 40), ("west", 12, 40)]):
        toy.save_photo(tmp_path / f"card/{site}/{number}.jpg", coat(cat, 10 + number), START + timedelta(day, number))
    (tmp_path / "sheet.csv").write_text("site,latitude,longitude\neast,-1.29,36.82\nwest,-1.33,36.51\n")
    for source in ("card", "sheet.csv"):
        spoorkit.import_into(empty_project, tmp_path / source)
    with hub_for(empty_project) as client:
        owner = client("owner")
        owner.review(*({"id": row["id"], "label": "leopard"} for row in owner.rows()))
    return empty_project


def test_naming_animals_by_keyboard(visit, cats, spots_pack):
    spoorkit.add_model(spots_pack)
    page = visit(cats, "identify")
    best = page.locator(".candidate").first
    expect(best).to_contain_text("cat 3")
    expect(page.get_by_text("The name goes on 2 of 2 frames")).to_be_visible()
    page.keyboard.press("2")
    expect(page.get_by_text("1 of 2 events")).to_be_visible()
    page.keyboard.press("z")
    expect(page.get_by_text("1 of 3 events")).to_be_visible()
    page.keyboard.press("1")
    expect(page.get_by_text("1 of 2 events")).to_be_visible()
    page.keyboard.press("n")
    page.keyboard.type(NAME)
    page.keyboard.press("Enter")
    expect(page.get_by_text("1 of 1 event")).to_be_visible()
    expect(best).to_contain_text(NAME)
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("1")
    expect(page.get_by_text("Every animal has a name")).to_be_visible()

    page.get_by_role("link", name="Known animals").click()
    page.get_by_role("link", name=NAME).click()
    expect(page.get_by_text("leopard · 2 events · 2 sites")).to_be_visible()
    expect(page.locator(".pin")).to_have_count(2)
    # No camera covered the whole second week, so an absence in it is unknown.
    assert {row["individual"]: row["ch"] for row in exported(cats, "capture-history")} == {"cat 3": "1.", NAME: "11"}
    rounded = exported(cats, "captures", exact_locations=False)
    assert [(row["occasion"], row["site"], row["longitude"]) for row in rounded if row["individual"] == NAME] == [
        ("1", "Site 1", ""),
        ("2", "Site 2", ""),
    ]
    assert len(spoorkit.list_animals("spots")) == 8


def test_a_box_drawn_by_hand_is_what_is_matched(spots_pack, tmp_path):
    """Wildbook 1257: no detector has found these two, who share a photo."""
    spoorkit.add_model(spots_pack)
    photo = toy.save_photo(tmp_path / "card/pair.jpg", np.hstack([coat(3, 10), coat(5, 10)]))
    spoorkit.import_into(tmp_path / "project", photo)
    with hub_for(tmp_path / "project") as client:
        owner = client("owner")
        owner.review(*({"event": 1, "media": 1, "label": "leopard", "box": [x, 0, 0.5, 1]} for x in (0, 0.5)))
        answers = [owner.read("identify", model="spots", event=1, frame_index=index) for index in (0, 1)]
    assert [answer["candidates"][0]["individual"] for answer in answers] == ["cat 3", "cat 5"]


def test_clicked_landmarks_become_a_table_in_centimetres(visit, cats):
    page = visit(cats, "measure")
    expect(page.locator(".sheet img")).to_have_js_property("naturalWidth", 220)
    sheet = page.locator(".sheet").bounding_box()
    for x, y in [(1, 0), (10, 0), (0, 10), (10, 10), (2, 2), (5, 2), (9, 9), (2, 6)]:
        if y == 10:  # the page has gone on to the landmarks after two ruler points
            page.get_by_role("button", name="Ruler").click()
        page.mouse.click(
            sheet["x"] + sheet["width"] * (0.1 + 0.08 * x), sheet["y"] + sheet["height"] * (0.9 - 0.08 * y)
        )
        if (x, y) == (9, 9):
            page.keyboard.press("z")
    expect(page.get_by_text("Corrected: scale and perspective. The landmarks span")).to_be_visible()
    page.get_by_label("Trail").fill("river")
    page.get_by_label("Foot").select_option("left hind")
    page.get_by_role("button", name="Save and next").click()
    expect(page.get_by_text("Photo 2 of 4; 1 measured")).to_be_visible()
    expect(page.get_by_label("Trail")).to_have_value("river")
    (row,) = exported(cats, "measurements")
    assert (row["trail"], row["foot"]) == ("river", "left hind")
    assert [float(row[f"length_{pair}"]) for pair in ("1_to_2", "1_to_3", "2_to_3")] == pytest.approx(
        [3, 4, 5], rel=0.05
    )


def test_a_pack_from_reviews_is_tried_before_it_is_adopted(visit, toy_pack, encoder, tmp_path):
    # The toy calls both a fox, and reviewers correct the darker one.
    for day in range(48):
        colour = ((250, 0, 0), (170, 0, 10))[bool(day % 3)]
        toy.save_photo(tmp_path / f"card/{day}.jpg", toy.scene({day % 16: colour}, seed=day), START + timedelta(day))
    spoorkit.add_model(toy_pack)
    spoorkit.run(tmp_path / "card", model="toy", project=(project := tmp_path / "project"), precision="fp32")
    train = partial(retraining.retrain, project, "toy", "quick", spoorkit.Reporter())
    with pytest.raises(spoorkit.SpoorkitError, match="no reviewed pictures"):
        train()
    with hub_for(project) as client:
        owner = client("owner")
        owner.review(
            *({"id": row["id"]} | ({"label": "jackal"} if row["detection_score"] < 0.8 else {}) for row in owner.rows())
        )
    # Where the server looks for the default encoder, so that it needs no download.
    shutil.copytree(encoder, cache_folder("encoders") / key_of(DEFAULT_ENCODER))

    page = visit(project, "train")
    page.get_by_role("button", name="Train").click()
    expect(page.get_by_text("The new pack is better")).to_be_visible(timeout=120_000)
    trial = retraining.last_trial(project)
    assert (trial.new.accuracy, trial.current.by_label["jackal"], trial.trained_on + sum(trial.held_out.values())) == (
        1,
        0,
        48,
    )
    assert [pack.name for pack in spoorkit.list_models()] == ["toy"]
    page.get_by_role("button", name="Adopt").click()
    expect(page.get_by_text("Adopted as reviews-1")).to_be_visible()
    page.get_by_role("link", name="Add", exact=True).click()
    expect(page.get_by_label("Model")).to_have_value("reviews-1")
    assert spoorkit.check_boxes(project, tmp_path / "boxes") == []
