import pytest

from spoorkit.core.taxon import ANIMAL, BLANK, HUMAN, UNKNOWN, VEHICLE, Taxon, Taxonomy
from tests.support.toy import CANIDS, DEER, FOX, HOMO, TAXA


def test_every_real_label_survives_parsing(cameratrap):
    lines = (cameratrap / "model_files/taxonomy_release.txt").read_text("utf-8").splitlines()
    assert [str(Taxon.parse(line)) for line in lines] == lines


@pytest.mark.parametrize(
    ("taxon", "name"),
    [(FOX, "Vulpes vulpes"), (CANIDS, "Canidae"), (HOMO, "Homo"), (ANIMAL, "Animalia"), (VEHICLE, ""), (UNKNOWN, "")],
)
def test_scientific_names(taxon, name):
    assert taxon.scientific_name == name


def test_ancestors():
    taxonomy = Taxonomy(TAXA)
    assert taxonomy.ancestor(FOX, "family") == CANIDS
    assert taxonomy.ancestor(HUMAN, "kingdom") == ANIMAL
    assert taxonomy.ancestor(DEER, "family") is None
    assert taxonomy.ancestor(CANIDS, "genus") is None
    assert taxonomy.ancestor(BLANK, "kingdom") is None
