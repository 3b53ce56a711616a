"""The detector: encoder, a fixed reduction of its features, and the dense head."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spoorkit.core.observations import Detection
from spoorkit.media.photo import Pixels
from spoorkit.models.detector import decode_boxes
from spoorkit.models.manifest import DetectorStage
from spoorkit.train.linear import Matrix, fit_ridge
from spoorkit.train.nets import augment
from spoorkit.train.nets.augment import Scene
from spoorkit.train.nets.dense_head import DenseHead, Proposals, detection_loss
from spoorkit.train.nets.encoder import DEVICE, Encoder
from spoorkit.train.nets.tensors import planes
from spoorkit.train.nets.tuning import Tuning

BATCH, TUNED_SHARE = 4, 1 / 3
_WIDTH, _CLASS_GAIN = 192, 6.0
_MOSAIC_SHARE, _STRETCH = 0.15, 0.25
View = tuple[Tensor, Scene]
"""A scene with its features."""


class BoxNet(nn.Module):
    def __init__(self, encoder: Encoder, classes: int, box_sizes: Matrix) -> None:
        super().__init__()
        self.encoder, width = encoder, min(_WIDTH, encoder.width) + classes
        self.reduce = nn.Conv2d(encoder.width, width, 1).requires_grad_(False)
        self.head = DenseHead(width, encoder.stride, classes, torch.tensor(box_sizes))
        self.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def full_view(self, scene: Scene) -> View:
        return self.encoder(scene[0][None].to(DEVICE)).grid[0].half().cpu(), scene

    @torch.no_grad()
    def reduced(self, view: View) -> View:
        return self.reduce(view[0][None].float().to(DEVICE))[0].half().cpu(), view[1]

    def view(self, scene: Scene) -> View:
        return self.reduced(self.full_view(scene))

    @torch.no_grad()
    def learn_reduction(self, views: Sequence[View]) -> None:
        """Principal components, which keep shape; and a channel for each class, since they lose look-alikes."""
        cells, means, labels = [], [], []
        for grid, (_, corners, classes) in views:
            inside = torch.zeros_like(grid[0], dtype=torch.bool)
            for left, top, right, bottom in (corners / self.encoder.stride).tolist():
                area = (
                    slice(int(top), max(round(bottom), int(top) + 1)),
                    slice(int(left), max(round(right), int(left) + 1)),
                )
                inside[area] = True
                means.append(grid[-self.encoder.last_width :, *area].float().mean((1, 2)))
            cells += [grid[:, inside].T, grid.flatten(1).T[::2]]
            labels += classes.tolist()
        rows = torch.cat([part[:: 1 + len(views) // 40] for part in cells]).float()
        centre, spread = rows.mean(0), rows.std(0) + 1e-3
        rows = (rows - centre) / spread
        count = self.head.classify.out_channels
        axes = torch.linalg.eigh(rows.T @ rows)[1][:, count - self.reduce.out_channels :]
        axes = axes / (rows @ axes).std().clamp(min=1e-6) / spread[:, None]
        weights, offset = torch.zeros(len(centre), count), torch.zeros(count)
        if len(set(labels)) > 1:
            ridge = fit_ridge(torch.stack(means).nan_to_num().numpy(), np.array(labels), count, 1.0)
            weights[-self.encoder.last_width :], offset = (
                _CLASS_GAIN * torch.tensor(part, dtype=torch.float32)
                for part in (ridge.weights, ridge.offset - 1 / count)
            )
        weights, offset = torch.cat([weights, axes], 1), torch.cat([offset, -centre @ axes])
        self.reduce.load_state_dict({"weight": weights.T[..., None, None], "bias": offset})

    def features(self, pixels: Tensor) -> Tensor:
        reduced: Tensor = self.reduce(self.encoder(pixels).grid)
        return reduced

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        pixels = image.permute(0, 3, 1, 2).float()
        return _as_outputs(self.head(self.features(pixels), pixels))

    @torch.no_grad()
    def detect(self, view: View, stage: DetectorStage, shape: tuple[int, ...]) -> list[Detection]:
        """`shape` is the photo's before it was letterboxed."""
        features, (pixels, _, _) = view
        boxes, scores = _as_outputs(self.head(features[None].float().to(DEVICE), pixels[None].to(DEVICE)))
        return decode_boxes(stage, boxes[0].cpu().numpy(), scores[0].cpu().numpy(), tuple(pixels.shape[1:]), shape)

    def loss(self, views: Sequence[View]) -> Tensor:
        """Pictures of different shapes share a batch, padded on the right and below."""
        stride = self.encoder.stride
        rows, columns = (max(features.shape[axis] for features, _ in views) for axis in (1, 2))

        def stacked(parts: Sequence[Tensor], scale: int) -> Tensor:
            pads = ((0, columns * scale - part.shape[2], 0, rows * scale - part.shape[1]) for part in parts)
            padded = [functional.pad(part, pad).permute(1, 2, 0) for part, pad in zip(parts, pads, strict=True)]
            return torch.stack(padded).permute(0, 3, 1, 2).to(DEVICE).float()

        grids, scenes = zip(*views, strict=True)
        pixels, corners, classes = ([part.to(DEVICE) for part in parts] for parts in zip(*scenes, strict=True))
        mask = stacked([torch.ones_like(grid[:1]) for grid in grids], 1)
        features, count = stacked(grids, 1), self.head.classify.out_channels
        found = self.head(
            torch.cat([features[:, :count], functional.dropout2d(features[:, count:], 0.2)], 1),
            stacked(pixels, stride) if -1 in self.head.levels else None,
            mask,
        )
        return detection_loss(found, corners, classes, stride)

    def train_head(
        self,
        views: Sequence[int],
        load: Callable[[int], View],
        steps: int,
        rate: float,
        tuning: Tuning,
        check: Callable[[], float] | None,
    ) -> None:
        def loss_of_batch(random: np.random.Generator) -> Tensor:
            return self.loss(
                [self._stretched(load(views[at]), random) for at in random.integers(len(views), size=BATCH)]
            )

        tuning.run(self, self._head_rates(rate), steps, loss_of_batch, check)

    def tune(self, rows: Sequence[int], scene_of: Callable[[int], Scene], steps: int, tuning: Tuning) -> None:
        def loss_of_batch(random: np.random.Generator) -> Tensor:
            scenes = [varied(int(row), rows, scene_of, random) for row in random.choice(rows, BATCH)]
            return self.loss([(self.features(scene[0][None].to(DEVICE))[0], scene) for scene in scenes])

        rates = [(self.encoder.unfreeze(TUNED_SHARE), 2e-5), *self._head_rates(6e-4)]
        tuning.run(self, rates, steps, loss_of_batch)

    def _head_rates(self, rate: float) -> list[tuple[list[nn.Parameter], float]]:
        naming = list(self.head.classify.parameters())  # it starts well, and would soon learn the pictures by heart
        others = [weight for name, weight in self.head.named_parameters() if not name.startswith("classify")]
        return [(others, rate), (naming, rate / 50)]

    def _stretched(self, view: View, random: np.random.Generator) -> View:
        """Mirroring and stretching the cached features is nearly free, and teaches much of what new views would."""
        features, (pixels, corners, classes) = view
        scale = random.uniform(-_STRETCH, _STRETCH)
        size = [max(2, round(side * math.exp(scale + random.uniform(-0.08, 0.08)))) for side in features.shape[1:]]
        corners = corners * torch.tensor([size[1] / features.shape[2], size[0] / features.shape[1]] * 2)
        features = functional.interpolate(features[None].float(), size, mode="bilinear")[0]
        if -1 in self.head.levels:
            pixels = functional.interpolate(
                pixels[None], [side * self.encoder.stride for side in size], mode="bilinear"
            )[0]
        if random.random() < 0.5:
            features, pixels = features.flip(2), pixels.flip(2)
            corners = _mirrored(corners, size[1] * self.encoder.stride)
        return features, (pixels, corners, classes)


def as_scene(image: Pixels, corners: Matrix, classes: Sequence[int]) -> Scene:
    return (
        planes(image),
        torch.tensor(corners, dtype=torch.float32).view(-1, 4),
        torch.tensor(classes, dtype=torch.long),
    )


def varied(row: int, rows: Sequence[int], scene_of: Callable[[int], Scene], random: np.random.Generator) -> Scene:
    if random.random() < _MOSAIC_SHARE:
        return augment.mosaic([augment.for_boxes(scene_of(int(one))) for one in (row, *random.choice(rows, 3))])
    return augment.for_boxes(scene_of(row))


def _mirrored(corners: Tensor, width: int) -> Tensor:
    return torch.stack([width - corners[:, 2], corners[:, 1], width - corners[:, 0], corners[:, 3]], 1)


def _as_outputs(found: Proposals) -> tuple[Tensor, Tensor]:
    first, last = found.corners[..., :2], found.corners[..., 2:]
    return torch.cat([(first + last) / 2, last - first], 2), found.logits.sigmoid()
