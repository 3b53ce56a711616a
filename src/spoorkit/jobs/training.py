"""What every kind of training shares: comparing encoders, checking the exported pack, and delivering it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spoorkit.core.errors import SpoorkitError, needs_extra
from spoorkit.core.reporter import Reporter
from spoorkit.jobs.models import resolve_model
from spoorkit.jobs.paths import StrPath, check_output
from spoorkit.models.engines.base import Engine
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.labels import PackLabels
from spoorkit.models.manifest import DetectorStage
from spoorkit.models.pack import Pack
from spoorkit.train.packing import Draft, Workshop, check_destination, report_path, workshop
from spoorkit.train.recipe import Recipe
from spoorkit.train.report import Report, ReportKind, Table
from spoorkit.train.scores import Score

if TYPE_CHECKING:
    from spoorkit.train.nets.encoder import Encoder

_RECHECKED = 24
_MOST_DRIFT = 0.05


@dataclass(frozen=True)
class Trained:
    pack: Path
    report: Path
    """A web page with the scores, the mistakes and what was left out."""
    scores: list[Score]
    """On held-out data."""
    notes: list[str]
    failures: dict[str, str]
    """The files that could not be read, and why."""


class Built(NamedTuple):
    pack: Pack
    report: Report
    seconds_each: float = 0.0


def check_out(out: Path, replace: bool, *packs: StrPath | None) -> None:
    """Before the long steps. `packs` are those that the training reads."""
    check_destination(out, replace, packs)
    if (page := report_path(out)).parent != out:
        check_output(page, ReportKind.MODEL.signature)


def train(
    out: Path, encoders: str | Sequence[str], recipe: Recipe, build: Callable[[Encoder, Draft], Built]
) -> Trained:
    """Build a pack on each encoder, and keep the one whose first score is best."""
    names = list(dict.fromkeys([encoders] if isinstance(encoders, str) else encoders))
    if not names:
        raise SpoorkitError("Name an encoder, or leave the option out.")
    with needs_extra("train", "Training on pictures"):
        from spoorkit.train.nets.encoder import Encoder
    with workshop(out) as shop:

        def build_on(encoder: Encoder) -> Built:
            return build(encoder, shop.draft(encoder.name))

        tried = {name: build_on(Encoder(name, recipe.reporter)) for name in names}
        best = max(tried.values(), key=lambda built: built.report.scores[0].value)
        if len(tried) > 1:
            rows = [_compared(name + " (kept)" * (built is best), built) for name, built in tried.items()]
            header = ("Encoder", best.report.scores[0].title, "Pack size, MB", "Milliseconds a picture")
            best.report.tables.insert(0, Table("Encoders", header, rows))
            for row in rows:
                recipe.reporter.say("{}: {}, {} MB, {} ms a picture".format(*row))
        return _finish(best, shop, recipe)


def deliver(out: Path, recipe: Recipe, build: Callable[[Draft], Built]) -> Trained:
    """For a model that has no encoder."""
    with workshop(out) as shop:
        return _finish(build(shop.draft()), shop, recipe)


def _finish(built: Built, shop: Workshop, recipe: Recipe) -> Trained:
    pack, report, _ = built
    recipe.say_notes()
    report.notes = [*dict.fromkeys(recipe.notes), *(f"{name}: {cause}" for name, cause in recipe.failures.items())]
    report.facts |= {"Effort": recipe.effort, "Seed": str(recipe.seed), "Pack": pack.id}
    report.write(pack.folder)
    if (out := shop.deliver(pack)) != shop.out:
        recipe.reporter.say(f"{shop.out} was changed during the training, or is in use. The new pack is {out}.")
    if out.is_file():
        report.write_page(report_path(out))
    recipe.finish()
    return Trained(out, report_path(out), report.scores, report.notes, recipe.failures)


def spread_over(count: int) -> list[int]:
    """The rows of the pictures that go through the exported pack, to see that it answers as the network did."""
    return list(np.unique(np.linspace(0, count - 1, _RECHECKED).astype(int)).tolist())


def counts_in_words(labels: Iterable[str]) -> str:
    return ", ".join(f"{label} {count:,}" for label, count in Counter(labels).most_common())


@contextmanager
def rechecking(pack: Pack, report: Report, recipe: Recipe) -> Iterator[Recheck]:
    """The block runs pictures through the real engine, and adds how far each answer is from torch's."""
    check = Recheck(choose_engine("cpu", pack.graphs[-1], recipe.reporter))
    yield check
    if (worst := max(check.differences)) > _MOST_DRIFT:
        raise SpoorkitError(f"The exported pack differs from the trained network by {worst:.2f}. Try another encoder.")
    report.facts["Exported pack"] = (
        f"Run again with {check.engine.name} on {len(check.differences)} pictures: its scores are within {worst:.4f} "
        f"of the trained network's, at {1000 * check.seconds_each:.0f} ms a picture"
    )


class Recheck:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.differences, self._seconds = engine, list[float](), list[float]()

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds.append(time.perf_counter() - started)

    @property
    def seconds_each(self) -> float:
        return sorted(self._seconds)[len(self._seconds) // 2]


def detector_pack(model: StrPath | None, reporter: Reporter) -> PackLabels | None:
    if model is None:
        return None
    pack = resolve_model(model, reporter)
    pack.stage(DetectorStage)
    return PackLabels(pack)


def _compared(name: str, built: Built) -> tuple[str, str, str, str]:
    score, size = built.report.scores[0], sum(path.stat().st_size for path in built.pack.graphs)
    return name, score.shown(score.value), f"{size / 1e6:.0f}", f"{1000 * built.seconds_each:.0f}"
