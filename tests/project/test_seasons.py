"""Whole field seasons against a reference model. Set SPOORKIT_SEASONS to play more of them."""

import os
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select

import spoorkit
from spoorkit.core.clock import to_seconds
from spoorkit.project import reviews
from spoorkit.project.dashboard import get_dashboard
from spoorkit.project.deployments import correct_clock
from spoorkit.project.gate import Access, Filter, Gate
from spoorkit.project.schema import events, media, observations
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project
from tests.support.cards import ProjectDriver, edit_tags
from tests.support.survey import START, exported, read_csv
from tests.support.toy import DEER, FOX, animal, make_pack, save_photo, scene

LATITUDES = {"north": 1.0, "ridge": 1.1, "river": 1.2}
PERIODS = ["2026-05-01,2026-05-10", "2026-05-11,2026-05-30"]
FACTORY_DATE = datetime(2017, 1, 1)
SCIENTIFIC_NAMES = {
    "red fox": "Vulpes vulpes",
    "red deer": "Cervus elaphus",
    "grey wolf": "Canis lupus",
    "dog family": "Canidae",
}
SITES = st.sampled_from(list(LATITUDES))


@dataclass
class Photo:
    name: str
    true_time: datetime
    stored_time: datetime
    species: str
    prediction: str
    review: str | None = None

    @property
    def label(self):
        return self.review or self.prediction


@dataclass
class Card:
    site: str
    directory: Path
    photos: list[Photo]
    is_mounted: bool
    """Whether it is read at a mount point that all cards share, with `--site`."""


