"""Make a pack from a model folder in SpeciesNet's own format."""

import shutil
from pathlib import Path
from typing import Literal

from pydantic import Field

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_SETTINGS_BYTES
from spoorkit.core.reporter import Reporter
from spoorkit.core.stored_keys import make_stored_key
from spoorkit.core.stored_model import StoredModel
from spoorkit.formats.files import file_stamp, read_json
from spoorkit.models.converter import convert
from spoorkit.models.home import digest
from spoorkit.models.labels import read_ranges, read_taxa
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from spoorkit.models.pack import Pack

INFO = "info.json"
PACK_NAMES = {"always_crop": "speciesnet", "full_image": "speciesnet-full-image"}
LIBRARIES = {"speciesnet": "speciesnet==5.0.6", "onnx2torch": "onnx2torch==1.5.15", "cv2": "opencv-python-headless"}


class ModelInfo(StoredModel):
    version: str = Field(alias="version")
    type: Literal["always_crop", "full_image"] = Field(alias="type")
    classifier: str = Field(alias="classifier")
    classifier_labels: str = Field(alias="classifier_labels")
    taxonomy: str = Field(alias="taxonomy")
    geofence: str = Field(alias="geofence")
    detector: str = Field(alias="detector")
    """A file, or a URL."""

    @property
    def detector_url(self) -> str | None:
        return self.detector if self.detector.startswith(("http://", "https://")) else None

    @property
    def detector_file(self) -> str:
        """For a URL, the name under which SpeciesNet keeps its copy."""
        return self.detector.split("?")[0].replace(":", "_").replace("/", "_") if self.detector_url else self.detector

    @property
    def files(self) -> list[str]:
        """Those that come with the folder."""
        named = [self.classifier, self.classifier_labels, self.taxonomy, self.geofence]
        return named if self.detector_url else [*named, self.detector]


def is_speciesnet_folder(path: Path) -> bool:
    return (path / INFO).is_file()


def read_info(folder: Path) -> ModelInfo:
    return read_json(folder / INFO, ModelInfo, "a SpeciesNet model's description", MAX_SETTINGS_BYTES)


def source_digest(folder: Path) -> str:
    """Changes when any of the folder's model files does."""
    files = read_info(folder).files
    if missing := [name for name in files if not (file_stamp(str(folder / name)) and (folder / name).is_file())]:
        raise SpoorkitError(f"{folder} lacks {missing[0]}, which its {INFO} names. Copy or unpack the model again.")
    return make_stored_key(*(digest(folder / name) for name in (INFO, *files)))


def build_speciesnet(source: Path, detector: Path, origin: str, folder: Path, reporter: Reporter) -> None:
    """Convert the model in `source` into `folder`. This runs the code in its pickles."""
    info, made_from = read_info(source), source_digest(source)
    copies = {"labels.txt": info.classifier_labels, "taxonomy.txt": info.taxonomy, "geofence.json": info.geofence}
    for name, original in copies.items():
        (read_ranges if name.endswith(".json") else read_taxa)(source / original)  # fail before the long step
        shutil.copyfile(source / original, folder / name)
    convert("spoorkit.models.convert.speciesnet", LIBRARIES, [detector, source / info.classifier, folder], reporter)
    stages = {
        "detector": DetectorStage(
            graph="detector.onnx", categories=("animal", "human", "vehicle"), long_side=1280, stride=64
        ),
        "classifier": ClassifierStage(
            graph="classifier.onnx",
            size=480,
            view="box" if info.type == "always_crop" else "centre_band",
            labels="labels.txt",
            taxonomy="taxonomy.txt",
            geofence="geofence.json",
        ),
    }
    Pack.seal(
        folder,
        name=PACK_NAMES[info.type],
        task="cameratrap",
        version=info.version,
        description=f"SpeciesNet ({info.type.replace('_', ' ')}) with MegaDetector.",
        licence="Classifier: Apache-2.0. Detector: its makers' terms; Microsoft lists MegaDetector v5 as AGPL-3.0.",
        source=origin,
        source_digest=made_from,
        stages=stages,
    )
