"""Cards whose photos can be edited as users' tools do, and a driver for a project that takes them."""

import io
import zlib
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from PIL import Image
from PIL.ExifTags import IFD, Base
from sqlalchemy import select

import spoorkit
from spoorkit.project import reviews
from spoorkit.project.schema import media, observations
from spoorkit.project.store import Project
from tests.support.survey import START, exported
from tests.support.toy import animal, save_photo, scene

SHEET_HEADER = "site,lat,lon,tz,start,end"


def write_photo(path, hours=0, colour=None, seed=None, **tags):
    """Write a photo, of a fox by default. Its background depends on `seed`, or else on the path and the time."""
    seed = zlib.crc32(f"{path.parts[-3:]} {hours} {tags}".encode()) if seed is None else seed
    return save_photo(path, scene({5: colour or animal()}, seed), START + timedelta(hours=hours), **tags)


def write_card(directory, hours=(0, 1, 2), first_number=1, **tags):
    for number, hour in enumerate(hours, first_number):
        write_photo(directory / f"IMG_{number:04}.JPG", hour, **tags)
    return directory


def edit_tags(path, captured_at=None, notice="(c) the reserve"):
    """Rewrite the EXIF segment and leave the image data as it is, as exiftool does."""
    content = path.read_bytes()
    with Image.open(io.BytesIO(content)) as photo:
        exif = photo.getexif()
        exif[Base.Copyright] = notice
        if captured_at:
            exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{captured_at:%Y:%m:%d %H:%M:%S}"
        segment = exif.tobytes()
    start = content.index(b"Exif\0\0") - 2
    end = start + int.from_bytes(content[start : start + 2])
    path.write_bytes(content[:start] + (len(segment) + 2).to_bytes(2) + segment + content[end:])


@dataclass
class ProjectDriver(spoorkit.Reporter):
    directory: Path
    pack: Path
    messages: list[str] = field(default_factory=list)

    def say(self, message):
        self.messages.append(message)

    def run(self, card, **options):
        options = {"model": self.pack, "precision": "fp32"} | options
        return spoorkit.run(card, project=self.directory, reporter=self, **options)

    def add(self, source, **options):
        return spoorkit.import_into(self.directory, source, reporter=self, **options)

    def add_sheet(self, *rows, header=SHEET_HEADER, **options):
        (path := self.directory.parent / "sheet.csv").write_text("\n".join([header, *rows]))
        return self.add(path, **options).message

    def read(self, *columns):
        rows = sorted(tuple(row[column] for column in columns) for row in exported(self.directory))
        return [row[0] for row in rows] if len(columns) == 1 else rows

    def review(self, file_name, **changes):
        """Review the current observation of the last stored file whose name ends with `file_name`."""
        query = select(observations.c.id).join(media).where(observations.c.current, media.c.name.endswith(file_name))
        with Project.open(self.directory) as project, project.write() as write:
            observation_id = write.db.scalar(query.order_by(media.c.id.desc()))
            return reviews.review(write, "ada", [reviews.Edit(id=observation_id, **changes)])

    def count_readable_files(self):
        """Return how many stored files the project can open. Raises if one is missing or has been replaced."""
        with Project.open(self.directory) as project, project.read() as db:
            return sum(project.original(row).is_file() for row in db.execute(select(media)))
