"""bootstrap.py, in a copy of the checkout whose path has a space."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from tests.support.places import ROOT

PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


@pytest.fixture
def run_bootstrap(tmp_path, server):
    """Run the script with only uv and the tests' Python on PATH, and an empty server for all downloads."""
    (checkout := tmp_path / "my checkout").mkdir()
    (programs := tmp_path / "bin").mkdir()
    for name in ("bootstrap.py", ".python-version", "constraints.txt", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    (programs / "uv").symlink_to(find_uv_bin())
    (programs / f"python{PYTHON_VERSION}").symlink_to(os.path.realpath(sys.executable))
    variables = {"PATH": str(programs), "HOME": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    variables |= dict.fromkeys(("UV_DEFAULT_INDEX", "UV_PYTHON_INSTALL_MIRROR", "PIP_INDEX_URL"), server.url)

    def run(*arguments, missing=None):
        if missing:
            (programs / missing).unlink()
        command = [sys.executable, checkout / "bootstrap.py", *arguments]
        process = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert (process.returncode, "Traceback" in process.stderr) == (2, False)
        return process.stderr

    return run


def test_missing_python_names_the_version_to_install(run_bootstrap):
    message = run_bootstrap("demo", missing=f"python{PYTHON_VERSION}")
    assert f"No Python {PYTHON_VERSION} environment" in message
    assert "python.org/downloads" in message


def test_missing_uv_names_the_next_step(run_bootstrap):
    assert "python3-pip" in run_bootstrap("demo", missing="uv")


def test_environment_of_another_python_is_replaced(run_bootstrap, tmp_path):
    (environment := tmp_path / "my checkout/.venv").mkdir()
    (environment / "pyvenv.cfg").write_text("version = 3.11.7\n")
    assert "libraries could not be installed" in run_bootstrap("install")
    assert f"{PYTHON_VERSION}." in (environment / "pyvenv.cfg").read_text()


def test_directory_of_other_files_is_not_replaced(run_bootstrap, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/a.jpg").touch()
    run_bootstrap("environment", tmp_path / "photos", "numpy")
    assert [path.name for path in (tmp_path / "photos").iterdir()] == ["a.jpg"]


def test_package_and_images_require_the_same_python():
    supported = SpecifierSet(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"])
    assert list(supported.filter(f"3.{minor}" for minor in range(20))) == [PYTHON_VERSION]
    for dockerfile in (ROOT / "deploy").glob("*.Dockerfile"):
        assert f"FROM python:{PYTHON_VERSION}-" in dockerfile.read_text()
