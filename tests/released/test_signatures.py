"""A report is recognised by its signature, whatever its title, and nobody else's file is."""

import pytest
from PIL import Image

import spoorkit
from spoorkit.jobs.paths import has_mark
from spoorkit.train.report import Report, ReportKind

RELEASED_REPORTS = {
    ReportKind.MODEL: "packs/footprints-report.html",
    ReportKind.INVENTORY: "results/inventory/report.html",
    ReportKind.HERD: "results/lameness/report.html",
    ReportKind.CENSUS: "results/footprints/census-dendrogram.html",
}


def list_matching_kinds(path):
    return [kind for kind in ReportKind if has_mark(path, kind.signature)]


@pytest.mark.parametrize("kind", ReportKind)
def test_a_report_matches_only_its_own_kind(root, kind, tmp_path):
    assert list_matching_kinds(root / RELEASED_REPORTS[kind]) == [kind]
    for title in ("Any title", "Cows to check", "Inventory of a farm"):
        Report(title, "", [], kind=kind).write_page(tmp_path / "report.html")
        assert list_matching_kinds(tmp_path / "report.html") == [kind]


def test_a_contact_sheet_replaces_only_a_contact_sheet(root, tmp_path):
    sheet = tmp_path / "detector-labels.pdf"
    spoorkit.check_boxes(root / "inputs/squares", tmp_path / "detector")
    sheet.write_bytes(sheet.read_bytes().replace(b"/Height 342", b"/Height 343"))  # no longer like those of 0.3.0
    spoorkit.check_boxes(root / "inputs/squares", tmp_path / "detector")
    Image.new("RGB", (1920, 1080)).save(sheet)
    with pytest.raises(spoorkit.SpoorkitError, match=r"detector-labels\.pdf exists"):
        spoorkit.check_boxes(root / "inputs/squares", tmp_path / "detector")
