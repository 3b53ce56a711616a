import tarfile

import numpy as np
import pytest

from spoorkit import SpoorkitError
from spoorkit.train.pose_layout import find_twins, lay_out
from spoorkit.train.pose_sets import read_pose_set
from tests.support import beads

ANIMALS = [beads.animal(60 + 50j), beads.animal(90 + 70j)]


def read(data):
    notes = []
    return read_pose_set(data, "train", notes), " ".join(notes)


def places(labels):
    return np.concatenate([one.animals for one in labels.pictures])


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: text.replace("/", "\\"),
        lambda text: "My labels\n\n" + text.replace(",", ";").replace(".00", ",00"),
        # DeepLabCut 2.2 and later split the path over three columns.
        lambda text: (
            text.replace("/", ",")
            .replace("scorer", "scorer,,")
            .replace("parts", "parts,,")
            .replace("coords", "coords,,")
        ),
    ],
)
def test_deeplabcut_labels_as_they_are_saved(tmp_path, resave):
    table = beads.deeplabcut_labels(tmp_path, ANIMALS)
    table.write_text(resave(table.read_text()))
    for data in (tmp_path, table.parent, table):
        labels, _ = read(data)
        assert labels.points == beads.POINTS
        assert places(labels) == pytest.approx(np.array(ANIMALS))


def test_a_missing_frame_never_takes_its_namesake_from_another_video(tmp_path):
    beads.deeplabcut_labels(tmp_path, ANIMALS, "one")
    beads.deeplabcut_labels(tmp_path, ANIMALS[::-1], "two")
    (tmp_path / "labeled-data/one/img0.png").unlink()
    labels, notes = read(tmp_path)
    assert [one.media.name[13:] for one in labels.pictures] == ["one/img1.png", "two/img0.png", "two/img1.png"]
    assert places(labels) == pytest.approx(np.array(ANIMALS)[[1, 1, 0]])
    assert "image is missing, left out (1): one/img0.png" in notes


def test_several_animals_hidden_points_and_scenery(tmp_path):
    table = beads.deeplabcut_labels(tmp_path, ANIMALS)
    table.write_text(
        "scorer,m,m,m,m,m,m,m,m,m,m\nindividuals,a,a,a,a,b,b,b,b,single,single\n"
        "bodyparts,head,head,tail,tail,head,head,tail,tail,corner,corner\ncoords,x,y,x,y,x,y,x,y,x,y\n"
        "labeled-data/walk/img0.png,1,2,,,5,6,900,8,9,9\nlabeled-data/walk/img1.png,,,,,,,,,9,9\n"
    )
    labels, notes = read(tmp_path)
    assert labels.points == ("head", "tail")
    np.testing.assert_array_equal(places(labels).real, [[1, np.nan], [5, np.nan]])
    assert "outside the image" in notes
    assert "no point placed" in notes


def test_coco_labels_made_for_another_size(tmp_path):
    hidden = np.where([True, False, True], ANIMALS[1], np.nan)
    labels, notes = read(beads.coco_labels(tmp_path, [[ANIMALS[0], hidden]], stated=(320, 256)))
    assert labels.bones == [("head", "back"), ("head", "tail")]
    np.testing.assert_allclose(places(labels), np.array([ANIMALS[0], hidden]) / 2 - 0.25 - 0.25j)
    assert "scaled to fit" in notes


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("88.00", "far", "line 4: 'far' is not a number"),
        ("back,back", "head,head", "two columns"),
        ("coords", "axes", "heading rows"),
    ],
)
def test_bad_labels_name_the_cause(tmp_path, old, new, message):
    table = beads.deeplabcut_labels(tmp_path, ANIMALS)
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(SpoorkitError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    "pair",
    [
        "leftear rightear",
        "Ear_Left Ear_Right",
        "LF_hoof RF_hoof",
        "LHHoof RHHoof",
        "paw_FL paw_FR",
        "earL earR",
        "L_Eye R_Eye",
    ],
)
def test_left_and_right_are_paired(pair):
    assert find_twins(["tail", *pair.split(), "left_wing"]) == (0, 2, 1, 3)


def test_the_layout_turns_only_for_animals_that_do(tmp_path):
    either_way = [beads.animal(80 + 60j), 80 + 60j - beads.SHAPE.conjugate()] * 3
    any_way = [beads.animal(80 + 60j, np.exp(1j * angle)) for angle in range(6)]
    for animals, turns in ((either_way, False), (any_way, True)):
        labels, _ = read(beads.deeplabcut_labels(tmp_path, animals))
        stage = lay_out(labels, "auto", 10_000, "pose.onnx").stage
        shape = np.array(stage.shape) @ [1, 1j]
        assert stage.turns is turns
        assert abs(shape[0] - shape[1]) / abs(shape[0] - shape[2]) == pytest.approx(abs(28 + 16j) / 56, rel=0.01)


@pytest.mark.parametrize(
    ("name", "shape", "first", "turns"),
    [("dlc_openfield", (44, 4), 21.521 + 265.428j, True), ("tleap_cow_frames", (8, 17), 106.148 + 116.923j, False)],
)
def test_real_label_sets(data, tmp_path, name, shape, first, turns):
    with tarfile.open(data / f"gait/{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    labels, _ = read(tmp_path / name)
    assert places(labels).shape == shape
    assert places(labels)[0, 0] == pytest.approx(first, abs=1e-3)
    layout = lay_out(labels, "auto", 10_000, "pose.onnx")
    assert (layout.stage.turns, layout.mirrors) == (turns, True)
