from types import SimpleNamespace

import psutil
import pytest

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.project.store import Project


@pytest.mark.parametrize("root", ["OneDrive - Trust", "Dropbox", "Library/CloudStorage/Box-Box", "syncthing"])
def test_a_new_project_in_a_synced_directory_is_refused(tmp_path, root):
    (tmp_path / "syncthing/.stfolder").mkdir(parents=True)
    directory = tmp_path / root / "Documents/survey"
    with pytest.raises(SpoorkitError, match=r"is synced.*local disk"):
        Project.open(directory, create=True)
    with pytest.raises(SpoorkitError, match="is synced"):
        spoorkit.create_project(directory)
    assert not directory.parent.exists()


def test_only_the_innermost_mount_decides(tmp_path, monkeypatch):
    file_systems = {tmp_path: "cifs", tmp_path / "disk": "ext4"}
    mounts = [SimpleNamespace(mountpoint=str(path), fstype=name) for path, name in file_systems.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    with pytest.raises(SpoorkitError, match="network drive"):
        spoorkit.create_project(tmp_path / "survey")
    spoorkit.create_project(tmp_path / "disk/survey")


def test_an_existing_project_in_a_synced_directory_still_opens(tmp_path):
    spoorkit.create_project(tmp_path / "Dropbox notes/survey")
    (tmp_path / "Dropbox notes").rename(tmp_path / "Dropbox")
    with Project.open(tmp_path / "Dropbox/survey", create=True) as project:
        assert project.folder.parent.name == "Dropbox"
