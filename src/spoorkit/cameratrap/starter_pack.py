"""The `starter` pack: two general-purpose networks, with their classes summed into camera-trap ones."""

import csv
import json
import shutil
from importlib import resources
from pathlib import Path

from spoorkit.core.reporter import Reporter
from spoorkit.core.taxon import BLANK, Taxon
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.models.converter import convert
from spoorkit.models.download import download, download_path, hub_url
from spoorkit.models.labels import write_taxa
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from spoorkit.models.pack import Pack

# Repository, then file and SHA-256.
SOURCES = {
    "facebook/detr-resnet-50": {
        "config.json": "e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6",
        "model.safetensors": "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    },
    "timm/tf_efficientnetv2_m.in21k_ft_in1k": {
        "config.json": "9f648526bdc9f3da7529bc5e2d19351315731d7d04c784f4b36d3c127c0dcc74",
        "model.safetensors": "89f0067e609fbbc103098d5b033fdd093a59076fb5ecb06bcbab63d1e9ccb64b",
    },
}
_COCO_CLASSES = {"animal": list(range(16, 26)), "human": [1], "vehicle": list(range(2, 10))}
_IMAGENET_CLASSES = 1000


def build_starter(folder: Path, reporter: Reporter) -> None:
    groups = imagenet_groups()
    labels = [taxon for taxon, classes in groups.items() if classes]
    reporter.say("Fetching the starter pack's two networks (385 MB), once.")
    with open_scratch_directory(folder.parent) as scratch:
        sources = [scratch / repository for repository in SOURCES]
        for source, (repository, files) in zip(sources, SOURCES.items(), strict=True):
            source.mkdir(parents=True)
            for name, sha256 in files.items():
                shutil.copyfile(download(hub_url(repository, name), reporter, f"sha256:{sha256}"), source / name)
        summed = scratch / "groups.json"
        classes = {"detector": list(_COCO_CLASSES.values()), "classifier": [groups[taxon] for taxon in labels]}
        summed.write_text(json.dumps(classes), "ascii")
        libraries = {"timm": "timm==1.1.0", "transformers": "transformers==5.27.1"}
        convert("spoorkit.models.convert.starter", libraries, [*sources, summed, folder], reporter)
    write_taxa(folder / "labels.txt", labels)
    write_taxa(folder / "taxonomy.txt", groups)
    # COCO is full of people and cars, so DETR sees faint ones in most empty frames.
    trusted_from = {"human": 0.5, "vehicle": 0.7}
    detector = DetectorStage(
        graph="detector.onnx",
        categories=tuple(_COCO_CLASSES),
        long_side=800,
        trusted_from=trusted_from,
        rounding_margin=0.6,
    )
    # Wide, because bf16 moves a box by a pixel now and then, and this classifier is touchy about its crop.
    classifier = ClassifierStage(
        graph="classifier.onnx", size=384, labels="labels.txt", taxonomy="taxonomy.txt", rounding_margin=1.0
    )
    Pack.seal(
        folder,
        name="starter",
        task="cameratrap",
        version="1",
        description="General-purpose networks: animal, human or vehicle, and the animal's family at best.",
        licence="Apache-2.0",
        source=" and ".join(SOURCES),
        stages={"detector": detector, "classifier": classifier},
    )
    for repository, files in SOURCES.items():
        for name in files:
            download_path(hub_url(repository, name)).unlink(missing_ok=True)


def imagenet_groups() -> dict[Taxon, list[int]]:
    """The ImageNet classes under each taxon; those that are not animals count as `blank`.

    No taxon is finer than a family, and groups that ImageNet covers badly are coarser still: it has no deer,
    so its antelopes stand for all even-toed ungulates.
    """
    groups: dict[Taxon, list[int]] = {}
    table = resources.files(__package__).joinpath("imagenet_taxa.csv").read_text("utf-8")
    for row in csv.DictReader(table.splitlines()):
        spans = [list(map(int, span.split("-"))) for span in row["classes"].split()]
        taxon = Taxon.named((row["class"], row["order"], row["family"]), row["common_name"])
        groups[taxon] = [number for span in spans for number in range(span[0], span[-1] + 1)]
    animals = {number for classes in groups.values() for number in classes}
    return groups | {BLANK: sorted(set(range(_IMAGENET_CLASSES)) - animals)}
