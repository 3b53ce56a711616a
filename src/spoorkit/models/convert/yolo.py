"""Convert a YOLO pickle: PACKAGE PICKLE OUT_FOLDER. Opening it runs its code."""

import importlib
import sys
from pathlib import Path
from typing import Any

import torch

from spoorkit.models.convert.export import export


def convert_detector(package: str, pickle: str, folder: Path) -> None:
    # The older two make the top-level `models` package, which their pickles name, importable.
    importlib.import_module(package if package == "ultralytics" else f"{package}.models.yolo")
    network = torch.load(pickle, map_location="cpu", weights_only=False)["model"].float()
    for module in network.modules():
        if isinstance(module, torch.nn.Upsample):
            module.recompute_scale_factor = None  # absent from pickles made before torch 1.11
    network.model[-1].dynamic = True  # or the anchor grid of the traced size is frozen in

    def detect(pixels: Any) -> tuple[Any, Any]:
        rows = network(pixels.permute(0, 3, 1, 2))[0]
        if package == "yolov5":
            return rows[..., :4], rows[..., 4:5] * rows[..., 5:]
        # YOLOv9 may have two heads. MegaDetector's own code reads the first.
        rows = (rows[0] if isinstance(rows, list) else rows).transpose(1, 2)
        return rows[..., :4], rows[..., 4:]

    export(network, detect, "detector", [(256, 320), (768, 1280)], folder)


if __name__ == "__main__":
    convert_detector(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
