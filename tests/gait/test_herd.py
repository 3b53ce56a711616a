from datetime import datetime

import pytest
from playwright.sync_api import expect

import spoorkit
from spoorkit.core.clock import to_seconds
from spoorkit.formats.poses.deeplabcut import write_deeplabcut
from spoorkit.gait.herd import rank_cows
from spoorkit.gait.verdicts import Verdict
from spoorkit.project.gate import Access, Gate
from spoorkit.project.herd import read_walks
from spoorkit.project.schema.herd import walks as walk_table
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project
from tests.gait import walks
from tests.support.services import PHONE
from tests.support.survey import hub_for


@pytest.fixture
def farm(tmp_path, gait_pack, scored_herd):
    spoorkit.lameness(scored_herd[0], gait_pack, project=tmp_path / "farm")
    return tmp_path / "farm"


def test_cows_rank_by_their_recent_walks():
    def seen(animal, *days_and_chances):
        return [
            Verdict("x", animal, datetime(2026, 3, day), lame_probability=chance) for day, chance in days_and_chances
        ]

    verdicts = [
        *seen("cured", (20, 0.1), (1, 0.99), (2, 0.99)),
        *seen("unseen", (20, None)),
        *seen("newly", (1, 0.1), (18, 0.6), (20, 0.9), (21, None)),
        *seen("", (20, 0.7), (20, 0.3)),
        *(Verdict(f"cow5-{day}", "5", lame_probability=chance) for day, chance in ((14, 0.5), (2, 0.5))),
    ]
    cows = rank_cows(verdicts)
    assert [cow.animal for cow in cows] == ["newly", "", "5", "", "cured", "unseen"]
    assert cows[0].lame_probability == pytest.approx((0.9 + 0.6 / 2) / 1.5, abs=0.002)
    assert (cows[0].trend, cows[0].latest, cows[4].trend, cows[2].walks) == ("worse", 6, "better", [11, 10])


def test_one_clear_walk_or_the_vet_is_enough_to_be_checked():
    def ranked(chances, names=("7",), vet=None):
        days = enumerate(chances, 1)
        own = [Verdict("x", names[day % len(names)], datetime(2026, 3, day), "", chance) for day, chance in days]
        (cow,) = rank_cows(own, vet)
        return cow.to_check, cow.note

    assert ranked([0.05] * 5 + [0.99], ("cow007", "Cow 7", "7")) == (True, "latest walk 99%")
    assert ranked([0.05] * 5 + [0.6]) == (False, "")
    assert ranked([0.05] * 5, vet={3: True}) == (True, "the vet scored her lame")
    assert ranked([0.05] * 5, vet={2: True, 3: False}) == ranked([0.05] * 12, vet={0: True}) == (False, "")
    assert ranked([0.05, None, None, None]) == (False, "not judged since 2026-03-01")


def test_reviews_survive_new_runs_and_a_backup_and_feed_training(empty_project, gait_pack, scored_herd, tmp_path):
    added = [spoorkit.lameness(scored_herd[0], gait_pack, project=empty_project).new_in_project for _ in range(2)]
    assert added == [32, 0]
    with hub_for(empty_project) as client:
        vet = client("reviewer")
        cows = vet.read("herd")["cows"]
        assert {int(cow["animal"]) % 4 for cow in cows[:8]} == {2, 3}
        for cow in cows:  # this vet is stricter: only the worst are lame
            vet.json("POST", f"herd/reviews/{cow['latest']}", {"score": 3 if int(cow["animal"]) % 4 == 3 else 1})
        path = f"herd/reviews/{cows[0]['latest']}"
        assert vet.post(f"/api/{path}", json={"score": 1}).status_code == 409
        after = vet.read(f"herd/walks/{cows[0]['latest']}")["review_id"]
        vet.json("POST", path, {"score": 3, "animal": "Daisy", "after": after})
    spoorkit.back_up(empty_project, tmp_path / "backup.zip")
    spoorkit.restore(tmp_path / "backup.zip", again := tmp_path / "again")
    pack = spoorkit.train_lameness(again, tmp_path / "strict", lame_from=3, effort="quick").pack
    assert spoorkit.lameness(again, pack, project=again).new_in_project == 0
    with hub_for(again) as client:
        herd = client("viewer").read("herd")
    assert (herd["walks"], len(herd["cows"])) == (32, 17)
    assert sum(walk["vet_score"] is not None for cow in herd["cows"] for walk in cow["walks"]) == 16
    lame = [cow["animal"] for cow in herd["cows"] if cow["lame_probability"] >= 0.5]
    assert sorted(lame) == ["11", "15", "3", "7", "Daisy"]


def test_file_names_do_not_reach_a_viewer(gait_pack, tmp_path):
    folder, _ = walks.herd(tmp_path / "RHINOPOOL", [3], 1)
    next(folder.iterdir()).rename(folder / "RHINOPOOL gate.csv")
    spoorkit.lameness(folder, gait_pack, project=tmp_path / "farm")
    with hub_for(tmp_path / "farm") as client:
        for role, shown in (("viewer", False), ("reviewer", False), ("admin", True)):
            browser = client(role)
            for path in ("herd", "herd/walks/1", "herd/report"):
                answer = browser.get(f"/api/{path}")
                assert (answer.status_code, "RHINOPOOL" in answer.text) == (200, shown)
        assert browser.get("/api/herd/walks/2").status_code == 404


