"""Make packs of other people's ONNX models, and of stages from two packs."""

from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind, kind_of
from spoorkit.core.taxon import BLANK, HUMAN, VEHICLE, Taxon
from spoorkit.formats.files import safe_name, sha256_of
from spoorkit.formats.model_labels import is_speciesnet_label
from spoorkit.formats.model_manifests import ModelDescription, file_beside, find_manifest, graph_file, read_description
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.models.labels import parse_taxon, read_taxa, write_taxa
from spoorkit.models.manifest import ClassifierStage, DetectorStage, Stage, Task, pack_name
from spoorkit.models.onnx_graph import Graph
from spoorkit.models.onnx_import import completed, import_classifier, import_detector, is_for_camera_traps
from spoorkit.models.pack import Pack, open_model_zip
from spoorkit.train.class_labels import place_labels, with_ancestors
from spoorkit.train.packing import borrow

_NOT_ANIMALS = {Kind.BLANK: BLANK, Kind.HUMAN: HUMAN, Kind.VEHICLE: VEHICLE}


def build_from_onnx(source: Path, folder: Path, **known: str) -> None:
    """From a manifest, its ONNX file, their folder, or a zip of it. `known` facts stand in for the manifest's."""
    with open_scratch_directory(folder.parent) as scratch:
        _build(find_manifest(source) or _unpacked(source, scratch), folder, known)


def _build(manifest: Path, folder: Path, known: dict[str, str]) -> None:
    described = read_description(manifest).model_copy(update=known)
    path = graph_file(manifest, described)
    sha256 = sha256_of(path)
    if described.sha256 not in ("", sha256):
        raise SpoorkitError(f"{path.name} does not have the SHA-256 that its manifest gives. Copy it again.")
    graph = Graph(path)
    described = completed(described, graph)
    stage: DetectorStage | ClassifierStage
    task: Task
    if described.layout == "classifier":
        taxa = _taxa(described, manifest)
        stage, task = import_classifier(graph, described, folder), "classification"
        write_taxa(folder / stage.labels, taxa)
        write_taxa(folder / stage.taxonomy, with_ancestors(taxa, None))
    else:
        stage = import_detector(graph, described, folder)
        task = "cameratrap" if is_for_camera_traps(stage.categories) else "detection"
    title = described.name or (path.parent.name if path.stem == "model" else path.stem)
    Pack.seal(
        folder,
        name=pack_name(title, "imported"),
        task=task,
        version=described.version or "1",
        description=described.description or f"An imported {stage.role}, {title}.",
        licence=described.licence,
        source=f"ONNX file {path.name}",
        source_digest=sha256,
        stages={stage.role: stage},
    )


def _unpacked(file: Path, scratch: Path) -> Path:
    """The manifest in a zip file."""
    folder = scratch / safe_name(file.stem)
    with open_model_zip(file) as archive:
        try:
            archive.extractall(folder)
        except (OSError, ValueError) as error:  # names that clash, or are empty or too long
            raise SpoorkitError(f"{file} cannot be unpacked ({error}). Unpack it, and add its manifest.") from error
    manifests = [found for place in (folder, *folder.glob("*/")) if (found := find_manifest(place))]
    if len(manifests) != 1:
        raise SpoorkitError(f"{file} must hold one model with its manifest. Unpack it, and add that manifest.")
    return manifests[0]


def build_joined(first: Pack, second: Pack, folder: Path, name: str, origin: str) -> None:
    """The detector of the first pack, then the classifiers of the second."""
    detector = first.stage(DetectorStage)
    second.stage(ClassifierStage)  # refuses a pack that has none
    task: Task = "cameratrap" if first.manifest.task == "cameratrap" else "detection"
    has_trap_labels = second.manifest.task == "cameratrap"
    if has_trap_labels and task != "cameratrap":
        raise SpoorkitError(
            f"The classifier of '{second.manifest.name}' needs boxes of animal, human and vehicle, and "
            f"'{first.manifest.name}' is not a camera-trap detector. A manifest's [groups] can make it one."
        )
    stages: dict[str, Stage] = {}
    for stage in second.stages(ClassifierStage):
        stages[f"refiner{len(stages)}" if stages else "classifier"] = borrow(second, stage, folder)
        if task == "cameratrap" and not has_trap_labels:  # the rules know "empty" and "person" only as these taxa
            taxa = read_taxa(folder / stage.labels)
            write_taxa(folder / stage.labels, [_NOT_ANIMALS.get(kind_of(taxon), taxon) for taxon in taxa])
    if (folder / detector.graph).exists():
        raise SpoorkitError(f"Both packs have a file called {detector.graph}, so they cannot be joined.")
    one, other = first.manifest, second.manifest
    Pack.seal(
        folder,
        name=name,
        task=task,
        version=f"{one.version}+{other.version}",
        description=f"The detector of {one.name} with the classifier of {other.name}.",
        licence=f"{one.name}: {one.licence.rstrip('.')}. {other.name}: {other.licence}",
        source=origin,
        stages={"detector": borrow(first, detector, folder)} | stages,
    )


def _taxa(described: ModelDescription, manifest: Path) -> list[Taxon]:
    labels = described.labels
    if not all(labels):
        raise SpoorkitError(f"{manifest} leaves class {labels.index('')} without a label.")
    if not any(map(is_speciesnet_label, labels)):
        return place_labels(labels, None, file_beside(manifest, described.taxa) if described.taxa else None, [])
    try:
        return [parse_taxon(label) for label in labels]
    except ValueError as error:
        raise SpoorkitError(f"{manifest} has labels in SpeciesNet's format, where {error}.") from error
