"""The jobs whose results a release's sample holds. The release runs them first, and the tests run them again.

They use only documented names, so every later release must run them unchanged. `root` is the sample's directory.
"""

from pathlib import Path

import spoorkit

SAMPLE_ROOT = Path("/tmp/spoorkit-sample")
"""The directory in which samples are generated, and so the prefix of the absolute paths in them."""
LAMENESS_METHODS = ("default", "traits", "hbrnn", "hurnn", "dbrnn", "forest", "forest-network", "k-means")
EXPORT_FILES = {
    "csv": "observations.csv",
    "geojson": "sites.geojson",
    "camtrap-dp": "package.zip",
    "megadetector": "megadetector.json",
    "occupancy": "occupancy.csv",
    "capture-history": "capture-history.csv",
    "captures": "captures.csv",
    "measurements": "measurements.csv",
    "surveys": "surveys.csv",
}


def run_pack(root, out, pack, inputs="squares", name="results.csv", **options):
    return spoorkit.run(
        root / "inputs" / inputs, model=root / "packs" / pack, out=out / name, precision="fp32", **options
    )


def identify_and_count(root, out, pack, inputs):
    spoorkit.identify(root / "inputs" / inputs, model=root / "packs" / pack, out=out / "matches.csv")
    spoorkit.census(root / "inputs" / inputs, model=root / "packs" / pack, out=out / "census.csv")


def score_walks(root, out, method, **options):
    pack = root / f"packs/lameness-{method}"
    return spoorkit.lameness(root / "inputs/walks", model=pack, out=out / f"{method}.csv", **options)


def score_with_every_method(root, out):
    for method in LAMENESS_METHODS:
        score_walks(root, out, method, report=out / "report.html" if method == "default" else None)


def make_inventory(root, out, **options):
    packs = {"count": root / "packs/counter", "cover": root / "packs/cover", "trails": root / "packs/segmenter"}
    return spoorkit.inventory(
        root / "inputs/farm.tif", out=out, fields=root / "inputs/fields.geojson", **packs, **options
    )


def count_sheep(root, out, **options):
    return spoorkit.count(root / "inputs/farm.tif", model=root / "packs/counter", out=out / "sheep.geojson", **options)


def export_every_format(root, out):
    for export_format, name in EXPORT_FILES.items():
        spoorkit.export_project(root / "project", export_format, out / name, exact_locations=True, include_people=True)


# Each takes `root` and its own output directory, which exists.
JOBS = {
    "cameratrap": lambda root, out: run_pack(
        root, out, "cameratrap", "card", annotate=out / "annotated", crops=out / "crops"
    ),
    "megadetector": lambda root, out: run_pack(root, out, "cameratrap", "card", "results.json"),
    "tracking": lambda root, out: run_pack(root, out, "cameratrap", "card/south/IMG_99.mp4", track=True),
    "speciesnet": lambda root, out: spoorkit.speciesnet(
        folders=[str(root / "inputs/card/north")],
        predictions_json=out / "predictions.json",
        model=str(root / "packs/cameratrap"),
        precision="fp32",
    ),
    "classifier": lambda root, out: run_pack(root, out, "classifier", "colours"),
    "detector": lambda root, out: run_pack(root, out, "detector"),
    "imported-detector": lambda root, out: run_pack(root, out, "imported-detector.spoorpack", "card/north"),
    "imported-classifier": lambda root, out: run_pack(root, out, "imported-classifier", "colours"),
    "evaluation": lambda root, out: spoorkit.evaluate(root / "packs/classifier", root / "inputs/colours", out),
    "photo-identifier": lambda root, out: identify_and_count(root, out, "photo-identifier", "coats"),
    "footprints": lambda root, out: identify_and_count(root, out, "footprints", "prints.csv"),
    "pose": lambda root, out: spoorkit.pose(root / "inputs/beads", model=root / "packs/pose", out=out),
    "pose-photos": lambda root, out: spoorkit.pose(root / "inputs/beads/img0.png", model=root / "packs/pose", out=out),
    "lameness": score_with_every_method,
    "count": count_sheep,
    "cover": lambda root, out: spoorkit.cover(
        root / "inputs/farm.tif", model=root / "packs/cover", out=out / "cover.tif"
    ),
    "inventory": make_inventory,
    "exports": export_every_format,
}

# Each adds one input to the project. They take `root` and a new output directory.
PROJECT_JOBS = {
    "card": lambda root, out: run_pack(root, out, "cameratrap", "card", project=root / "project"),
    "field-sheet": lambda root, _: spoorkit.import_into(root / "project", root / "inputs/sheet.csv"),
    "megadetector": lambda root, _: spoorkit.import_into(root / "project", root / "inputs/ridge/results.json"),
    "camtrap-dp": lambda root, _: spoorkit.import_into(root / "project", root / "inputs/package.zip"),
    "count": lambda root, out: count_sheep(root, out, project=root / "project", bands=(1, 2, 3)),
    "inventory": lambda root, out: make_inventory(root, out, project=root / "project"),
    "walks": lambda root, out: score_walks(root, out, "default", project=root / "project"),
}
