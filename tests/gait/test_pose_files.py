import json
import pickle
import subprocess
import tarfile
from dataclasses import replace

import h5py
import numpy as np
import pytest

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import USUAL_WALK_COLUMNS, WalkColumns
from spoorkit.formats.poses import read_poses
from spoorkit.formats.poses.deeplabcut import write_deeplabcut
from spoorkit.formats.walk_table import clip_key, key_among, read_walk_table
from tests.conftest import need
from tests.gait.walks import Gait
from tests.support.places import PEERS, ROOT

FLAT = "frame,nose_x,nose_y,nose_likelihood\n7,1.5,2,0.9\n3,4,5.25,1\n9,,,\n"


def numbers(tracks):
    """By track, frame and point, for the points that were found."""
    return {
        (poses.individual, int(poses.frames[row]), poses.points[at]): [*poses.xy[row, at], poses.confidence[row, at]]
        for poses in tracks
        for row, at in zip(*np.nonzero(poses.found), strict=True)
    }


def assert_same(ours, theirs, within=0.0):
    assert ours.keys() == theirs.keys()
    np.testing.assert_allclose([ours[key] for key in theirs], list(theirs.values()), rtol=within, atol=within)


def test_files_read_as_their_makers_read_them(data, tmp_path):
    need((python := PEERS / "pose/bin/python").exists(), "the pose peers' environment (make test builds it)")
    with tarfile.open(data / "gait/pose_formats.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    samples, made = tmp_path / "pose_formats", tmp_path / "made"
    made.mkdir()
    two = [replace(Gait().poses(1).rows(slice(start, None, 3)), individual=f"cow {start}") for start in (0, 1)]
    write_deeplabcut(samples / "dlc_ours.csv", two)
    subprocess.run([python, ROOT / "tests/peers/read_poses.py", samples, made], check=True)
    answers = sorted(made.glob("*.json"))
    assert len(answers) == 16
    for answer in answers:
        theirs = {
            (track, int(frame), point): values
            for track, frames in json.loads(answer.read_text()).items()
            for frame, points in frames.items()
            for point, values in points.items()
            if np.isfinite(values[0]) and any(values)  # 0, 0, 0 stands for a missing point
        }
        folder = samples if (samples / answer.stem).exists() else made
        assert_same(numbers(read_poses(folder / answer.stem)), theirs)
    assert_same(numbers(read_poses(samples / "dlc_ours.csv")), numbers(two), 1e-4)
    exported, tracked = read_poses(made / "exported.csv"), read_poses(samples / "sleap_multi_tracked.slp")
    assert_same(numbers(exported), numbers(tracked), 1e-6)


@pytest.mark.parametrize(
    "text",
    [
        FLAT,
        FLAT.replace("9,,,\n", ""),
        "Walk 12\n\n" + FLAT.replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n"),
        FLAT.replace(",,,", ",NA,NA,NA").replace("_x", ".X").replace("frame", "Frame Index"),
        "scorer,a,a,a\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n7,1.5,2,0.9\n3,4,5.25,1\n9,-1,-1,-1\n",
    ],
)
def test_frame_numbers_give_the_order(text, tmp_path):
    (file := tmp_path / "walk.csv").write_text(text)
    assert numbers(read_poses(file)) == {("", 3, "nose"): [4, 5.25, 1], ("", 7, "nose"): [1.5, 2, 0.9]}


def test_the_studys_json_is_put_back_into_pixels(tmp_path):
    frames = [{"frame_index": at, "skeleton": [{"pose": [0.5, 0.25] * 25, "score": [1] * 25}] * at} for at in (0, 1, 2)]
    (file := tmp_path / "walk.json").write_text(json.dumps({"data": frames}))
    first, second = read_poses(file)
    assert (first.frames.tolist(), second.frames.tolist(), first.frame_rate) == ([1, 2], [2], 20)
    assert first.xy[0, 24].tolist() == [340, 105]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "has no poses"),
        ("a.csv", FLAT + "7,1,1,1", "frame 7 is there twice"),
        ("a.csv", FLAT + "8,one,1,1", "line 5: 'one' is not a number"),
        ("a.csv", FLAT + "8.5,1,1,1", "whole number"),
        ("a.csv", FLAT + "8,1,5,1,5,1", "more values than headings"),
        ("a.csv", "frame,nose_x\n1,2", "both an x and a y"),
        ("a.csv", "scorer,a,a\nbodyparts,b,b\ncoords,x,y\nlabeled-data/1.png,1,2", "train pose"),
        ("a.json", '{"data": [{"frame_index": 1, "skel', "is not JSON"),
        ("a.json", '{"data": [{"frame_index": 1, "skeleton": [{"pose": [1], "score": [1]}]}]}', "25 points"),
        ("a.json", "[" * 100_000, "nested deeper"),
        ("a.h5", "text", "cannot be read"),
    ],
    ids=range(11),
)
def test_bad_files(name, content, message, tmp_path):
    (file := tmp_path / name).write_text(content)
    with pytest.raises(SpoorkitError, match=message):
        read_poses(file)


