"""Stored formats, and the settings that users type."""

import shutil
import sqlite3
import stat
from contextlib import closing

import pytest
from typer.testing import CliRunner

import spoorkit
from spoorkit.cli.app import app
from spoorkit.field import outbox
from spoorkit.formats.device_config import Address, read_config
from spoorkit.media.discover import OUTPUT_MARKER
from tests.field.rig import capture, stored
from tests.released.save_outbox_format import RELEASED
from tests.support.survey import exported


@pytest.mark.parametrize("version", range(1, outbox.FORMAT_VERSION + 1))
def test_an_outbox_of_every_format_is_delivered_whole(version, bench):
    """The hub is new, as after the loss of its disk, so it must ask again for what had been reported."""
    sample = RELEASED / f"outbox-{version}"
    shutil.copytree(sample / "media", bench.outbox / "media")
    (bench.outbox / OUTPUT_MARKER).touch()
    with closing(sqlite3.connect(bench.outbox / outbox.DATABASE)) as db:
        db.executescript((sample / "outbox.sql").read_text("utf-8"))
    assert read_config(sample / "device.toml").preview_pixels == 16
    assert bench.watch() == spoorkit.Watched(3, 0, {})
    assert {row["file"]: row["label"] for row in exported(bench.project)} == {
        "0.jpg": "red fox",
        "1.jpg": "red deer",
        "2.jpg": "grey wolf",
    }
    assert {sha256 for _, sha256 in stored(bench.project)} == {path.name for path in sample.glob("media/*/*")}


def test_an_outbox_that_is_newer_damaged_or_someone_s_folder_is_left_alone(bench):
    bench.watch()
    with closing(sqlite3.connect(database := bench.outbox / outbox.DATABASE)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(spoorkit.SpoorkitError, match="newer spoorkit"):
        bench.watch()
    database.write_text("no database" * 100)
    with pytest.raises(spoorkit.SpoorkitError, match="is damaged"):
        bench.watch()
    with pytest.raises(spoorkit.SpoorkitError, match="has other files"):
        bench.watch(outbox=bench.config.parent)


def test_a_project_is_never_taken_for_an_outbox(bench):
    """Both keep files under `media`, and an outbox deletes those that it does not know."""
    capture(bench.camera, 0)
    bench.watch()
    with pytest.raises(spoorkit.SpoorkitError, match="has other files"):
        bench.watch(outbox=bench.project)
    assert len(stored(bench.project)) == 1


@pytest.mark.parametrize("url", ["http://hub.invalid", "mqtt://192.0.2.1:1883", "http://localhost.invalid"])
def test_plain_text_is_for_loopback_unless_asked_for(url, tmp_path):
    """Nothing is sent: adding a device only writes a file."""
    with pytest.raises(spoorkit.SpoorkitError, match="--plain-text"):
        spoorkit.add_device(tmp_path / "project", "gate", hub=url, out=tmp_path / "device.toml")
    assert Address.parse(url, plain_text=True).port in (80, 1883)


@pytest.mark.parametrize(
    "url", ["", "hub.invalid", "ftp://127.0.0.1:21", "https://", "https://a:b", "https://a\nb", "https://[1"]
)
def test_what_is_no_address_is_refused(url):
    with pytest.raises(spoorkit.SpoorkitError, match="must look like"):
        Address.parse(url, plain_text=True)


def test_adding_never_overwrites_a_credential_or_leaves_half_a_device(bench, tmp_path):
    before = bench.config.read_bytes()
    for name, options, message in [
        ("other", {"out": bench.config}, "exists already"),
        ("Gate", {}, "called Gate already"),
        (" ", {}, "1 to 100"),
        ("other", {"latitude": 1}, "both"),
        ("other", {"latitude": 91, "longitude": 0}, "-90 to 90"),
        ("other", {"ca": bench.config}, "PEM"),
    ]:
        with pytest.raises(spoorkit.SpoorkitError, match=message):
            spoorkit.add_device(
                bench.project, name, hub="https://localhost", **{"out": tmp_path / "new.toml"} | options
            )
    assert (bench.config.read_bytes(), len(spoorkit.list_devices(bench.project))) == (before, 1)
    assert stat.S_IMODE(bench.config.stat().st_mode) == 0o600
    assert b"36.8219" not in before


def test_a_configuration_as_notepad_saves_it_and_one_with_a_slip(bench):
    text, config = bench.config.read_text(), read_config(bench.config, priority=["lion", "leopard"])
    bench.config.write_text(text.replace("priority = []", 'Priority = "lion, leopard"'), "utf-16", newline="\r\n")
    assert read_config(bench.config) == config
    for old, new, message in [
        ("keep_blanks", "keep_blank", "keep_blank: Extra"),
        ("= false", "= nope", "line 4"),
        ("format_version = 1", "format_version = 2", "newer spoorkit"),
        (config.secret, config.secret[1:], "secret: String should match"),
    ]:
        bench.config.write_text(text.replace(old, new))
        with pytest.raises(spoorkit.SpoorkitError, match=message) as refusal:
            read_config(bench.config)
        assert config.secret[1:] not in str(refusal.value)


def test_the_hub_s_commands(toy_pack, tmp_path, monkeypatch):
    def call(line):
        done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    monkeypatch.chdir(tmp_path)
    call("devices add gate --project p --hub mqtts://localhost:8883 --priority lion --keep-blanks --country ken")
    config = read_config(tmp_path / "device.toml")
    assert (config.priority, config.keep_blanks, config.country) == (["lion"], True, "KEN")
    call(f"devices assign {toy_pack} gate --project p")
    assert call("devices list --project p").startswith("gate\tnever heard\t0 captures\tassigned toy@")
    call("devices broker --project p --out broker")
    assert f"{config.device}:$7$" in (tmp_path / "broker/passwords").read_text()
    call("field bridge --config device.toml --out edge --port 1884")
    assert "listener 1884 127.0.0.1" in (tmp_path / "edge/mosquitto.conf").read_text()
    with pytest.raises(spoorkit.SpoorkitError, match="has other files"):
        call("devices broker --project p --out p")
    call("webhooks add https://localhost/key --project p --species lion --silent-hours 12")
    assert call("webhooks list --project p") == "1\thttps://localhost:443\tlion, 12 h of silence\t0 waiting\n"
    call("webhooks remove 1 --project p")
    call("devices remove gate --project p")
    assert call("devices list --project p") == call("webhooks list --project p") == ""
