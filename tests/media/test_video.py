import av
import numpy as np
import pytest

from spoorkit.core.errors import MediaError
from spoorkit.media.video import _capture_time, frame_at, frames_at, sample_video
from tests.support.toy import animal, save_video, scene


def numbers(path, interval_s=1):
    return [sample.number for sample in sample_video(str(path), interval_s)]


@pytest.mark.parametrize(("name", "frames"), [("chimp.mp4", 15), ("PICT0021.ASF", 61), ("07120049.AVI", 60)])
def test_real_videos(cameratrap, name, frames):
    assert len(numbers(cameratrap / "video" / name)) == frames


def test_frames_are_picked_by_timestamp_not_by_count(tmp_path):
    path = save_video(tmp_path / "a.mkv", [scene()] * 7, times_s=[0, 0.25, 0.5, 0.75, 3, 3.25, 4])
    assert numbers(path) == [0, 4, 6]
    assert numbers(path, 0.5) == [0, 2, 4, 6]


def test_a_phones_rotation_is_applied(tmp_path):
    path = save_video(tmp_path / "a.mp4", [scene({0: animal()})[:128]] * 2, rotation=-90)
    _, pixels, capture, _ = next(sample_video(str(path), 1))
    assert (capture.width, capture.height) == (128, 256)
    assert pixels[10, -10, 0] > 200  # a clockwise turn takes the top left corner to the top right


def test_a_cameras_clock_gets_no_offset(tmp_path):
    path = save_video(tmp_path / "a.mp4", [scene()], creation_time="2026-05-01T06:07:08Z")
    assert next(sample_video(str(path), 1))[2].captured_at.isoformat() == "2026-05-01T06:07:08"


def test_a_cut_video_gives_its_frames_and_then_an_error(tmp_path):
    path = save_video(tmp_path / "a.avi", [scene(seed=seed) for seed in range(40)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = sample_video(str(path), 1)
    assert next(frames)[0] == 0
    with pytest.raises(MediaError, match=r"cut short|corrupt"):
        list(frames)


def test_a_playlist_is_not_followed(tmp_path):
    save_video(tmp_path / "real.avi", [scene()])
    (tmp_path / "list.avi").write_text("ffconcat version 1.0\nfile real.avi\n")
    with pytest.raises(MediaError):
        numbers(tmp_path / "list.avi")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_frame_far_in_is_the_one_that_counting_gives(tmp_path, suffix):
    with av.open(path := tmp_path / f"a.{suffix}", "w") as out:
        stream = out.add_stream("libx264", 25, {"g": "12", "bf": "3", "b_strategy": "0"}, width=64, height=64)
        for number in range(60):
            out.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), 4 * number, np.uint8))))
        out.mux(stream.encode())
    for number, pixels in frames_at(str(path), [0, 35, 36, 37, 59]):
        assert (frame_at(str(path), number) == pixels).all()
    with pytest.raises(MediaError, match="no such frame"):
        frame_at(str(path), 60)


@pytest.mark.parametrize("offset", ["+0300", "+03:00"])
def test_an_iphones_time_keeps_its_offset(tmp_path, offset):
    path = save_video(tmp_path / "a.mkv", [scene()])
    with av.open(path) as container:
        container.metadata["com.apple.quicktime.creationdate"] = f"2026-05-01T06:07:08{offset}"
        assert _capture_time(container).isoformat() == "2026-05-01T06:07:08+03:00"


def save_offset_video(path, start_s, codec="mpeg4"):
    """Write 12 s at 5 frames a second. In an MP4, a negative `start_s` becomes an edit list, as in a lossless trim."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 5, width=64, height=64)
        for index in range(60):
            frame = av.VideoFrame.from_ndarray(scene(seed=index)[:64, :64].copy())
            frame.pts = 5 * start_s + index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "mov", "asf", "mts", "flv", "avi"])
def test_late_start_is_not_reported_as_truncation(tmp_path, suffix):
    codec = "libx264" if suffix in ("mts", "flv") else "mpeg4"
    assert len(numbers(save_offset_video(tmp_path / f"a.{suffix}", 10, codec))) >= 12


def test_video_trimmed_by_edit_list_is_read_whole(tmp_path):
    path = save_offset_video(tmp_path / "a.mp4", -5)
    with av.open(path) as container:
        assert container.streams.video[0].frames == 60
    assert len(numbers(path)) == 7


def test_truncated_video_with_late_start_is_reported(tmp_path):
    path = save_offset_video(tmp_path / "a.mkv", 10)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(MediaError, match=r"cut short: \d s of 12 s"):
        numbers(path)


@pytest.mark.parametrize("suffix", ["avi", "mp4", "mkv"])
def test_video_opens_when_tags_are_not_utf8(tmp_path, suffix):
    path = save_video(tmp_path / f"a.{suffix}", [scene()] * 8, title="PLACEHOLDER")
    content = path.read_bytes()
    assert b"PLACEHOLDER" in content
    path.write_bytes(content.replace(b"PLACEHOLDER", b"For\xeat \xff\xfe\xc0\xaf."))
    assert numbers(path) == [0, 4]
