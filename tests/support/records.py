"""Projects built from lists of labelled captures, without media files or a model."""

import json
from datetime import datetime, timedelta

import spoorkit
from spoorkit.project.dashboard import get_dashboard
from spoorkit.project.gate import Access, Filter, Gate
from spoorkit.project.reviews import Edit, review
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project

FIRST_NOON = datetime(2026, 5, 1, 12)
TAXA = {
    "animal": "1f689929-883d-4dae-958c-3d57ab5b6c16;;;;;;animal",
    "bird": "1;aves;;;;;bird",
    "pheasant family": "2;aves;galliformes;phasianidae;;;pheasant family",
    "red fox": "3;mammalia;carnivora;canidae;vulpes;vulpes;red fox",
    "red deer": "4;mammalia;artiodactyla;cervidae;cervus;elaphus;red deer",
    "mammal": "5;mammalia;;;;;mammal",
}


def get_noon(day_index, seconds=0):
    return FIRST_NOON + timedelta(days=day_index, seconds=seconds)


def import_captures(project, captures, taxa=TAXA):
    """Import (site, time, labels) captures as MegaDetector JSON. No labels is a blank, and None a failure."""
    class_ids = {name: str(index) for index, name in enumerate(taxa)}

    def describe_box(label):
        box = {"category": "2" if label == "human" else "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.2, 0.2]}
        return box | ({"classifications": [[class_ids[label], 0.8]]} if label in class_ids else {})

    images = [
        {
            "file": f"{site}/IMG_{index:05}.jpg",
            "datetime": time and f"{time:%Y:%m:%d %H:%M:%S}",
            "detections": None if labels is None else [describe_box(label) for label in labels],
        }
        for index, (site, time, labels) in enumerate(captures)
    ]
    batch = {
        "detection_categories": {"1": "animal", "2": "person"},
        "classification_categories": {class_id: name for name, class_id in class_ids.items()},
        "classification_category_descriptions": {class_ids[name]: taxon for name, taxon in taxa.items()},
        "images": images,
    }
    path = project.parent / "results.json"
    path.write_text(json.dumps(batch))
    spoorkit.import_into(project, path)


def import_sheet(project, *rows):
    """Import rows of site, latitude, longitude, start and end, in UTC+1."""
    path = project.parent / "sheet.csv"
    path.write_text("site,latitude,longitude,start,end,timezone\n" + "".join(f"{row},UTC+1\n" for row in rows))
    spoorkit.import_into(project, path)


def open_gate(project, people=True):
    with Project.open(project) as opened:
        return Gate(Snapshots(opened).latest(), Access(exact=True, people=people))


def read_dashboard(project, interval_s=1800, **filters):
    return get_dashboard(open_gate(project), Filter(**filters), interval_s)


def review_observations(project, filters=None, **changes):
    """Apply `changes` to the observations that match `filters`. Without changes, confirm them."""
    gate = open_gate(project)
    ids = gate.snapshot.columns["id"][gate.select(Filter(**filters or {}))].tolist()
    with Project.open(project) as opened, opened.write() as write:
        review(write, "owner", [Edit(id=observation_id, **changes) for observation_id in ids])


def count_omissions(result):
    return {(omission.code, omission.unit): omission.count for omission in result.omissions}
