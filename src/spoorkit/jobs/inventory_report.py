"""A survey's totals as a table, and as one web page that needs nothing else."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from spoorkit.aerial.image import Reading
from spoorkit.aerial.inventory import EVERYWHERE, Inventory, ModelRole, Total
from spoorkit.aerial.picture import draw_inventory
from spoorkit.formats.files import writing_text
from spoorkit.formats.table import write_table
from spoorkit.jobs.counting import crops_of
from spoorkit.jobs.paths import table_mark
from spoorkit.train.report import Exhibit, Figure, Report, ReportKind, Table

_CROPS, _MOST_IMAGES = 30, 300
_TOTAL_COLUMNS: dict[str, Callable[[Total], object]] = {
    "field": lambda total: total.field,
    "surveyed_hectares": lambda total: total.surveyed_hectares,
    "label": lambda total: total.label,
    "counted": lambda total: total.counted,
    "true_low": lambda total: total.true_low,
    "true_high": lambda total: total.true_high,
    "per_hectare": lambda total: total.per_hectare,
    "hectares": lambda total: total.hectares,
    "share": lambda total: total.share,
    "length_m": lambda total: total.length_m,
}
TOTALS_SIGNATURE = table_mark(list(_TOTAL_COLUMNS))
_ROLE_HEADINGS = {ModelRole.COUNTS: "Counts", ModelRole.LAND_COVER: "Land cover", ModelRole.TRAILS: "Trails"}


def write_totals(path: Path, inventory: Inventory) -> None:
    values = ([get_cell(total) for get_cell in _TOTAL_COLUMNS.values()] for total in inventory.totals)
    rows = ([float(f"{cell:.6g}") if isinstance(cell, float) else cell for cell in row] for row in values)
    with writing_text(path) as stream:
        write_table(stream, list(_TOTAL_COLUMNS), rows)


def total_tables(totals: list[Total]) -> list[Table]:
    def where(row: Total) -> str:
        return "Whole survey" if row.field == EVERYWHERE else row.field

    counts = [
        (
            *(where(row), row.label, f"{row.counted:,}"),
            "not known" if row.true_low is None else f"{row.true_low:,} to {row.true_high:,}",
            *map(_amount, (row.surveyed_hectares, row.per_hectare)),
        )
        for row in totals
        if row.counted is not None
    ]
    cover = [(where(row), row.label, _amount(row.hectares), f"{row.share:.1%}") for row in totals if row.share]
    trails = [
        (where(row), _amount(row.length_m), _amount(row.surveyed_hectares))
        for row in totals
        if row.length_m is not None
    ]
    return [
        Table("Counts", ("", "Class", "Counted", "Likely true count", "Hectares surveyed", "Per hectare"), counts),
        Table("Land cover", ("", "Class", "Hectares", "Share"), cover),
        Table("Trails", ("", "Metres", "Hectares surveyed"), trails),
        Table("Fields that no image covers", ("",), [(row.field,) for row in totals if not row.label]),
    ]


def write_report(path: Path, name: str, inventory: Inventory, reading: Reading) -> None:
    sheets, finds = inventory.sheets, inventory.finds
    times = sorted({f"{sheet.capture.captured_at:%Y-%m-%d}" for sheet in sheets if sheet.capture.captured_at})
    summary = f"{len(sheets):,} image(s)" + f", taken {' to '.join(dict.fromkeys(times[:1] + times[-1:]))}" * bool(
        times
    )
    report = Report(
        f"Inventory of {name}",
        summary,
        [],
        tables=total_tables(inventory.totals),
        facts={_ROLE_HEADINGS[role]: model_id for role, model_id in inventory.models.items()},
        kind=ReportKind.INVENTORY,
    )
    report.notes = [*inventory.notes, *(f"Not surveyed: {name}: {cause}" for name, cause in inventory.failures.items())]
    report.overviews = [Figure(title, picture, "jpeg") for title, picture in draw_inventory(inventory, "jpeg")]
    if finds:
        if (repeats := len(finds.objects) - len(finds.best)) > 0:
            report.facts["Repeats"] = (
                f"{repeats:,} of {len(finds.objects):,} finds were seen in an overlapping image too"
            )
        if finds.counting and finds.counting.errors:
            report.facts["Likely true count"] = (
                "A 95% range, from the pack's misses and false finds on held-out images. It holds for ground like "
                "theirs, and leaves out what is hidden from above, and animals that moved between photos."
            )
        ranked = finds.best[np.argsort(finds.objects.scores[finds.best], kind="stable")]
        shown = {
            "The least sure finds: check them": ranked[:_CROPS].tolist(),
            "A spread of the rest": ranked[_CROPS :: 1 + len(ranked) // _CROPS].tolist(),
        }
        crops = crops_of(inventory, [row for rows in shown.values() for row in rows], reading)
        classes = finds.objects.classes
        for heading, rows in shown.items():
            report.exhibits[heading] = [
                Exhibit(
                    f"{finds.animals[row] + 1}: {finds.labels[classes[row]]} ({finds.objects.scores[row]:.2f})",
                    sheets[finds.sheets[row]].media.name * (len(sheets) > 1),
                    [crops[row]],
                )
                for row in rows
                if row in crops
            ]
        report.small_exhibits = True
        if 1 < len(sheets) <= _MOST_IMAGES:
            each = zip(sheets, np.bincount(finds.sheets, minlength=len(sheets)).tolist(), strict=True)
            report.appendix = [Table("Finds in each image", ("", "Finds"), [(one.media.name, n) for one, n in each])]
    report.write_page(path)


def _amount(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
