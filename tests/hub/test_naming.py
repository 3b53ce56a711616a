"""Naming, renaming and merging individuals: what is stored, and what is refused."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

import spoorkit
from tests.support.named_animals import (
    DAY_S,
    get_reference,
    import_coats,
    list_rows,
    read_animals,
    read_names,
    set_names,
)
from tests.support.survey import exported, hub_for

pytestmark = pytest.mark.usefixtures("empty_home")
UNNAMED = ("unclassified", None)


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"


@pytest.fixture
def create_api(project, spots_pack, empty_home):
    """`create_api(*photos)` imports them as `import_coats` does, and returns a reviewer's client."""
    spoorkit.add_model(spots_pack)
    with ExitStack() as stack:

        def create(*photos):
            import_coats(project, *photos)
            return stack.enter_context(hub_for(project))("reviewer")

        yield create


def read_group(api, **query):
    return api.read("identify", model="spots", **query)


def post_name(api, frames, name, is_new=False, status=200):
    body = {"model": "spots", "observations": [frame["id"] for frame in frames], "name": name, "is_new": is_new}
    return api.json("POST", "identify", body, status)


def post_merge(api, source, target, status=200):
    body = {"source": get_reference(api, source), "target": get_reference(api, target)}
    return api.json("POST", "individuals/merge", body, status)


def test_unclassified_photos_are_listed_named_and_matched(create_api):
    api = create_api((40, 0), (40, DAY_S))
    group = read_group(api)
    assert (group["event_count"], group["new_name"]) == (2, "animal 1")
    post_name(api, group["frames"], "cow006712", is_new=True)
    group = read_group(api)
    assert group["candidates"][0]["individual"] == "cow006712"
    assert post_name(api, group["frames"], " COW006712 ")["name"] == "cow006712"
    assert (read_animals(api), read_group(api)) == ([("animal", "cow006712", 2)], None)


def test_animals_20_seconds_apart_are_named_separately(create_api):
    api = create_api((1, 0), (2, 20), (3, 40), (3, 41))
    assert len({row["event"] for row in api.rows()}) == 1
    while group := read_group(api):
        post_name(api, group["frames"], group["candidates"][0]["individual"])
    assert [name for _, name in read_names(api)] == ["cat 1", "cat 2", "cat 3", "cat 3"]


def test_a_cursor_survives_another_reviewers_work_and_wraps_round(create_api):
    api = create_api(*((number, number * DAY_S) for number in (1, 2, 3, 4)))
    set_names(api, ("leopard", "Zuri"))
    cursors = [(2, 1), (3, 0), (1, 0), (4, 1), (99, 0)]
    assert [read_group(api, event=event, frame_index=index)["event"] for event, index in cursors] == [3, 3, 2, 2, 2]


@pytest.mark.parametrize(
    ("known_label", "label", "stored_label"),
    [("cattle", "horse", "cattle"), ("cattle", "animal", "cattle"), ("animal", "cattle", "cattle")],
)
def test_confirming_a_known_individual_stores_its_label(create_api, project, known_label, label, stored_label):
    api = create_api((3, 0), (3, DAY_S))
    set_names(api, (known_label, "cat 3"), (label, None))
    group = read_group(api)
    assert group["candidates"][0]["new_label"] == (None if label == stored_label else stored_label)
    post_name(api, group["frames"], "cat 3")
    assert read_names(api)[1] == (stored_label, "cat 3")
    assert [row["individual"] for row in exported(project, "capture-history")] == ["cat 3"]
    # The list, the species filter and the animal's page count the same events, also at its earlier address.
    label_ids = [row["label_id"] for row in list_rows(api)]
    assert api.read("individuals", label=label_ids[1])["animals"][0]["event_count"] == 2
    assert [api.read(f"individuals/{label_id}", name="cat 3")["event_count"] for label_id in label_ids] == [2, 2]


