"""ONNX Runtime, for DirectML and Core ML."""

import os
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.errors import needs_extra
from spoorkit.core.options import Device
from spoorkit.formats.files import replacing
from spoorkit.models.engines.base import GpuError, Network, Outputs, Precision
from spoorkit.models.home import cache_folder, digest

_MOST_STREAMS = 6
# Device: the provider, its options and the extra that brings it.
_PROVIDERS: dict[Device, tuple[str, dict[str, str], str]] = {
    "directml": ("DmlExecutionProvider", {}, "directml"),
    "coreml": ("CoreMLExecutionProvider", {"ModelFormat": "MLProgram"}, "onnx"),
    "onnx-cpu": ("CPUExecutionProvider", {}, "onnx"),
}


class OnnxRuntimeEngine:
    precisions: tuple[Precision, ...] = ("fp32", "fp16")

    def __init__(self, device: Device) -> None:
        self._provider, self._options, extra = _PROVIDERS[device]
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import
        with needs_extra(extra, f"--device {device}"):
            import onnxruntime

            if self._provider not in onnxruntime.get_available_providers():
                raise ImportError(self._provider)
        onnxruntime.disable_telemetry_events()
        self._runtime, is_card = onnxruntime, device == "directml"
        self.half: Precision | None = "fp16" if is_card else None
        self.streams = min(os.cpu_count() or 1, _MOST_STREAMS) if is_card else 1
        self._turn = threading.Lock() if device == "directml" else nullcontext()  # it takes one call at a time
        self.name = f"ONNX Runtime {onnxruntime.__version__} on {device}"

    def load(self, graph: Path, precision: Precision) -> Network:
        graph = _in_fp16(graph) if precision == "fp16" else graph
        options = self._runtime.SessionOptions()
        options.enable_mem_pattern = False  # DirectML cannot use it, and image sizes vary
        try:
            session = self._runtime.InferenceSession(graph, options, [(self._provider, self._options)])
        except Exception as error:  # its errors share no narrower base
            raise GpuError(f"{self.name} cannot load {graph}: {error}") from error
        # Left alone, it falls back to the CPU without a word.
        if session.get_providers()[0] != self._provider:
            raise GpuError(f"{self.name} found no usable GPU. Check the driver.")
        session.disable_fallback()
        names = [output.name for output in session.get_outputs()]

        def network(image: NDArray[np.uint8]) -> Outputs:
            try:
                with self._turn:
                    return dict(zip(names, session.run(names, {"image": image}), strict=True))
            except Exception as error:
                raise GpuError(f"The model failed to run: {error}") from error

        return network


def _in_fp16(graph: Path) -> Path:
    """A copy whose input and outputs keep their types."""
    copy = cache_folder("compiled") / digest(graph)[:20] / "fp16.onnx"
    if not copy.exists():
        import onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16

        with replacing(copy) as scratch:
            onnx.save(convert_float_to_float16(onnx.load(graph, load_external_data=False), keep_io_types=True), scratch)
    return copy
