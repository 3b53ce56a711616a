"""Keypoint error on dlc_openfield's last quarter, speed on video, and the cost of a long walkway.

Name the parts to run: quick, full, video, walkway. The video part uses the pack that full makes.
"""

import json
import shutil
import sys
import tarfile

import numpy as np

from benchmarks.measure import WORK, measure
from spoorkit.formats.poses import read_poses
from spoorkit.media.mp4 import writing_mp4
from spoorkit.media.photo import read_photo
from spoorkit.train.pose_sets import read_pose_set
from tests.support import beads
from tests.support.places import DATA, SPOORKIT

FOLDER = WORK / "pose"
FRAMES = 900


def split():
    with tarfile.open(DATA / "gait/dlc_openfield.tar.xz") as archive:
        archive.extractall(FOLDER, filter="data")
    (table,) = FOLDER.glob("dlc_openfield/labeled-data/*/CollectedData*.csv")
    lines = table.read_text().splitlines()
    header, rows, cut = lines[:3], lines[3:], 3 * (len(lines) - 3) // 4
    for name, own in (("train", rows[:cut]), ("test", rows[cut:])):
        table.with_name(f"{name}.csv").write_text("\n".join(header + own))
    return table.with_name("train.csv"), table.with_name("test.csv")


def accuracy(effort, train, test):
    pack, scores = FOLDER / effort, FOLDER / f"{effort}-scores"
    cost = measure(*SPOORKIT, "train", "pose", train, "--out", pack, "--effort", effort)
    measure(*SPOORKIT, "evaluate", pack, test, "--out", scores)
    print(f"{effort}: {cost.seconds:.0f} s, {cost.peak_mb:.0f} MB; {json.loads((scores / 'metrics.json').read_text())}")


def speed(test):
    """The set has no video, so its test frames make two: one that drifts, and one that jumps at every frame."""
    pictures = read_pose_set(test, "test", []).pictures
    frames = [read_photo(one.media.location)[0] for one in pictures]
    for name, held_for in (("drifting", 30), ("jumping", 1)):
        shown, shifts = np.arange(FRAMES) // held_for % len(frames), np.arange(FRAMES) % held_for // 2
        with writing_mp4(video := FOLDER / f"{name}.mp4") as write:
            for number in range(FRAMES):
                write(np.roll(frames[shown[number]], shifts[number], axis=1), number / 30)
        cost = measure(*SPOORKIT, "pose", video, "--model", FOLDER / "full", "--out", FOLDER / "poses")
        truth = np.array([pictures[at].animals[0] for at in shown]) + shifts[:, None]
        error = np.abs(read_poses(FOLDER / f"poses/{name}.csv")[0].xy @ [1, 1j] - truth).mean()
        print(f"{name}: {FRAMES / cost.seconds:.0f} frames/s with start-up and overlay, {error:.2f} px")


def walkway():
    shutil.rmtree(FOLDER / "beads", ignore_errors=True)
    pack = beads.make_pack(FOLDER / "beads")
    for minutes in (2, 20):
        starts = range(1, 60 * minutes - 4, 10)
        video = beads.save_video(FOLDER / "lane.mp4", beads.walkway(starts, 60 * minutes))
        cost = measure(*SPOORKIT, "pose", video, "--model", pack, "--out", FOLDER / "lane", "--animals", "each")
        found = len(list(FOLDER.glob("lane/*.csv")))
        print(f"{minutes} min, toy pack: {found} of {len(starts)} passes, {cost.seconds:.0f} s, {cost.peak_mb:.0f} MB")


def main(parts):
    train, test = split()
    for effort in ("quick", "full"):
        if effort in parts:
            accuracy(effort, train, test)
    if "video" in parts:
        speed(test)
    if "walkway" in parts:
        walkway()


if __name__ == "__main__":
    main(sys.argv[1:] or ["quick", "full", "video", "walkway"])
