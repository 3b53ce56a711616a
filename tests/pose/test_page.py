"""Placing keypoints and footprint landmarks, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

import spoorkit
from spoorkit.jobs.train_pose import pose_labels
from tests.hub.controls.points import MARKS, add_skeleton, click_photo
from tests.support import beads, toy
from tests.support.survey import hub_for

pytestmark = pytest.mark.usefixtures("empty_home")
ANIMAL, SIZE = beads.animal(70 + 60j), (160, 128)


def filled(project, tmp_path):
    beads.save_pictures(tmp_path / "card", [[ANIMAL], [ANIMAL + 1]])
    beads.save_video(tmp_path / "card/walk.mp4", [[ANIMAL + number] for number in range(20)], SIZE)
    spoorkit.import_into(project, tmp_path / "card")
    return project


@pytest.fixture
def herd(tmp_path):
    spoorkit.create_project(tmp_path / "project")
    return filled(tmp_path / "project", tmp_path)


def on_screen(page, place):
    sheet = page.locator(".sheet").bounding_box()
    return (
        sheet["x"] + sheet["width"] * (place.real + 0.5) / SIZE[0],
        sheet["y"] + sheet["height"] * (place.imag + 0.5) / SIZE[1],
    )


def test_corrected_guesses_become_training_labels(visit, herd, beads_pack, tmp_path):
    spoorkit.add_model(beads_pack)
    page = visit(herd, "keypoints")
    page.get_by_role("button", name="New skeleton").click()
    page.get_by_label("Name").fill("<b>beads</b>")
    page.get_by_label("Start from").select_option(label="beads")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator(".point-list .placed")).to_have_count(3)
    expect(page.locator(".sheet img")).to_have_js_property("naturalWidth", SIZE[0])
    page.mouse.click(*on_screen(page, 120 + 20j))  # the head, which leaves the back chosen
    page.keyboard.press("h")
    page.mouse.move(*on_screen(page, ANIMAL[2]))
    page.mouse.down()
    page.mouse.move(*on_screen(page, 30 + 100j), steps=3)
    page.mouse.up()
    page.get_by_role("button", name="Save and next").click()
    expect(page.get_by_text("File 2 of 3; 1 picture placed")).to_be_visible()
    page.get_by_role("button", name="Skip").click()
    expect(page.get_by_text("File 3 of 3")).to_be_visible()
    for frame in ("0", "17"):
        expect(page.get_by_label("Frame")).to_have_value(frame)
        expect(page.locator(".point-list .placed")).to_have_count(3)
        page.get_by_role("button", name="Save and next").click()
    expect(page.get_by_text("3 pictures placed")).to_be_visible()

    labels = pose_labels(herd, "train", "<b>beads</b>", [])
    assert [one.frame for one in labels.pictures] == [None, 0, 17]
    wanted = [[120 + 20j, np.nan, 30 + 100j], ANIMAL, ANIMAL + 17]
    np.testing.assert_allclose(np.concatenate([one.animals for one in labels.pictures]), wanted, atol=1.5)

    # A print's ruler is the reviewer's to mark; its landmarks come from a pack.
    spoorkit.add_model(beads.make_pack(tmp_path / "prints", [f"landmark {number}" for number in (1, 2, 3)]))
    page.goto("/#/measure")
    expect(page.get_by_role("button", name="Landmarks (3)")).to_be_visible()
    expect(page.locator(".sheet img")).to_have_js_property("naturalWidth", SIZE[0])
    for place in (10 + 120j, 100 + 120j):
        page.mouse.click(*on_screen(page, place))
    expect(page.get_by_text("The landmarks span 5.6 cm").or_(page.get_by_text("span 5.5 cm"))).to_be_visible()
    page.get_by_role("button", name="Save and next").click()
    expect(page.get_by_text("1 measured")).to_be_visible()
    np.testing.assert_allclose(pose_labels(herd, "train", "footprints", []).pictures[0].animals[0], ANIMAL, atol=1.5)
    with pytest.raises(spoorkit.SpoorkitError, match="--skeleton"):
        pose_labels(herd, "train", None, [])


def test_placings_are_checked_and_backed_up_and_people_are_not_taught(empty_project, toy_pack, beads_pack, tmp_path):
    toy.save_photo(tmp_path / "card/a/fox.jpg", toy.scene({5: toy.animal()}))
    toy.save_photo(tmp_path / "card/b/walker.jpg", toy.scene({5: toy.PERSON}))
    spoorkit.run(tmp_path / "card", model=toy_pack, project=empty_project, precision="fp32")
    spoorkit.add_model(beads_pack)
    with hub_for(empty_project) as client:
        owner, reviewer = client("owner"), client("reviewer")
        reviewer.json("POST", "keypoints", {"name": "fox", "points": ["nose", "Nose"]}, 422)
        assert reviewer.json("POST", "keypoints", {"name": "fox", "points": ["nose", "tail"]}) == 1
        reviewer.json("POST", "keypoints", {"name": "FOX", "points": ["nose"]}, 400)
        shown = reviewer.read("keypoints/1")
        assert (shown["total"], shown["file"]["name"]) == (2, "media-1.jpg")
        for points, status in (
            ([[0.1, 0.2]], 400),
            ([[0.1, 2], None], 422),
            ([[0.1, 0.2], None], 200),
            ([[0.5, 0.25], None], 200),
        ):
            version = reviewer.read("keypoints/1")["versions"].get("0", "")
            reviewer.json("PUT", f"keypoints/1/1?version={version}", [points], status)
        reviewer.json("PUT", "keypoints/1/3", [[[0.1, 0.2], None]], 404)
        reviewer.json("GET", f"keypoints/guess/1?model={beads_pack}", status=400)
        owner.json("PUT", "keypoints/1/2", [[[0.1, 0.2], None]])
    spoorkit.back_up(empty_project, tmp_path / "backup.zip")
    spoorkit.restore(tmp_path / "backup.zip", tmp_path / "restored")
    (picture,) = pose_labels(tmp_path / "restored", "train", None, []).pictures
    assert picture.animals[0, 0] == 127.5 + 63.5j


def test_second_reviewer_gets_another_photo_and_cannot_erase_points(herd):
    with hub_for(herd) as client:
        first, second = client("owner"), client("reviewer")
        add_skeleton(first)
        for path, save_path, body in (
            ("footprints", "footprints/1", MARKS),
            ("keypoints/1", "keypoints/1/1", [[[0.1, 0.2], None]]),
        ):
            assert [user.read(path, skip_done=True)["offset"] for user in (first, second)] == [0, 1]
            first.json("PUT", save_path, body)
            second.json("PUT", save_path, body, 409)
        second.json("PUT", "keypoints/1/3?frame=20", [[[0.1, 0.2], None]], 400)


def test_placed_points_follow_an_edited_skeleton(herd):
    with hub_for(herd) as client:
        owner, reviewer = client("owner"), client("reviewer")

        def change(user, method, points=None, status=200):
            version = user.read("keypoints")["skeletons"][0]["version"]
            user.json(method, f"keypoints/1?version={version}", points and {"name": "hare", "points": points}, status)
            return user.read("keypoints/1")["frames"]

        add_skeleton(owner)
        stale = owner.read("keypoints")["skeletons"][0]["points_version"]
        nose, tail = [0.1, 0.2], [0.7, 0.8]
        owner.json("PUT", "keypoints/1/1", [[nose, tail]])
        assert change(reviewer, "PUT", ["snout", "tail"]) == {"0": [[nose, tail]]}
        assert change(reviewer, "PUT", ["tail", "snout"]) == {"0": [[tail, nose]]}
        owner.json("PUT", f"keypoints/1/2?points_version={stale}", [[nose, tail]], 409)
        change(owner, "PUT", ["tail", "snout", "ear"], 400)
        change(reviewer, "PUT", ["snout"], 400)
        change(reviewer, "DELETE", status=400)
        assert change(owner, "PUT", ["snout"]) == {"0": [[nose]]}
        assert change(owner, "DELETE") == {}


def test_extra_clicks_and_leaving_lose_nothing(visit, herd):
    with hub_for(herd) as client:
        add_skeleton(client("owner"))
    page = visit(herd, "keypoints")
    click_photo(page, (0.2, 0.2), (0.6, 0.6), (0.9, 0.1))
    page.get_by_role("link", name="Table").click()
    page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Save and next").click()
    expect(page.get_by_text("1 picture placed")).to_be_visible()
    (picture,) = pose_labels(herd, "train", "hare", []).pictures
    np.testing.assert_allclose(picture.animals[0], [31.5 + 25j, 95.5 + 76.3j], atol=1.5)

    page.goto("/#/measure")
    expect(page.get_by_role("button", name="Ruler")).to_be_visible()
    click_photo(page, (0.1, 0.9), (0.9, 0.9), (0.3, 0.3), (0.6, 0.3), (0.5, 0.6))
    expect(page.get_by_role("button", name="Landmarks (3)")).to_be_visible()
    assert page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    page.get_by_role("button", name="Skip").click()
    expect(page.get_by_role("dialog")).to_contain_text("Discard your changes?")
