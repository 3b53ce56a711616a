"""Convert SpeciesNet's two pickles: DETECTOR CLASSIFIER OUT_FOLDER. Opening them runs their code."""

import sys
from pathlib import Path

import torch

from spoorkit.models.convert.export import export
from spoorkit.models.convert.yolo import convert_detector


def convert_classifier(pickle: str, folder: Path) -> None:
    network = torch.load(pickle, map_location="cpu", weights_only=False)
    export(network, lambda pixels: (network(pixels),), "classifier", [(480, 480)], folder)


if __name__ == "__main__":
    convert_detector("yolov5", sys.argv[1], Path(sys.argv[3]))
    convert_classifier(sys.argv[2], Path(sys.argv[3]))
