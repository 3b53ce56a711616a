import os
import shutil
import subprocess
import sys

import pytest

import spoorkit
from spoorkit.project.store import Project
from tests.support import survey

EXPORT_AND_BACK_UP = """
import spoorkit
spoorkit.export_project("disk/project", "csv", "out/observations.csv", exact_locations=True, include_people=True)
spoorkit.export_project("disk/project", "camtrap-dp", "out/package")
spoorkit.back_up("disk/project", "out/backup.zip")
"""
MOUNT = "mount -t tmpfs -o size=8m tmpfs disk && cp -r project disk/"
FAULTS = {"full": "{ cat /dev/zero > disk/filler; true; }", "read-only": "mount -o remount,ro disk"}


@pytest.fixture
def sqlite_project(tmp_path, survey_card, toy_pack):
    spoorkit.create_project(tmp_path / "project", media="folder")
    return survey.fill(tmp_path / "project", survey_card, toy_pack)


def assert_outputs_are_complete(project, directory):
    spoorkit.restore(directory / "out/backup.zip", directory / "restored")
    assert survey.read_csv(directory / "out/observations.csv") == survey.exported(project) != []
    assert survey.exported(directory / "restored") == survey.exported(project)
    assert len(list(directory.glob("restored/media/*/*"))) == len(list(project.glob("media/*/*"))) > 0
    assert sorted(path.name for path in (directory / "out").iterdir()) == ["backup.zip", "observations.csv", "package"]


@pytest.mark.integration
@pytest.mark.parametrize("fault", FAULTS)
def test_backup_and_export_work_from_an_unwritable_file_system(sqlite_project, tmp_path, fault):
    (tmp_path / "disk").mkdir()
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*unshare, MOUNT], cwd=tmp_path).returncode:
        pytest.skip("mount namespaces are unavailable; the next test covers the same code")
    script = f'{MOUNT} && {FAULTS[fault]} && "$0" -c "$1"'
    subprocess.run([*unshare, script, sys.executable, EXPORT_AND_BACK_UP], cwd=tmp_path, check=True)
    assert_outputs_are_complete(sqlite_project, tmp_path)


def test_a_detached_copy_includes_the_write_ahead_log(sqlite_project, tmp_path, monkeypatch):
    with Project.open(sqlite_project):  # an open connection keeps the next commit in the log
        spoorkit.configure(sqlite_project, title="In the log")
        with monkeypatch.context() as patch:
            patch.setattr(os, "access", lambda path, _: path != sqlite_project)
            patch.setattr(
                Project, "scratch", lambda self, real=Project.scratch: self.folder != sqlite_project and real(self)
            )
            spoorkit.export_project(
                sqlite_project, "csv", tmp_path / "out/observations.csv", exact_locations=True, include_people=True
            )
            spoorkit.export_project(sqlite_project, "camtrap-dp", tmp_path / "out/package")
            spoorkit.back_up(sqlite_project, tmp_path / "out/backup.zip")
    assert_outputs_are_complete(sqlite_project, tmp_path)
    assert spoorkit.configure(tmp_path / "restored").title == "In the log"


@pytest.mark.usefixtures("empty_home")
def test_a_replaced_export_is_recoverable_and_not_beside_the_new_one(sqlite_project, tmp_path):
    out = tmp_path / "shared/package"
    spoorkit.export_project(sqlite_project, "camtrap-dp", out, exact_locations=True)
    spoorkit.export_project(sqlite_project, "camtrap-dp", out, exact_locations=True)
    assert spoorkit.list_versions() == []
    (out / "datapackage.json").write_text("edited by the user")
    exact = {path.name: path.read_bytes() for path in out.iterdir()}
    spoorkit.export_project(sqlite_project, "camtrap-dp", out)
    assert {path.name for path in out.parent.rglob("*")} == {*exact, "package"}
    assert {path.name: path.read_bytes() for path in spoorkit.restore_version(out).iterdir()} == exact
