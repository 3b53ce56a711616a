"""An animal of three coloured beads, and a pose pack for it that needs no training."""

import json

import numpy as np
from PIL import Image

from spoorkit.media.mp4 import writing_mp4
from spoorkit.models.manifest import PoseStage
from spoorkit.models.pack import Pack
from tests.support.toy import _save

POINTS = ("head", "back", "tail")
SHAPE = np.array([28 + 6j, -10j, -28 + 6j])
RATE = 10


def animal(middle, step=1):
    return middle + step * SHAPE


def picture(animals, size=(320, 96), seed=0):
    """Red, green and blue beads on dark, rough ground."""
    grid = np.arange(size[0]) + 1j * np.arange(size[1])[:, None]
    pixels = np.random.default_rng(seed).uniform(0, 20, (*grid.shape, 1)).repeat(3, axis=2)
    for places in animals:
        pixels += 230 * np.nan_to_num(np.exp(-((np.abs(grid[..., None] - places) / 7) ** 2) / 2))
    return pixels.clip(0, 255).astype(np.uint8)


def save_video(path, frames, size=(320, 96)):
    """`frames` holds each frame's animals."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing_mp4(path) as write:
        for number, animals in enumerate(frames):
            write(picture(animals, size), number / RATE)
    return path


def walkway(starts_s, length_s):
    """An animal sets out at each start, and takes three seconds to cross."""
    return [
        [animal(40 + 80 * (number / RATE - start) + 48j) for start in starts_s if 0 <= number / RATE - start <= 3]
        for number in range(length_s * RATE)
    ]


def make_pack(folder, points=POINTS, **changes):
    folder.mkdir(parents=True)
    _save(
        folder / "pose.onnx",
        "(uint8[1,H,W,3] image) => (float[1,4,R,C] maps)",
        "cells = AveragePool<kernel_shape=[4,4], strides=[4,4]>(planes) maps = Conv(cells, mixing, bias)",
        mixing=(np.eye(3)[[0, 1, 2, 1]] * 0.12).reshape(4, 3, 1, 1),
        bias=np.full(4, -14.0),
    )
    settings = {"width": 96, "height": 64, "twins": (0, 1, 2), "search_side": 160, "search_scale": 0.5} | changes
    shape = np.column_stack([SHAPE.real, SHAPE.imag]).tolist()
    stage = PoseStage(graph="pose.onnx", points=points, shape=shape, bones=((0, 1), (1, 2)), **settings)
    about = {"version": "1", "description": "Toy.", "licence": "Apache-2.0", "source": "tests"}
    return Pack.seal(folder, name=folder.name, task="pose", stages={"pose": stage}, **about).folder


def save_pictures(folder, scenes, size=(160, 128)):
    folder.mkdir(parents=True, exist_ok=True)
    for number, animals in enumerate(scenes):
        Image.fromarray(picture(animals, size, number)).save(folder / f"img{number}.png")


def deeplabcut_labels(project, animals, video="walk", points=POINTS):
    save_pictures(folder := project / "labeled-data" / video, [[one] for one in animals])
    rows = [
        ["scorer", *["me"] * 6],
        ["bodyparts", *np.repeat(points, 2)],
        ["coords", *"xyxyxy"],
        *(
            [f"labeled-data/{video}/img{number}.png", *(f"{axis:.2f}" for at in one for axis in (at.real, at.imag))]
            for number, one in enumerate(animals)
        ),
    ]
    (table := folder / "CollectedData_me.csv").write_text("\n".join(map(",".join, rows)))
    return table


def coco_labels(folder, scenes, size=(160, 128), stated=None):
    save_pictures(folder / "images", scenes, size)
    width, height = stated or size
    coco = {
        "images": [
            {"id": at, "file_name": f"img{at}.png", "width": width, "height": height} for at in range(len(scenes))
        ],
        "categories": [{"id": 1, "name": "beads", "keypoints": POINTS, "skeleton": [[1, 2], [1, 3]]}],
        "annotations": [
            {
                "image_id": at,
                "category_id": 1,
                "keypoints": [value for p in one for value in ((p.real, p.imag, 2) if np.isfinite(p) else (0, 0, 0))],
            }
            for at, animals in enumerate(scenes)
            for one in animals
        ],
    }
    (folder / "labels.json").write_text(json.dumps(coco))
    return folder


def make_encoder(folder):
    """A ResNet with a few thousand weights."""
    import timm
    import torch

    torch.manual_seed(0)
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return str(folder)
