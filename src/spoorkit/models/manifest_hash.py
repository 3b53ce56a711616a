"""A pack's hash, which results and projects store. It depends only on the keys and values in `pack.json`.

Each table lists a section's keys in the order in which they are hashed, with the value at which a key is left out.
Append a new key with the value that means "as before". Never change an entry.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

type _Omitted = Mapping[str, object]
_NEVER = object()

_GRAPH: _Omitted = {"graph": _NEVER, "rounding_margin": 0.15, "subject": "animal"}
_STAGES: Mapping[str, _Omitted] = {
    "detector": {
        **_GRAPH,
        "categories": _NEVER,
        "long_side": _NEVER,
        "stride": 1,
        "shape": None,
        "stretch": False,
        "padding": [114, 114, 114],
        "min_confidence": 0.01,
        "nms_iou": 0.45,
        "max_boxes": 300,
        "smooth_scaling": False,
        "resample": None,
        "merge_overlaps": False,
        "trusted_from": {},
        "counting": None,
    },
    "classifier": {
        **_GRAPH,
        "size": _NEVER,
        "view": "box",
        "cropping": None,
        "labels": _NEVER,
        "taxonomy": _NEVER,
        "geofence": None,
        "familiar_from": None,
        "covers": [],
        "knows_empty_frames": False,
        "patch_px": None,
        "patch_m": None,
    },
    "segmenter": {**_GRAPH, "resolution": {}, "stride": _NEVER, "reach": _NEVER, "width_px": _NEVER, "threshold": 0.5},
    "embedder": {**_GRAPH, "size": _NEVER, "matching": _NEVER},
    "pose": {
        **_GRAPH,
        "points": _NEVER,
        "shape": _NEVER,
        "width": _NEVER,
        "height": _NEVER,
        "turns": False,
        "twins": _NEVER,
        "search_side": _NEVER,
        "search_scale": _NEVER,
        "bones": [],
        "several": False,
    },
    "lameness": {"weights": _NEVER, "method": _NEVER, "lame_from": None, "skeleton": {}},
    "measurements": {"weights": _NEVER, "columns": _NEVER, "matching": _NEVER},
}
_SECTIONS: Mapping[str, _Omitted] = {
    "resolution": {"scale": 1.0, "pixel_m": None, "bands": [], "least_span": 0.0, "median_value": None},
    "counting": {"resolution": {}, "reach": _NEVER, "object_px": _NEVER, "points": False, "errors": {}},
    "cropping": {"square": "stretch", "margin_px": 0, "keep": 1.0, "resample": "bilinear"},
    "matching": {
        "likeness": _NEVER,
        "distance": 0.0,
        "keypoints": 0.0,
        "offset": 0.0,
        "census_cut": 0.0,
        "census_error": 0.0,
    },
}
_COUNT_ERROR: _Omitted = {"true_per_counted": _NEVER, "variance_each": _NEVER}


def hash_manifest(manifest: Mapping[str, Any]) -> str:
    """Return the hexadecimal SHA-256 of the task, stages and files of `manifest`, the full content of `pack.json`."""
    stages = {
        name: _reduce_section(stage, {"role": stage["role"], **_STAGES[stage["role"]]})
        for name, stage in manifest["stages"].items()
    }
    return hashlib.sha256(to_json({"task": manifest["task"], "stages": stages, "files": manifest["files"]})).hexdigest()


def _reduce_section(section: Mapping[str, Any], omitted: _Omitted) -> dict[str, Any]:
    if unlisted := section.keys() - omitted.keys():
        raise KeyError(f"Add these manifest keys to the tables in {__name__}: {', '.join(sorted(unlisted))}.")
    values = {key: _reduce_value(key, section[key]) for key in omitted}
    return {key: value for key, value in values.items() if value != omitted[key]}


def _reduce_value(key: str, value: Any) -> Any:
    if key == "errors":
        return {category: _reduce_section(error, _COUNT_ERROR) for category, error in value.items()}
    return _reduce_section(value, _SECTIONS[key]) if key in _SECTIONS and value is not None else value