def test_names_that_cannot_be_stored_are_refused(create_api):
    api = create_api(*((40, day * DAY_S) for day in range(5)))
    set_names(api, ("leopard", "F1"), ("hyena", "F1"), ("leopard", None), ("blank", None))
    names, (*_, leopard, blank, unclassified) = read_names(api), list_rows(api)
    for frames, name, is_new, status, message in [
        ([leopard], "f1", True, 400, "already"),  # as when two reviewers accept one suggested name
        ([leopard], "Cat 3", True, 400, "already"),
        ([leopard], "F2", False, 400, "No known animal"),
        ([leopard], "  ", True, 422, ""),
        ([blank], "F2", True, 400, "one species"),
        ([leopard, unclassified], "F2", True, 400, "one species"),
        ([unclassified], "F1", False, 400, "several species"),
        ([{"id": 999}], "F2", True, 409, "not named"),
    ]:
        assert message in post_name(api, frames, name, is_new, status)["detail"]
    assert read_names(api) == names
    assert read_group(api, label=blank["label_id"]) is None


def test_merging_is_one_review_that_can_be_undone(create_api):
    api = create_api(*((40, day * DAY_S) for day in range(4)))
    set_names(api, ("cattle", "Zuri"), ("horse", "Asha"), ("horse", "asha"), ("animal", "Kali"))
    names = read_names(api)
    merge = post_merge(api, "Asha", "Zuri")
    assert read_animals(api) == [("animal", "Kali", 1), ("cattle", "Zuri", 3)]
    api.json("POST", f"reviews/{merge['review']}/undo")
    assert read_names(api) == names
    post_merge(api, "Zuri", "Kali")
    assert read_animals(api) == [("cattle", "Kali", 2), ("horse", "Asha", 2)]
    assert "itself" in post_merge(api, "Kali", "Kali", 400)["detail"]


def test_renaming_never_merges(create_api):
    api = create_api((40, 0), (41, DAY_S))
    set_names(api, ("leopard", "Zuri"), ("leopard", "Asha"))
    for name, status in [("ASHA", 400), ("Zuri", 400), ("ZURI", 200)]:
        api.json("POST", "individuals/rename", {"animal": get_reference(api, "Zuri"), "name": name}, status)
    assert read_animals(api) == [("leopard", "Asha", 1), ("leopard", "ZURI", 1)]


def test_a_burst_can_be_split_and_undo_stays_on_its_page(create_api, project, visit):
    api = create_api((1, 0), (2, 1), (1, 2), (3, 3))
    page = visit(project, "identify")
    page.get_by_role("button", name="Frame 2").click()
    expect(page.get_by_text("on 3 of 4 frames")).to_be_visible()
    page.get_by_role("button", name="Frame 4").click()
    expect(page.get_by_text("on 2 of 4 frames")).to_be_visible()
    page.keyboard.press("1")
    expect(page.get_by_text("on 2 of 2 frames")).to_be_visible()
    page.keyboard.press("f")
    expect(page.get_by_text("on 1 of 2 frames")).to_be_visible()
    page.keyboard.press("s")
    expect(page.locator(".candidate").first).to_contain_text("cat 3")
    names = [("animal", "cat 1"), UNNAMED, ("animal", "cat 1"), UNNAMED]
    assert read_names(api) == names

    page.get_by_role("link", name="Known animals").click()
    page.get_by_role("link", name="cat 1").wait_for()
    page.get_by_role("link", name="Identify").click()
    page.locator(".identify").wait_for()
    page.keyboard.press("z")
    expect(page.get_by_text("Nothing to undo.")).to_be_visible()
    assert read_names(api) == names

    for address in ("1/nobody", "leopard/cat 1", "1/%E0", "999"):
        page.goto("/#/individuals")
        page.get_by_role("link", name="cat 1").wait_for()
        page.goto(f"/#/individuals/{address}")
        expect(page.get_by_role("heading", name="No such animal")).to_be_visible()
