import json
import shutil
import zipfile
from pathlib import Path

import pytest

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.models.home import cache_folder, packs_folder
from spoorkit.models.manifest import Manifest
from spoorkit.models.pack import Pack
from tests.support import toy

pytestmark = pytest.mark.usefixtures("empty_home")


def test_a_pack_travels_as_one_file(command, toy_pack, tmp_path):
    command("models", "add", toy_pack)
    command("models", "export", "toy", "toy.spoorpack")
    command("models", "remove", "toy")
    assert "toy" not in command("models", "list").stdout
    command("models", "add", "toy.spoorpack", "--name", "carried")
    assert json.loads(command("models", "show", "carried").stdout)["name"] == "carried"
    hashes = {spoorkit.show_model(model).hash for model in ("carried", toy_pack, tmp_path / "toy.spoorpack")}
    assert len(hashes) == 1


def test_another_pack_of_the_same_name_is_never_replaced_unasked(toy_pack, tmp_path):
    first = spoorkit.add_model(toy_pack).id
    other = toy.make_pack(tmp_path / "other", gain=0.5)
    with pytest.raises(SpoorkitError, match="--replace"):
        spoorkit.add_model(other.folder)
    assert spoorkit.add_model(toy_pack).id == first
    assert spoorkit.add_model(other.folder, replace=True).id == other.id


def test_nothing_else_in_the_store_is_replaced_unasked(toy_pack, tmp_path):
    # Copied in by hand, or met under another letter case on Windows: its manifest has another name.
    other = toy.make_pack(packs_folder() / "toy", name="Toy", gain=0.5)
    assert [pack.name for pack in spoorkit.list_models()] == ["toy"]
    with pytest.raises(SpoorkitError, match="--replace"):
        spoorkit.add_model(toy_pack)
    (other.folder / "pack.json").write_text('{"format_version": 2}')
    with pytest.raises(SpoorkitError, match="--replace"):
        spoorkit.add_model(toy_pack)
    (other.folder / "pack.json").unlink()
    with pytest.raises(SpoorkitError, match="is not a pack"):
        spoorkit.add_model(toy_pack, replace=True)
    assert (other.folder / "labels.txt").exists()


@pytest.mark.parametrize("name", ["detector.onnx", "labels.txt", "geofence.json"])
def test_a_pack_that_cannot_be_loaded_does_not_replace_a_good_one(toy_pack, tmp_path, name):
    good, bad = spoorkit.add_model(toy_pack), toy.make_pack(tmp_path / "bad")
    (bad.folder / name).write_text("rubbish")
    Pack.seal(bad.folder, **bad.manifest.model_dump(exclude={"files"}))
    with pytest.raises(SpoorkitError, match=name):
        spoorkit.add_model(bad.folder, replace=True)
    assert spoorkit.show_model("toy") == good.manifest


@pytest.mark.parametrize("locked", ["toy", "new"])
def test_a_pack_stays_whole_when_windows_refuses_to_move_a_folder(toy_pack, tmp_path, monkeypatch, locked):
    good, rename = spoorkit.add_model(toy_pack), Path.rename

    def refusing(folder, target):
        if folder.name == locked:
            raise PermissionError(13, "Access is denied")
        return rename(folder, target)

    monkeypatch.setattr(Path, "rename", refusing)
    with pytest.raises(SpoorkitError, match="in use"):
        spoorkit.add_model(toy.make_pack(tmp_path / "other", gain=0.5).folder, replace=True)
    if locked == "toy":
        with pytest.raises(SpoorkitError, match="in use"):
            spoorkit.remove_model("toy")
    assert spoorkit.show_model("toy") == good.manifest


def test_a_name_that_means_two_packs_is_refused(toy_pack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    installed, newer = spoorkit.add_model(toy_pack), toy.make_pack(tmp_path / "toy", gain=0.5)
    with pytest.raises(SpoorkitError, match="both an installed pack and another pack's folder"):
        spoorkit.show_model("toy")
    assert spoorkit.show_model("./toy") == newer.manifest != installed.manifest


def test_a_carried_pack_with_a_built_in_name_needs_no_download(toy_pack, tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KAGGLE_API_ENDPOINT", server.url)
    spoorkit.export_model(toy_pack, "speciesnet")
    carried = spoorkit.add_model("speciesnet", name="speciesnet")
    assert spoorkit.add_model("kaggle:google/speciesnet/pyTorch/v4.0.3a/1") == carried
    assert server.requests == []


def test_a_pack_zipped_by_explorer_and_a_damaged_cache(toy_pack, tmp_path):
    file = shutil.make_archive(str(tmp_path / "mon modèle"), "zip", toy_pack.parent, toy_pack.name)
    assert spoorkit.show_model(file) == spoorkit.show_model(toy_pack)
    next(cache_folder("unpacked").glob("*/labels.txt")).unlink()
    assert spoorkit.show_model(file) == spoorkit.show_model(toy_pack)


def test_export_replaces_nothing(toy_pack):
    for file, message in ((toy_pack / "labels.txt", "exists already"), (toy_pack, "is a folder")):
        with pytest.raises(SpoorkitError, match=message):
            spoorkit.export_model(toy_pack, file)
    assert Pack.open(toy_pack)


def test_a_link_cannot_bring_the_users_files_into_a_pack(tmp_path):
    (tmp_path / "nests.csv").write_text("secret")
    (toy.make_pack(tmp_path / "pack").folder / "report.html").symlink_to(tmp_path / "nests.csv")
    with pytest.raises(SpoorkitError, match="is a link"):
        spoorkit.add_model(tmp_path / "pack")


def test_a_changed_file_is_noticed(tmp_path):
    folder = toy.make_pack(tmp_path / "pack").folder
    (folder / "labels.txt").write_text((folder / "labels.txt").read_text().replace("fox", "cat"))
    with pytest.raises(SpoorkitError, match=r"labels\.txt is missing or changed"):
        spoorkit.add_model(folder)
    assert spoorkit.list_models() == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer spoorkit"),
        ({"name": "../up"}, "name: String should match"),
        ({"files": {"../up": "0" * 64}}, "String should match"),
        ({"files": {}}, "not under 'files'"),
        ({"task": "pose"}, r"bad\.zip.pack\.json is not .* needs a stage with the role pose"),
        ({}, "lacks classifier.onnx"),
    ],
)
def test_a_wrong_manifest_is_refused(toy_pack, tmp_path, change, message):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("pack.json", json.dumps(json.loads((toy_pack / "pack.json").read_text()) | change))
    with pytest.raises(SpoorkitError, match=message):
        spoorkit.add_model(tmp_path / "bad.zip")


def test_half_a_pack_file(toy_pack, tmp_path):
    spoorkit.export_model(toy_pack, tmp_path / "toy.zip")
    (tmp_path / "toy.zip").write_bytes((tmp_path / "toy.zip").read_bytes()[:2000])
    with pytest.raises(SpoorkitError, match="not a whole pack file"):
        spoorkit.show_model(tmp_path / "toy.zip")


def test_remove_takes_only_installed_names(toy_pack):
    with pytest.raises(SpoorkitError, match="not an installed pack"):
        spoorkit.remove_model(str(toy_pack))
    assert (toy_pack / "pack.json").exists()


def test_released_manifests_open_and_keep_their_hashes():
    saved = json.loads((Path(__file__).parents[1] / "released/formats/manifests-1.json").read_text())
    assert [Manifest(**manifest).hash for manifest in saved.values()] == list(saved)
