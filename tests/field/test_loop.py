import shutil
from datetime import timedelta

import pytest

import spoorkit
from spoorkit.core.options import DEFAULT_ENCODER
from spoorkit.formats.device_config import read_config, write_config
from spoorkit.jobs import retraining
from spoorkit.models.home import cache_folder, key_of
from spoorkit.project.store import Project
from tests.field import rig
from tests.support import toy
from tests.support.services import free_port
from tests.support.survey import exported, hub_for


@pytest.mark.usefixtures("empty_home")
def test_capture_delivery_review_retraining_and_the_new_pack_on_the_device(toy_pack, encoder, tmp_path):
    """The toy pack calls every animal a fox, and reviewers say that the darker ones are jackals."""
    project, camera, config, port = tmp_path / "project", tmp_path / "camera", tmp_path / "device.toml", free_port()

    def photograph(day):
        scene = toy.scene({day % 16: (170, 0, 10) if day % 3 else (250, 0, 0)}, seed=day)
        toy.save_photo(camera / f"{day}.jpg", scene, rig.START + timedelta(day))

    spoorkit.add_device(project, "gate", hub=f"http://127.0.0.1:{port}", out=config)
    write_config(config, read_config(config, heartbeat_s=0.5, remove_delivered=True))
    for day in range(48):
        photograph(day)
    with rig.hub(project, port), rig.device(camera, config, "--model", toy_pack) as device, hub_for(project) as client:
        rig.until(lambda: not any(camera.iterdir()))
        owner = client("owner")
        assert {row["label"] for row in owner.rows()} == {"red fox"}
        owner.review(
            *({"id": row["id"]} | ({"label": "jackal"} if row["detection_score"] < 0.8 else {}) for row in owner.rows())
        )

        shutil.copytree(encoder, cache_folder("encoders") / key_of(DEFAULT_ENCODER))  # so that it needs no download
        assert retraining.retrain(project, str(toy_pack), "quick", spoorkit.Reporter())[0].verdict == "better"
        with Project.open(project) as opened:
            retraining.adopt(opened, retraining.last_trial(project).new.model, "owner")
        devices = [{"number": row["number"], "version": row["version"]} for row in owner.read("devices")["devices"]]
        owner.json("POST", "devices/models", {"model": owner.read("devices/models")[0], "devices": devices})
        rig.until(lambda: owner.read("devices")["devices"][0]["model"].startswith("reviews-1@"))

        for day in (99, 100):
            photograph(day)
        rig.until(lambda: not any(camera.iterdir()))
        assert device.stop() == 0
    latest = {row["file"]: (row["label"], row["model"].partition("@")[0]) for row in exported(project)}
    assert (latest["99.jpg"], latest["100.jpg"]) == (("red fox", "reviews-1"), ("jackal", "reviews-1"))