@pytest.mark.usefixtures("empty_home")
def test_the_page(farm, gait_pack, visit):
    spoorkit.add_model(gait_pack)
    page = visit(farm, "")
    expect(page.get_by_role("heading", name="8 of 16 cows to check")).to_be_visible()
    hoof = page.locator(".skeleton line").last
    expect(hoof).not_to_have_attribute("x2", hoof.get_attribute("x2"))
    page.get_by_label("Find a cow").fill("12")
    page.locator(".cows button").click()
    expect(page.get_by_role("heading", name="Cow 12")).to_be_visible()
    page.keyboard.press("4")
    expect(page.get_by_text("owner scored this walk 4.")).to_be_visible()
    page.get_by_label("Cow", exact=True).fill("<b>12</b>")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", name="Cow <b>12</b>")).to_be_visible()
    page.get_by_role("button", name="Learn").click()
    expect(page.get_by_text("Installed as herd-")).to_be_visible(timeout=60_000)
    expect(page.get_by_label("Pack").first).not_to_have_value("gait")
    page.get_by_role("button", name="Score", exact=True).click()
    expect(page.get_by_text("32 walks scored, and 0 added.")).to_be_visible(timeout=60_000)
    page.set_viewport_size(PHONE)
    assert page.evaluate("[...document.querySelectorAll('main, html')].every(one => one.scrollWidth <= innerWidth)")


def test_dates_given_later_are_kept_and_old_walks_leave_the_page(farm, gait_pack, scored_herd, tmp_path):
    (dates := tmp_path / "dates.csv").write_text(
        "clip;cow;date\ncow1_2026-03-01;1;31/12/2025\ncow2_2026-03-01;2;1/1/2090"
    )
    spoorkit.lameness(scored_herd[0], gait_pack, project=farm, animals=dates)
    with hub_for(farm) as client:
        cows = {cow["animal"]: cow["walks"] for cow in client("viewer").read("herd")["cows"]}
    assert (len(cows), len(cows["1"]), cows["2"][-1]["time"][:4]) == (16, 1, "2090")


@pytest.mark.parametrize(
    ("walks_by_date", "vet", "expected"),
    [
        ({"2026-03-01": 0.1, "2000-01-01": 0.9}, {}, (True, "check the date of a lame walk (2000-01-01)")),
        ({"2026-03-01": 0.1, "2020-01-09": 0.9}, {}, (True, "check the date of a lame walk (2020-01-09)")),
        ({"2026-03-01": 0.1, "2000-01-01": 0.9}, {1: False}, (False, "check the date of a walk (2000-01-01)")),
        ({"2026-03-01": 0.9, "2062-03-02": 0.1}, {}, (True, "check the date of a walk (2062-03-02)")),
        ({"2026-03-01": 0.1, "2025-01-01": 0.9}, {}, (False, "")),
    ],
)
def test_wrong_date_never_hides_a_lame_cow(walks_by_date, vet, expected):
    verdicts = [Verdict("x", "7", datetime.fromisoformat(day), "", chance) for day, chance in walks_by_date.items()]
    (cow,) = rank_cows(verdicts, vet)
    assert (cow.to_check, cow.note) == expected


def test_project_shows_misdated_walks_but_not_old_ones(empty_project, gait_pack, scored_herd):
    spoorkit.lameness(scored_herd[0], gait_pack, project=empty_project)
    with Project.open(empty_project) as project, project.write() as write:
        for walk_id, day in enumerate(["2000-01-01", "2062-03-02", "2020-06-01"], 1):
            timestamp = to_seconds(datetime.fromisoformat(day))
            write.db.execute(walk_table.update().where(walk_table.c.id == walk_id).values(time=timestamp))
        shown = {walk.id for walk in read_walks(write.db, Gate(Snapshots(project).latest(), Access(True, True)))}
    assert shown & {1, 2, 3, 4} == {1, 2, 4}


def test_score_outside_the_scale_is_refused(farm):
    with hub_for(farm) as client:
        vet = client("reviewer")
        assert "from 1 to 5" in vet.json("POST", "herd/reviews/1", {"score": 33}, 400)["detail"]
        assert vet.read("herd/walks/1")["summary"]["vet_score"] is None


def test_vet_works_through_the_list_once(gait_pack, visit, tmp_path):
    directory, _ = walks.herd(tmp_path / "walks", [3, 4, 8, 74, 174], 1)
    write_deeplabcut(directory / "cow9.csv", [walks.Gait().poses(strides=0.5)])
    spoorkit.lameness(directory, gait_pack, project=tmp_path / "farm", report=tmp_path / "report.html")
    page = visit(tmp_path / "farm", "herd")
    expect(page.get_by_role("heading", name="3 of 5 cows to check")).to_be_visible()
    expect(page.get_by_text("1 more not judged")).to_be_visible()
    assert "3 of 5 cows" in (tmp_path / "report.html").read_text()
    assert page.evaluate("[...document.querySelectorAll('.cows button *')].every(e => e.scrollWidth <= e.clientWidth)")

    names = page.locator(".cows button > strong:first-child")
    order = names.all_inner_texts()
    for name in order[:5]:
        expect(page.get_by_role("heading", name=f"Cow {name}", exact=True)).to_be_visible()
        page.keyboard.press("5" if name == order[4] else "1")  # which would move her to the top
        expect(page.get_by_text("owner scored this walk")).to_be_visible()
        page.keyboard.press("j")
    expect(page.get_by_role("heading", name="Cow 9")).to_be_visible()
    expect(names).to_have_text(order)

    page.get_by_label("Cow", exact=True).fill("99")
    page.get_by_label("Find a cow").fill("Cow 074")
    expect(names).to_have_text(["74", "174"])
    names.first.click()
    expect(page.get_by_role("dialog")).to_contain_text("Discard your changes?")
