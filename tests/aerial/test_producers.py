"""Orthophotos and drone photos as OpenDroneMap, DJI and Parrot write them."""

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.enums import ColorInterp

from spoorkit.aerial.ground import locate, outline_of
from spoorkit.media.drone import read_viewpoint
from spoorkit.media.raster import open_raster
from tests.support.land import save_drone_photo, save_raster


def save_orthophoto(path, band_count, dtype, fill_value):
    """Write a vertical gradient whose right half is transparent."""
    pixels = np.full((64, 64, band_count + 1), fill_value, dtype)
    pixels[:, :32, :-1] = 100 + np.arange(64)[:, None, None]
    pixels[..., -1] = 255 * (np.arange(64) < 32)
    with rasterio.open(save_raster(path, pixels), "r+") as file:
        file.colorinterp = [ColorInterp.gray, *[ColorInterp.undefined] * (band_count - 1), ColorInterp.alpha]
    return str(path)


@pytest.mark.parametrize(
    ("band_count", "dtype", "fill_value"),
    [(1, "float32", 2**32), (5, "uint16", 65535), (2, "uint16", 0), (3, "uint16", 65535), (3, "float32", 0)],
)
def test_alpha_band_masks_area_and_stretch(tmp_path, band_count, dtype, fill_value):
    with open_raster(save_orthophoto(tmp_path / "a.tif", band_count, dtype, fill_value)) as raster:
        assert outline_of(raster).area == 32 * 64
        assert np.ptp(raster.overview.pixels[:, :32], axis=(0, 1)).min() > 200
        patch = raster.resampled((0, 0, 64, 64), 27, 27)
        row = patch.pixels[13][patch.valid[13]]
        assert np.ptp(row) < 5, "the fill value is blended into the edge"


def save_photo_with_xmp(path, **tags):
    save_drone_photo(path, np.zeros((300, 400, 3), np.uint8), (5, 51))
    elements = "".join(f"<drone:{name}>{value}</drone:{name}>" for name, value in tags.items())
    with Image.open(path) as image:
        image.load()
        image.save(path, exif=image.getexif(), xmp=f"<x:xmpmeta>{elements}</x:xmpmeta>".encode())
    return str(path)


def test_parrot_height_written_as_rational(tmp_path):
    tags = {"CameraPitchDegree": -89.9, "CameraYawDegree": 146.8, "AboveGroundAltitude": "175/4", "Other": "1/0"}
    with open_raster(path := save_photo_with_xmp(tmp_path / "a.jpg", **tags)) as raster:
        assert read_viewpoint(path, raster.capture).height_m == 43.75


def test_all_zero_gimbal_angles_count_as_missing(tmp_path):
    angles = {f"Gimbal{axis}Degree": "+0.00" for axis in ("Pitch", "Yaw", "Roll")}
    with open_raster(path := save_photo_with_xmp(tmp_path / "a.jpg", RelativeAltitude=79.4, **angles)) as raster:
        assert locate(raster, path) == "no gimbal angles"


def test_dji_nadir_photo_with_flipped_roll_and_yaw(tmp_path):
    corners = []
    for yaw, roll in ((30, 0), (-150, 180)):
        tags = {"RelativeAltitude": 40, "GimbalPitchDegree": -90, "GimbalYawDegree": yaw, "GimbalRollDegree": roll}
        with open_raster(path := save_photo_with_xmp(tmp_path / "a.jpg", **tags)) as raster:
            corners.append(locate(raster, path).to_wgs84(np.zeros((1, 2))))
    assert corners[0] == pytest.approx(corners[1], abs=1e-8)
