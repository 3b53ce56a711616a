"""The starter pack, downloaded and converted as on a user's machine."""

import subprocess
import sys

import pytest

import spoorkit
from spoorkit.cameratrap.starter_pack import imagenet_groups
from tests.support.places import ROOT


@pytest.fixture(scope="module")
def starter(peers):
    return spoorkit.add_model("starter").manifest.name


def answers_for(folder, model):
    results = []
    spoorkit.run(folder, model=model, on_result=results.append)
    return {result.media.name: result.answer for result in results}


def test_every_imagenet_class_counts_once_and_none_goes_below_family():
    groups = imagenet_groups()
    assert sorted(number for classes in groups.values() for number in classes) == list(range(1000))
    assert max(len(taxon.lineage) for taxon in groups) == 3


def test_the_demos_sample_card(starter, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/make_sample_card.py", tmp_path], check=True)
    answers = answers_for(tmp_path, starter)
    assert [answer.group for answer in answers.values()] == ["cat family", "human", "vehicle", "blank", "blank"]


def test_speciesnets_test_photos(starter, cameratrap):
    answers = answers_for(cameratrap / "speciesnet_test", starter)
    others = {name: answer.kind for name, answer in answers.items() if answer.kind != "animal"}
    assert others == {"blank.jpg": "blank", "vehicle.jpg": "vehicle"}
    assert answers["ocelot.jpg"].label == "cat family"
    assert {answer.label for name, answer in answers.items() if "elephants" in name} == {"elephant family"}
