"""Add animals to an identifier's gallery, list them, and take them out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import USUAL_COLUMNS, ColumnNames, Device, Nesting
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.formats.cells import is_unnamed, tidy
from spoorkit.individuals.gallery import Sighting
from spoorkit.individuals.photos import Described, plausible_species
from spoorkit.jobs.gallery_changes import record_gallery_change
from spoorkit.jobs.identifier import Identifier, open_identifier
from spoorkit.jobs.paths import Inputs, StrPath, as_paths
from spoorkit.media.discover import PHOTO_SUFFIXES, find_media


@dataclass(frozen=True)
class Enrolled:
    added: Counter[str]
    """How many photos or prints of each animal are new to the gallery."""
    failures: dict[str, str]


def enrol(
    inputs: Inputs,
    *,
    model: StrPath,
    name: str | None = None,
    species: str | None = None,
    folders: Nesting | None = None,
    columns: ColumnNames = USUAL_COLUMNS,
    device: Device = "auto",
    reporter: Reporter = SILENT,
) -> Enrolled:
    """Add animals, or more sightings of known ones, to a pack's gallery. With no `name`, folders or rows give it."""
    paths = as_paths(inputs)
    if name is not None and is_unnamed(tidy(name)):
        raise SpoorkitError(f"'{name}' is no name, and would make one animal of many. Give this one its own.")
    with open_identifier(model, device, reporter, changing=True) as identifier:
        identifier.check_input(paths)
        animals: dict[tuple[str, str], list[tuple[str, Described]]] = {}
        for source, individual, kind, one in _named(identifier, paths, name, folders, columns):
            animals.setdefault((tidy(individual), tidy(species or kind)), []).append((source, one))
        known = {(one.individual.casefold(), one.species.casefold()): one for one in identifier.gallery.sightings()}
        owners, added, new = identifier.gallery.names(), Counter[str](), list[Sighting]()
        for (individual, kind), own in animals.items():
            namesakes = [
                one for key, one in known.items() if key[0] == individual.casefold() and kind.casefold() in ("", key[1])
            ]
            if len(namesakes) > 1:
                raise _namesakes(individual)
            if namesakes:
                individual, kind = namesakes[0].individual, namesakes[0].species
            kind = kind or next(iter(plausible_species([one for _, one in own])), "")
            for source, (sighting, _) in own:
                if sighting.key not in owners:
                    owners[sighting.key] = individual
                    new.append(replace(sighting, individual=individual, species=kind))
                    added[individual] += 1
                elif owners[sighting.key] != individual:
                    identifier.failures[source] = f"it is enrolled already, as {owners[sighting.key]}"
        identifier.gallery.add(new)
        try:
            record_gallery_change(model, identifier, "enrolment", [sighting.key for sighting in new])
        except (OSError, SpoorkitError) as error:
            reporter.say(f"This enrolment cannot be undone with --undo, because the history cannot be written: {error}")
    return Enrolled(added, identifier.failures)


def list_animals(model: StrPath) -> Counter[tuple[str, str]]:
    """How many photos or prints the gallery has of each (individual, species)."""
    with open_identifier(model, "cpu", SILENT) as identifier:
        return Counter((one.individual, one.species) for one in identifier.gallery.sightings())


def remove_animal(model: StrPath, name: str, species: str | None = None) -> int:
    """Take an animal out of a pack's gallery. Return its sighting count. `undo_gallery_change` reverses it."""
    with open_identifier(model, "cpu", SILENT, changing=True) as identifier:
        own = [
            one
            for one in identifier.gallery.sightings()
            if _same(one.individual, name) and (species is None or _same(one.species, species))
        ]
        if not own:
            raise SpoorkitError(f"The gallery has no animal called '{name}'.")
        if len({one.species for one in own}) > 1:
            raise _namesakes(name)
        keys = [sighting.key for sighting in own]
        record_gallery_change(model, identifier, "removal", keys)
        identifier.gallery.remove(keys)
    return len(own)


def _same(name: str, other: str) -> bool:
    return tidy(name).casefold() == tidy(other).casefold()


def _namesakes(name: str) -> SpoorkitError:
    return SpoorkitError(f"Animals of several species are called '{name}'. Say which with --species.")


def _named(
    identifier: Identifier, paths: Sequence[Path], name: str | None, folders: Nesting | None, columns: ColumnNames
) -> Iterator[tuple[str, str, str, Described]]:
    """Each sighting's source, individual and species, and the sighting."""
    if not identifier.takes_photos:
        for query in identifier.trails(paths[0], columns, ("trail",) if name else ("individual",)):
            yield from (
                (query.name or one.sighting.individual, name or one.sighting.individual, "", one)
                for one in query.described
            )
        return
    from spoorkit.train.examples import Example, individual_examples

    notes: list[str] = []
    try:
        if name:
            examples = [Example(media, name) for media in find_media(paths, PHOTO_SUFFIXES, identifier.reporter)]
        else:
            examples = [one for path in paths for one in individual_examples(path, folders, columns, notes)]
    except SpoorkitError as error:
        raise SpoorkitError(f"{error}{'' if name else ' Or name the animal with --name.'}") from error
    for note in notes:
        identifier.reporter.say(note)
    for example, one in zip(
        examples, identifier.describe([one.media for one in examples], with_pictures=True), strict=True
    ):
        if one:
            yield example.media.name, example.label, example.species, one
