"""spoorkit as users have it: installed outside the checkout, and used by following each guide to the letter.

One file, so that one test process makes the environments.
"""

import re
import socket
import subprocess
import sys
import zipfile

import pytest

from spoorkit.formats.files import sha256_of
from tests.product import inputs, installs, pages
from tests.product.reader import Reader
from tests.product.trace import strangers, traced
from tests.support.places import ROOT

SOURCE = ROOT / "src"
# Each guide's inputs, the extra that it asks for, and a file that it writes with something that must be in it.
GUIDES = {
    "camera-traps.md": (inputs.cards, "", "results.csv", "north/IMG_3.jpg,.*,red deer,"),
    "projects.md": (inputs.cards, "", "observations.csv", r",red fox,.*,-1\.3,36\.8,"),
    "field-devices.md": (inputs.captures, "", "printed.txt", "The hub confirmed 2 captures, and 0 are waiting"),
    "training.md": (inputs.tracks, "train", "species.csv", "1.png,.*,red,"),
    "individuals.md": (inputs.individuals, "train", "who.csv", "T2-5,1,A2,"),
    "detection.md": (inputs.boxes, "train", "tracks.csv", "clip.mp4,.*,red,"),
    "aerial.md": (inputs.farm, "train", "sheep-totals.csv", r"\(all\),[\d.]+,sheep,1[3-5],"),
    "lameness.md": (inputs.walks, "", "results.csv", r"cow3_2026-03-01,(0\.9|1\.0)"),
    "python.md": (inputs.cards, "", "printed.txt", "red fox 3 files in 2 events"),
}
# What spoorkit imports from each extra that no guide uses.
EXTRAS = {
    "onnx": "import spoorkit; spoorkit.run('cards', device='onnx-cpu'); import onnxruntime.transformers.float16",
    "fast": "import spoorkit.models.engines.quiet_openvino, nncf",
    "cluster": "import spoorkit.jobs.cluster",
    "cloud": "import obstore.store",
    "postgres": "import psycopg",
    "us-states": "import reverse_geocoder",
}


def test_every_walk_through_is_followed():
    assert {page.name for page in pages.PAGES if pages.walk_through(page)} == set(GUIDES)


@pytest.mark.usefixtures("strace")
@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_works_as_written_with_no_network_and_changes_no_input(guide, install, home, tmp_path):
    make_inputs, extra, result, expected = GUIDES[guide]
    folder = tmp_path / "Serengeti é 象"
    folder.mkdir()
    make_inputs(folder)
    before = {path: sha256_of(path) for path in folder.rglob("*") if path.is_file()}
    with Reader(folder, tmp_path, installs.variables(install(extra), home)) as reader:
        for block in pages.walk_through(ROOT / "docs" / guide):
            reader.follow(block)
    (folder / "printed.txt").write_text(reader.printed, "utf-8")
    assert re.search(expected, (folder / result).read_text("utf-8"))
    assert {path: sha256_of(path) for path in before} == before


@pytest.mark.usefixtures("strace")
@pytest.mark.parametrize(
    "attempt",
    [
        "import socket; socket.create_connection(('127.0.0.1', PORT))",
        "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'hello', ('127.0.0.1', PORT))",
        "import subprocess; subprocess.run(['bash', '-c', ': > /dev/tcp/127.0.0.1/PORT'])",
    ],
    ids=["a connection", "a datagram, as to a name server", "native code in a child process"],
)
def test_the_trace_notices(attempt, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(listener.getsockname())
        port = str(listener.getsockname()[1])
        installs.call(*traced(tmp_path / "log", [sys.executable, "-c", attempt.replace("PORT", port)]))
    assert strangers(tmp_path / "log") == {("127.0.0.1", port)}
    assert strangers(tmp_path / "log", [port]) == set()


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = {path for path in (SOURCE / "spoorkit").rglob("*") if path.is_file() and "__pycache__" not in path.parts}
    with zipfile.ZipFile(wheel) as archive:
        assert {SOURCE / name for name in archive.namelist() if name.startswith("spoorkit/")} == files


@pytest.fixture
def run_in(install, home, tmp_path):
    def run(extra, *command):
        variables = installs.variables(install(extra), home)
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run


def test_the_base_install_loads_all_but_training_and_conversion(run_in, install):
    names = [path.relative_to(SOURCE).with_suffix("").parts for path in SOURCE.rglob("[!_]*.py")]
    apart = {"train", "gpu", "convert", "migrations", "cluster"}
    modules = [".".join(name) for name in names if not apart & set(name)]
    done = run_in("", "python", "-c", f"import {', '.join(modules)}; print(spoorkit.__file__)")
    assert done.stdout.startswith(str(install(""))), done.stderr


@pytest.mark.usefixtures("strace")
@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_loads_alone_and_uses_no_network(extra, install, home, tmp_path):
    inputs.cards(tmp_path)
    with Reader(tmp_path, tmp_path, installs.variables(install(extra), home)) as reader:
        reader.run("python", "-c", EXTRAS[extra])


@pytest.mark.usefixtures("strace")
def test_doctor_sees_the_one_extra_and_uses_no_network(install, home, tmp_path):
    with Reader(tmp_path, tmp_path, installs.variables(install("onnx"), home)) as reader:
        reader.type("spoorkit", "doctor")
    assert re.search(r"Extras +onnx: onnxruntime \S+\nNot installed +cloud, .*train", reader.printed)


def test_a_missing_extra_names_the_command_that_brings_it(run_in, install, tmp_path, pytestconfig):
    inputs.cards(tmp_path)
    needs_onnx = "spoorkit", "run", "cards", "--device", "onnx-cpu"
    done = run_in("cloud", *needs_onnx)
    assert done.returncode == 2
    advice = done.stderr.partition("run: ")[2].strip()
    assert advice.startswith(f'"{install("cloud")}/bin/python')
    assert re.search(r'" -m uv pip install "onnxruntime>=[\d.]+"$', advice)
    if pytestconfig.getoption("--download"):
        installs.call("sh", "-c", advice)
        assert run_in("cloud", *needs_onnx).returncode == 0
