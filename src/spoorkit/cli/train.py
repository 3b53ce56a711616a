"""`spoorkit train` and `spoorkit evaluate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import spoorkit
from spoorkit.cli.learning_options import (
    Bands,
    ClipColumn,
    Folders,
    FootColumn,
    GroundResolution,
    Hardware,
    IndividualColumn,
    LameFrom,
    ScoreColumn,
    Scores,
    SexColumn,
    SkeletonFile,
    TrailColumn,
    band_numbers,
)
from spoorkit.core.options import DEFAULT_ENCODER, ColumnNames, Effort, Loss, Subject, WalkColumns

if TYPE_CHECKING:
    from spoorkit.core.reporter import Reporter

app = Typer(no_args_is_help=True, help="Train a pack on your own labels. If stopped, the same command goes on.")

Data = Annotated[Path, Argument(metavar="DATA", help="What is labelled: a folder, a table or a project.")]
Out = Annotated[Path, Option(metavar="PACK", help="A folder for the pack, or a .spoorpack file.")]
HowHard = Annotated[Effort, Option(help="quick: about a minute on two cores. full: up to ten, and better.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed and data give the same pack.")]
Encoders = Annotated[
    list[str] | None, Option(metavar="NAME", help="A timm or transformers model, or its folder. Repeat to compare.")
]
Epochs = Annotated[
    int | None, Option(metavar="N", help="Passes over the data when tuning, if not what fits the effort.")
]
Replace = Annotated[bool, Option("--replace", help="Replace a pack even if animals were enrolled in it.")]
Boxes = Annotated[Path | None, Option(metavar="LABELS", help="Crop to these boxes: VOC, YOLO, COCO or a table.")]
Detector = Annotated[str | None, Option(metavar="PACK", help="Crop with this pack's detector, now and in use.")]
What = Annotated[Subject, Option(help="The kind that results give for the labels.")]


@app.command()
def classifier(
    data: Data,
    out: Out,
    effort: HowHard = "full",
    seed: Seed = 0,
    boxes: Boxes = None,
    detector: Detector = None,
    refine: Annotated[
        bool,
        Option("--refine", help="Keep the --detector pack's own classifier, for species that you have not labelled."),
    ] = False,
    taxa: Annotated[Path | None, Option(metavar="TABLE", help="Each label's scientific_name, or its ranks.")] = None,
    gsd_cm: GroundResolution = None,
    subject: What = "animal",
    encoder: Encoders = None,
    epochs: Epochs = None,
    replace: Replace = False,
) -> None:
    """Learn to name what a picture shows.

    DATA is a folder for each class, a table (file, label), or a project with reviews.
    """
    with training() as reporter:
        done = spoorkit.train_classifier(
            data,
            out,
            effort=effort,
            seed=seed,
            encoder=encoder or DEFAULT_ENCODER,
            boxes=boxes,
            detector=detector,
            refine=refine,
            taxa=taxa,
            gsd_cm=gsd_cm,
            subject=subject,
            epochs=epochs,
            replace=replace,
            reporter=reporter,
        )
    show_trained(done, "run PHOTOS")


@app.command()
def identifier(
    data: Data,
    out: Out,
    effort: HowHard = "full",
    seed: Seed = 0,
    folders: Folders = None,
    boxes: Boxes = None,
    detector: Detector = None,
    loss: Annotated[Loss, Option(help="What a full effort tunes the encoder with.")] = "margin",
    individual_column: IndividualColumn = None,
    trail_column: TrailColumn = None,
    sex_column: SexColumn = None,
    foot_column: FootColumn = None,
    ignore_column: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A column of numbers that does not measure the print. Repeat for more."),
    ] = None,
    encoder: Encoders = None,
    epochs: Epochs = None,
    replace: Replace = False,
) -> None:
    """Learn to tell individuals apart.

    DATA is a folder for each animal, a project with reviews, or a table: individual, trail, measurements.
    """
    columns = ColumnNames(individual_column, trail_column, sex_column, foot_column)
    with training() as reporter:
        done = spoorkit.train_identifier(
            data,
            out,
            effort=effort,
            seed=seed,
            encoder=encoder or DEFAULT_ENCODER,
            loss=loss,
            folders=folders,
            boxes=boxes,
            detector=detector,
            columns=columns,
            ignore_columns=ignore_column or (),
            epochs=epochs,
            replace=replace,
            reporter=reporter,
        )
    takes = "PHOTOS" if "embedder" in spoorkit.show_model(done.pack).stages else "TABLE"
    show_trained(done, f"identify {takes} --out who.csv")


@app.command()
def detector(
    data: Data,
    out: Out,
    effort: HowHard = "full",
    seed: Seed = 0,
    one_class: Annotated[str | None, Option(metavar="NAME", help="Give every box this class.")] = None,
    check: Annotated[bool, Option("--check", help="Only check the labels and draw the contact sheet.")] = False,
    tiles: Annotated[
        bool | None, Option(help="Work in tiles, as for small objects from above. Usually chosen for you.")
    ] = None,
    object_px: Annotated[
        float | None, Option(metavar="PIXELS", help="For points: how many pixels across an object is.")
    ] = None,
    bands: Bands = "",
    gsd_cm: GroundResolution = None,
    subject: What = "animal",
    encoder: Encoders = None,
    epochs: Epochs = None,
    replace: Replace = False,
) -> None:
    """Learn to find things, from boxes or points.

    DATA is a folder of images with labels (VOC, YOLO, COCO or a table), or a project with reviews.
    """
    if check:
        from spoorkit.cli.console import ConsoleReporter

        spoorkit.check_boxes(data, out, reporter=ConsoleReporter())
        return
    with training() as reporter:
        done = spoorkit.train_detector(
            data,
            out,
            effort=effort,
            seed=seed,
            encoder=encoder,
            one_class=one_class,
            tiles=tiles,
            object_px=object_px,
            bands=band_numbers(bands),
            gsd_cm=gsd_cm,
            subject=subject,
            epochs=epochs,
            replace=replace,
            reporter=reporter,
        )
    counts = any(getattr(stage, "counting", None) for stage in spoorkit.show_model(done.pack).stages.values())
    show_trained(done, "count IMAGES --out counts.csv" if counts else "run PHOTOS")


def evaluate(
    pack: Annotated[str, Argument(metavar="PACK", help="An installed name, or a pack's folder or file.")],
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="Gets metrics.json and report.html.")],
    boxes: Boxes = None,
    folders: Folders = None,
    individual_column: IndividualColumn = None,
    trail_column: TrailColumn = None,
    sex_column: SexColumn = None,
    foot_column: FootColumn = None,
    scores: Scores = None,
    lame_from: LameFrom = None,
    clip_column: ClipColumn = None,
    score_column: ScoreColumn = None,
    skeleton: SkeletonFile = None,
    effort: Annotated[Effort, Option(help="For lameness. quick compares only the methods with no network.")] = "full",
    seed: Annotated[int, Option(metavar="N", help="For lameness: draws the folds.")] = 0,
    device: Hardware = "auto",
) -> None:
    """Score a pack on labelled data that it has not seen. DATA is laid out as for training."""
    from spoorkit.cli.console import ConsoleReporter, exit_on_failures

    columns = ColumnNames(individual_column, trail_column, sex_column, foot_column)
    done = spoorkit.evaluate(
        pack,
        data,
        out,
        boxes=boxes,
        folders=folders,
        columns=columns,
        scores=scores,
        lame_from=lame_from,
        walk_columns=WalkColumns(clip_column, individual_column, score_column),
        skeleton=skeleton,
        effort=effort,
        seed=seed,
        device=device,
        reporter=ConsoleReporter(),
    )
    _show(done)
    exit_on_failures(done.failures)


@contextmanager
def training() -> Iterator[Reporter]:
    from spoorkit.cli.console import ConsoleReporter, console

    try:
        yield ConsoleReporter()
    except KeyboardInterrupt:
        console.print("Stopped. Run the same command to go on from here.")
        raise


def show_trained(done: spoorkit.Trained, use: str) -> None:
    """`use` is the command that takes the pack."""
    from spoorkit.cli.console import console, exit_on_failures

    _show(done)
    console.print(f'To use it: spoorkit {use} --model "{done.pack}"')
    exit_on_failures(done.failures, "Could not be read, and left out")


def _show(done: spoorkit.Trained | spoorkit.Evaluation) -> None:
    from rich.table import Column, Table

    from spoorkit.cli.console import console

    table = Table(
        "On held-out data", *(Column(name, justify="right") for name in ("Score", "95% interval", "Guessing")), box=None
    )
    for score in done.scores:
        interval = " to ".join(map(score.shown, score.interval or ()))
        table.add_row(score.title, score.shown(score.value), interval, score.shown(score.baseline))
    console.print(table, soft_wrap=False)
    console.print(f"Report: {done.report}")
