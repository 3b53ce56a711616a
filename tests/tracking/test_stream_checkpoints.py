import av
import pytest
from PIL import Image

import spoorkit
from spoorkit.jobs import tracks
from spoorkit.media.mp4 import writing_mp4
from tests.support.survey import read_csv
from tests.support.toy import animal, save_video, scene


class KillingReporter(spoorkit.Reporter):
    """Raises when a track is announced. As after SIGKILL, the code that writes the final results never runs."""

    def say(self, message):
        if "track 1" in message:
            raise SystemExit


@pytest.fixture
def stream_url(server, tmp_path):
    server.files["/live.avi"] = save_video(tmp_path / "live.avi", [scene({5: animal()})] * 12).read_bytes()
    return f"{server.url}/live.avi"


def test_a_killed_stream_keeps_the_tracks_that_it_announced(stream_url, toy_pack, tmp_path, monkeypatch):
    monkeypatch.setattr(tracks, "_CHEAP_CHECKPOINT_S", float("inf"))
    with pytest.raises(SystemExit):
        spoorkit.run(stream_url, model=toy_pack, out=tmp_path / "out.csv", reporter=KillingReporter())
    assert [(row["track"], row["label"]) for row in read_csv(tmp_path / "out.csv")] == [("1", "red fox")] * 3


@pytest.mark.usefixtures("empty_home")
def test_checkpoints_change_neither_the_final_results_nor_the_history(stream_url, toy_pack, tmp_path, monkeypatch):
    monkeypatch.setattr(tracks, "_MIN_CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(tracks, "_MAX_CHECKPOINT_SHARE", float("inf"))
    spoorkit.run(tmp_path / "live.avi", model=toy_pack, out=tmp_path / "out.csv", track=True)
    expected = read_csv(tmp_path / "out.csv")
    spoorkit.run(stream_url, model=toy_pack, out=tmp_path / "out.csv")
    columns = ("frame", "track", "label", "score", "x")
    assert [[row[name] for name in columns] for row in read_csv(tmp_path / "out.csv")] == [
        [row[name] for name in columns] for row in expected
    ]
    assert len(spoorkit.list_versions()) == 1


@pytest.mark.usefixtures("empty_home")
def test_a_killed_stream_keeps_a_crop_of_each_announced_track(stream_url, toy_pack, tmp_path):
    crop_directory = tmp_path / "crops"
    spoorkit.run(stream_url, model=toy_pack, crops=crop_directory)
    assert (len(list(crop_directory.rglob("*.jpg"))), spoorkit.list_versions()) == (8, [])
    with pytest.raises(SystemExit):
        spoorkit.run(stream_url, model=toy_pack, crops=crop_directory, reporter=KillingReporter())
    (crop_path,) = crop_directory.rglob("*.jpg")
    assert crop_path.parent.name == "track-1"
    with Image.open(crop_path) as crop:
        assert crop.getpixel((crop.width // 2, crop.height // 2)) == pytest.approx(animal(), abs=10)


def test_a_killed_stream_keeps_its_footage(stream_url, toy_pack, tmp_path):
    with pytest.raises(SystemExit):
        spoorkit.run(stream_url, model=toy_pack, annotate=tmp_path / "annotated", reporter=KillingReporter())
    (recording,) = (tmp_path / "annotated").glob("recording-*.mp4")
    spoorkit.run(stream_url, model=toy_pack, annotate=tmp_path / "annotated")
    assert list((tmp_path / "annotated").glob("recording-*.mp4")) == [recording]


def test_an_unfinished_recording_is_playable(tmp_path):
    with writing_mp4(tmp_path / "recording.mp4", fragmented=True) as write:
        for index in range(100):
            write(scene({5: animal()}), index / 10)
        with av.open(tmp_path / "recording.mp4") as container:
            assert sum(1 for _ in container.decode(video=0)) >= 80
