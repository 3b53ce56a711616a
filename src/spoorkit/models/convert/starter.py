"""Convert the starter pack's networks: DETR_FOLDER EFFICIENTNET_FOLDER GROUPS_JSON OUT_FOLDER.

GROUPS_JSON lists, for each of the pack's outputs, the source classes that are summed into it.
"""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
import transformers

from spoorkit.models.convert.export import export


def _summing_matrix(groups: list[list[int]], classes: int) -> Any:
    matrix = torch.zeros(classes, len(groups))
    for column, members in enumerate(groups):
        matrix[members, column] = 1
    return matrix


def _sum_groups(logits: Any, matrix: Any) -> Any:
    # Not a matrix product, which OpenVINO would round to bf16 along with the network's own.
    return (logits.softmax(-1).unsqueeze(-1) * matrix).sum(-2)


def convert_detector(source: str, groups: list[list[int]], folder: Path) -> None:
    network = transformers.DetrForObjectDetection.from_pretrained(source, attn_implementation="eager")
    matrix = _summing_matrix(groups, network.config.num_labels + 1)
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

    def detect(pixels: Any) -> tuple[Any, Any]:
        found = network(pixel_values=((pixels - mean) / std).permute(0, 3, 1, 2))
        height, width = torch._shape_as_tensor(pixels)[1:3].float()
        return found.pred_boxes * torch.stack([width, height, width, height]), _sum_groups(found.logits, matrix)

    export(network, detect, "detector", [(256, 320), (608, 800)], folder)


def convert_classifier(source: str, groups: list[list[int]], folder: Path) -> None:
    network = timm.create_model(f"local-dir:{source}", pretrained=True, exportable=True)
    matrix = _summing_matrix(groups, network.num_classes)

    def classify(pixels: Any) -> tuple[Any]:
        return (_sum_groups(network((pixels * 2 - 1).permute(0, 3, 1, 2)), matrix).clamp(min=1e-12).log(),)

    export(network, classify, "classifier", [(384, 384)], folder)


if __name__ == "__main__":
    summed = json.loads(Path(sys.argv[3]).read_bytes())
    convert_detector(sys.argv[1], summed["detector"], Path(sys.argv[4]))
    convert_classifier(sys.argv[2], summed["classifier"], Path(sys.argv[4]))
