"""Save a sample outbox and configuration of the current formats, for every later release to deliver."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from spoorkit.field import agent, outbox
from spoorkit.field.outbox import Stage
from spoorkit.formats.device_config import read_config, write_config
from spoorkit.formats.files import file_stamp
from spoorkit.jobs.intake import Intake
from spoorkit.media.discover import find_media
from spoorkit.project.store import Project
from tests.field.bench import Bench, dead_link
from tests.field.rig import START, until
from tests.support import toy

RELEASED = Path(__file__).with_name("formats")


def main():
    """One capture at each stage: reported, examined, and only taken."""
    target = RELEASED / f"outbox-{outbox.FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        folder = Path(scratch)
        with Project.open(folder / "project", create=True) as project, closing(Intake(project)) as intake:
            bench = Bench(folder, project.folder, intake, toy.make_pack(folder / "toy").folder)
            patch.setattr(agent, "open_link", lambda _: bench)
            bench.configure(preview_pixels=16)

            def photograph(name, label):
                toy.save_photo(bench.camera / name, toy.scene({5: toy.animal(label)})[::4, ::4], START)

            for count, (label, tamper) in enumerate([(toy.FOX, bench.only_results), (toy.DEER, dead_link)]):
                photograph(f"{count}.jpg", label)
                bench.sent, bench.tamper = [], tamper
                with bench.watching():
                    until(lambda: any(one.chunks if not count else one.reports for one in bench.requests()))  # noqa: B023
            photograph("2.jpg", toy.WOLF)
        with outbox.open_outbox(bench.outbox) as opened:
            opened.take(last := find_media([bench.camera])[-1], file_stamp(last.location))
            assert [len(opened.waiting(stage)) for stage in Stage] == [1, 1, 1, 0]
        shutil.copytree(bench.outbox / "media", target / "media")
        write_config(target / "device.toml", read_config(bench.config, secret="0" * 64))
        with closing(sqlite3.connect(bench.outbox / outbox.DATABASE)) as db:
            statements = [*db.iterdump(), f"PRAGMA user_version = {outbox.FORMAT_VERSION};"]
        (target / "outbox.sql").write_text("\n".join(statements) + "\n", "utf-8")


if __name__ == "__main__":
    main()
