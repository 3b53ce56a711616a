"""Varied copies of training pictures."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from spoorkit.models.detector import PADDING_GREY

_SMOOTH = v2.InterpolationMode.BILINEAR


def _gamma(pixels: Tensor) -> Tensor:
    changed: Tensor = v2.functional.adjust_gamma(pixels, math.exp(float(torch.rand(())) - 0.5))
    return changed


def _lighting(strength: float, grey: float) -> v2.Compose:
    return v2.Compose(
        [
            v2.ColorJitter(strength, 0.8 * strength, strength),
            v2.RandomGrayscale(grey),
            v2.RandomApply([v2.GaussianBlur(5, (0.3, 1.5))], 0.5 * strength),
            v2.RandomApply([v2.GaussianNoise(sigma=0.02)], 0.3 * strength),
        ]
    )


def for_classes(side: int) -> Callable[[Tensor], Tensor]:
    steps: Callable[[Tensor], Tensor] = v2.Compose(
        [v2.RandomResizedCrop(side, (0.7, 1.0)), v2.RandomHorizontalFlip(), _lighting(0.3, 0.1)]
    )
    return steps


def for_individuals(side: int) -> Callable[[Tensor], Tensor]:
    """Never mirrored: an animal's two sides differ."""
    steps: Callable[[Tensor], Tensor] = v2.Compose(
        [
            v2.RandomResizedCrop(side, (0.6, 1.0)),
            v2.RandomAffine(15, (0.06, 0.06), shear=10, interpolation=_SMOOTH),
            _gamma,
            _lighting(0.5, 0.4),
            v2.RandomErasing(0.25, (0.02, 0.15)),
        ]
    )
    return steps


Scene = tuple[Tensor, Tensor, Tensor]
"""Pixels, the corners of its boxes, and their classes."""


def for_boxes(scene: Scene) -> Scene:
    # Little turning, since a turned box has to grow to stay upright.
    geometry = v2.RandomAffine(3, (0.1, 0.1), (0.7, 1.35), shear=2, interpolation=_SMOOTH, fill=list(PADDING_GREY))
    pixels, corners, classes = scene
    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=pixels.shape[1:], clamping_mode=None)
    pixels, moved = v2.Compose([v2.RandomHorizontalFlip(), geometry])(pixels, boxes)
    return _cut((_lighting(0.3, 0.05)(pixels), moved.as_subclass(Tensor), classes), 0, 0, *pixels.shape[1:])


def mosaic(scenes: Sequence[Scene]) -> Scene:
    """A quarter of each of four scenes at half size, in a picture of the first one's shape."""
    canvas = torch.full_like(scenes[0][0], PADDING_GREY[0])
    height, width = (side // 2 for side in canvas.shape[1:])
    corners, classes = [], []
    for number, (pixels, boxes, labels) in enumerate(scenes):
        scale = 1.2 * max(height / pixels.shape[1], width / pixels.shape[2])
        small = v2.functional.resize(pixels, [math.ceil(side * scale) for side in pixels.shape[1:]])
        top, left = (
            int(torch.randint(side - wanted + 1, ()))
            for side, wanted in zip(small.shape[1:], (height, width), strict=True)
        )
        piece, boxes, labels = _cut((small, boxes * scale, labels), top, left, height, width)
        top, left = number // 2 * height, number % 2 * width
        canvas[:, top : top + height, left : left + width] = piece
        corners.append(boxes + torch.tensor([left, top, left, top]))
        classes.append(labels)
    return canvas, torch.cat(corners), torch.cat(classes)


def _cut(scene: Scene, top: int, left: int, height: int, width: int) -> Scene:
    """A window of the scene, with the boxes that it shows a good part of."""
    pixels, corners, classes = scene
    inside = (corners - torch.tensor([left, top] * 2)).clamp(torch.zeros(4), torch.tensor([width, height] * 2))
    kept = (inside[:, 2:] - inside[:, :2]).prod(1) > 0.3 * (corners[:, 2:] - corners[:, :2]).prod(1)
    return pixels[:, top : top + height, left : left + width], inside[kept], classes[kept]
