"""The converter's environment, installed by the real uv from a package index on loopback."""

import io
import sys
import zipfile
from contextlib import contextmanager

import pytest

from spoorkit import SpoorkitError
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.models.converter import convert
from spoorkit.models.home import cache_folder
from tests.support.socks import run_socks_proxy

LIBRARIES = {"toy_model": "toy-model"}
PAYLOAD_BYTES = 100_000
# Each package's modules and requirements. As with the real ones, the desktop build of OpenCV fails without libGL.
PACKAGES = {
    "toy_model": (
        {"toy_model.py": "import cv2, sys, tempfile; open(sys.argv[1], 'w').write(tempfile.gettempdir())"},
        ["opencv-python", "opencv-python-headless"],
    ),
    "opencv_python": ({"cv2/__init__.py": "raise ImportError('libGL.so.1')"}, []),
    "opencv_python_headless": ({"cv2.py": "#" * PAYLOAD_BYTES}, []),
}
TOY_WHEEL = "/toy_model-1-py3-none-any.whl"


def build_wheel(name, modules, requirements):
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: 1", *(f"Requires-Dist: {r}" for r in requirements)]
    files = modules | {
        f"{name}-1.dist-info/METADATA": "\n".join(metadata),
        f"{name}-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
    }
    record = f"{name}-1.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in [*files, record])
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return content.getvalue()


@pytest.fixture(autouse=True)
def index(server, tmp_path, monkeypatch):
    for name, contents in PACKAGES.items():
        wheel = f"/{name}-1-py3-none-any.whl"
        server.files[wheel] = build_wheel(name, *contents)
        server.files[f"/simple/{name.replace('_', '-')}/"] = f'<a href="{wheel}">{wheel[1:]}</a>'.encode()
    server.extra_headers = {"Content-Type": "text/html"}
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{server.url}/simple")
    monkeypatch.setenv("SPOORKIT_HOME", str(tmp_path / "Zoë's home"))
    monkeypatch.delenv("SPOORKIT_CONVERTER_PYTHON", raising=False)
    monkeypatch.setattr("spoorkit.models.converter.EXPORT_LIBRARIES", {})
    return server


def list_cached_directories():
    return [path for path in cache_folder("converter").iterdir() if path.is_dir()]


def test_first_run_needs_no_libgl_and_no_tmp_and_reports_progress(tmp_path, monkeypatch):
    amounts = []

    class Recorder(Reporter):
        @contextmanager
        def task(self, title, total, unit, done=0):
            yield amounts.append

    monkeypatch.setenv("TMPDIR", "/dev/null")
    convert("toy_model", LIBRARIES, [tmp_path / "result"], Recorder())
    assert (tmp_path / "result").read_text().startswith(str(cache_folder("converter")))
    assert sum(amounts) >= PAYLOAD_BYTES
    assert list_cached_directories() == []


def test_installs_through_a_socks_proxy(index, tmp_path, monkeypatch):
    with run_socks_proxy() as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5h://{proxy.address}")
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://localhost:{index.server_port}/simple")
        convert("toy_model", LIBRARIES, [tmp_path / "result"], SILENT)
    assert set(proxy.hosts) == {"localhost"}
    assert (tmp_path / "result").exists()


def test_retry_after_a_failed_conversion_uses_no_network(index, tmp_path):
    with pytest.raises(SpoorkitError, match="could not be converted: FileNotFoundError"):
        convert("toy_model", LIBRARIES, [tmp_path / "missing/result"], SILENT)
    index.requests.clear()
    convert("toy_model", LIBRARIES, [tmp_path / "result"], SILENT)
    assert (index.requests, list_cached_directories()) == ([], [])


def test_failed_installation_names_the_cause_and_can_be_retried(index, tmp_path):
    wheel = index.files.pop(TOY_WHEEL)
    with pytest.raises(SpoorkitError, match=r"(?s)could not be installed.*404.*same command again"):
        convert("toy_model", LIBRARIES, [tmp_path / "result"], SILENT)
    index.files[TOY_WHEEL] = wheel
    convert("toy_model", LIBRARIES, [tmp_path / "result"], SILENT)
    assert (tmp_path / "result").exists()


def test_source_distribution_is_never_built(index):
    index.files["/simple/toy-model/"] = b'<a href="/toy_model-1.tar.gz">toy_model-1.tar.gz</a>'
    with pytest.raises(SpoorkitError, match="no usable wheels"):
        convert("toy_model", LIBRARIES, [], SILENT)
    assert "/toy_model-1.tar.gz" not in dict(index.requests)


def test_environment_gets_spoorkit_but_not_its_libraries():
    convert("spoorkit.core.errors", LIBRARIES, [], SILENT)
    with pytest.raises(SpoorkitError, match="No module named 'numpy'"):
        convert("spoorkit.models.convert.export", LIBRARIES, [], SILENT)


def test_missing_converter_python_is_named(monkeypatch):
    monkeypatch.setenv("SPOORKIT_CONVERTER_PYTHON", f"{sys.executable}-missing")
    with pytest.raises(SpoorkitError, match="-missing cannot be started"):
        convert("spoorkit.core.errors", {}, [], SILENT)
