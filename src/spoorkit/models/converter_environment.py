"""Install the model converter's libraries into a virtual environment of their own, with uv."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import Reporter

_EXCLUDES = Path(__file__).with_name("convert") / "excludes.txt"
# Wheels only, so that an unsupported system fails at once instead of compiling. The exception is pure Python.
_WHEELS_ONLY = ("--only-binary", ":all:", "--no-binary", "reverse-geocoder")
_UV_DEFAULTS = {
    "UV_SYSTEM_CERTS": "1",  # for networks that inspect TLS
    # Only complete wheels are cached, and on a slow link none of fifty parallel downloads would complete.
    "UV_CONCURRENT_DOWNLOADS": "4",
    "UV_HTTP_TIMEOUT": "120",
}
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_FIND_LINKS", "UV_OFFLINE")
_POLL_INTERVAL_S = 2
_MAX_ERROR_LINES = 6


def prepare_environment(directory: Path, requirements: Sequence[str], reporter: Reporter) -> Path:
    """Return the Python executable of an environment that has `requirements`.

    The environment, uv's cache and all temporary files are kept under `directory`, so a small /tmp does not matter.
    A complete environment is reused without the network, and an incomplete one is rebuilt from the cached wheels.

    Raises:
        SpoorkitError: If the installation fails.
    """
    environment = directory / "v"
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    marker = environment / "installed.txt"
    description = "\n".join([sys.version, *requirements])
    if python.exists() and marker.exists() and marker.read_text("utf-8") == description:
        return python

    shutil.rmtree(environment, ignore_errors=True)
    # By a relative name, because uv splits this option's value at spaces.
    shutil.copyfile(_EXCLUDES, directory / _EXCLUDES.name)
    _run_uv(directory, "venv", "--no-project", "--python", sys.executable, environment)
    install = ["pip", "install", "--python", str(python), "--excludes", _EXCLUDES.name, *_WHEELS_ONLY, *requirements]
    size = "500 MB (2 GB on disk)"
    if sys.platform == "linux":
        if _can_use_cpu_build(directory, install):
            install.append("--torch-backend=cpu")
        else:
            size = "3 GB (6 GB on disk)"
    reporter.say(f"Conversion needs PyTorch, once. Downloading about {size} into {directory}.")
    _install_with_progress(directory, install, reporter)
    marker.write_text(description, "utf-8")
    return python


def _can_use_cpu_build(directory: Path, install: Sequence[str]) -> bool:
    """Whether PyTorch's own index can be used. Its build lacks the 2.5 GB of CUDA libraries that PyPI's needs."""
    if any(os.environ.get(name) for name in _INDEX_VARIABLES):
        return False
    try:
        _run_uv(directory, *install, "--torch-backend=cpu", "--dry-run", UV_HTTP_RETRIES="0", UV_HTTP_TIMEOUT="15")
    except SpoorkitError:
        return False
    return True


def _install_with_progress(directory: Path, install: Sequence[str], reporter: Reporter) -> None:
    """Report the growth of uv's cache, into which it unpacks each wheel while downloading it."""
    reported_bytes = _measure_size(directory / "uv")
    with (
        reporter.task("Installing the converter", None, "bytes", reported_bytes) as advance,
        ThreadPoolExecutor(1) as executor,
    ):
        installation = executor.submit(_run_uv, directory, *install)
        while not installation.done():
            wait([installation], _POLL_INTERVAL_S)
            growth = max(0, _measure_size(directory / "uv") - reported_bytes)
            advance(growth)
            reported_bytes += growth
        installation.result()


def _measure_size(directory: Path) -> int:
    sizes: dict[int, int] = {}  # by inode, because uv hard-links each file a second time
    for parent, _, names in directory.walk():
        for name in names:
            with suppress(OSError):  # uv renames files meanwhile
                status = (parent / name).lstat()
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def _run_uv(directory: Path, *arguments: str | Path, **variables: str) -> None:
    from uv import find_uv_bin

    temporary = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(directory))
    process = subprocess.run(
        [find_uv_bin(), "--quiet", "--color=never", "--cache-dir", directory / "uv", *arguments],
        cwd=directory,
        env=_UV_DEFAULTS | os.environ | temporary | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if process.returncode:
        lines = process.stderr.decode(errors="replace").strip().splitlines() or [f"exit status {process.returncode}"]
        cause = " ".join(line.strip() for line in lines[:_MAX_ERROR_LINES])
        raise SpoorkitError(
            f"The converter's libraries could not be installed: {cause}\n"
            f"Run the same command again: finished downloads are kept in {directory}. "
            "Or add a pack that was exported on another machine: spoorkit models add FILE"
        )
