"""From video to score, with cows of seven coloured beads and a pose pack that needs no training."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import spoorkit
from spoorkit.gait.skeleton import NEEDED, PARTS
from spoorkit.media.mp4 import writing_mp4
from spoorkit.models.manifest import PoseStage
from spoorkit.models.pack import Pack
from tests.gait import walks
from tests.support.toy import _save

COLOURS = np.array(list(product((0, 1), repeat=3))[1:])
RATE, WIDTH, HEIGHT = 15, 560, 160


def beads(gait):
    """The far hooves are drawn higher, so that the near ones never hide them."""
    xy = gait.poses(3.2, RATE).xy[:, [PARTS.index(part) for part in NEEDED]] / 2 - [70, 118]
    return xy[..., 0] + 1j * xy[..., 1] + 1j * np.array([0, 0, 0, -9, 9, -9, 9])


def film(path, passes):
    grid = np.arange(WIDTH) + 1j * np.arange(HEIGHT)[:, None]
    with writing_mp4(path) as write:
        for number, places in enumerate(one for own in passes for one in (*own, *[()] * (3 * RATE))):
            pixels = np.zeros((HEIGHT, WIDTH, 3))
            for place, colour in zip(places, COLOURS, strict=False):
                near = np.s_[:, max(0, int(place.real) - 15) : int(place.real) + 15]
                pixels[near] += 240 * np.exp(-(np.abs(grid[near] - place) ** 2) / 50)[..., None] * colour
            write(pixels.clip(0, 255).astype(np.uint8), number / RATE)


def pose_pack(folder):
    folder.mkdir()
    mixing = (COLOURS / COLOURS.sum(1, keepdims=True) - (1 - COLOURS))[[*range(7), 1]]
    _save(
        folder / "pose.onnx",
        "(uint8[1,H,W,3] image) => (float[1,8,R,C] maps)",
        "cells = AveragePool<kernel_shape=[4,4], strides=[4,4]>(planes) maps = Conv(cells, mixing, bias)",
        mixing=(mixing * 0.12).reshape(8, 3, 1, 1),
        bias=np.full(8, -14.0),
    )
    places = beads(walks.Gait())
    shape = (places - places.mean(1, keepdims=True)).mean(0)
    sizes = {"width": 256, "height": 256, "search_side": WIDTH, "search_scale": 1, "twins": range(7)}
    stage = PoseStage(graph="pose.onnx", points=NEEDED, shape=np.c_[shape.real, shape.imag].tolist(), **sizes)
    about = {"version": "1", "description": "Toy.", "licence": "Apache-2.0", "source": "tests"}
    return Pack.seal(folder, name="beads", task="pose", stages={"pose": stage}, **about).folder


def test_a_walkway_video_gives_a_score_for_each_cow(scored_herd, gait_pack, tmp_path):
    gaits = [replace(walks.scored(score, np.random.default_rng(0)), seconds=1.2) for score in (1, 4)]
    film(video := tmp_path / "lane_2026-03-01_06-00-00.mp4", [beads(gait) for gait in gaits])
    (tags := tmp_path / "reads.csv").write_text("tag,time\n17,2026-03-01 06:00:02\n42,2026-03-01 06:00:09")
    with pytest.raises(spoorkit.SpoorkitError, match="--pose"):
        spoorkit.lameness(video, gait_pack)
    options = {"scores": scored_herd[1], "lame_from": 3, "effort": "quick", "pose": pose_pack(tmp_path / "beads")}
    whole = spoorkit.train_lameness(scored_herd[0], tmp_path / "whole.spoorpack", **options).pack
    herd = spoorkit.lameness(video, whole, tags=tags)
    assert [(cow.animal, cow.lame_probability > 0.5) for cow in herd.cows] == [("42", True), ("17", False)]
    spoorkit.pose(video, model=whole, out=tmp_path / "poses", tags=tags)
    for pack in (whole, gait_pack):  # the overlays beside the pose files are no further walks
        again = spoorkit.lameness(tmp_path / "poses", pack)
        assert (sorted(cow.animal for cow in again.cows), len(again.verdicts)) == (["17", "42"], 2)
    for found, gait in zip(herd.verdicts, gaits, strict=True):
        assert found.file == video.name
        assert found.traits["speed"] == pytest.approx(gait.stride / gait.seconds, rel=0.05)
        assert found.traits["back_arch"] == pytest.approx(gait.arch, abs=0.01)
