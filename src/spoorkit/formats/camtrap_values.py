"""Cell values that Camtrap DP 1.0.2 accepts. Imported cells are normalised before they are written again."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import partial

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[+-]\d\d:?\d\d)")
_TIMESTAMP_COLUMNS = {"deploymentStart", "deploymentEnd", "eventStart", "eventEnd", "classificationTimestamp"}
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "1"), "true") | dict.fromkeys(("false", "f", "no", "0"), "false")
_FEATURE_TYPES = """roadPaved roadDirt trailHiking trailGame roadUnderpass roadOverpass roadBridge culvert burrow
    nestSite carcass waterSource fruitingTree"""


def normalize_cell(column: str, text: str, utc_offset_s: int) -> str | None:
    """Return `text` as the standard spells it in `column`, or None if it has no valid equivalent.

    A valid value is returned unchanged. A time without an offset gets `utc_offset_s`.
    """
    if text and column in _TIMESTAMP_COLUMNS:
        return _normalize_timestamp(text, utc_offset_s)
    return _NORMALIZERS[column](text) if text and column in _NORMALIZERS else text


def _normalize_timestamp(text: str, utc_offset_s: int) -> str | None:
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        if _TIMESTAMP.fullmatch(text):
            return text
        return time.replace(tzinfo=time.tzinfo or timezone(timedelta(seconds=utc_offset_s)), microsecond=0).isoformat()
    return None


def _normalize_number(minimum: float, maximum: float, is_integer: bool, text: str) -> str | None:
    with suppress(ValueError):
        value = float(text := text.replace(",", "."))
        if math.isfinite(value) and minimum <= value <= maximum:
            return str(round(value)) if is_integer else text
    return None


def _normalize_boolean(text: str) -> str | None:
    return text if text in ("TRUE", "FALSE", "True", "False") else _BOOLEANS.get(text.lower())


def _make_enum_normalizer(values: str) -> Callable[[str], str | None]:
    spellings = {value.lower(): value for value in values.split()}
    return lambda text: spellings.get(re.sub(r"[\s_-]", "", text.lower()))


_NORMALIZERS: dict[str, Callable[[str], str | None]] = {
    **dict.fromkeys(("timestampIssues", "baitUse", "filePublic", "favorite"), _normalize_boolean),
    **dict.fromkeys(
        ("cameraHeight", "cameraDepth", "detectionDistance", "individualPositionRadius", "individualSpeed"),
        partial(_normalize_number, 0, math.inf, False),
    ),
    "coordinateUncertainty": partial(_normalize_number, 1, math.inf, True),
    "cameraDelay": partial(_normalize_number, 0, math.inf, True),
    "cameraTilt": partial(_normalize_number, -90, 90, True),
    "cameraHeading": partial(_normalize_number, 0, 360, True),
    "individualPositionAngle": partial(_normalize_number, -90, 90, False),
    "featureType": _make_enum_normalizer(_FEATURE_TYPES),
    "captureMethod": _make_enum_normalizer("activityDetection timeLapse"),
    "observationLevel": _make_enum_normalizer("media event"),
    "observationType": _make_enum_normalizer("animal human vehicle blank unknown unclassified"),
    "cameraSetupType": _make_enum_normalizer("setup calibration"),
    "lifeStage": _make_enum_normalizer("adult subadult juvenile"),
    "classificationMethod": _make_enum_normalizer("human machine"),
    "filePath": lambda text: re.sub(r"\.{2,}", ".", text.lstrip("./~")) or None,
    "fileMediatype": lambda text: text.lower() if text.lower().startswith(("image/", "video/", "audio/")) else None,
}
