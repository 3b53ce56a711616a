"""What this machine and this installation can do."""

import importlib.metadata
import platform
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.extras import requirements_of
from spoorkit.core.reporter import Reporter
from spoorkit.models.engines.base import Engine
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.engines.fallback import FallbackEngine
from spoorkit.models.home import packs_folder
from spoorkit.models.pack import Pack

_BUNDLES = ("all", "dev")
_PROBE = Path(__file__).with_name("probe.onnx")
"""A graph that casts one pixel to floats. It is a file because a field device lacks the library to write one."""


@dataclass(frozen=True)
class Checkup:
    version: str
    python: str
    system: str
    cores: int | None
    memory_bytes: int
    cpu_abilities: list[str]
    engine: str | None
    """What `--device auto` runs models on. None if it does not work."""
    precision: str | None
    """What `--precision auto` uses, for a pack that passes its check against fp32."""
    gpu: bool
    """Whether that engine is a graphics card's."""
    extras: dict[str, str | None]
    """Each extra's libraries with their versions, or None where it is not installed."""
    packs: dict[str, str | None]
    """The start of each installed pack's hash, or None for a damaged one."""
    packs_folder: Path
    free_bytes: int
    """On that folder's disk."""
    problems: dict[str, str]
    """What is wrong, and why."""


def doctor() -> Checkup:
    """Describe the hardware, the engine, the extras and the packs. It uses no network."""
    problems: dict[str, str] = {}
    engine, packs = _working_engine(problems), _checked_packs(problems)
    instructions = np.show_config("dicts")["SIMD Extensions"]
    extras = importlib.metadata.metadata("spoorkit").get_all("Provides-Extra", [])
    folder = packs_folder().absolute()
    return Checkup(
        version=importlib.metadata.version("spoorkit"),
        python=platform.python_version(),
        system=platform.platform(),
        cores=psutil.cpu_count(),
        memory_bytes=psutil.virtual_memory().total,
        cpu_abilities=[*instructions.get("baseline", ()), *instructions.get("found", ())],
        engine=engine.name if engine else None,
        precision=(engine.half or "fp32") if engine else None,
        gpu=isinstance(engine, FallbackEngine) and "GPU" not in problems,
        extras={extra: _installed(extra) for extra in extras if extra not in _BUNDLES},
        packs=packs,
        packs_folder=folder,
        free_bytes=shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free,
        problems=problems,
    )


def _working_engine(problems: dict[str, str]) -> Engine | None:
    class NotingGpuTrouble(Reporter):
        def say(self, message: str) -> None:
            problems["GPU"] = message

    try:
        engine = choose_engine("auto", _PROBE, NotingGpuTrouble())
        engine.load(_PROBE, "fp32")(np.zeros((1, 1, 1, 3), np.uint8))
    except (SpoorkitError, ImportError, OSError) as error:
        problems["Engine"] = str(error)
        return None
    return engine


def _checked_packs(problems: dict[str, str]) -> dict[str, str | None]:
    packs: dict[str, str | None] = {}
    for folder in sorted(filter(Path.is_dir, packs_folder().glob("[!.]*"))):
        try:
            packs[folder.name] = Pack.open(folder).manifest.hash[:12]
        except (SpoorkitError, OSError) as error:
            packs[folder.name], problems[f"Pack {folder.name}"] = None, str(error)
    return packs


def _installed(extra: str) -> str | None:
    names = [re.split(r"[^\w.-]", requirement)[0] for requirement in requirements_of(extra)]
    try:
        return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    except importlib.metadata.PackageNotFoundError:
        return None
