import signal
import socket
import subprocess
import threading
import time

import av
import numpy as np
import pytest

import spoorkit
from spoorkit import SpoorkitError
from tests.support.lessons import COLOURS, ground
from tests.support.places import SPOORKIT
from tests.support.survey import exported, read_csv
from tests.support.toy import save_video


def crossing(count=12):
    frames = [ground(0) for _ in range(count)]
    for number, pixels in enumerate(frames):
        pixels[35:85, 10 + 7 * (number % 12) : 60 + 7 * (number % 12)] = COLOURS["red"]
    return frames


def times_in(video):
    with av.open(video) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        return [(frame.time, frame.width) for frame in container.decode(video=0)]


def test_a_turned_video_with_uneven_frames(command, squares_pack, tmp_path):
    times = [0, 0.25, 0.5, 0.75, 1, 2, 2.25, 2.5, 2.75, 3, 3.5, 3.75]
    save_video(tmp_path / "card/clip.mov", [np.rot90(frame, -1).copy() for frame in crossing()], times, rotation=90)
    options = ["--video-interval", 0.5, "--annotate", "drawn", "--crops", "crops", "--project", "project"]
    assert "Tracks: red 1" in command("run", "card", "--model", squares_pack, "--out", "out.csv", *options).stderr
    rows = read_csv(tmp_path / "out.csv")
    assert [(int(row["frame"]), float(row["time_s"]), row["track"], row["label"]) for row in rows] == [
        (*one, "1", "red") for one in enumerate(times)
    ]
    assert [160 * float(row["x"]) for row in rows] == pytest.approx([10 + 7 * number for number in range(12)], abs=10)
    assert times_in(tmp_path / "drawn/clip.mov.mp4") == [(pytest.approx(time_s), 160) for time_s in times]
    assert len(list((tmp_path / "crops/clip.mov/track-1").glob("*.jpg"))) == 8
    assert [row["label"] for row in exported(tmp_path / "project")] == ["red"]


def test_a_damaged_video_gives_its_frames_and_an_error_row(command, squares_pack, tmp_path):
    video = save_video(tmp_path / "card/clip.mkv", crossing(48))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    (tmp_path / "card/empty.mp4").touch()
    command("run", "card", "--model", squares_pack, "--out", "out.csv", "--annotate", "drawn", status=1)
    *found, cut, empty = read_csv(tmp_path / "out.csv")
    assert len(found) > 8
    assert {row["label"] for row in found} == {"red"}
    assert ("cut short" in cut["error"], empty["file"], empty["kind"]) == (True, "empty.mp4", "error")


def test_a_stream_is_followed_and_its_password_is_kept_out(command, squares_pack, server, tmp_path):
    server.files["/live.mkv"] = save_video(tmp_path / "live.mkv", crossing()).read_bytes()
    url = f"{server.url}/live.mkv".replace("//", "//ranger:hunter2@")
    said = command("run", url, "--model", squares_pack, "--duration", 2.5, "--annotate", "drawn").stderr
    assert "track 1: red" in said
    assert [row["frame"] for row in read_csv(tmp_path / "stream-results.csv")] == [str(number) for number in range(10)]
    assert len(times_in(next((tmp_path / "drawn").rglob("*.mp4")))) == 10
    assert "hunter2" not in said + (tmp_path / "stream-results.csv").read_text() + str(list(tmp_path.rglob("*")))
    with pytest.raises(SpoorkitError, match="cannot be read") as caught:
        spoorkit.run(url.replace("live", "other"), model=squares_pack)
    assert "hunter2" not in str(caught.value)


def test_ctrl_c_ends_a_live_stream_with_its_results(squares_pack, tmp_path):
    def broadcast(listener):
        with listener.accept()[0] as peer, pytest.raises(OSError, match=r"pipe|reset"):  # noqa: PT012
            out = av.open(
                peer.makefile("wb", 0), "w", "matroska", {"live": "1", "cluster_time_limit": "50", "flush_packets": "1"}
            )
            stream = out.add_stream("mpeg4", rate=20)
            stream.cctx.width, stream.cctx.height = 160, 120
            while True:
                out.mux(stream.encode(av.VideoFrame.from_ndarray(crossing(1)[0], format="rgb24")))
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=broadcast, args=(listener,), daemon=True).start()
        line = [
            *SPOORKIT,
            "run",
            f"tcp://127.0.0.1:{listener.getsockname()[1]}",
            "--model",
            squares_pack,
            "--out",
            "out.csv",
        ]
        with subprocess.Popen(
            line,
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        ) as run:
            assert any("track 1: red" in said for said in run.stderr)
            run.send_signal(signal.SIGINT)
            assert run.wait(30) == 0
    assert {row["track"] for row in read_csv(tmp_path / "out.csv")} == {"1"}
