"""What all the commands have in common, and `spoorkit doctor`."""

import inspect
import os
import re
import shutil
import subprocess
import tomllib

import pytest

import spoorkit
from tests.product.command_line import COMMANDS, GROUPS_AND_COMMANDS
from tests.support.places import ROOT, SPOORKIT


def test_each_command_has_a_typed_function_that_the_manual_names():
    rows = re.findall(r"^\| (`.+?) \| (`.+?) \|", (ROOT / "docs/python.md").read_text("utf-8"), re.MULTILINE)
    listed = [[re.findall(r"`(.+?)`", cell) for cell in row] for row in rows]
    functions = {command: name for row in listed for command, name in zip(*row, strict=True)}
    assert set(functions) == {" ".join(words[1:]) for words in COMMANDS}
    for name in functions.values():
        function = getattr(spoorkit, name)
        signature = inspect.signature(function)
        types = [signature.return_annotation, *(one.annotation for one in signature.parameters.values())]
        assert inspect.Signature.empty not in types, name
        assert function.__doc__, name


def test_every_public_name_loads():
    assert {getattr(spoorkit, name).__name__ for name in spoorkit.__all__} == set(spoorkit.__all__)


def test_help_explains_every_argument_and_option():
    parameters = [(words, one) for words, command in COMMANDS.items() for one in command.params]
    assert [(*words[1:], one.name) for words, one in parameters if not one.help] == []
    arguments = [(words, one) for words, one in parameters if one.param_type_name == "argument"]
    assert [(*words[1:], one.name) for words, one in arguments if not re.fullmatch("[A-Z_]+", one.metavar or "")] == []


def test_the_list_of_commands_fits_a_terminal():
    summaries = {words: command.get_short_help_str(60) for words, command in GROUPS_AND_COMMANDS.items()}
    assert [" ".join(words) for words, summary in summaries.items() if summary.endswith("...") and words[1:]] == []


def test_a_full_disk_gives_one_message(toy_pack):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run([*SPOORKIT, "models", "show", toy_pack], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "Error: No space left on device. Free some space, then run the same command again.\n"
    assert done.returncode == 2


def test_a_folder_that_cannot_be_made_gives_one_message(command, toy_pack, tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.setenv("SPOORKIT_HOME", str(tmp_path / "home"))
    (line,) = command("models", "add", toy_pack, status=2).stderr.splitlines()
    assert str(tmp_path / "home") in line
    assert "Errno" not in line


def test_output_sent_to_a_file_keeps_any_script(tmp_path):
    """Windows would give it the code page that is set here."""
    variables = os.environ | {"PYTHONIOENCODING": "cp1252", "SPOORKIT_HOME": str(tmp_path / "ช้าง")}
    assert "ช้าง".encode() in subprocess.run([*SPOORKIT, "doctor"], env=variables, capture_output=True).stdout


@pytest.mark.usefixtures("empty_home")
def test_doctor_tells_whole_packs_from_damaged_ones(command, toy_pack):
    whole, changed, unreadable = (spoorkit.add_model(toy_pack, name=name) for name in ("a", "b", "c"))
    assert spoorkit.doctor().problems == {}
    (changed.folder / "labels.txt").write_text("something else")
    (unreadable.folder / "pack.json").write_text("{")
    found = spoorkit.doctor()
    assert found.packs == {"a": whole.manifest.hash[:12], "b": None, "c": None}
    assert (found.cores, found.gpu, found.extras["directml"]) == (os.cpu_count(), False, None)
    assert found.free_bytes == pytest.approx(shutil.disk_usage(whole.folder).free, abs=5e9)
    done = command("doctor", status=1)
    assert "b: damaged" in done.stdout
    assert f"Precision      {found.precision}" in done.stdout
    assert "labels.txt is missing or changed" in done.stderr


def test_doctor_still_reports_when_the_engine_is_broken(command, tmp_path, monkeypatch):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/openvino.py").write_text("raise ImportError('DLL load failed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"))
    done = command("doctor", status=1)
    assert "does not work" in done.stdout
    assert "DLL load failed" in done.stderr


def test_the_changelog_opens_with_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert re.search(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1] == version
