import signal
import subprocess
import time
from pathlib import Path

import pytest

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.jobs import looking, rounding
from spoorkit.jobs.journal import open_journal
from spoorkit.jobs.journal_paths import get_journal_path
from spoorkit.models.engines.openvino import OpenVinoEngine
from spoorkit.models.looker import Looker
from spoorkit.models.precision import Drift
from tests.support.places import SPOORKIT
from tests.support.toy import DEER, animal, make_pack, save_photo, save_video, scene


@pytest.fixture
def looks(monkeypatch):
    """The precision of each pass of the networks over a frame."""
    seen, real = [], Looker.__call__
    monkeypatch.setattr(Looker, "__call__", lambda self, *rest: (seen.append(self.precision), real(self, *rest))[1])
    return seen


@pytest.fixture
def card(tmp_path):
    for number in range(4):
        save_photo(tmp_path / f"card/{number}.jpg", scene({number: animal()}))
    return tmp_path / "card"


def test_only_what_changed_is_looked_at_again(card, toy_pack, tmp_path, looks):
    def run(**options):
        looks.clear()
        files = spoorkit.run(
            card, **{"model": toy_pack, "out": tmp_path / "out.csv", "precision": "fp32"} | options
        ).files
        return len(looks), dict(files)

    assert run() == (4, {"red fox": 4})
    assert run(block=["red fox"]) == (0, {"dog family": 4})
    save_photo(card / "1.jpg", scene({1: animal(DEER)}))
    (card / "2.jpg").unlink()
    assert run() == (1, {"red fox": 2, "red deer": 1})
    (tmp_path / "out.csv").unlink()
    assert run()[0] == 3
    assert run(model=make_pack(tmp_path / "other", gain=0.9).folder)[0] == 3


def test_a_long_video_goes_on_from_its_last_frame(toy_pack, tmp_path, monkeypatch, looks):
    video = save_video(tmp_path / "long.avi", [scene({5: animal()})] * 40)
    options, real = {"model": toy_pack, "out": tmp_path / "out.csv", "precision": "fp32"}, looking.make_thumbnail

    def interrupted(pixels):
        if len(looks) == 7:
            raise KeyboardInterrupt
        return real(pixels)

    monkeypatch.setattr(looking, "make_thumbnail", interrupted)
    with pytest.raises(KeyboardInterrupt):
        spoorkit.run(video, **options)
    monkeypatch.setattr(looking, "make_thumbnail", real)
    spoorkit.run(video, **options)
    assert len(looks) == 10
    assert (tmp_path / "out.csv").read_text().count("long.avi,") == 20  # as each row's file and its event


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_process_goes_on_to_the_same_results(command, toy_pack, tmp_path, stop):
    for number in range(600):
        save_photo(tmp_path / f"card/{number}.jpg", scene({number % 16: animal()}))
    arguments = ["run", "card", "--model", str(toy_pack), "--out"]
    process = subprocess.Popen([*SPOORKIT, *arguments, "out.csv"], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    log = Path(f"{get_journal_path(tmp_path / 'out.csv')}-wal")
    while process.poll() is None and not (log.exists() and log.stat().st_size > 500_000):
        time.sleep(0.001)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (-signal.SIGKILL, 130)
    assert not (tmp_path / "out.csv").exists()
    assert "were done by an earlier run" in command(*arguments, "out.csv").stderr
    command(*arguments, "whole.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_two_runs_cannot_share_an_output(card, toy_pack, tmp_path):
    with open_journal(tmp_path / "out.csv"), pytest.raises(SpoorkitError, match="Another run"):
        spoorkit.run(card, model=toy_pack, out=tmp_path / "out.csv")


@pytest.fixture
def _any_cpu_has_bf16(monkeypatch, empty_home):
    """The choice of precision is under test, so bf16 is claimed and fp32 is run."""
    start, load = OpenVinoEngine.__init__, OpenVinoEngine.load
    monkeypatch.setattr(OpenVinoEngine, "__init__", lambda self, _: (start(self), setattr(self, "half", "bf16"))[0])
    monkeypatch.setattr(OpenVinoEngine, "load", lambda self, graph, _: load(self, graph, "fp32"))


@pytest.mark.usefixtures("_any_cpu_has_bf16")
def test_only_close_calls_are_run_again_in_fp32(card, toy_pack, looks):
    save_photo(card / "faint.jpg", scene({5: animal(confidence=0.102)}))
    spoorkit.run(card, model=toy_pack)
    assert looks == ["bf16"] * 5 + ["fp32"]


@pytest.mark.usefixtures("_any_cpu_has_bf16")
def test_a_pack_that_drifts_runs_in_fp32_and_is_checked_once(card, toy_pack, looks, monkeypatch):
    checks = []
    monkeypatch.setattr(rounding, "measure_drift", lambda frames, *_: checks.append(len(frames)) or Drift(2.0, 0.0))
    for _ in range(2):
        spoorkit.run(card, model=toy_pack)
    assert (checks, looks) == ([3], ["fp32"] * 8)
