"""`spoorkit count`, `cover`, `trails`, `inventory` and `train segmenter`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import spoorkit
from spoorkit.cli import train
from spoorkit.cli.learning_options import Bands, GroundResolution, Hardware, band_numbers
from spoorkit.cli.run import Cluster
from spoorkit.core.options import FINE_ENCODER, TRAIL_WIDTH_M, Shade

Images = Annotated[
    list[str],
    Argument(metavar="IMAGES_OR_RASTER", help="GeoTIFFs, drone photos, folders of them, or an s3:// address."),
]
Model = Annotated[str, Option(metavar="PACK", help="An installed name, or a pack's folder or file.")]
Fields = Annotated[Path | None, Option(metavar="FILE", help="Total by these outlines: GeoJSON, KML or a shapefile.")]
Project = Annotated[Path | None, Option(metavar="DIR", help="Also add the survey to this project's map.")]
Folder = Annotated[Path, Option(metavar="DIR", help="A new folder, or that of an earlier run.")]


def count(
    images: Images,
    model: Model,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or .geojson. Totals and a report go beside it.")],
    fields: Fields = None,
    min_score: Annotated[
        float | None, Option(metavar="SCORE", help="Count finds from this score, not the pack's own.")
    ] = None,
    bands: Bands = "",
    gsd_cm: GroundResolution = None,
    project: Project = None,
    cluster: Cluster = None,
    device: Hardware = "auto",
) -> None:
    """Count animals or assets in rasters or drone photos. If stopped, the same command goes on."""
    from spoorkit.cli.console import ConsoleReporter

    done = spoorkit.count(
        images,
        model=model,
        out=out,
        min_score=min_score,
        fields=fields,
        bands=band_numbers(bands),
        gsd_cm=gsd_cm,
        project=project,
        cluster=cluster,
        device=device,
        reporter=ConsoleReporter(),
    )
    _show(done)


def cover(
    raster: Annotated[str, Argument(metavar="RASTER", help="A GeoTIFF, or any one image.")],
    model: Model,
    out: Annotated[Path, Option(metavar="FILE.tif", help="A picture, totals and a report go beside it.")],
    fields: Fields = None,
    patch_px: Annotated[
        float | None, Option(metavar="PIXELS", help="A patch's side in the raster's pixels, if not the pack's.")
    ] = None,
    bands: Bands = "",
    gsd_cm: GroundResolution = None,
    project: Project = None,
    device: Hardware = "auto",
) -> None:
    """Map land cover, and give each class's hectares."""
    from spoorkit.cli.console import ConsoleReporter

    done = spoorkit.cover(
        raster,
        model=model,
        out=out,
        patch_px=patch_px,
        fields=fields,
        bands=band_numbers(bands),
        gsd_cm=gsd_cm,
        project=project,
        device=device,
        reporter=ConsoleReporter(),
    )
    _show(done)


def trails(
    images: Images,
    out: Folder,
    model: Annotated[
        str | None, Option(metavar="PACK", help="A segmenter. Without one, a filter proposes trails.")
    ] = None,
    width_m: Annotated[float, Option(metavar="METRES", help="With no model: a trail's width.")] = TRAIL_WIDTH_M,
    shade: Annotated[Shade | None, Option(help="With no model: trails against the ground. Usually light.")] = None,
    fields: Fields = None,
    bands: Bands = "",
    gsd_cm: GroundResolution = None,
    project: Project = None,
    device: Hardware = "auto",
) -> None:
    """Find trails and their lengths. Each image gets a mask and its centre lines."""
    from spoorkit.cli.console import ConsoleReporter

    done = spoorkit.trails(
        images,
        out=out,
        model=model,
        width_m=width_m,
        shade=shade,
        fields=fields,
        bands=band_numbers(bands),
        gsd_cm=gsd_cm,
        project=project,
        device=device,
        reporter=ConsoleReporter(),
    )
    _show(done)


def inventory(
    images: Images,
    out: Folder,
    count: Annotated[str | None, Option(metavar="PACK", help="A detector.")] = None,
    cover: Annotated[str | None, Option(metavar="PACK", help="A classifier of patches.")] = None,
    trails: Annotated[str | None, Option(metavar="PACK", help="A segmenter, or 'ridges' for the filter.")] = None,
    fields: Fields = None,
    bands: Bands = "",
    gsd_cm: GroundResolution = None,
    project: Project = None,
    device: Hardware = "auto",
) -> None:
    """Counts, land cover and trails together, in one report."""
    from spoorkit.cli.console import ConsoleReporter

    done = spoorkit.inventory(
        images,
        out=out,
        count=count,
        cover=cover,
        trails=trails,
        fields=fields,
        bands=band_numbers(bands),
        gsd_cm=gsd_cm,
        project=project,
        device=device,
        reporter=ConsoleReporter(),
    )
    _show(done)


@train.app.command()
def segmenter(
    data: train.Data,
    out: train.Out,
    effort: train.HowHard = "full",
    seed: train.Seed = 0,
    bands: Bands = "",
    gsd_cm: GroundResolution = None,
    encoder: train.Encoders = None,
    epochs: train.Epochs = None,
    replace: train.Replace = False,
) -> None:
    """Learn to mark trails or roads. DATA holds the folders images/ and masks/."""
    with train.training() as reporter:
        done = spoorkit.train_segmenter(
            data,
            out,
            effort=effort,
            seed=seed,
            encoder=encoder or FINE_ENCODER,
            bands=band_numbers(bands),
            gsd_cm=gsd_cm,
            epochs=epochs,
            replace=replace,
            reporter=reporter,
        )
    train.show_trained(done, "trails IMAGES --out trails")


def _show(done: spoorkit.Surveyed) -> None:
    from rich.table import Column, Table

    from spoorkit.cli.console import console, exit_on_failures
    from spoorkit.jobs.inventory_report import total_tables

    for title, header, rows, *_ in total_tables(done.totals):
        table = Table(title, *(Column(name, justify="right") for name in header[1:]), box=None)
        for row in rows:
            table.add_row(*map(str, row))
        if rows:
            console.print(table, soft_wrap=False)
    console.print(f"Report: {done.report}")
    exit_on_failures(done.failures, "Not surveyed")
