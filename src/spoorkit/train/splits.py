"""Splits that do not flatter: a camera, trail or day stays on one side, and so do near-duplicates."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from spoorkit.media.photo import Pixels, read_header, resized
from spoorkit.train.examples import DATE_IN_NAME, Example

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
FOLDS = 5
_ALIKE = 0.9
_RESAVED = 4
"""Two thumbnails that nowhere differ by more grey levels than this are one picture."""
_BLOCK = 512
_LOPSIDED, _SHORTEST_STRETCH = 0.8, 6
_COPY_SUFFIX, _MOST_CROPS = re.compile(r"(?i)(?<=[^/]{6})([-_ ](crop|box)?_?\d{1,3}|\.rf\.[0-9a-f]+| ?\(\d+\))$"), 12


def thumbnail_of(image: Pixels) -> Pixels:
    return resized(image, 48, 48)


def near_duplicates(thumbnails: Pixels, labels: Sequence[Hashable]) -> tuple[Indices, list[tuple[int, int]]]:
    """A number that near-duplicates with one label share, and the pairs that are one picture under two labels."""
    greys = [cv2.cvtColor(resized(one, 24, 24), cv2.COLOR_RGB2GRAY).astype(np.float32) for one in thumbnails]
    detail = np.stack([(grey - cv2.GaussianBlur(grey, (0, 0), 3)).ravel() + 1e-3 for grey in greys])
    detail /= np.linalg.norm(detail, axis=1, keepdims=True)
    classes, links, copies = numbered(labels), [], []
    for start in range(0, len(detail), _BLOCK):
        likeness = detail[start : start + _BLOCK] @ detail[: start + _BLOCK].T
        for row, earlier in enumerate(likeness, start):
            close = np.flatnonzero(earlier[:row] > _ALIKE)
            close = close[np.argsort(-earlier[close])]
            links += [(row, other) for other in close[classes[close] == classes[row]][:5]]
            for other in close[classes[close] != classes[row]][:3]:
                if cv2.absdiff(thumbnails[row], thumbnails[other]).max() <= _RESAVED:
                    copies.append((int(other), row))
    return _components(len(detail), links), copies


def numbered(keys: Sequence[Hashable]) -> Indices:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def group_examples(examples: Sequence[Example], alike: Indices, notes: list[str]) -> tuple[Indices, str]:
    """Groups that must not be split, and what they are.

    A label that lies almost wholly in one group could not be checked, so it is split more finely.
    """
    files = numbered([(one.media, one.frame) for one in examples])
    outings = [one.group or _day(one) for one in examples]
    scenes = _joined(_joined(files, _in_stretches(alike, examples)), _cut_from(examples))
    chosen = _joined(scenes, numbered([outing or number for number, outing in enumerate(outings)]))
    labels = numbered([(one.species, one.label) for one in examples])
    unchecked: set[int] = set()
    for finer in (scenes, files):
        sizes: dict[int, Counter[int]] = defaultdict(Counter)
        for label, group in zip(labels.tolist(), chosen.tolist(), strict=True):
            sizes[label][group] += 1
        lopsided = [
            label for label, own in sizes.items() if own.total() > 1 and max(own.values()) > _LOPSIDED * own.total()
        ]
        chosen = np.where(np.isin(labels, lopsided), chosen.max() + 1 + finer, chosen)
        unchecked.update(lopsided)
    if unchecked:
        notes.append(
            f"{len(unchecked):,} of {labels.max() + 1:,} labels come almost wholly from one day, place or scene. "
            "They are checked on other photos of it, which flatters the scores."
        )
    by = "folder or group" if any(one.group for one in examples) else "day" if any(outings) else "photo"
    return chosen, f"by {by}, with near-duplicates kept together"


def make_folds(labels: Indices, groups: Indices, random: np.random.Generator) -> Indices:
    """A fold for each example. Large groups go first, each to the fold that has least of its classes.

    scikit-learn's StratifiedGroupKFold refuses classes smaller than the number of folds, and is slow for many groups.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    shares = coo_array((1 / np.bincount(labels)[labels], (groups, labels))).tocsr()
    order = random.permutation(groups.max() + 1)
    filled, folds = np.zeros((FOLDS, labels.max() + 1)), np.zeros(len(order), np.intp)
    for group in order[np.argsort(-np.bincount(groups)[order], kind="stable")]:
        own = slice(*shares.indptr[group : group + 2])
        classes, amounts = shares.indices[own], shares.data[own]
        folds[group] = np.argmin(filled[:, classes] @ amounts + 1e-6 * filled.sum(1))
        filled[folds[group], classes] += amounts
    return folds[groups]


def hold_out(individuals: Indices, groups: Indices, random: np.random.Generator) -> tuple[Mask, Mask]:
    """As in real use: later trails or days of known animals, and every sighting of some animals never seen."""
    animals = random.permutation(individuals.max() + 1)
    new = np.isin(individuals, animals[: round(len(animals) / 4) if len(animals) >= 4 else 0])
    later = np.zeros(len(individuals), bool)
    order = np.argsort(individuals, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(individuals[order])) + 1):
        own = random.permutation(np.unique(groups[rows]))
        later[rows] = np.isin(groups[rows], own[: max(1, len(own) // 3) if len(own) > 1 else 0])
    return later & ~new, new


def _in_stretches(alike: Indices, examples: Sequence[Example]) -> Indices:
    """A fixed camera's frames all look alike, so a long chain of them is cut into stretches, in file order."""
    sizes, places, keys = Counter(one.label for one in examples), Counter[int](), []
    for chain, example in zip(alike.tolist(), examples, strict=True):
        keys.append((chain, places[chain] // max(_SHORTEST_STRETCH, sizes[example.label] // (2 * FOLDS))))
        places[chain] += 1
    return numbered(keys)


def _cut_from(examples: Sequence[Example]) -> Indices:
    """A few files named `x-1`, `x-2` or `x.rf.HASH` are crops or copies of one photo. Many are just numbered."""
    stems = [_COPY_SUFFIX.sub("", one.media.name.rpartition(".")[0]) for one in examples]
    files = Counter(stem for stem, _ in set(zip(stems, (one.media for one in examples), strict=True)))
    return numbered([stem if files[stem] <= _MOST_CROPS else number for number, stem in enumerate(stems)])


def _day(example: Example) -> str:
    capture = read_header(Path(example.media.location))
    if capture and capture.captured_at:
        return f"{capture.captured_at:%Y%m%d}"
    return "".join(found.groups()) if (found := DATE_IN_NAME.search(example.media.name)) else ""


def _joined(one: Indices, other: Indices) -> Indices:
    """Examples that share a number in either belong together."""
    first = [np.unique(keys, return_index=True, return_inverse=True) for keys in (one, other)]
    return _components(len(one), [pair for _, start, key in first for pair in enumerate(start[key])])


def _components(count: int, links: Sequence[tuple[int, int]]) -> Indices:
    ends = np.array(links, np.intp).reshape(-1, 2).T
    found: Indices = connected_components(
        coo_array((np.ones(len(links)), tuple(ends)), (count, count)), directed=False
    )[1]
    return found.astype(np.intp)
