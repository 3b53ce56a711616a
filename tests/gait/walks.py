"""Generated cows, whose gait is known exactly."""

from dataclasses import dataclass, replace

import numpy as np

from spoorkit.core.poses import Poses
from spoorkit.formats.poses.deeplabcut import write_deeplabcut
from spoorkit.gait.skeleton import LEGS, PARTS, recognise
from spoorkit.gait.traits import TRAITS, measure
from spoorkit.gait.walk import find_walk

LANDINGS = (0.25, 0.75, 0.0, 0.5)


@dataclass(frozen=True)
class Gait:
    """Lengths are in heights of the back, and `swings` in strides."""

    stride: float = 1.05
    seconds: float = 1.2
    overlap: float = 0.0
    arch: float = 0.02
    bob: float = 0.0
    head: float = -0.05
    swings: tuple = (0.35, 0.35, 0.35, 0.35)
    short: tuple = (0.0, 0.0, 0.0, 0.0)
    """How far each hoof lands behind its even place."""

    def poses(self, strides=4.5, fps=30.0, noise=0.0, seed=0, phase=None):
        """As a fixed camera sees her, 200 pixels high. `phase` gives each frame's, for a cow that stops."""
        phase = np.arange(round(strides * self.seconds * fps)) / (self.seconds * fps) if phase is None else phase
        body, length = self.stride * phase, 0.8
        level = body + 1j * (1 - self.arch * length / 3)
        poll = level + 0.85 + 1j * (self.head + self.bob / 2 * np.sin(2 * np.pi * phase))
        parts = [poll + 0.15 - 0.2j, poll, level + length / 2, level + 1j * self.arch * length, level - length / 2]
        for leg, landing, swing, short in zip(LEGS, LANDINGS, self.swings, self.short, strict=True):
            steps, through = np.divmod(phase - landing + swing, 1)
            flown = np.minimum(through / swing, 1)
            # A hind hoof lands where the fore hoof of its side stood a stride before.
            place = landing - 1 if "fore" in leg else landing + 0.25 - 2 + self.overlap / self.stride
            hoof = self.stride * (place + steps + (1 - np.cos(np.pi * flown)) / 2) + 0.75 - short
            hoof = hoof + 0.08j * (np.sin(np.pi * flown) - 2 * swing / np.pi)
            top = body + (0.4 if "fore" in leg else -0.4) + 0.7j
            parts += [hoof + 0.4 * (top - hoof), hoof + 0.12 * (top - hoof), hoof]
        points = np.column_stack(parts)
        xy = np.dstack([300 + 200 * points.real, 500 - 200 * points.imag])
        xy += np.random.default_rng(seed).normal(0, noise, xy.shape)
        return Poses(PARTS, np.arange(len(phase)), xy, np.ones(xy.shape[:2]), fps)


def walk_of(poses):
    return find_walk(poses, recognise(poses.points))


def traits_of(poses):
    return dict(zip(TRAITS, measure([walk_of(poses)]).traits[0].tolist(), strict=True))


def scored(score, random):
    """A cow of some build, who shows the signs of her score."""
    bad, build = score - 1, random.normal(size=4)
    return Gait(
        stride=1.1 - 0.04 * bad + 0.02 * build[0],
        overlap=-0.04 * bad + 0.015 * build[1],
        arch=0.02 * bad + 0.005 * build[2],
        bob=0.015 * bad,
        head=-0.03 * bad + 0.02 * build[3],
        swings=(0.36 - 0.015 * bad,) * 4,
    )


def herd(folder, cows, walks=2, seed=0, change=lambda gait: gait):
    """DeepLabCut files in `folder`, and a table beside it. A cow's score is 1 to 4, by her number."""
    random, rows = np.random.default_rng(seed), ["clip,animal,score"]
    for cow in cows:
        gait = change(scored(score := 1 + cow % 4, random))
        for day in range(1, walks + 1):
            own = replace(gait, seconds=random.uniform(1, 1.4)).poses(3, 15, 1.5, int(random.integers(1000)))
            write_deeplabcut(folder / f"cow{cow}_2026-03-{day:02}.csv", [own])
            rows.append(f"cow{cow}_2026-03-{day:02},{cow},{score}")
    (table := folder.with_name(f"{folder.name}-vet.csv")).write_text("\n".join(rows))
    return folder, table
