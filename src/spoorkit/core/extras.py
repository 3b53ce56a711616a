"""The optional parts of an installation, as the installed package describes them."""

import importlib.metadata
import re
import sys


def requirements_of(extra: str) -> list[str]:
    """Such as `['nncf>=3.5']`."""
    lines = (line.partition(";") for line in importlib.metadata.requires("spoorkit") or ())
    return [requirement.strip() for requirement, _, marker in lines if re.search(f"extra == .{extra}.$", marker)]


def install_command(extra: str) -> str:
    """Works from any folder, whether spoorkit came from a clone, a wheel or a git URL.

    It names the libraries and not `spoorkit[extra]`, which pip could look up on PyPI, where that name is not ours.
    It uses uv, a dependency, because many environments have no pip.
    """
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return " ".join([python, "-m uv pip install", *(f'"{requirement}"' for requirement in requirements_of(extra))])
