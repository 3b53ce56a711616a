import os
import subprocess
import sys
from pathlib import Path

import pytest

import spoorkit
from spoorkit import SpoorkitError
from tests.support import toy

WATCHED_RUN = """
import sys
calls = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and "hostname" not in event and calls.append(event))
import spoorkit
for device in ("auto", "onnx-cpu"):
    assert spoorkit.run(sys.argv[1], model=sys.argv[2], device=device).files == {"red fox": 1}
print(calls, [name for name in ("torch", "openvino_telemetry") if sys.modules.get(name)])
"""


@pytest.fixture
def photo(tmp_path):
    return toy.save_photo(tmp_path / "fox.jpg", toy.scene({5: toy.animal()}))


def test_both_engines_run_with_no_torch_and_no_telemetry(photo, toy_pack, tmp_path):
    (tmp_path / "user").mkdir()
    # OpenVINO's telemetry holds back under CI, which would hide it from this test.
    variables = {name: value for name, value in os.environ.items() if name != "CI"} | {"HOME": str(tmp_path / "user")}
    done = subprocess.run(
        [sys.executable, "-c", WATCHED_RUN, photo, toy_pack], env=variables, capture_output=True, text=True
    )
    assert done.stdout == "[] []\n", done.stderr
    assert not list((tmp_path / "user").rglob("*"))


def test_help_loads_nothing_heavy():
    script = "import sys, spoorkit.cli.app; print({'numpy', 'pydantic', 'rich', 'cv2', 'PIL'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.usefixtures("empty_home")
@pytest.mark.parametrize("content", [b"", b"damaged" * 100])
def test_the_compiled_model_is_reused_and_mended(photo, toy_pack, content):
    def run_and_list_cache():
        assert spoorkit.run(photo, model=toy_pack).files == {"red fox": 1}
        files = Path(os.environ["SPOORKIT_HOME"]).glob("cache/compiled/*/*")
        return {path: path.stat().st_mtime_ns for path in files if path.suffix != ".lock"}

    cached = run_and_list_cache()
    assert len(cached) == 2
    assert run_and_list_cache() == cached
    for path in cached:
        path.unlink()
        path.write_bytes(content)
    assert run_and_list_cache().keys() == cached.keys()


def test_a_missing_gpu_is_an_error_not_a_slow_run(photo, toy_pack, monkeypatch):
    monkeypatch.setitem(sys.modules, "spoorkit.models.engines.gpu.engine", None)
    with pytest.raises(SpoorkitError, match="needs the 'cuda' extra"):
        spoorkit.run(photo, model=toy_pack, device="cuda")


def test_a_broken_network_is_never_reported_as_no_animals(photo, tmp_path):
    broken = toy.make_pack(tmp_path / "broken", gain=float("nan"))
    with pytest.raises(SpoorkitError, match="not numbers"):
        spoorkit.run(photo, model=broken.folder, out=tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()
