"""The JSON files that SpeciesNet's `run_model` reads: instances, and the predictions of earlier runs."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator, model_validator

from spoorkit.core.boxes import Box
from spoorkit.core.observations import Detection
from spoorkit.core.stored_model import StoredModel
from spoorkit.core.taxon import Taxon
from spoorkit.formats.documents import NoneIfInvalid
from spoorkit.formats.files import read_json
from spoorkit.formats.megadetector import CATEGORY_IDS, BoxCoordinate

FORMAT_VERSION = "20261015"
WHOLE_IMAGE_ID = "0"
_CATEGORIES = {number: name for name, number in CATEGORY_IDS.items()}


class _Record(StoredModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class Instance(_Record):
    filepath: str = Field(alias="filepath")
    country: str | None = Field(None, alias="country")
    admin1_region: str | None = Field(None, alias="admin1_region")
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = Field(None, alias="latitude")
    longitude: Annotated[float, Field(ge=-180, le=180)] | None = Field(None, alias="longitude")


class Classifications(_Record):
    classes: list[str] = Field(min_length=1, alias="classes")
    scores: list[float] = Field(alias="scores")
    target_classes: list[str] = Field([], alias="target_classes")
    target_logits: list[float] = Field([], alias="target_logits")

    @field_validator("classes")
    @classmethod
    def _are_labels(cls, classes: list[str]) -> list[str]:
        return [str(Taxon.parse(label)) for label in classes]

    @model_validator(mode="after")
    def _one_score_each(self) -> Classifications:
        if len(self.classes) != len(self.scores):
            raise ValueError("each class needs one score")
        return self


class DetectionRecord(_Record):
    category: Literal["0", "1", "2", "3"] = Field(alias="category")
    conf: Annotated[float, Field(ge=0, le=1)] = Field(alias="conf")
    bbox: tuple[BoxCoordinate, BoxCoordinate, BoxCoordinate, BoxCoordinate] = Field(alias="bbox")
    raw_classifications: Classifications | None = Field(None, alias="raw_classifications")
    processed_classification: dict[str, Any] | None = Field(None, alias="processed_classification")

    def as_detection(self) -> Detection:
        return Detection(_CATEGORIES[self.category], self.conf, Box(*self.bbox))


class Prediction(Instance):
    failures: list[str] = Field([], alias="failures")
    detections: list[DetectionRecord] | None = Field(None, alias="detections")
    classifications: Classifications | None = Field(None, alias="classifications")
    """Only in the format of 5.0.5 and before."""
    model_version: str | None = Field(None, alias="model_version")

    def boxes(self) -> tuple[Detection, ...]:
        return tuple(record.as_detection() for record in self.detections or () if record.category != WHOLE_IMAGE_ID)


class _Instances(StoredModel):
    instances: list[Instance] = Field(alias="instances")


class _Predictions(StoredModel):
    predictions: list[Prediction] = Field(alias="predictions")


class FileReference(StoredModel):
    """All that is kept of a prediction that is invalid."""

    filepath: str = Field(alias="filepath")


class _LenientPredictions(StoredModel):
    predictions: list[NoneIfInvalid[Annotated[Prediction | FileReference, Field(union_mode="left_to_right")]]] = Field(
        alias="predictions"
    )


def read_predictions_leniently(path: Path) -> list[Prediction | FileReference | None]:
    """Return an item for each record: None if it does not even name its file."""
    return read_json(path, _LenientPredictions, "a SpeciesNet predictions file").predictions


def read_instances(path: Path) -> list[Instance]:
    return read_json(path, _Instances, "a SpeciesNet instances file").instances


def read_predictions(path: Path) -> dict[str, Prediction]:
    """By file path."""
    found = read_json(path, _Predictions, "a SpeciesNet predictions file").predictions
    return {prediction.filepath: prediction for prediction in found}
