"""Projects of generated coats, for the Identify and Individuals pages."""

from datetime import timedelta

import spoorkit
from tests.support.lessons import coat
from tests.support.survey import START
from tests.support.toy import save_photo

DAY_S = 86_400


def import_coats(project, *photos):
    """Import (coat number, seconds after START) photos at one site, unclassified. `spots_pack` knows coats 1 to 8."""
    card = project.parent / "card"
    for index, (coat_number, seconds) in enumerate(photos):
        save_photo(card / f"east/{index}.jpg", coat(coat_number, 10 + index), START + timedelta(seconds=seconds))
    spoorkit.import_into(project, card)


def list_rows(api):
    return sorted(api.rows(), key=lambda row: row["media"])


def read_names(api):
    """Return the label and name of each photo."""
    return [(row["label"], row["individual"]) for row in list_rows(api)]


def set_names(api, *names):
    """Give the first photos a (label, name) each."""
    edits = zip(list_rows(api), names, strict=False)
    api.review(*({"id": row["id"], "label": label, "individual": name} for row, (label, name) in edits))


def read_animals(api):
    animals = api.read("individuals")["animals"]
    return sorted((animal["label"], animal["name"], animal["event_count"]) for animal in animals)


def get_reference(api, name):
    """Return the individual `name` as the rename and merge requests take it."""
    label_id = next(animal["label_id"] for animal in api.read("individuals/names") if animal["name"] == name)
    return {"label_id": label_id, "name": name, "version": api.read(f"individuals/{label_id}", name=name)["version"]}
