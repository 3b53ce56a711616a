"""`spoorkit identify`, `enrol`, `census` and `gallery`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import spoorkit
from spoorkit.cli.learning_options import (
    Folders,
    FootColumn,
    Hardware,
    IndividualColumn,
    TrailColumn,
)
from spoorkit.core.options import EXPECTED_NEW, ColumnNames, Pooling

Inputs = Annotated[
    list[Path],
    Argument(metavar="PHOTOS_OR_TABLE", help="Photos, folders of them, or one table of footprint measurements."),
]
Model = Annotated[str, Option(metavar="PACK", help="From `spoorkit train identifier`.")]
Out = Annotated[Path, Option(metavar="FILE.csv", help="The results.")]
Pool = Annotated[
    Pooling,
    Option(help="What shows one animal, and gets one answer: a photo, a folder, or an event."),
]
_LISTED = 20


def identify(
    inputs: Inputs,
    model: Model,
    out: Out,
    pool: Pool = "photo",
    expected_new: Annotated[
        float, Option(metavar="SHARE", help="The share of the photos or trails that you expect to be of new animals.")
    ] = EXPECTED_NEW,
    individual_column: IndividualColumn = None,
    trail_column: TrailColumn = None,
    foot_column: FootColumn = None,
    device: Hardware = "auto",
) -> None:
    """Rank the known animals for each photo or trail. Each also gets the chance that it is of a new animal."""
    from spoorkit.cli.console import ConsoleReporter, console, exit_on_failures

    columns = ColumnNames(individual_column, trail_column, None, foot_column)
    done = spoorkit.identify(
        inputs,
        model=model,
        out=out,
        pool=pool,
        expected_new=expected_new,
        columns=columns,
        device=device,
        reporter=ConsoleReporter(),
    )
    for match in done.matches if len(done.matches) <= _LISTED else ():
        best = f"{match.candidates[0].individual} {match.candidates[0].score:.0%}, " if match.candidates else ""
        console.print(f"{match.query}: {best}new {match.new_probability:.0%}")
    new = sum(match.new_probability > 0.5 for match in done.matches)
    console.print(f"Answered: {len(done.matches):,}. Likely of new animals: {new:,}.\nResults: {out}")
    exit_on_failures(done.failures, "Could not be used")


def enrol(
    inputs: Inputs,
    model: Model,
    name: Annotated[
        str | None, Option(metavar="ANIMAL", help="The animal's name. Without it, each folder or row gives its own.")
    ] = None,
    species: Annotated[
        str | None, Option(metavar="NAME", help="Its species, if not the one that the pack takes it for.")
    ] = None,
    folders: Folders = None,
    individual_column: IndividualColumn = None,
    trail_column: TrailColumn = None,
    foot_column: FootColumn = None,
    device: Hardware = "auto",
) -> None:
    """Add an animal to those that a pack knows. It takes more sightings of a known one too, and needs no retraining."""
    from spoorkit.cli.console import ConsoleReporter, console, exit_on_failures

    columns = ColumnNames(individual_column, trail_column, None, foot_column)
    done = spoorkit.enrol(
        inputs,
        model=model,
        name=name,
        species=species,
        folders=folders,
        columns=columns,
        device=device,
        reporter=ConsoleReporter(),
    )
    added = ", ".join(f"{animal} {count:,}" for animal, count in done.added.items())
    console.print(f"Sightings added: {added or 'none'}.")
    if done.added:
        console.print(f'To undo: spoorkit gallery "{model}" --undo')
    exit_on_failures(done.failures, "Not enrolled")


def census(
    inputs: Inputs,
    model: Model,
    out: Out,
    pool: Pool = "photo",
    individual_column: IndividualColumn = None,
    trail_column: TrailColumn = None,
    foot_column: FootColumn = None,
    device: Hardware = "auto",
) -> None:
    """Estimate how many animals made these trails or photos."""
    from spoorkit.cli.console import ConsoleReporter, console, exit_on_failures
    from spoorkit.jobs.census import census_page

    columns = ColumnNames(individual_column, trail_column, None, foot_column)
    done = spoorkit.census(
        inputs, model=model, out=out, pool=pool, columns=columns, device=device, reporter=ConsoleReporter()
    )
    console.print(
        f"About {done.count:,} animals, likely {done.low:,} to {done.high:,}, in {len(done.animals):,} queries."
    )
    console.print(f"Results: {out}\nDendrogram: {census_page(out)}")
    exit_on_failures(done.failures, "Could not be used")


def gallery(
    pack: Annotated[str, Argument(metavar="PACK", help="From `spoorkit train identifier`.")],
    remove: Annotated[str | None, Option(metavar="ANIMAL", help="Take this animal out.")] = None,
    species: Annotated[str | None, Option(metavar="NAME", help="Its species, where two share the name.")] = None,
    undo: Annotated[bool, Option("--undo", help="Undo the latest enrolment or removal. Repeat for more.")] = False,
    change: Annotated[int | None, Option(metavar="ID", help="Undo this one, from `history list`, instead.")] = None,
) -> None:
    """List a pack's animals, remove one, or undo a change."""
    if undo or change is not None:
        if remove is not None:
            raise spoorkit.SpoorkitError("Give either --remove or --undo.")
        undone = spoorkit.undo_gallery_change(pack, change)
        echo(f"Undid the {undone.kind} of {undone.note}.", err=True)
        return
    if remove is not None:
        echo(f"Removed {remove}, with {spoorkit.remove_animal(pack, remove, species):,} sightings.", err=True)
        echo(f'To undo: spoorkit gallery "{pack}" --undo', err=True)
        return
    for (name, species), count in sorted(spoorkit.list_animals(pack).items()):
        echo("\t".join(filter(None, (name, species, str(count)))))
