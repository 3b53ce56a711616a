"""Which of a pose tool's points is which part of the cow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.table import plain_heading, read_table

LEGS = ("left fore", "right fore", "left hind", "right hind")
TRUNK = ("nose", "poll", "withers", "back", "sacrum")
JOINTS = ("knee", "fetlock", "hoof")
PARTS = (*TRUNK, *(f"{leg} {joint}" for leg in LEGS for joint in JOINTS))
"""What gait is measured from. Every skeleton is cut down to these, so a pack takes any pose tool's files."""
NEEDED = ("withers", "back", "sacrum", *(f"{leg} hoof" for leg in LEGS))
_CHAINS = (
    ("nose", "poll", "neck", "withers", "back", "sacrum", "hook", "pin"),
    *(("withers" if "fore" in leg else "sacrum", *(f"{leg} {joint}" for joint in ("top", *JOINTS))) for leg in LEGS),
)
_KNOWN = {plain_heading(part): part for chain in _CHAINS for part in chain}
_SHIPPED = Path(__file__).with_name("skeletons")
Naming = Mapping[str, str]
"""A part for each point, whose name has been through `plain_heading`."""


@dataclass(frozen=True)
class Skeleton:
    places: Mapping[str, int]
    """For each part that it has, the point's index."""

    @property
    def bones(self) -> list[tuple[int, int]]:
        """Pairs of indices to join in a drawing."""
        return [pair for chain in _CHAINS for pair in pairwise(self.places[at] for at in chain if at in self.places)]

    @property
    def lacks(self) -> list[str]:
        return [part for part in NEEDED if part not in self.places]


def read_naming(path: Path) -> Naming:
    """A skeleton file: a table with the columns `point` and `part`."""
    naming: dict[str, str] = {}
    for row in read_table(path, {"point": ["keypoint", "node", "name"], "part": ["body part"]}, ["point", "part"]):
        if row["part"]:
            part, point = _KNOWN.get(plain_heading(row["part"])), plain_heading(row["point"])
            if part is None:
                raise row.error(
                    f"'{row['part']}' is not a part. They are {', '.join(_CHAINS[0])}; and for each leg top, knee, "
                    "fetlock and hoof, written as in 'left hind hoof'."
                )
            if not point or point in naming or part in naming.values():
                raise row.error("each point and each part needs a name, and can be listed only once.")
            naming[point] = part
    if lacks := [part for part in NEEDED if part not in naming.values()]:
        raise SpoorkitError(f"{path} needs a point for these parts too: {', '.join(lacks)}.")
    return naming


def recognise(points: Sequence[str], naming: Naming | None = None) -> Skeleton | None:
    """By `naming`, or else by a shipped skeleton or the parts' own names. None if a needed part is not there."""
    if naming and not (own := _named(tuple(points), naming)).lacks:
        return own
    return _unasked(tuple(points))


@lru_cache(64)
def _unasked(points: tuple[str, ...]) -> Skeleton | None:
    fitting = [skeleton for naming in _shipped() if not (skeleton := _named(points, naming)).lacks]
    return max(fitting, key=lambda skeleton: len(skeleton.places), default=None)


def _named(points: tuple[str, ...], naming: Naming) -> Skeleton:
    return Skeleton({naming[name]: at for at, name in enumerate(map(plain_heading, points)) if name in naming})


@cache
def _shipped() -> list[Naming]:
    return [_KNOWN, *map(read_naming, sorted(_SHIPPED.glob("*.csv")))]
