"""A release's packs give the same values today, and its result files are recognised as earlier results."""

import json
import shutil

import pytest

import spoorkit
from tests.released.jobs import JOBS, SAMPLE_ROOT
from tests.released.tables import assert_contains, read_values

# Times of writing, and sentences for people.
UNSTABLE_KEYS = {"detection_completion_time", "classification_completion_time", "reasons", "note"}


def test_packs_keep_their_hashes(root):
    expected = json.loads((root / "hashes.json").read_text())
    assert {name: spoorkit.show_model(root / "packs" / name).hash for name in expected} == expected


def test_galleries_keep_their_animals(root):
    assert len(spoorkit.list_animals(root / "packs/footprints")) == 12
    assert "Zuri" in str(spoorkit.list_animals(root / "packs/photo-identifier"))
    assert spoorkit.enrol(
        root / "inputs/coats/cat 30",
        model=shutil.copytree(root / "packs/photo-identifier", root / "copy"),
        name="Imara",
    ).added == {"Imara": 1}


@pytest.mark.parametrize("name", sorted(JOBS.keys() - {"exports"}))
def test_a_job_replaces_its_released_results_with_the_same_values(root, name):
    out = root / "results" / name
    paths = [path for path in out.rglob("*") if path.suffix in (".csv", ".tsv", ".json", ".geojson")]
    for path in paths:
        path.write_bytes(path.read_bytes().replace(SAMPLE_ROOT.as_posix().encode(), root.as_posix().encode()))
    expected = {path: read_values(path) for path in paths}
    written_ns = {path: path.stat().st_mtime_ns for path in paths}
    assert expected
    JOBS[name](root, out)
    for path, values in expected.items():
        assert_contains(read_values(path), values, path.name, UNSTABLE_KEYS)
        assert path.stat().st_mtime_ns > written_ns[path] or name == "speciesnet"  # which resumes from its output


def test_training_replaces_a_released_pack_and_its_report(root, tmp_path):
    for name in ("footprints.spoorpack", "footprints-report.html"):
        shutil.copy(root / "packs" / name, tmp_path)
    report = (tmp_path / "footprints-report.html").read_bytes()
    trained = spoorkit.train_identifier(root / "inputs/prints.csv", tmp_path / "footprints.spoorpack", effort="quick")
    assert trained.pack == tmp_path / "footprints.spoorpack"
    assert (tmp_path / "footprints-report.html").read_bytes() != report


def test_checking_boxes_replaces_a_released_contact_sheet(root, tmp_path):
    sheet = shutil.copyfile(root / "packs/detector-labels.pdf", tmp_path / "detector-labels.pdf")
    spoorkit.check_boxes(root / "inputs/squares", tmp_path / "detector")
    assert sheet.read_bytes() != (root / "packs/detector-labels.pdf").read_bytes()