def test_an_h5_file_is_never_unpickled_nor_unpacked_past_the_limit(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    for rows, message in ((2, "pose|table"), (10**10, "limit")):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            table = file.create_dataset(
                "df/table", (rows,), [("index", "i8"), ("values_block_0", "f8", 3)], chunks=(2,)
            )
            file["df"].attrs["pandas_type"], table.attrs["values_block_0_kind"] = (
                "a",
                np.bytes_(pickle.dumps(Marker(), 0)),
            )
        with pytest.raises(SpoorkitError, match=message):
            read_poses(tmp_path / "a.h5")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("clip,animal,score\ncow7-0,cow7,2.5\ncow7-14,cow7,3\ncow7-1,cow7,", USUAL_WALK_COLUMNS),
        ("Video;ID;hard_vote\nday/Cow7-0.mp4;cow7;2,5\ncow7_14.csv;cow7;2\ncow7-14;cow7;4", USUAL_WALK_COLUMNS),
        ("cow_id,tag0,tag1,tag14,,\ncow7,2.5,0,3.0,,", USUAL_WALK_COLUMNS),
        ("film,koe,score,Jan\ncow7-0,cow7,1,2.5\ncow7-14,cow7,1,3", WalkColumns("film", "koe", "jan")),
    ],
)
def test_tables_of_scores(text, columns, tmp_path):
    (file := tmp_path / "scores.csv").write_text(text)
    rows = read_walk_table(file, columns, None, [])
    found = {key: (row.animal, row.score) for key, row in rows.items() if row.score is not None}
    assert found == {clip_key("cow7-0"): ("cow7", 2.5), key_among(rows, "cow7-14DLC_resnet50_1000.h5"): ("cow7", 3)}


def test_scores_that_are_zero_or_wrong(tmp_path):
    (file := tmp_path / "scores.csv").write_text("clip,animal,score\n7.0,12,0\n7,12.0,0")
    assert read_walk_table(file, USUAL_WALK_COLUMNS, None, [])[clip_key("007")].score == 0
    for row, message in (("8,a,lame", "line 3.*not a number"), ("7,b,1", "two animals"), ("8,a,-1", "from 0 to")):
        file.write_text(f"clip,animal,score\n7,a,0\n{row}")
        with pytest.raises(SpoorkitError, match=message):
            read_walk_table(file, USUAL_WALK_COLUMNS, None, [])


def save_flat_sleap_file(path, format_id=1.4):
    """Write one prediction of one point as sleap-io.js does: matrices, with their column names in an attribute."""
    instance = {"instance_id": 0, "instance_type": 1, "skeleton": 0, "track": 0, "from_predicted": -1}
    tables = {
        "frames": {"video": 0, "frame_idx": 7, "instance_id_start": 0, "instance_id_end": 1},
        "instances": instance | {"point_id_start": 0, "point_id_end": 1},
        "pred_points": {"x": 1.5, "y": 2, "visible": 1, "score": 0.5},
        "points": {"x": 0, "y": 0, "visible": 0},
    }
    with h5py.File(path, "w") as file:
        description = {"nodes": [{"name": "nose"}], "skeletons": [{"nodes": [{"id": 0}]}]}
        file.create_group("metadata").attrs.update(json=json.dumps(description), format_id=format_id)
        file["tracks_json"], file["videos_json"] = ['[0, "cow"]'], ["{}"]
        for name, row in tables.items():
            file[name] = np.array([list(row.values())], np.float64)[: int(name != "points")]
            file[name].attrs["field_names"] = json.dumps(list(row))
    return path


def test_sleap_io_js_file(tmp_path):
    assert numbers(read_poses(save_flat_sleap_file(tmp_path / "a.slp"))) == {("cow", 7, "nose"): [1.5, 2, 0.5]}
    with pytest.raises(SpoorkitError, match="format 3, which is too new"):
        read_poses(save_flat_sleap_file(tmp_path / "a.slp", 3.0))
