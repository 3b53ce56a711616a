"""Write a torch network as a pack's graph, and refuse it unless it answers as the original does."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

OUTPUTS = {"detector": ["boxes", "scores"], "classifier": ["logits"]}
# Largest differences allowed: boxes in input pixels, the others as probabilities.
TOLERANCE = {"boxes": 1.0, "scores": 0.002, "logits": 0.002}


class _Graph(torch.nn.Module):
    def __init__(self, network: Any, call: Callable[[Any], tuple[Any, ...]]) -> None:
        super().__init__()
        self.network = network.eval()
        self.call = call

    def forward(self, image: Any) -> tuple[Any, ...]:
        return self.call(image.float() / 255)


def export(
    network: Any,
    call: Callable[[Any], tuple[Any, ...]],
    role: str,
    sizes: Sequence[tuple[int, int]],
    folder: Path,
) -> None:
    """Write `<role>.onnx`. `call` takes NHWC pixels in 0..1 and gives the role's outputs.

    It is traced at the first (height, width) and checked at all; several sizes make the graph dynamic.
    """
    import onnxruntime

    graph, path = _Graph(network, call).eval(), folder / f"{role}.onnx"
    images = [_test_image(size) for size in sizes]
    with torch.no_grad():
        expected = [[output.numpy() for output in graph(torch.from_numpy(image))] for image in images]
    write_graph(graph, images[0], OUTPUTS[role], path, any_size=len(sizes) > 1)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for image, originals in zip(images, expected, strict=True):
        converted = session.run(OUTPUTS[role], {"image": image})
        for name, ours, theirs in zip(OUTPUTS[role], converted, originals, strict=True):
            if name == "logits":
                ours, theirs = (torch.from_numpy(logits).softmax(-1).numpy() for logits in (ours, theirs))
            difference = float(np.abs(ours - theirs).max())
            if not difference <= TOLERANCE[name]:
                raise SystemExit(f"the converted {role}'s {name} differ from the original's by {difference:.4g}")


def write_graph(graph: torch.nn.Module, image: Any, outputs: Sequence[str], path: Path, any_size: bool) -> None:
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            graph,
            (torch.from_numpy(image),),
            str(path),
            input_names=["image"],
            output_names=list(outputs),
            dynamic_axes={"image": {1: "height", 2: "width"}} if any_size else None,
            opset_version=17,
            dynamo=False,
        )


def _test_image(size: tuple[int, int]) -> Any:
    """Blobs at several scales, which wake more of a network than white noise does."""
    random = np.random.default_rng(0)
    layers = [
        Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8)).resize(size[::-1])
        for cells in (4, 16, 128)
    ]
    return np.mean([np.asarray(layer) for layer in layers], axis=0).astype(np.uint8)[None]
