"""The report for each kind of model, whether its answers come from validation or from `evaluate`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Detection, Kind, Observation
from spoorkit.core.taxon import Taxon
from spoorkit.formats.files import replacing
from spoorkit.media.annotate import annotate
from spoorkit.media.frames import read_still
from spoorkit.media.photo import Pixels, fitted, jpeg
from spoorkit.media.text import render_text
from spoorkit.train import plots
from spoorkit.train.box_scores import coco_scores, pair_boxes, working_scores
from spoorkit.train.box_sets import Scene
from spoorkit.train.examples import Example
from spoorkit.train.pictures import region_of
from spoorkit.train.report import Exhibit, Report, Table, confusion
from spoorkit.train.scores import Attempt, Guess, class_scores, identity_scores

_SHOWN = 12
_SIDE, _SHEET_COLUMNS, _SHEET_PICTURES = 320, 6, 36
_SHEET_COMMENT = b"spoorkit contact sheet"
# Up to 0.3.0, a sheet had no comment: it is one page, whose image is a grid of up to 6 x 6 cells of 320 x 342 pixels.
_UNSIGNED_SHEET = (
    rb"/Count 1\n.{,99}/Width "
    rb"((320|640|960|1280|1600)\n/Height 342|1920\n/Height (342|684|1026|1368|1710|2052))\n"
)
CONTACT_SHEET_SIGNATURE = rb"(?s)% created by Pillow.{,999}(" + _SHEET_COMMENT + b"|" + _UNSIGNED_SHEET + b")"


class Shown(NamedTuple):
    """An identifier's query, as its report shows it."""

    name: str
    picture: bytes = b""


def class_report(title: str, summary: str, examples: Sequence[Example], guesses: Sequence[Guess]) -> Report:
    photos = len({(one.media, one.frame) for one in examples})
    wrong = sorted(
        (pair for pair in zip(examples, guesses, strict=True) if pair[1].truth != pair[1].label),
        key=lambda pair: -pair[1].score,
    )
    mistakes = [
        Exhibit(
            f"{guess.truth}, called {guess.label} ({guess.score:.2f})", one.media.name, [jpeg(region_of(one), _SIDE)]
        )
        for one, guess in wrong[:_SHOWN]
    ]
    report = Report(
        title, summary, class_scores(guesses, photos), exhibits={"The surest mistakes: check their labels": mistakes}
    )
    report.tables.append(confusion((one.truth, one.label) for one in guesses))
    return report


def identity_report(
    title: str,
    summary: str,
    attempts: Sequence[Attempt],
    gallery: Counter[str],
    queries: Mapping[int, Shown],
    portrait: Callable[[str], bytes] | None,
) -> Report:
    report = Report(title, summary, identity_scores(attempts, gallery))
    report.tables.append(
        confusion((one.truth, one.ranked[0] if one.ranked else "(new)") for one in attempts if one.known)
    )
    wrong = {
        one.query: one
        for one in sorted(attempts, key=lambda one: one.score)
        if one.ranked and one.ranked[0] != one.truth
    }
    surest = sorted(wrong.values(), key=lambda one: -one.score)[:_SHOWN]
    captions = [
        f"{one.truth}{'' if one.known else ' (new)'}, taken for {one.ranked[0]} ({one.score:.2f})" for one in surest
    ]
    if portrait:
        report.exhibits["The surest mistakes: the query, and the animal it was taken for"] = [
            Exhibit(caption, queries[one.query].name, [picture, portrait(one.ranked[0])])
            for one, caption in zip(surest, captions, strict=True)
            if (picture := queries[one.query].picture)
        ]
    else:
        rows = [(queries[one.query].name, caption) for one, caption in zip(surest, captions, strict=True)]
        report.tables.append(Table("The closest calls and mistakes", ("Trail", "Answer"), rows))
    return report


