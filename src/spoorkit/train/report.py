"""A training run's or an evaluation's findings, as one HTML file that needs nothing else, and as JSON."""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import jinja2

from spoorkit.formats.files import writing_text
from spoorkit.models.pack import METRICS, REPORT
from spoorkit.train.scores import Score

_LARGEST_MATRIX = 30


class ReportKind(Enum):
    """The values are stored in each page, which only a report of the same kind may replace."""

    MODEL = "model"
    INVENTORY = "inventory"
    HERD = "herd"
    CENSUS = "census"

    @property
    def generator(self) -> str:
        return f"spoorkit {self.value} report"

    @property
    def signature(self) -> bytes:
        """A pattern that matches the start of a page of this kind, from any release."""
        current = rb'<meta name="generator" content="%b">\s+<title>' % self.generator.encode()
        return rb"img-src data:; style-src 'unsafe-inline'\">\s+(%b|<title>%b)" % (current, _UNSIGNED_TITLES[self])


# Up to 0.3.0, pages had no generator tag and only their titles told them apart.
_UNSIGNED_TITLES = {
    ReportKind.MODEL: rb"(?!Inventory of |Cows to check|About [\d,]+ animals)",
    ReportKind.INVENTORY: b"Inventory of ",
    ReportKind.HERD: b"Cows to check",
    ReportKind.CENSUS: rb"About [\d,]+ animals",
}


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    shaded: bool = False
    """A confusion matrix, whose cells are coloured by their share of the row."""
    prose: bool = False
    """The last column holds words, which take the room that is left."""


class Figure(NamedTuple):
    title: str
    content: bytes
    kind: str = "svg+xml"


class Exhibit(NamedTuple):
    caption: str
    detail: str
    jpegs: Sequence[bytes]


@dataclass
class Report:
    title: str
    summary: str
    """What the scores were measured on."""
    scores: list[Score]
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    exhibits: dict[str, list[Exhibit]] = field(default_factory=dict)
    small_exhibits: bool = False
    overviews: list[Figure] = field(default_factory=list)
    """Shown before the tables."""
    appendix: list[Table] = field(default_factory=list)
    kind: ReportKind = ReportKind.MODEL

    def write(self, folder: Path) -> None:
        self.write_page(folder / REPORT)
        metrics = {score.key: score.value for score in self.scores} | {
            "intervals": {score.key: score.interval for score in self.scores if score.interval},
            "baselines": {score.key: score.baseline for score in self.scores if score.baseline is not None},
        }
        with writing_text(folder / METRICS) as stream:
            json.dump(metrics, stream, indent=1)

    def write_page(self, path: Path) -> None:
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            trim_blocks=True,
            undefined=jinja2.StrictUndefined,
        )
        pages.filters["base64"] = lambda content: base64.b64encode(content).decode()
        with writing_text(path) as stream:
            stream.write(pages.get_template("report.html").render(vars(self), generator=self.kind.generator))


def confusion(pairs: Iterable[tuple[str, str]], title: str = "Confusion: truth in rows, answers in columns") -> Table:
    counts = Counter(pairs)
    names = sorted({name for pair in counts for name in pair})
    if len(names) > _LARGEST_MATRIX:
        mistakes = [(*pair, count) for pair, count in counts.most_common() if pair[0] != pair[1]]
        return Table("The commonest confusions", ("Truth", "Answer", "Times"), mistakes[:_LARGEST_MATRIX])
    return Table(title, ("", *names), [(truth, *(counts[truth, answer] for answer in names)) for truth in names], True)
