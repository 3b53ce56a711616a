import struct
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.ExifTags import GPS, IFD

from spoorkit.core.errors import MediaError
from spoorkit.media.exif import reconyx_time
from spoorkit.media.photo import read_header, read_photo, stored_size
from tests.support.toy import save_photo, scene


def read(path):
    return read_photo(str(path))


@pytest.mark.parametrize("name", ["cmyk", "with_exif_orientation", "truncated_file"])
def test_awkward_copies_of_a_real_photo_look_like_it(cameratrap, name):
    def small(file):
        pixels, capture = read(cameratrap / "speciesnet_test" / file)
        assert capture.width > capture.height
        return np.asarray(Image.fromarray(pixels).resize((64, 48)), float)[:24]

    assert np.abs(small(f"african_elephants_{name}.jpg") - small("african_elephants.jpg")).mean() < 5


@pytest.mark.parametrize(("suffix", "scale"), [("png", 257), ("tif", 257), ("png", 16)])
def test_deep_grey_is_scaled_not_clipped(tmp_path, suffix, scale):
    grey = np.tile(np.arange(256, dtype=np.uint16), (8, 1))
    Image.fromarray(grey * scale).save(tmp_path / f"deep.{suffix}")
    pixels, _ = read(tmp_path / f"deep.{suffix}")
    assert pixels.shape == (8, 256, 3)
    assert np.abs(pixels[..., 1].astype(int) - grey).max() <= 1


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"hello" * 99, "corrupt"), (b"%!PS-Adobe-3.0", "corrupt")]
)
def test_files_that_are_no_photos(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(MediaError, match=cause):
        read(tmp_path / "bad.jpg")


@pytest.mark.parametrize("side", [17_000, 60_000])
def test_an_oversized_photo_is_refused_from_its_header(tmp_path, side):
    content = save_photo(tmp_path / "huge.jpg", scene()).read_bytes()
    size_at = content.index(b"\xff\xc0") + 5
    (tmp_path / "huge.jpg").write_bytes(content[:size_at] + struct.pack(">2H", side, side) + content[size_at + 4 :])
    with pytest.raises(MediaError, match="too large"):
        read(tmp_path / "huge.jpg")


def test_a_png_with_a_bad_sector_is_not_taken_as_whole(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 9, (400, 400, 3), np.uint8)).save(path := tmp_path / "a.png")
    content = path.read_bytes()
    path.write_bytes(content[:20_000] + b"\xff" * 512 + content[20_512:])
    assert read(path)[1].truncated


def test_truncation_is_noticed(tmp_path):
    content = save_photo(tmp_path / "stub.jpg", scene()).read_bytes()
    (tmp_path / "stub.jpg").write_bytes(content[: content.index(b"\xff\xda") + 20])
    assert read(tmp_path / "stub.jpg")[1].truncated


def test_a_date_kept_only_in_a_reconyx_maker_note(cameratrap):
    assert read(cameratrap / "speciesnet_test/american_black_bear.jpg")[1].captured_at == datetime(2010, 11, 6, 4, 4)


@pytest.mark.parametrize("name", ["speciesnet_test/blank.jpg", "camtrap_dp/example/media/20210531082538-RCNX0031.JPG"])
def test_maker_notes_agree_with_exif_where_a_file_has_both(cameratrap, name):
    with Image.open(cameratrap / name) as image:
        tags = image.getexif().get_ifd(IFD.Exif)
    assert f"{reconyx_time(tags[0x927C]):%Y:%m:%d %H:%M:%S}" == tags[0x9003]


@given(st.sampled_from([b"\x01\xf1", b"RECONYXH2"]), st.binary(max_size=90))
def test_a_garbled_maker_note_gives_a_real_time_or_none(signature, rest):
    time = reconyx_time(signature + rest)
    assert time is None or time.year > 1970


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"taken": "2026:05:01 06:07:08"}, "2026-05-01T06:07:08"),
        ({"taken": "2026-5-1 6:07:08", "OffsetTimeOriginal": "-03:00"}, "2026-05-01T06:07:08-03:00"),
        ({"taken": "2026:05:01 06:07:08", "OffsetTimeOriginal": "   :  "}, "2026-05-01T06:07:08"),
        ({"taken": "0000:00:00 00:00:00"}, None),
        ({"DateTime": "2026:05:01 06:07:08"}, None),
        ({}, None),
    ],
)
def test_time_is_never_invented(tmp_path, tags, expected):
    time = read(save_photo(tmp_path / "a.jpg", scene(), **tags))[1].captured_at
    assert (time and time.isoformat()) == expected


@pytest.mark.parametrize(("degrees", "expected"), [((1.0, 30.0, 0.0), (-1.5, 1.5)), ((0.0, 0.0, 0.0), None)])
def test_gps_position(tmp_path, degrees, expected):
    exif = Image.Exif()
    exif.get_ifd(IFD.GPSInfo).update(
        {GPS.GPSLatitudeRef: "S", GPS.GPSLatitude: degrees, GPS.GPSLongitudeRef: "E", GPS.GPSLongitude: degrees}
    )
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    assert read(tmp_path / "a.jpg")[1].position == expected


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(scene({0: (250, 0, 0)})[:80, :128]).save(path := tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
    header = read_header(path)
    assert np.array_equal(read(path)[0], upright)
    assert read_photo(str(path), enough=16)[1] == header
    assert ((header.width, header.height), stored_size(path)) == (upright.size, ((128, 80), orientation))


def test_an_animation_is_not_judged_by_its_first_frame(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.gif", append_images=[Image.new("RGB", (8, 8), "red")])
    with pytest.raises(MediaError, match="animation"):
        read(tmp_path / "a.gif")


@pytest.mark.parametrize("shape", [(1, 1), (2, 300_001), (777, 1003)])
def test_pixels_are_exact_across_copy_strips(shape, tmp_path):
    expected = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    Image.fromarray(expected).save(tmp_path / "noise.bmp")
    np.testing.assert_array_equal(read_photo(str(tmp_path / "noise.bmp"))[0], expected)
