"""Pick the engine for a device, importing only that one."""

import ctypes
import importlib.metadata
import platform
import sys
from functools import partial
from pathlib import Path

from spoorkit.core.errors import SpoorkitError, needs_extra
from spoorkit.core.options import Device
from spoorkit.core.reporter import Reporter
from spoorkit.models.engines.base import Engine
from spoorkit.models.engines.fallback import FallbackEngine


def choose_engine(device: Device, probe: Path, reporter: Reporter, threads: int | None = None) -> Engine:
    """Return the engine for `device`.

    `auto` takes a GPU if the machine has one, its library is installed and it can load the graph `probe`. If that GPU
    fails later, the CPU takes over. `threads` limits the CPU engine.
    """
    make_cpu_engine = partial(_make_cpu_engine, threads)
    if device == "auto" and (gpu := detect_gpu()):
        try:
            engine = _make_gpu_engine(gpu)
            if gpu == "directml":  # ONNX Runtime finds that there is no device only when it loads a graph
                engine.load(probe, "fp32")
            return FallbackEngine(engine, make_cpu_engine, reporter, is_optional=True)
        except SpoorkitError as error:
            reporter.say(f"{error} Using the CPU.")
    if device in ("auto", "cpu"):
        return make_cpu_engine()
    return FallbackEngine(_make_gpu_engine(device), make_cpu_engine, reporter, is_optional=False)


def detect_gpu() -> Device | None:
    """Return the kind of GPU that `auto` tries. PyTorch is not imported, since that takes seconds."""
    has_torch = _is_installed("torch")
    if has_torch and sys.platform == "darwin" and platform.machine() == "arm64":
        return "mps"
    if _is_installed("onnxruntime-directml"):
        return "directml"
    return "cuda" if has_torch and _count_cuda_devices() else None


def _is_installed(distribution: str) -> bool:
    return any(importlib.metadata.distributions(name=distribution))


def _count_cuda_devices() -> int:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def _make_cpu_engine(threads: int | None) -> Engine:
    from spoorkit.models.engines.openvino import OpenVinoEngine

    return OpenVinoEngine(threads)


def _make_gpu_engine(device: Device) -> Engine:
    if device == "cuda" or device == "mps":
        with needs_extra("cuda", f"--device {device}"):
            from spoorkit.models.engines.gpu.engine import TorchEngine
        return TorchEngine(device)
    from spoorkit.models.engines.onnx_runtime import OnnxRuntimeEngine

    return OnnxRuntimeEngine(device)
