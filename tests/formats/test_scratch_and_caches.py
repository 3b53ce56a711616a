import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import spoorkit
from spoorkit.formats import scratch
from spoorkit.formats.caches import CachePolicy, prune_cache
from spoorkit.formats.files import refuse_overwriting
from spoorkit.models.home import CACHE_POLICIES, cache_folder
from tests.support.lessons import PRINT_HEADER, prints, write_csv
from tests.support.places import ROOT

DAY_S = 86_400
KILLED_WRITER = """
import os, pathlib
from spoorkit.formats.scratch import make_scratch_path, open_scratch_directory
make_scratch_path(pathlib.Path(), ".csv").write_text("exact positions")
with open_scratch_directory(pathlib.Path()) as directory:
    (directory / "model.onnx").touch()
    os._exit(0)
"""


def add_entry(path, idle_days, size_bytes=10_000):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(bytes(size_bytes))
    for aged in (path, path.parent):
        os.utime(aged, (time.time() - idle_days * DAY_S,) * 2)


def list_names(directory):
    return sorted(path.name for path in directory.glob("[!.]*"))


def test_scratch_of_a_killed_process_is_removed_and_that_of_a_live_one_stays(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER], cwd=tmp_path, check=True)
    assert len(list(tmp_path.iterdir())) == 2
    with scratch.open_scratch_directory(tmp_path) as live:
        refuse_overwriting(tmp_path / "results.csv", ())
        assert list(tmp_path.iterdir()) == [live]


def test_scratch_of_another_host_or_release_is_removed_after_a_week(tmp_path, monkeypatch):
    for name in (".spoorkit-00000000-1-01234567.csv", ".0123456789ab.csv", ".spoorkit-output", ".notes.csv"):
        (tmp_path / name).touch()
    scratch.remove_stale_scratch(tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    later = time.time() + 8 * DAY_S
    monkeypatch.setattr(scratch.time, "time", lambda: later)
    scratch.remove_stale_scratch(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".notes.csv", ".spoorkit-output"]


@pytest.mark.usefixtures("empty_home")
def test_no_pack_is_built_in_an_owner_only_directory(toy_pack, tmp_path, monkeypatch):
    """On Windows, mode 0o700 sets an ACL that children inherit and keep when they are renamed."""
    source_modes, rename = [], Path.rename
    monkeypatch.setattr(
        Path,
        "rename",
        lambda source, target: source_modes.append(source.parent.stat().st_mode) or rename(source, target),
    )
    spoorkit.add_model(toy_pack)
    table = write_csv(tmp_path / "known.csv", PRINT_HEADER, prints(range(8), range(3)))
    spoorkit.train_identifier(table, tmp_path / "cats", effort="quick")
    spoorkit.export_model("toy", tmp_path / "toy.spoorpack")
    spoorkit.show_model(tmp_path / "toy.spoorpack")
    (tmp_path / "ordinary").mkdir()
    assert source_modes == [(tmp_path / "ordinary").stat().st_mode] * 3
    assert {path.stat().st_mode for path in cache_folder("unpacked").glob("*/")} == set(source_modes)


def test_the_least_recently_used_entries_are_evicted_with_their_siblings(tmp_path):
    for name, idle_days in {"a.sqlite": 30, "a.sqlite-wal": 30, "b/model": 20, "c/model": 10, "d": 0}.items():
        add_entry(tmp_path / name, idle_days)
    os.utime(tmp_path / "b/model", (time.time() - 5 * DAY_S, time.time() - 20 * DAY_S))
    prune_cache(tmp_path, CachePolicy(30_000))
    assert list_names(tmp_path) == ["b", "d"]


def test_an_entry_in_use_is_never_evicted_and_an_idle_one_expires(tmp_path):
    for policy, directory in ((CachePolicy(0), tmp_path / "full"), (CachePolicy(10**9, 14), tmp_path / "idle")):
        add_entry(directory / "old", 15)
        add_entry(directory / "new", 1)
        prune_cache(directory, policy)
        assert list_names(directory) == ["new"]


@pytest.mark.usefixtures("empty_home")
def test_using_a_cache_applies_its_policy(tmp_path):
    (tmp_path / "home/cache").mkdir(parents=True)
    add_entry(tmp_path / "home/cache/journals/old.sqlite", 91)
    assert list_names(cache_folder("journals")) == []


def test_every_cache_has_a_policy():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert set(re.findall(r'cache_folder\("(\w+)"', source)) - CACHE_POLICIES.keys() <= {"encoders", "converter"}
