"""Count with SAHI driving a pack's network in torch: sahi_count.py GRAPH IMAGE THRESHOLD SLICE_SIDE OUT."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnx2torch
import torch
from PIL import Image
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction


class PackModel(DetectionModel):
    def load_model(self):
        graph = onnx.load(self.model_path)
        graph.opset_import[0].version = 15  # onnx2torch stops there, and these operators have not changed since
        self.model = onnx2torch.convert(graph).eval().to(memory_format=torch.channels_last)

    def perform_inference(self, image):
        padded = np.pad(image, [(0, -side % 8) for side in image.shape[:2]] + [(0, 0)])
        with torch.inference_mode():
            boxes, scores = (output[0] for output in self.model(torch.from_numpy(padded[None])))
        best, classes = scores.max(1)
        kept = best >= self.confidence_threshold
        self._original_predictions = boxes[kept].tolist(), best[kept].tolist(), classes[kept].tolist()

    def _create_object_prediction_list_from_original_predictions(self, shift_amount_list=None, full_shape_list=None):
        self._object_prediction_list_per_image = [
            [
                ObjectPrediction(
                    [max(0, x - width / 2), max(0, y - height / 2), x + width / 2, y + height / 2],
                    number, str(number), score=score,
                    shift_amount=shift_amount_list[0], full_shape=full_shape_list[0],
                )
                for (x, y, width, height), score, number in zip(*self._original_predictions, strict=True)
            ]
        ]  # fmt: skip


def main(graph, image, threshold, side, out):
    Image.MAX_IMAGE_PIXELS = None
    model = PackModel(graph, confidence_threshold=float(threshold), device="cpu")
    started = time.perf_counter()
    found = get_sliced_prediction(
        image, model, int(side), int(side), perform_standard_pred=False, postprocess_class_agnostic=True, verbose=0
    )
    result = {"count": len(found.object_prediction_list), "seconds": time.perf_counter() - started}
    Path(out).write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
