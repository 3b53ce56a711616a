"""Lameness on the two public sets: lameness.py [methods] [speed] [cameras] [farms] [SET]."""

import json
import shutil
import sys
import tarfile
from dataclasses import replace
from functools import cache

import numpy as np

import spoorkit
from benchmarks.measure import WORK, measure
from spoorkit.formats.poses.deeplabcut import write_deeplabcut
from spoorkit.formats.walk_table import clip_key, read_walk_table
from tests.support.places import DATA, SPOORKIT

HERE = WORK / "lameness"
SETS = {
    "hsu_25kp": ("clips", "data_labels.csv", 2.5),
    "wur_17kp": ("videos_keypoints", "videos_lameness_scores.csv", 2),
}
CHOSEN = [name for name in SETS if name in sys.argv] or list(SETS)


def given(name):
    """The set's clips, its table, and the score from which a cow is lame."""
    if not (HERE / name).exists():
        with tarfile.open(DATA / f"gait/{name}.tar.xz") as archive:
            archive.extractall(HERE, filter="data")
    clips, table, lame_from = SETS[name]
    return HERE / name / clips, HERE / name / table, lame_from


@cache
def pack_of(name):
    clips, table, lame_from = given(name)
    pack = HERE / f"{name}-pack"
    cost = measure(*SPOORKIT, "train", "lameness", clips, "--scores", table, "--lame-from", lame_from, "--out", pack)
    print(f"{name}: training, with its five folds: {cost}")
    return pack


def methods():
    for name in CHOSEN:
        (clips, table, _), runs, out = given(name), [], HERE / f"{name}-evaluation"
        for seed in range(3):
            cost = measure(*SPOORKIT, "evaluate", pack_of(name), clips, "--scores", table, "--out", out, "--seed", seed)
            runs.append(json.loads((out / "comparison.json").read_text()))
        print(f"{name}: evaluating: {cost}; the last seed's interval: {runs[-1]['default']['accuracy']['interval']}")
        for method, scores in runs[0].items():
            print(
                method, {key: round(float(np.mean([run[method][key]["value"] for run in runs])), 3) for key in scores}
            )


def speed():
    for name in CHOSEN:
        files = sorted(given(name)[0].iterdir())
        for count in (1, 1_000, 10_000):
            (folder := HERE / "many").mkdir()
            for number in range(count):
                (folder / f"{number}{files[0].suffix}").hardlink_to(files[number % len(files)])
            command = *SPOORKIT, "lameness", folder, "--model", pack_of(name), "--out", HERE / "many.csv"
            print(f"{name}: scoring {count:,} clips: {min(measure(*command) for _ in range(1 + (count < 5_000)))}")
            shutil.rmtree(folder)


def resampled(poses, factor):
    """Straight lines between frames, with the frames numbered afresh and no frame rate given."""
    rows, part = np.divmod(np.arange(0, len(poses) - 1, 1 / factor), 1)
    values, rows, part = np.dstack([poses.xy, poses.confidence]), rows.astype(int), part[:, None, None]
    values = values[rows] * (1 - part) + values[rows + 1] * part
    return replace(poses, frames=np.arange(len(rows)), xy=values[..., :2], confidence=values[..., 2])


def cameras():
    changes = {
        "mirrored and rescaled": lambda poses: replace(poses, xy=poses.xy * [-0.4, 0.4] + 900),
        **{
            f"{factor:.2g} times the frames": lambda poses, factor=factor: resampled(poses, factor)
            for factor in (2, 2 / 3, 0.5)
        },
    }
    for name in CHOSEN:
        clips, pack = given(name)[0], pack_of(name)
        before = {one.clip: one.lame_probability for one in spoorkit.lameness(clips, pack).verdicts if one.traits}
        for title, change in changes.items():
            for file in clips.iterdir():
                write_deeplabcut(HERE / f"changed/{file.stem}.csv", [change(spoorkit.read_poses(file)[0])])
            after = {one.clip: one.lame_probability for one in spoorkit.lameness(HERE / "changed", pack).verdicts}
            moves = np.array([1 if after[clip] is None else abs(after[clip] - before[clip]) for clip in before])
            spread = f"median {np.median(moves):.3f}, worst {moves.max():.3f}"
            print(f"{name}, {title}: {np.mean(moves <= 0.05):.1%} within 0.05, {spread}")
            shutil.rmtree(HERE / "changed")


def farms():
    """Calibrate on one walk each of some cows, drawn five times, and score the other cows' walks."""
    for home, away in (tuple(SETS), tuple(SETS)[::-1]):
        clips, table, lame_from = given(away)
        rows = read_walk_table(table, spoorkit.WalkColumns(), None, [])
        scored = [rows[clip_key(file.name)] for file in sorted(clips.iterdir())]

        def accuracy(pack, known=(), clips=clips, rows=rows, lame_from=lame_from):
            found = ((rows[clip_key(one.clip)], one) for one in spoorkit.lameness(clips, pack).verdicts if one.traits)
            return np.mean(
                [
                    (row.score >= lame_from) == (one.lame_probability >= 0.5)
                    for row, one in found
                    if row.animal not in known
                ]
            )

        noticed = bool(spoorkit.lameness(clips, pack_of(home)).basis.notice)
        print(f"{home} on {away}: {accuracy(pack_of(home)):.1%} as it is; noticed as unlike: {noticed}")
        for cows in (0, 10, 20):
            found = []
            for seed in range(5 if cows else 1):
                random, local = np.random.default_rng(seed), HERE / "local.csv"
                by_cow = {scored[at].animal: scored[at] for at in random.permutation(len(scored))}
                chosen = [by_cow[animal] for animal in random.permutation(sorted(by_cow))[:cows]]
                local.write_text(
                    "clip,animal,score\n" + "".join(f"{one.clip},{one.animal},{one.score}\n" for one in chosen)
                )
                options = {"scores": local if cows else None, "lame_from": lame_from, "calibrate": pack_of(home)}
                pack = spoorkit.train_lameness(clips, HERE / "local", **options).pack
                found.append(accuracy(pack, {one.animal for one in chosen}))
            print(f"  calibrated with {cows} scores: {np.mean(found):.1%}")


if __name__ == "__main__":
    for part in (methods, speed, cameras, farms):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
