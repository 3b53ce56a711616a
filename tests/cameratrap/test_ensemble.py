import gzip
import json

import pytest

from spoorkit.cameratrap.ensemble import Ensemble
from spoorkit.cameratrap.geofence import Geofence
from spoorkit.cameratrap.place import Place
from spoorkit.core.taxon import BLANK, Taxonomy
from spoorkit.models.evidence import Ranking
from spoorkit.models.labels import read_ranges, read_taxa
from tests.support.toy import CANIDS, DEER, FOX, RANGES, TAXA, WOLF


def test_all_of_speciesnets_recorded_decisions(cameratrap):
    labels = read_taxa(cameratrap / "model_files/labels.txt")
    taxonomy = Taxonomy(read_taxa(cameratrap / "model_files/taxonomy_release.txt"))
    geofence = Geofence(read_ranges(cameratrap / "oracle/geofence_fixture.json"))
    with gzip.open(cameratrap / "oracle/ensemble_cases.jsonl.gz") as lines:
        cases = [json.loads(line) for line in lines]
    assert len(cases) == 3000
    for case in cases:
        ensemble = Ensemble(taxonomy, geofence, Place(case["country"], case["admin1_region"]))
        ranking = Ranking(tuple(labels[index] for index in case["top5"]), tuple(case["scores"]))
        taxon, score, source = ensemble.decide(case["detection"]["label"], case["detection"]["conf"], ranking)
        assert {"class": str(taxon), "score": pytest.approx(score, abs=1e-9), "source": source} == case["expected"]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({FOX: 0.7, DEER: 0.2}, (FOX, 0.7, "classifier+rollup_to_species")),
        ({FOX: 0.5, WOLF: 0.25}, (CANIDS, 0.75, "classifier+rollup_to_family")),
        ({WOLF: 0.5, DEER: 0.25}, (CANIDS, 0.5, "classifier+geofence+rollup_to_family")),
        ({DEER: 0.4, BLANK: 0.3}, (DEER, 0.4, "classifier")),
    ],
)
def test_the_classifier_policy(scores, expected):
    ensemble = Ensemble(Taxonomy(TAXA), Geofence(RANGES), Place("GBR"))
    assert ensemble.decide_by_classifier(Ranking(tuple(scores), tuple(scores.values()))) == expected
