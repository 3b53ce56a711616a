"""Models over the air."""

import os
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

import spoorkit
from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.device_config import read_config
from spoorkit.formats.device_messages import Release
from spoorkit.formats.hub_keys import HubKeys, verified
from spoorkit.jobs.examiner import Examiner
from spoorkit.models.looker import Looker
from spoorkit.models.pack import Pack
from spoorkit.project.schema.field import devices
from tests.field.bench import dead_link
from tests.field.rig import capture
from tests.support import toy
from tests.support.lessons import coat
from tests.support.survey import exported, hub_for


def resealed(pack, **files):
    for name, content in files.items():
        (pack.folder / f"{name}.onnx").write_bytes(content)
    return Pack.seal(pack.folder, **pack.manifest.model_dump(exclude={"files"}))


def fetched(bench):
    return [request.wanted for request in bench.requests() if request.wanted]


def model_of_next_capture(bench):
    path = capture(bench.camera, len(list(bench.camera.iterdir())))
    assert bench.watch().failures == {}
    return next(row["model"] for row in exported(bench.project) if row["file"] == path.name)


def test_only_what_is_new_is_fetched_and_a_cut_or_restart_resumes(bench, tmp_path):
    pack = resealed(toy.make_pack(tmp_path / "next", "next", gain=1.01), spare=os.urandom(300_000))
    spoorkit.assign_model(bench.project, pack.folder)
    assert bench.device().assigned == pack.id

    def tamper(envelope, deliver):
        if len(fetched(bench)) == 5:
            raise MemoryError
        return dead_link() if len(bench.sent) % 3 == 0 else deliver(envelope)

    bench.tamper = tamper
    with pytest.raises(MemoryError):
        bench.watch()
    bench.tamper = lambda envelope, deliver: deliver(envelope)
    bench.watch()
    files = pack.manifest.files
    assert {one.sha256 for one in fetched(bench)} & set(files.values()) == {files["detector.onnx"], files["spare.onnx"]}
    offsets = [one.offset for one in fetched(bench) if one.sha256 == files["spare.onnx"]]
    assert offsets == sorted(offsets) != [0]
    assert (bench.device().model, bench.device().assigned) == (pack.id, "")
    assert model_of_next_capture(bench) == pack.id


def test_a_pack_that_fails_its_trial_is_never_used(bench, tmp_path):
    broken = resealed(toy.make_pack(tmp_path / "broken", "broken"), classifier=b"no graph")
    spoorkit.assign_model(bench.project, broken.folder)
    assert model_of_next_capture(bench).startswith("toy@")
    (warning,) = bench.device().warnings
    assert warning.startswith(f"{broken.id} was not switched to: OpenVINO cannot load")
    assert not list(bench.outbox.glob("models/*"))


def test_a_pack_that_takes_the_device_down_is_given_up(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(Examiner, "try_out", lambda _: sys.exit())
    spoorkit.assign_model(bench.project, toy.make_pack(tmp_path / "huge", "huge", 1.01).folder)
    for _ in range(3):
        with pytest.raises(SystemExit):
            bench.watch()
    assert model_of_next_capture(bench).startswith("toy@")
    assert "ran out of memory" in bench.device().warnings[0]


def test_a_pack_that_passes_its_trial_but_crashes_on_real_photos_is_rolled_back(bench, tmp_path, monkeypatch):
    spoorkit.assign_model(bench.project, (huge := toy.make_pack(tmp_path / "huge", "huge", 1.01)).folder)
    bench.watch()
    look = Examiner.__call__
    monkeypatch.setattr(
        Examiner, "__call__", lambda self, files: sys.exit() if self.model == huge.id else look(self, files)
    )
    capture(bench.camera, 0)
    for _ in range(2):
        with pytest.raises(SystemExit):
            bench.watch()
    assert bench.watch().failures == {}
    assert exported(bench.project)[0]["model"].startswith("toy@")


def test_a_pack_that_fails_in_use_is_rolled_back_and_the_capture_seen_again(bench, tmp_path, monkeypatch):
    packs = [toy.make_pack(tmp_path / name, name, gain) for name, gain in {"a": 1.01, "b": 1.02, "c": 1.03}.items()]
    for pack in packs:
        spoorkit.assign_model(bench.project, pack.folder)
        bench.watch()
    assert len(list(bench.outbox.glob("models/*"))) == 2

    def look(self, *arguments, look=Looker.__call__):
        if self._pack.id == packs[2].id:
            raise SpoorkitError("The model failed to run.")
        return look(self, *arguments)

    monkeypatch.setattr(Looker, "__call__", look)
    assert model_of_next_capture(bench) == packs[1].id
    assert "back in use" in bench.device().warnings[0]
    next(bench.outbox.glob("models/*/detector.onnx")).write_bytes(b"spoilt on the card")
    for graph in bench.outbox.glob("models/*/classifier.onnx"):
        graph.unlink()
    assert model_of_next_capture(bench).startswith("toy@")


def test_only_the_hub_s_latest_signed_files_are_taken(bench, tmp_path):
    def offers(text=None):
        with bench.intake.project.write() as write:
            return write.db.scalar(devices.update().values(offer=text or devices.c.offer).returning(devices.c.offer))

    old, new = toy.make_pack(tmp_path / "old", "old", 1.01), toy.make_pack(tmp_path / "new", "new", 1.02)
    spoorkit.assign_model(bench.project, old.folder)
    old_offer = offers()
    spoorkit.assign_model(bench.project, new.folder)
    bench.watch()
    offers(old_offer)
    assert model_of_next_capture(bench) == new.id

    device = read_config(bench.config).device
    offers(HubKeys("f" * 64).sign(Release(device=device, serial=2**40, model="forged", files=[])).model_dump_json())
    assert model_of_next_capture(bench) == new.id
    assert bench.device().warnings == ["A model was refused: it does not carry the hub's signature."]

    spoorkit.assign_model(bench.project, old.folder)
    swapped = bench.intake.project.kept.path(old.manifest.files["detector.onnx"])
    shutil.copyfile(new.folder / "detector.onnx", swapped)
    assert model_of_next_capture(bench) == new.id
    assert "not those that it signed for" in bench.device().warnings[0]


def test_a_release_for_another_device_is_refused():
    keys = HubKeys("1" * 64)
    offer = keys.sign(Release(device="one", serial=1, model="m", files=[]))
    assert verified(offer, keys.public_key, "one").serial == 1
    with pytest.raises(SpoorkitError, match="another device"):
        verified(offer, keys.public_key, "other")


def test_a_newly_enrolled_animal_costs_only_the_gallery_and_no_picture_leaves(bench, spots_pack, tmp_path):
    shutil.copytree(spots_pack, pack := tmp_path / "spots")
    spoorkit.enrol([toy.save_photo(tmp_path / f"new/{n}.jpg", coat(40, n)) for n in range(3)], model=pack, name="Zuri")
    spoorkit.assign_model(bench.project, pack, ["gate"])
    bench.watch(model=spots_pack)
    (gallery,) = bench.outbox.glob("models/*/gallery.sqlite")
    assert len({one.sha256 for one in fetched(bench)}) == 1
    assert not list(gallery.parent.glob("*.html"))
    with closing(sqlite3.connect(gallery)) as db:
        assert db.execute("SELECT total(length(picture)) FROM pictures").fetchone() == (0,)
    toy.save_photo(bench.camera / "zuri.jpg", coat(40, 9))
    bench.watch(model=spots_pack)
    with hub_for(bench.project) as client:
        assert client("owner").read("captures")[0]["matches"][0]["individual"] == "Zuri"
