"""SLEAP's project files (`.slp`) and analysis files (`.h5`)."""

import json
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.poses import Poses
from spoorkit.formats.poses.columns import loaded, text_of, track

_ORDER = ("track", "frame", "node", "xy")
_PREDICTED = 1
_FIRST_UNSUPPORTED_FORMAT = 3


def read_analysis(file: Any) -> list[Poses]:
    usual = ["track", "xy", "node", "frame"] if file.attrs.get("transpose", True) else ["frame", "node", "xy", "track"]

    def ordered(name: str) -> NDArray[np.float64]:
        stored = json.loads(file[name].attrs.get("dims", "null")) or usual
        axes = [axis for axis in stored if name == "tracks" or axis != "xy"]
        return loaded(file[name]).transpose([axes.index(axis) for axis in _ORDER if axis in axes])

    xy, points = ordered("tracks"), tuple(map(text_of, loaded(file["node_names"])))
    scores = ordered("point_scores") if "point_scores" in file else np.full(xy.shape[:3], np.nan)
    names = list(map(text_of, loaded(file["track_names"]))) or [""] * len(xy)
    rate, tracks = _frame_rate(json.loads(file.attrs.get("video_backend_metadata", "{}"))), []
    for name, own, own_scores in zip(names, xy, scores, strict=True):
        if len(frames := np.flatnonzero(np.isfinite(own).any(axis=(1, 2)))):
            tracks.append(track(points, frames, np.dstack([own[frames], own_scores[frames]]), name, rate))
    return tracks


def read_labels(file: Any) -> list[Poses]:
    """A person's correction takes the place of its prediction. Animals with no track go by their place in the frame."""
    if (format_id := float(file["metadata"].attrs["format_id"])) >= _FIRST_UNSUPPORTED_FORMAT:
        raise ValueError(f"it is in SLEAP's format {format_id:g}, which is too new. Export an analysis file (.h5)")
    about = json.loads(file["metadata"].attrs["json"])
    skeletons = [
        tuple(about["nodes"][node["id"]]["name"] for node in skeleton.get("nx_graph", skeleton)["nodes"])
        for skeleton in about["skeletons"]
    ]
    names = [json.loads(one)[1] for one in loaded(file["tracks_json"])]
    rates = [_frame_rate(json.loads(one).get("backend", {})) for one in loaded(file["videos_json"])]
    shift = 0.5 if format_id < 1.1 else 0.0  # older files count from a pixel's corner
    points = [_points(_read_records(file[name]), shift) for name in ("points", "pred_points")]
    instances = _read_records(file["instances"])
    corrected = set(instances["from_predicted"].tolist())
    found: dict[tuple[int, int, int], dict[int, NDArray[np.float64]]] = defaultdict(dict)
    for frame in _read_records(file["frames"]):
        own, untracked = instances[int(frame["instance_id_start"]) : int(frame["instance_id_end"])], Counter[int]()
        for one in sorted(own, key=lambda one: one["instance_type"] != _PREDICTED):
            if one["instance_id"] not in corrected:
                untracked[skeleton := int(one["skeleton"])] += int(one["track"] < 0)
                key = int(frame["video"]), skeleton, int(one["track"]) if one["track"] >= 0 else -untracked[skeleton]
                places = slice(int(one["point_id_start"]), int(one["point_id_end"]))
                found[key][int(frame["frame_idx"])] = points[int(one["instance_type"])][places]
    several_videos = len({video for video, _, _ in found}) > 1
    return [
        track(
            skeletons[skeleton],
            np.array(list(rows)),
            np.stack(list(rows.values())),
            f"video {video + 1} " * several_videos + (names[number] if number >= 0 else f"untracked {-number}"),
            rates[video],
        )
        for (video, skeleton, number), rows in found.items()
    ]


def _read_records(dataset: Any) -> NDArray[Any]:
    """Return a structured array. sleap-io.js writes a plain matrix, with its column names in an attribute."""
    values = loaded(dataset)
    if values.dtype.names:
        return values
    if "field_names" not in dataset.attrs:
        raise ValueError(f"its table '{dataset.name}' has neither named fields nor the attribute field_names")
    names = json.loads(dataset.attrs["field_names"])
    return np.rec.fromarrays(values.reshape(-1, len(names)).T, names=names)


def _points(table: NDArray[Any], shift: float) -> NDArray[np.float64]:
    scores = table["score"] if "score" in (table.dtype.names or ()) else np.full(len(table), np.nan)
    values = np.column_stack([table["x"] - shift, table["y"] - shift, scores])
    values[~table["visible"].astype(bool), :2] = np.nan
    return values


def _frame_rate(video: dict[str, Any]) -> float | None:
    return float(video["fps"]) if video.get("fps") else None
