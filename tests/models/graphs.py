"""One tiny detector in every layout, and a tiny classifier. Their answers can be worked out by eye.

The detector looks at cells of 32 pixels: a red one is an animal, a green one a person, a blue one a vehicle.
"""

import numpy as np
import onnx
import tomli_w
from onnx import numpy_helper

LABELS = ["animal", "person", "vehicle"]
_CELLS = """
    pooled = AveragePool<kernel_shape=[32,32], strides=[32,32]>(pixels)
    mixed = Conv(pooled, mixing, bias) flat = Reshape(mixed, three_rows) raw = Transpose<perm=[0,2,1]>(flat)
    chances = Sigmoid(raw)
    grid = Shape(pooled) sides = Gather(grid, last_two) cut = Slice(cells, origin, sides, plane)
    columns = Reshape(cut, four_rows) centred = Transpose<perm=[0,2,1]>(columns)
    shape = Shape(pixels) extent = Gather(shape, xyxy) scale = Cast<to=1>(extent) fractions = Div(centred, scale)
    corners = MatMul(centred, to_corners) best = ReduceMax<axes=[2]>(chances)
    winner = ArgMax<axis=2>(chances) number = Cast<to=1>(winner)
"""
# Name: the manifest's layout, the outputs, and the steps that make them.
HEADS = {
    "yolov5": (
        "yolov5",
        "output0",
        "sure = Sqrt(best) given = Div(chances, sure) output0 = Concat<axis=2>(centred, sure, given)",
    ),
    "yolov8": ("YOLO11", "output0", "rows = Concat<axis=2>(centred, chances) output0 = Transpose<perm=[0,2,1]>(rows)"),
    "end-to-end": ("end-to-end", "output0", "output0 = Concat<axis=2>(corners, best, number)"),
    "nms": (
        "end-to-end",
        "output0",
        """rows = Concat<axis=2>(corners, best, number) ranked = Transpose<perm=[0,2,1]>(best)
        chosen = NonMaxSuppression(corners, ranked, most, half, fifth) at = Gather<axis=1>(chosen, two)
        table = Gather(rows, zero) output0 = Gather(table, at)""",
    ),
    "three-lists": (
        "end-to-end",
        "labels boxes scores",
        """target = Cast<to=1>(orig_target_sizes) both = Concat<axis=1>(target, target)
        shares = MatMul(fractions, to_corners) boxes = Mul(shares, both)
        scores = Gather<axis=2>(best, zero) labels = Gather<axis=2>(number, zero)""",
    ),
    "detr": (
        "detr",
        "logits pred_boxes",
        "nothing = Mul(best, nought) logits = Concat<axis=2>(raw, nothing) pred_boxes = Identity(fractions)",
    ),
    "rtdetr": ("RT-DETR", "logits pred_boxes", "logits = Identity(raw) pred_boxes = Identity(fractions)"),
    "rtdetr-joined": ("rtdetr", "output0", "output0 = Concat<axis=2>(fractions, chances)"),
    "rtdetr-topk": ("rtdetr-topk", "output0", "output0 = Concat<axis=2>(fractions, best, number)"),
}


def save(path, inputs, outputs, body, opset=17, metadata=None, **weights):
    results = ", ".join(f"float[] {name}" for name in outputs.split())
    text = f'<ir_version: 8, opset_import: ["": {opset}]> toy ({inputs}) => ({results}) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    for name, value in weights.items():
        array = np.asarray(value)
        array = array.astype("f4") if array.dtype == "f8" else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.helper.set_model_props(model, metadata or {})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def detector(path, head, size=(128, 128), takes="float[1,3,{height},{width}]", first="Identity", **options):
    """`first` is the step that turns the input into planes from 0 to 1."""
    width, height = size or ("w", "h")
    inputs = f"{takes.format(width=width, height=height)} image"
    inputs += ", int64[1,2] orig_target_sizes" * (head == "three-lists")
    first = first if "=" in first.split("<")[0] else f"pixels = {first}(image)"
    across, down = np.meshgrid(np.arange(16.0, 512, 32), np.arange(16.0, 512, 32))
    weights = {
        "mixing": 4 * (3 * np.eye(3) - 1).reshape(3, 3, 1, 1),
        "bias": [-5.0] * 3,
        "cells": [[across, down, 0 * down + 32, 0 * down + 32]],
        "to_corners": [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]],
        "three_rows": [1, 3, -1],
        "four_rows": [1, 4, -1],
        "last_two": [2, 3],
        "plane": [2, 3],
        "origin": [0, 0],
        "xyxy": [3, 2, 3, 2],
        "most": [9],
        "half": [0.5],
        "fifth": [0.2],
        "two": 2,
        "zero": 0,
        "nought": 0.0,
    }
    return save(path, inputs, HEADS[head][1], first + _CELLS + HEADS[head][2], **weights | options)


def classifier(path, size=32, last="Identity", **options):
    """Its three logits are the means of the input's channels, times 8."""
    body = f"mean = GlobalAveragePool(x) flat = Flatten(mean) raw = Mul(flat, gain) y = {last}(raw)"
    return save(path, f"float[n,3,{size},{size}] x", "y", body, gain=8.0, **options)


def describe(graph, **settings):
    graph.with_suffix(".toml").write_text(tomli_w.dumps(settings))
    return graph


def sparrow_folder(folder, head="end-to-end", method="yolo_e2e", fit="letterbox", **preprocessing):
    (classifier(folder / "model.onnx") if method == "softmax" else detector(folder / "model.onnx", head))
    side = 32 if method == "softmax" else 128
    manifest = {
        "model": {"id": folder.name, "format": "onnx", "file": "model.onnx"},
        "preprocessing": {"method": fit, "input_size": [side, side], "layout": "nchw", "normalization": "unit"}
        | preprocessing,
        "inference": {"strategy": "single"},
        "postprocessing": {"method": method, "confidence_threshold": 0.2, "iou_threshold": 0.45},
        "labels": {"file": "labels.txt", "format": "name_index_csv"},
    }
    (folder / "manifest.toml").write_text(tomli_w.dumps(manifest))
    (folder / "labels.txt").write_text("person,1\nanimal,0\nvehicle,2\n")
    return folder


def scene(cells, columns=4, rows=4):
    """Grey, at twice the detector's scale, with `cells` ((column, row): colour) filled in."""
    pixels = np.full((64 * rows, 64 * columns, 3), 114, np.uint8)
    for (column, row), colour in cells.items():
        pixels[64 * row : 64 * row + 64, 64 * column : 64 * column + 64] = colour
    return pixels
