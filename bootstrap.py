"""Install spoorkit on the Python version that it needs, and optionally run the demo.

This script uses the standard library alone and runs on Python 3.9 or later. uv finds or downloads the required version.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Optional

ROOT = Path(__file__).resolve().parent
CONSTRAINTS = ROOT / "constraints.txt"
PYTHON_VERSION = (ROOT / ".python-version").read_text("ascii").strip()
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
MIN_UV_VERSION = (0, 9)  # the first to download a final Python 3.14
# Wheels only, so that an unsupported system fails at once instead of compiling. The exceptions are pure Python.
WHEELS_ONLY = ["--only-binary", ":all:", "--no-binary", "reverse-geocoder", "--no-binary", "spoorkit"]


def run_command(command: list, failure_message: str, **variables: str) -> None:
    if subprocess.run(command, env={**os.environ, **variables}, check=False).returncode:
        print(f"\n{failure_message}", file=sys.stderr)
        sys.exit(2)


def find_uv(search_path: Optional[str] = None) -> Optional[str]:
    """Return a recent uv on `search_path` (default: PATH), or None."""
    uv = shutil.which("uv", path=search_path)
    output = subprocess.run([uv, "--version"], capture_output=True, text=True, check=False).stdout if uv else ""
    return uv if tuple(map(int, re.findall(r"\d+", output)[:2])) >= MIN_UV_VERSION else None


def ensure_uv() -> str:
    """Return the user's uv, or install the pinned version into .tools."""
    directory = ROOT / ".tools"
    if uv := find_uv(str(directory / "bin")) or find_uv():
        return uv
    directory.mkdir(exist_ok=True)
    print("Installing uv, the package installer.", file=sys.stderr)
    options = ["--quiet", "--upgrade", "--only-binary=:all:", "--retries=1", "--timeout=15"]
    run_command(
        [sys.executable, "-m", "pip", "install", *options, "--target", directory, "-c", CONSTRAINTS, "uv"],
        "pip could not install uv. Check the connection, and that pip is installed (Debian and Ubuntu: python3-pip). "
        "Or install uv as https://docs.astral.sh/uv/ describes. Then run this command again.",
        TMPDIR=str(directory),  # /tmp may be small
    )
    return shutil.which("uv", path=str(directory / "bin")) or str(directory / "bin" / "uv")


def create_environment(uv: str, directory: Path) -> None:
    """Create a virtual environment, unless `directory` holds a working one of the required version."""
    python = shutil.which("python", path=str(directory / SCRIPTS))
    if python and f" {PYTHON_VERSION}." in subprocess.run([python, "-V"], capture_output=True, text=True).stdout:
        return
    # Only an earlier environment is replaced: uv refuses any other directory that has files.
    replace = ["--clear"] if (directory / "pyvenv.cfg").is_file() else []
    run_command(
        [uv, "venv", "--no-project", *replace, "--python", PYTHON_VERSION, directory],
        f"No Python {PYTHON_VERSION} environment could be created in {directory}; uv's message is above. "
        f"If that version could not be downloaded, install it beside your own from https://www.python.org/downloads/ "
        "or your package manager. Then run this command again.",
    )


def install_packages(directory: Path, arguments: list) -> None:
    """Install wheels into the environment `directory`. `arguments` are those of `uv pip install`."""
    uv = ensure_uv()
    create_environment(uv, directory)
    run_command(
        [uv, "pip", "install", "--python", directory, *WHEELS_ONLY, *arguments],
        "The libraries could not be installed; uv's message is above. After a connection error, run this command "
        "again: finished downloads are kept. If a library has no wheel, see the supported systems in docs/install.md.",
    )


def install_spoorkit(extras: str) -> Path:
    """Install this checkout into .venv with the tested library versions, and return its scripts directory."""
    requirement = f"{ROOT}[{extras}]" if extras else str(ROOT)
    # PyTorch has too many modules to compile ahead, and few of them are ever imported.
    options = [] if extras else ["--compile-bytecode"]
    if (platform.system(), platform.machine()) != ("Darwin", "x86_64"):  # Intel Macs have wheels of older versions only
        options += ["--constraint", CONSTRAINTS.as_uri()]  # a URL, because uv splits this option's value at spaces
    install_packages(ROOT / ".venv", [*options, "--editable", requirement, "pip"])  # the manual adds extras with pip
    return ROOT / ".venv" / SCRIPTS


def run_demo(photos: Optional[str]) -> int:
    """Classify `photos`, or a sample card, with the starter pack. Return the exit status."""
    scripts = install_spoorkit("")
    outputs = []
    if not photos:
        demo = Path(os.path.relpath(ROOT / "demo"))
        photos = str(demo / "card")
        outputs = ["--out", demo / "results.csv", "--annotate", demo / "annotated"]
        subprocess.run([scripts / "python", ROOT / "examples" / "make_sample_card.py", photos], check=True)
    return subprocess.run([scripts / "spoorkit", "run", photos, "--model", "starter", *outputs]).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="install, then classify a sample card or your own photos")
    demo.add_argument("photos", nargs="?", help="a directory of photos")
    install = commands.add_parser("install", help="install spoorkit into .venv")
    install.add_argument("extras", nargs="?", default="", help="such as train,postgres")
    environment = commands.add_parser("environment", help="install packages into another environment")
    environment.add_argument("directory", type=Path)
    environment.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to `uv pip install`")
    options = parser.parse_args()

    os.environ.setdefault("UV_SYSTEM_CERTS", "1")  # as pip does, for networks that inspect TLS
    if options.command == "demo":
        return run_demo(options.photos)
    if options.command == "environment":
        install_packages(options.directory.absolute(), options.arguments)
    else:
        activate = install_spoorkit(options.extras) / "activate"
        print(f'Installed. In each new terminal, first run: {"" if os.name == "nt" else ". "}"{activate}"')
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