class Season(RuleBasedStateMachine):
    cards = Bundle("cards")

    def __init__(self, directory, pack, other_pack):
        super().__init__()
        self.root, self.other_pack = Path(tempfile.mkdtemp(dir=directory)), other_pack
        self.driver = ProjectDriver(self.root / "project", pack)
        self.all_cards, self.has_sheet, self.change_count = [], False, 0
        spoorkit.create_project(self.driver.directory)
        self.project = Project.open(self.driver.directory)
        self.snapshots = Snapshots(self.project)  # kept throughout, as the web app's is

    def teardown(self):
        self.project.engine.dispose()
        shutil.rmtree(self.root)

    def run_card(self, card, site=None, damage=None, **options):
        directory = card.directory
        if card.is_mounted or damage:
            directory = self.root / ("NO NAME" if card.is_mounted else f"partial/{card.site}")
            shutil.rmtree(directory, ignore_errors=True)
            shutil.copytree(card.directory, directory)
        if damage:
            last_path = max(directory.rglob("*.JPG"))
            last_path.unlink() if damage == "missing" else os.truncate(last_path, {"empty": 0, "half": 30_000}[damage])
        self.driver.run(directory, site=site or (card.site if card.is_mounted else None), **options)
        for photo in card.photos:
            photo.prediction = "dog family" if options and photo.species == "red fox" else photo.species

    def find_rows(self, photo):
        query = select(observations.c.id, media.c.import_id, events.c.deployment_id)
        query = query.select_from(observations.join(media).join(events, events.c.id == media.c.event_id))
        with self.project.read() as db:
            return db.execute(query.where(observations.c.current, media.c.time == to_seconds(photo.stored_time))).all()

    def find_import_ids(self, card):
        return sorted({row.import_id for photo in card.photos for row in self.find_rows(photo)})

    @initialize(has_sheet=st.booleans())
    def start(self, has_sheet):
        if has_sheet:
            self.import_sheet()

    @rule(
        target=cards,
        site=SITES,
        taxa=st.lists(st.sampled_from([FOX, DEER]), min_size=2, max_size=3),
        is_mounted=st.booleans(),
        is_reset=st.sampled_from([False, False, True]),
        mistake=st.sampled_from([None, "missing", "empty", "half", "no model", "rerun site", "move site"]),
    )
    def add_card(self, site, taxa, is_mounted, is_reset, mistake):
        index = len(self.all_cards)
        card = Card(site, self.root / f"visit {index}" / site, [], is_mounted)
        for number, taxon in enumerate(taxa):
            elapsed = timedelta(days=number * 7 + index % 7, hours=index // 7)
            time = (FACTORY_DATE if is_reset else START) + elapsed
            photo = Photo(f"DCIM/100MEDIA/IMG_{number:04}.JPG", START + elapsed, time, taxon.label, taxon.label)
            pixels = scene({5: animal(taxon)}, seed=index * 10 + number)
            path = save_photo(card.directory / photo.name, pixels, time, BodySerialNumber=f"S{site}")
            os.truncate(path, 200_000)  # every card's files have the same names, sizes and modification times
            os.utime(path, (0, 0))
            card.photos.append(photo)
        self.all_cards.append(card)
        wrong_site = next(name for name in LATITUDES if name != site)
        if mistake == "no model":
            self.driver.add(card.directory)
        elif mistake in ("rerun site", "move site"):
            self.run_card(card, site=wrong_site)
        elif mistake:
            self.run_card(card, damage=mistake)
        if mistake == "move site":
            spoorkit.move_import(self.driver.directory, *self.find_import_ids(card), site)
        else:
            self.run_card(card, site=site if mistake == "rerun site" else None)
        return card

    @rule()
    def import_sheet(self):
        self.driver.add_sheet(*(f"{site},{LATITUDES[site]},36,UTC,{dates}" for site in LATITUDES for dates in PERIODS))
        self.has_sheet = True

    @rule(card=cards, change=st.sampled_from([None, "tags", "directory", "model"]))
    def repeat_card(self, card, change):
        self.change_count += 1
        if change == "tags":
            for photo in card.photos:
                edit_tags(card.directory / photo.name, notice=f"edit {self.change_count}")
        elif change == "directory":
            (parent := self.root / f"archive {self.change_count}").mkdir()
            card.directory = card.directory.rename(parent / card.site)
        self.run_card(card, **{"model": self.other_pack, "block": ["red fox"]} if change == "model" else {})

    @rule(card=cards, in_files=st.booleans())
    def correct_reset_clock(self, card, in_files):
        for photo in (photo for photo in card.photos if photo.stored_time != photo.true_time):
            if in_files:
                edit_tags(card.directory / photo.name, photo.true_time)
            else:
                (row,), shown = self.find_rows(photo), to_seconds(photo.stored_time)
                with self.project.write() as write:
                    correct_clock(write, row.deployment_id, to_seconds(photo.true_time) - shown, shown, shown)
            photo.stored_time = photo.true_time
        self.run_card(card)

    @rule(card=cards, index=st.integers(0, 1), label=st.sampled_from(["grey wolf", "red deer"]))
    def review_photo(self, card, index, label):
        (row,) = self.find_rows(photo := card.photos[index])
        with self.project.write() as write:
            reviews.review(write, "ada", [reviews.Edit(id=row.id, label=label)])
        photo.review = label

    @rule(card=cards, by_restoring=st.booleans())
    def undo_and_recover(self, card, by_restoring):
        import_ids = self.find_import_ids(card)
        # An import that completed a card also relabelled files, and a later run may have replaced those labels.
        records = [record for record in spoorkit.list_imports(self.driver.directory) if record.id in import_ids]
        if any(record.relabelled_count for record in records):
            return
        for import_id in reversed(import_ids):
            spoorkit.undo_import(self.driver.directory, import_id)
        self.all_cards.remove(card)
        self.check_outputs()
        self.all_cards.append(card)
        for import_id in import_ids if by_restoring else ():
            spoorkit.restore_import(self.driver.directory, import_id)
        if not by_restoring:
            self.run_card(card)

    @invariant()
    def check_outputs(self):
        photos = [(card.site, photo) for card in self.all_cards for photo in card.photos]
        rows = exported(self.driver.directory)
        assert Counter(
            (row["site"], row["captured_at"][:19], row["label"], row["reviewer"]) for row in rows
        ) == Counter(
            (site, photo.stored_time.isoformat(), photo.label, "ada" if photo.review else "") for site, photo in photos
        )
        assert self.driver.count_readable_files() == len(photos)
        dashboard = get_dashboard(Gate(self.snapshots.latest(), Access(True, True)), Filter(), 0)
        assert dashboard.observations == len(photos)
        if not self.has_sheet:
            return
        assert all(float(row["latitude"]) == LATITUDES[row["site"]] for row in rows)
        dated = [(site, photo) for site, photo in photos if photo.stored_time == photo.true_time]
        if not dated:  # the exports refuse a survey with no dated files
            return
        if len(dated) == len(photos):
            assert {row.label: row.detections for row in dashboard.species} == Counter(
                photo.label for _, photo in dated
            )
        assert self.read_occupancy() == {(site, photo.label, f"{photo.true_time:%Y-%m-%d}") for site, photo in dated}
        assert self.read_occurrences() == sorted(
            (site, SCIENTIFIC_NAMES[photo.label], photo.true_time.isoformat()) for site, photo in dated
        )

    def read_occupancy(self):
        rows = exported(self.driver.directory, "occupancy", occasion_days=1)
        cells = ((row, name) for row in rows for name in row if name.startswith("y_") and row[name] == "1")
        return {(row["site"], row["label"], name.removeprefix("y_")) for row, name in cells}

    def read_occurrences(self):
        package = self.root / "package"
        spoorkit.export_project(self.driver.directory, "camtrap-dp", package, exact_locations=True)
        site_names = {row["deploymentID"]: row["locationName"] for row in read_csv(package / "deployments.csv")}
        rows = (row for row in read_csv(package / "observations.csv") if row["observationLevel"] == "event")
        return sorted((site_names[row["deploymentID"]], row["scientificName"], row["eventStart"][:19]) for row in rows)


@pytest.mark.integration
def test_every_photo_stays_stored_once_at_its_site_and_all_outputs_agree(toy_pack, tmp_path):
    other_pack = make_pack(tmp_path / "other", name="other").folder
    options = settings(
        max_examples=int(os.environ.get("SPOORKIT_SEASONS", "4")),
        stateful_step_count=12,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Season(tmp_path, toy_pack, other_pack), settings=options)