def box_report(
    title: str,
    summary: str,
    scenes: Sequence[Scene],
    found: Sequence[Sequence[Detection]],
    trusts: Callable[[Detection], bool],
) -> Report:
    curves = coco_scores([scene.boxes for scene in scenes], found)
    reported = [[one for one in own if trusts(one)] for own in found]
    pairs = [pair_boxes(scene.boxes, own) for scene, own in zip(scenes, reported, strict=True)]
    every = [pair for own in pairs for pair in own]
    report = Report(
        title, summary, [*curves.scores, *working_scores(every)], figures=[plots.precision_curves(curves.precision)]
    )
    counts = Counter(label for scene in scenes for label, _ in scene.boxes)
    rows = [(label, counts[label], f"{both[0]:.3f}", f"{both[1]:.3f}") for label, both in curves.by_class.items()]
    report.tables += [Table("By class", ("", "Boxes", "mAP50-95", "AP50"), rows), confusion(pair[:2] for pair in every)]
    faults = [[pair for pair in own if pair[0] != pair[1]] for own in pairs]
    worst = sorted(
        (at for at in range(len(scenes)) if faults[at]), key=lambda at: -sum(1 + pair[2] for pair in faults[at])
    )
    report.exhibits["The worst misses: labels in blue, the model's boxes in yellow"] = [
        Exhibit(
            ", ".join(
                f"{truth} as {label}" + f" x{times}" * (times > 1)
                for (truth, label), times in Counter(pair[:2] for pair in faults[at]).items()
            ),
            scenes[at].media.name,
            [jpeg(_drawn(scenes[at], reported[at]), 2 * _SIDE)],
        )
        for at in worst[:_SHOWN]
    ]
    return report


def write_contact_sheet(path: Path, scenes: Sequence[Scene]) -> None:
    """Write the labels of `scenes`, drawn on their photos, as a PDF of one page."""
    # Without the default dates and title (the scratch name), equal labels give an equal file.
    metadata = {"creationDate": None, "modDate": None, "title": None}
    with replacing(path) as scratch:
        contact_sheet(scenes).save(scratch, "PDF", quality=88, resolution=150, comment=_SHEET_COMMENT, **metadata)


def contact_sheet(scenes: Sequence[Scene]) -> Image.Image:
    """The photos that the check had doubts about come first, then a spread of the rest."""
    doubtful = [scene for scene in scenes if scene.doubtful][: _SHEET_PICTURES // 2]
    rest = [scene for scene in scenes if not scene.doubtful]
    chosen = doubtful + [
        rest[at] for at in np.unique(np.linspace(0, len(rest) - 1, _SHEET_PICTURES - len(doubtful)).astype(int)) if rest
    ]
    height = _SIDE + 22
    sheet = Image.new(
        "RGB", (_SIDE * min(len(chosen), _SHEET_COLUMNS), height * -(-len(chosen) // _SHEET_COLUMNS)), "white"
    )
    for number, scene in enumerate(chosen):
        left, top = number % _SHEET_COLUMNS * _SIDE, number // _SHEET_COLUMNS * height
        with suppress(MediaError):  # it is reported when it is loaded
            sheet.paste(Image.fromarray(_drawn(scene, (), _SIDE - 4)), (left + 2, top + 22))
        colour = "#a3321f" if scene.doubtful else "black"
        sheet.paste(colour, (left + 2, top + 6), render_text(scene.media.name[-44:], 13))
    return sheet


def _drawn(scene: Scene, found: Sequence[Detection], side: int = _SIDE) -> Pixels:
    labels = [(Detection(label, 0.0, box), Kind.HUMAN) for label, box in scene.boxes]  # the kind picks the colour
    seen = [
        Observation(kind, Taxon.named((), one.category), one.confidence, "", one)
        for one, kind in (*labels, *((one, Kind.ANIMAL) for one in found))
    ]
    return np.asarray(annotate(fitted(read_still(scene.media.location, scene.frame, side), side), seen))
