"""Run a module of `spoorkit.models.convert` in a process that has its libraries."""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import Reporter
from spoorkit.models.converter_environment import prepare_environment
from spoorkit.models.home import cache_folder

# Import name to requirement. This torch is the only one known to export SpeciesNet's official classifier correctly.
EXPORT_LIBRARIES = {"torch": "torch==2.14.1", "onnx": "onnx", "onnxruntime": "onnxruntime"}
_VARIABLES = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTHONIOENCODING": "utf-8",  # on Windows, a library's first emoji would otherwise end it
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",
    "YOLOv5_AUTOINSTALL": "false",
}
# Only spoorkit's own folder is lent to the other Python. The libraries beside it may not suit those that it has.
_BOOTSTRAP = (
    "import runpy, sys, types; package = sys.modules['spoorkit'] = types.ModuleType('spoorkit'); "
    "package.__path__ = [sys.argv.pop(1)]; runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def convert(module: str, libraries: Mapping[str, str], arguments: Sequence[str | Path], reporter: Reporter) -> None:
    """Run `module` with `arguments`, in a temporary environment if this one lacks any of `libraries`.

    `libraries` maps import names to requirements. The environment is deleted after a success. After a failure it is
    kept, so that a retry downloads nothing.

    Raises:
        SpoorkitError: If the installation or the conversion fails.
    """
    libraries = EXPORT_LIBRARIES | dict(libraries)
    # A short name, because Windows limits a path to 260 characters, of which PyTorch's files need half.
    directory = cache_folder("converter").absolute() / "env"
    with FileLock(directory.with_suffix(".lock")):
        directory.mkdir(exist_ok=True)
        python: str | Path | None = os.environ.get("SPOORKIT_CONVERTER_PYTHON")
        if not python and not all(importlib.util.find_spec(name) for name in libraries):
            python = prepare_environment(directory, list(libraries.values()), reporter)
        reporter.say("Converting the model and checking it against the original. This takes about a minute.")
        command = [python or sys.executable, "-P", "-c", _BOOTSTRAP, Path(__file__).parents[1], module, *arguments]
        _run_conversion(command, directory)
        shutil.rmtree(directory, ignore_errors=True)


def _run_conversion(command: Sequence[str | Path], temporary_directory: Path) -> None:
    failure = "The model could not be converted"
    directories = dict.fromkeys(("YOLO_CONFIG_DIR", "TMPDIR", "TEMP", "TMP"), str(temporary_directory))
    variables = os.environ | _VARIABLES | directories
    try:
        process = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise SpoorkitError(f"{failure}: {command[0]} cannot be started ({error.strerror}).") from error
    if process.returncode < 0:
        raise SpoorkitError(
            f"{failure}: the system stopped it (signal {-process.returncode}), perhaps for lack of memory."
        )
    if process.returncode:
        lines = process.stderr.decode(errors="replace").strip().splitlines() or [f"exit status {process.returncode}"]
        raise SpoorkitError(f"{failure}: {lines[-1]}")
