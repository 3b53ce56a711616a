"""Editing a device, and replacing its credential."""

import pytest
from typer.testing import CliRunner

import spoorkit
from spoorkit.cli.app import app
from tests.field.rig import capture, contents, stored
from tests.support.survey import exported, hub_for

pytestmark = pytest.mark.usefixtures("empty_home")


def deliver_capture(bench, number):
    capture(bench.camera, number)
    bench.watch()


def read_latitudes(bench):
    return [float(row["latitude"]) for row in sorted(exported(bench.project), key=lambda row: row["file"])]


def test_a_move_leaves_earlier_captures_and_a_correction_moves_them(bench):
    deliver_capture(bench, 0)
    assert spoorkit.edit_device(bench.project, "Gate", latitude=5, longitude=6) == 0
    deliver_capture(bench, 1)
    assert read_latitudes(bench) == [-1.2921, 5]

    options = ["--new-name", "dam", "--latitude", "7", "--longitude", "6", "--correct-earlier"]
    result = CliRunner().invoke(app, ["devices", "edit", "gate", "--project", str(bench.project), *options])
    assert "moved: 1." in result.stderr
    deliver_capture(bench, 2)
    assert read_latitudes(bench) == [-1.2921, 7, 7]
    assert (bench.device().name, bench.device().site) == ("dam", "gate")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"new_name": "DAM"}, "called dam already"),
        ({"new_name": " "}, "1 to 100 characters"),
        ({"latitude": 1}, "both latitude and longitude"),
        ({"latitude": 91, "longitude": 0}, "got 91, 0"),
        ({"latitude": float("nan"), "longitude": 0}, "got nan"),
    ],
)
def test_a_bad_edit_is_refused(bench, tmp_path, changes, message):
    spoorkit.add_device(bench.project, "dam", hub="http://127.0.0.1:1", out=tmp_path / "dam.toml")
    with pytest.raises(spoorkit.SpoorkitError, match=message):
        spoorkit.edit_device(bench.project, "gate", **changes)


def test_a_new_credential_delivers_from_the_same_outbox(bench):
    deliver_capture(bench, 0)
    old_config = bench.config.read_text()
    with hub_for(bench.project) as client:
        owner = client("owner")
        (device,) = owner.read("devices")["devices"]
        body = {"hub": device["hub"], "version": device["version"], "priority": ["red fx"]}
        response = owner.json("POST", "devices/1/credential", body)
    assert "Did you mean 'red fox'" in response["warnings"][0]
    secret_line = next(line for line in old_config.splitlines() if line.startswith("secret"))
    assert secret_line not in response["config"]
    bench.config.write_text(response["config"])
    deliver_capture(bench, 1)
    assert stored(bench.project) == contents(bench.camera)
