"""Make a small card to try spoorkit on, from the freely licensed photos in scikit-image: FOLDER."""

import sys
from datetime import datetime, timedelta
from pathlib import Path

from PIL import Image
from PIL.ExifTags import IFD, Base
from skimage import data

PHOTOS = [data.cat(), data.astronaut(), data.stereo_motorcycle()[0], data.grass(), data.gravel()]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(PHOTOS, 1):
        path = folder / f"IMG_{number:04}.JPG"
        if not path.exists():
            taken = datetime(2026, 5, 1, 6) + timedelta(hours=number)
            exif = Image.Exif()
            exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
            Image.fromarray(pixels).convert("RGB").save(path, quality=92, exif=exif)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
