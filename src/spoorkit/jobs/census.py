"""How many animals made these trails or photos."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_CENSUS_QUERIES
from spoorkit.core.options import USUAL_COLUMNS, ColumnNames, Device, Pooling
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.individuals.census import Census, take_census
from spoorkit.jobs.identifier import Identifier, open_identifier
from spoorkit.jobs.individuals import sex_cells, write_results
from spoorkit.jobs.paths import Inputs, StrPath, as_paths, check_output, check_suffix, table_mark
from spoorkit.train.report import ReportKind

_COLUMNS = ("query", "animal", "sex", "sex_probability", "sightings", "error")


@dataclass(frozen=True)
class HeadCount:
    count: int
    low: int
    high: int
    animals: dict[str, int]
    """For each query, its animal's number."""
    failures: dict[str, str] = field(default_factory=dict)


def census(
    inputs: Inputs,
    *,
    model: StrPath,
    out: StrPath | None = None,
    pool: Pooling = "photo",
    columns: ColumnNames = USUAL_COLUMNS,
    device: Device = "auto",
    reporter: Reporter = SILENT,
) -> HeadCount:
    """Estimate how many animals made these trails or photos. Beside `out` goes a page with the dendrogram."""
    paths, queries = as_paths(inputs), []
    if out:
        check_suffix(out := Path(out), ".csv")
        check_output(out, table_mark(_COLUMNS), paths)
        check_output(census_page(out), ReportKind.CENSUS.signature)
    with open_identifier(model, device, reporter) as identifier:
        for query in identifier.queries(paths, pool, columns):
            queries.append(query)
            if len(queries) > MAX_CENSUS_QUERIES:
                raise SpoorkitError(
                    f"A census takes up to {MAX_CENSUS_QUERIES:,} trails or photos. Pool or split them."
                )
        if not queries:
            raise SpoorkitError(
                "None of the photos can be read. {}: {}.".format(*next(iter(identifier.failures.items())))
            )
        found = take_census([query.sightings for query in queries], identifier.stage.matching, identifier.takes_photos)
    names = [query.name for query in queries]
    if out:
        rows = (
            {"query": query.name, "animal": animal, "sightings": len(query.described)}
            | sex_cells(identifier.female_probability(query))
            for query, animal in zip(queries, found.animals, strict=True)
        )
        write_results(Path(out), _COLUMNS, rows, identifier)
        _write_dendrogram(census_page(Path(out)), found, names, identifier)
    return HeadCount(
        found.size, found.low, found.high, dict(zip(names, found.animals, strict=True)), identifier.failures
    )


def _write_dendrogram(page: Path, found: Census, names: Sequence[str], identifier: Identifier) -> None:
    from spoorkit.train.plots import census_tree  # slow to load, and the table need not wait for it
    from spoorkit.train.report import Report

    summary = f"Likely from {found.low:,} to {found.high:,}, among {len(names):,} queries. Pack: {identifier.pack.id}."
    figures = census_tree(found.tree, names, identifier.stage.matching.census_cut)
    Report(f"About {found.size:,} animals", summary, [], figures=figures, kind=ReportKind.CENSUS).write_page(page)


def census_page(out: Path) -> Path:
    return out.with_name(f"{out.stem}-dendrogram.html")
