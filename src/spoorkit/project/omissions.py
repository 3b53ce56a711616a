"""What an output leaves out, with counts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from spoorkit.core.words import listed

OmissionCode = Literal[
    "no_media",
    "outage",
    "clock_reset",
    "unclassified",
    "undated",
    "outside_dates",
    "misdated",
    "partly_classified",
    "people",
    "unreviewed",
    "unidentified",
    "incomplete_deployment",
    "unsupported",
    "invalid_value",
]
Unit = Literal["camera-day", "deployment", "site", "event", "file", "observation", "detection", "sighting", "value"]
_MAX_LISTED_SITES = 5


@dataclass(frozen=True)
class Omission:
    """`count` items of `unit` that were left out, and a `message` with the cause and the next step."""

    code: OmissionCode
    count: float
    unit: Unit
    message: str
    is_failure: bool = False
    """The output format cannot hold these records. A command then exits with status 1."""


def report_omission(
    code: OmissionCode, count: float, unit: Unit, reason: str, sites: Iterable[str] = (), is_failure: bool = False
) -> list[Omission]:
    """Return a list with one omission, or an empty list if `count` rounds to zero."""
    if not (count := round(float(count), 2)):
        return []
    names = list(dict.fromkeys(sites))
    quantity = f"{count:,.2f}".rstrip("0").rstrip(".") + f" {unit}{'' if count == 1 else 's'}"
    location = f" at {listed(names, _MAX_LISTED_SITES)}" if names else ""
    return [Omission(code, count, unit, f"{quantity}{location}: {reason}", is_failure)]
