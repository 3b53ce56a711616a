"""The files in deploy/. With no container engine, their commands are run as plain processes."""

import configparser
import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from typer.main import get_command

import spoorkit
from spoorkit.cli.app import app
from tests.field import rig
from tests.support import toy
from tests.support.places import ROOT, SPOORKIT
from tests.support.services import free_port
from tests.support.survey import exported

DEPLOY = ROOT / "deploy"


@pytest.mark.usefixtures("mosquitto", "s3")
def test_compose_s_commands_make_a_hub_that_takes_captures_over_tls(new_database, toy_pack, tmp_path):
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    hub_port, broker_port = free_port(), free_port()
    here = {"/data": tmp_path / "data", "/broker": tmp_path / "broker", "/set-up-hub.sh": DEPLOY / "set-up-hub.sh"}
    here |= {"8443": hub_port, "8883": broker_port, "0.0.0.0": "127.0.0.1", r"\$\{HUB_HOST.*?\}": "localhost"}
    here["postgresql://.*"] = new_database()

    def command(service):
        words = services[service].get("entrypoint", []) + services[service]["command"]
        swap = {f"({old})": str(new) for old, new in here.items()}
        return [re.sub("|".join(swap), lambda found: [*swap.values()][found.lastindex - 1], word) for word in words]

    project = tmp_path / "data/project"
    spoorkit_on_path = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(command("set-up"), env=spoorkit_on_path, check=True)
    urls = {"https": f"https://localhost:{hub_port}", "mqtts": f"mqtts://localhost:{broker_port}"}
    for name, url in urls.items():
        spoorkit.add_device(project, name, hub=url, out=tmp_path / f"{name}.toml")
    spoorkit.write_broker(project, tmp_path / "broker")
    spoorkit.assign_model(project, toy_pack)
    with (
        rig.broker(Path(command("broker")[-1]), broker_port),
        rig.Process(tmp_path / "hub.log", *SPOORKIT, *command("hub"), port=hub_port),
    ):
        for number, name in enumerate(urls):
            folder = rig.capture(tmp_path / "cameras" / name, number).parent
            assert spoorkit.watch(folder, config=tmp_path / f"{name}.toml", once=True).delivered == 1
    assert [row["label"] for row in exported(project)] == ["red fox"] * 2
    assert not (project / "media").exists()
    assert [sha256 for _, sha256 in rig.stored(project)] == [sha256 for _, sha256 in rig.contents(tmp_path / "cameras")]


def test_the_unit_and_the_images_name_real_commands_and_files():
    (unit := configparser.ConfigParser()).read(DEPLOY / "spoorkit-field.service")
    image = (DEPLOY / "device.Dockerfile").read_text()
    for words in (shlex.split(unit["Service"]["ExecStart"])[1:], yaml.safe_load(image.partition("\nCMD ")[2])):
        watch = get_command(app).commands[words[0]].commands[words[1]]
        assert watch.make_context("watch", words[2:]).params["config"].name == "device.toml"
    copied = [re.findall(r"^COPY (.+) \S+$", path.read_text(), re.MULTILINE) for path in DEPLOY.glob("*.Dockerfile")]
    assert [all((ROOT / name).exists() for line in lines for name in line.split()) for lines in copied] == [True] * 2


def test_a_device_runs_on_its_own_short_list_of_libraries(toy_pack, tmp_path):
    """Every other installed library is hidden from it, as if it were missing."""
    waiting = [line for line in (DEPLOY / "device-requirements.txt").read_text().splitlines() if line[0] != "#"]
    listed = {"spoorkit"}
    for one in map(Requirement, waiting):
        if (name := canonicalize_name(one.name)) not in listed and (
            not one.marker or one.marker.evaluate({"extra": ""})
        ):
            listed.add(name)
            waiting += requires(name) or []
    hidden = [
        name for name, owners in packages_distributions().items() if listed.isdisjoint(map(canonicalize_name, owners))
    ]
    assert {"torch", "sqlalchemy", "fastapi", "scipy", "rasterio"} <= set(hidden)
    code = f"import sys; sys.modules |= dict.fromkeys({hidden}); from spoorkit.cli.app import main; main()"
    spoorkit.add_device(
        tmp_path / "project", "gate", hub=f"http://127.0.0.1:{(port := free_port())}", out=tmp_path / "d.toml"
    )
    rig.capture(tmp_path / "camera", 0)
    toy.save_video(tmp_path / "camera/clip.mp4", [toy.scene({6: toy.animal()})] * 4)
    with rig.hub(tmp_path / "project", port):
        watch = "field", "watch", "camera", "--config", "d.toml", "--model", toy_pack, "--country", "KEN", "--once"
        subprocess.run([sys.executable, "-c", code, *watch], cwd=tmp_path, check=True)
    assert rig.stored(tmp_path / "project") == rig.contents(tmp_path / "camera")
