import json

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import spoorkit
from spoorkit.train.nets.box_net import as_scene, varied
from spoorkit.train.nets.tuning import seeded
from tests.support.lessons import blob, box_folder, class_folders, ground, save
from tests.support.survey import exported, read_csv


def test_a_trained_detector_finds_names_and_is_scored(command, squares_pack, tmp_path):
    assert squares_pack.with_name("squares-labels.pdf").is_file()
    photos = box_folder(tmp_path / "photos", 10, seed=1)
    command("evaluate", squares_pack, photos, "--out", "scores")
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["ap50"] > 0.9
    assert "Precision and recall of each class" in (tmp_path / "scores/report.html").read_text("utf-8")
    command("run", photos, "--model", squares_pack, "--out", "out.csv", "--project", "project")
    first = {row["file"]: row["label"] for row in reversed(read_csv(tmp_path / "out.csv"))}
    assert first == {f"{number}.png": ("red", "blue")[number % 2] for number in range(10)} | {"empty.png": "blank"}
    assert {row["label"] for row in exported(tmp_path / "project")} == {"red", "blue", "blank"}


def test_a_detector_feeds_a_classifier_which_answers_for_each_box(squares_pack, encoder, tmp_path):
    photos = class_folders(tmp_path / "photos", {"red": 8, "blue": 8})
    for old, new in (("red", "canid"), ("blue", "felid")):
        (photos / old).rename(photos / new)
    pack = spoorkit.train_classifier(
        photos, tmp_path / "pack", detector=squares_pack, effort="quick", encoder=encoder
    ).pack
    assert spoorkit.evaluate(pack, photos, tmp_path / "scores").scores[0].value == 1
    pixels = ground(5)
    pixels[30:80, 10:60], pixels[40:90, 100:150] = (220, 40, 40), (50, 60, 230)
    spoorkit.run(save(tmp_path / "two.png", pixels), model=pack, on_result=(results := []).append)
    assert [seen.label for seen in sorted(results[0].observations, key=lambda seen: seen.detection.box)] == [
        "canid",
        "felid",
    ]


def test_a_full_effort_on_small_boxes_uses_the_fine_level(encoder, tmp_path):
    rows = []
    for number in range(6):
        pixels, random = ground(number, 280, 140), seeded(number)
        for column in range(5):
            left, top = 10 + 52 * column + int(random.integers(20)), int(random.integers(10, 110))
            pixels[top : top + 16, left : left + 16] = 255
            rows.append(f"{number}.png,sheep,{left},{top},16,16")
        save(tmp_path / "photos" / f"{number}.png", pixels)
    (tmp_path / "photos/boxes.csv").write_text("\n".join(["file,label,x,y,width,height", *rows]))
    done = spoorkit.train_detector(tmp_path / "photos", tmp_path / "pack", encoder=encoder, epochs=2)
    assert spoorkit.evaluate(done.pack, tmp_path / "photos", tmp_path / "scores").scores[1].value > 0.8


@settings(max_examples=30)
@given(st.integers(0, 10_000))
def test_boxes_follow_their_objects_through_augmentation(seed):
    def scene_of(row):
        pixels, corners = blob("red", [seed, row])
        pixels[..., :] = 255 * (pixels[..., :1] > 200)
        return as_scene(pixels, [corners], [0])

    pixels, corners, _ = varied(0, range(4), scene_of, seeded(seed))
    for left, top, right, bottom in corners.round().int().tolist():
        assert (pixels[0, top:bottom, left:right] > 140).to(torch.float32).mean() > 0.6
