"""A detector's head: every cell of a small feature pyramid proposes a box, so a picture can hold any number."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

_WIDTH = 64
_PRIOR = 0.02
_CELLS_ACROSS = 2.5, 16.0
"""A level takes the boxes that are this many of its cells across."""
_COARSE_FROM = 7.0
"""Levels coarser than the encoder's place edges worse, so they take only boxes this many of their cells across."""
_CENTRE_SHARE = 0.35


class Proposals(NamedTuple):
    corners: Tensor
    """Batch x cells x 4: left, top, right and bottom, in pixels."""
    logits: Tensor
    points: Tensor
    strides: Tensor
    inside: Tensor
    """Batch x rows x columns: the log-odds that a cell of the encoder's lies in a box."""


def _levels_for(sizes: Tensor, stride: int) -> list[int]:
    """The pyramid that boxes of these sizes need, as powers of two times the encoder's stride."""
    small, large = (float(sizes.quantile(share)) / stride for share in (0.1, 0.95))
    return [-1] * (small < _CELLS_ACROSS[0]) + [0] + [level for level in (1, 2) if large > level * _CELLS_ACROSS[1]]


class _Block(nn.Module):
    def __init__(self, step: int = 1) -> None:
        super().__init__()
        self.mix, self.norm = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=step, dilation=step), nn.LayerNorm(_WIDTH)

    def forward(self, grid: Tensor, mask: Tensor | float) -> Tensor:
        return grid + functional.gelu(self.norm(self.mix(grid * mask).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


def _extents(inside: Tensor) -> Tensor:
    """How much object lies to each side of a cell. A few examples cannot teach convolutions to measure that far."""
    # Widened across the direction of measuring, since a box reaches to the farthest leg or tail.
    rows, columns = (functional.max_pool2d(inside, size, 1, [side // 2 for side in size]) for size in ([5, 1], [1, 5]))
    left, up = rows.cumsum(3), columns.cumsum(2)
    sides = torch.cat([left, up, left[..., -1:] - left + rows, up[..., -1:, :] - up + columns], 1)
    return torch.cat([2 * (sides / 4 + 0.1).log(), inside], 1)


def _within(grid: Tensor, corners: Tensor) -> Tensor:
    """The grid's mean about the middle of each box: a class is told from the animal, not from one cell of it."""
    weights = []
    for axis, line in enumerate((grid[0, 0, 0], grid[0, 0, :, 0])):
        first, last = corners[..., axis, None], corners[..., axis + 2, None]
        away = (torch.ones_like(line).cumsum(0) - 0.5 - (first + last) / 2) / (0.25 * (last - first) + 0.1)
        weights.append((-away * away / 2).softmax(2))
    return ((weights[1][:, None] @ grid) * weights[0][:, None]).sum(3).transpose(1, 2)


class DenseHead(nn.Module):
    def __init__(self, width: int, stride: int, classes: int, box_sizes: Tensor) -> None:
        """The first of the `width` channels are each class's evidence."""
        super().__init__()
        self.stride, self.levels = stride, _levels_for(box_sizes, stride)
        self.reduce = nn.Conv2d(width, _WIDTH, 1)
        self.outline = nn.Conv2d(width, 1, 1)
        self.extents = nn.Conv2d(5, _WIDTH, 1)
        self.classify = nn.Conv2d(width, classes, 1)
        # A cell must see as far as its box's edges.
        sight = float(box_sizes.median()) / stride
        self.trunk = nn.ModuleList(_Block(max(1, round(sight * share))) for share in (0, 0.15, 0.3))
        self.towers = nn.ModuleList(_Block() for _ in self.levels)
        self.outputs = nn.ModuleList(nn.Conv2d(_WIDTH, 5, 1) for _ in self.levels)
        if -1 in self.levels:
            self.upsample = nn.ConvTranspose2d(_WIDTH, _WIDTH, 2, 2)
            self.detail = nn.Conv2d(3, _WIDTH, stride // 2, stride // 2)
        for layer in (self.classify, *self.outputs):
            assert isinstance(layer, nn.Conv2d) and layer.bias is not None  # noqa: PT018
            nn.init.normal_(layer.weight, std=1e-3)
            layer.bias.data.zero_()
        self.classify.weight.data[:, :classes, 0, 0] += torch.eye(classes)

    def forward(self, features: Tensor, pixels: Tensor | None, mask: Tensor | None = None) -> Proposals:
        """`mask` marks the cells that are not padding. Only the finest level needs `pixels`."""
        grid, classes = self.reduce(features), self.classify(features)
        inside = self.outline(features)
        grid = grid + self.extents(_extents(inside.sigmoid() * (1.0 if mask is None else mask)))
        for block in self.trunk:
            grid = block(grid, 1.0 if mask is None else mask)
        parts = []
        for level, tower, output in zip(self.levels, self.towers, self.outputs, strict=True):
            scaled, stride = self._at(level, grid), self.stride * 2.0**level
            if level < 0 and pixels is not None:
                scaled = self.upsample(grid) + self.detail(pixels.float() / 64 - 2)
            raw = output(tower(scaled, 1.0 if mask is None else self._at(level, mask))).flatten(2).transpose(1, 2)
            down, across = (torch.ones_like(scaled[0, 0]).cumsum(axis).flatten() - 0.5 for axis in (0, 1))
            points, reach = torch.stack([across, down], 1) * stride, raw[..., :4].clamp(max=4).exp() * 3 * stride
            corners = torch.cat([points - reach[..., :2], points + reach[..., 2:]], 2)
            evidence = _within(classes, corners.detach() / self.stride)
            logits = evidence.log_softmax(2) + raw[..., 4:] + math.log(_PRIOR)
            parts.append((corners, logits, points, torch.ones_like(down) * stride))
        corners, logits, points, strides = zip(*parts, strict=True)
        return Proposals(
            torch.cat(corners, 1), torch.cat(logits, 1), torch.cat(points), torch.cat(strides), inside[:, 0]
        )

    @staticmethod
    def _at(level: int, grid: Tensor) -> Tensor:
        if level < 0:
            return functional.interpolate(grid, scale_factor=2.0)
        return functional.avg_pool2d(grid, 2**level) if level else grid


def detection_loss(found: Proposals, boxes: Sequence[Tensor], labels: Sequence[Tensor], stride: int) -> Tensor:
    """Quality focal loss (Li et al. 2020), which makes a score foretell its box's overlap, and GIoU loss."""
    owners = [_owners(found, one, stride) for one in boxes]
    images, cells = (torch.stack(owners) >= 0).nonzero(as_tuple=True)
    wanted = torch.cat([one[owner[owner >= 0]] for one, owner in zip(boxes, owners, strict=True)])
    classes = torch.cat([one[owner[owner >= 0]] for one, owner in zip(labels, owners, strict=True)])
    # Each object counts alike, however many cells it has.
    shares = torch.cat([1 / owner[owner >= 0].bincount()[owner[owner >= 0]] for owner in owners])
    misfit = generalized_box_iou_loss(found.corners[images, cells], wanted)
    quality = torch.zeros_like(found.logits)
    quality[images, cells, classes] = (1 - misfit.detach()).clamp(min=0.1)
    focal = functional.binary_cross_entropy_with_logits(found.logits, quality, reduction="none")
    focal = focal * (found.logits.sigmoid() - quality) ** 2
    naming = functional.cross_entropy(found.logits[images, cells], classes, reduction="none")
    loss: Tensor = focal.sum() / max(len(cells), 1) + (2 * misfit + 0.3 * naming) @ shares / shares.sum().clamp(min=1)
    return loss + functional.binary_cross_entropy_with_logits(found.inside, _covered(found.inside, boxes, stride))


def _covered(grid: Tensor, boxes: Sequence[Tensor], stride: int) -> Tensor:
    """The share of each cell that a box covers."""
    covered = torch.zeros_like(grid)
    for cells, corners in zip(covered, boxes, strict=True):
        if len(corners):
            edges = [torch.arange(side, device=grid.device) for side in grid.shape[:0:-1]]
            across, down = (
                torch.minimum(
                    corners[:, axis + 2, None] / stride - edge, edge + 1 - corners[:, axis, None] / stride
                ).clamp(0, 1)
                for axis, edge in enumerate(edges)
            )
            cells += (down.T @ across).clamp(max=1)
    return covered


def _owners(found: Proposals, boxes: Tensor, stride: int) -> Tensor:
    """For each cell, the box that it should propose, or -1."""
    if not len(boxes):
        return torch.full_like(found.strides, -1, dtype=torch.long)
    sides, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2
    away = ((found.points[:, None] - centres) / sides).abs().amax(2)
    across, strides = sides.prod(1).sqrt() / found.strides[:, None], found.strides[:, None]
    suits = ((across >= torch.where(strides > stride, _COARSE_FROM, _CELLS_ACROSS[0])) | (strides == strides.min())) & (
        (across <= _CELLS_ACROSS[1]) | (strides == strides.max())
    )
    away = away.masked_fill(~suits, math.inf)
    near = (away < _CENTRE_SHARE) | (away == away.amin(0))
    closest = away.masked_fill(~near, math.inf).min(1)
    return torch.where(closest.values.isfinite(), closest.indices, -1)
