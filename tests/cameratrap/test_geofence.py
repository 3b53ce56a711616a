import openpyxl
import pytest

from spoorkit import SpoorkitError
from spoorkit.cameratrap.geofence import Geofence, Rule
from spoorkit.cameratrap.place import Place
from spoorkit.cameratrap.species_list import TaxonNames, read_rules
from spoorkit.core.taxon import ANIMAL, BLANK, HUMAN
from spoorkit.models.labels import read_ranges, read_taxa
from tests.support.toy import CANIDS, DEER, FOX, MAMMAL, RANGES, TAXA, WOLF, taxon

NAMES = TaxonNames([*TAXA, taxon("aves", "")])


@pytest.mark.parametrize(("country", "state"), [("usa", "ca"), (" Usa ", "US-CA"), ("USA", "CA")])
def test_codes_in_any_spelling(country, state):
    assert Place.parse(country, state) == Place("USA", "CA")


@pytest.mark.parametrize(
    ("country", "state", "message"),
    [
        ("XYZ", None, "Unknown country"),
        ("Kenya", None, "is KEN"),
        ("USA", "ZZ", "not a state"),
        (None, "CA", "needs a country"),
    ],
)
def test_unknown_codes_are_refused(country, state, message):
    with pytest.raises(SpoorkitError, match=message):
        Place.parse(country, state)


def test_coordinates_give_a_state_only_in_the_usa():
    assert Place("USA").located(30.27, -97.74) == Place("USA", "TX")
    assert Place("USA").located(18.4, -66.1) == Place("USA", "PR")
    assert Place("USA", "CA").located(30.27, -97.74) == Place("USA", "CA")
    assert Place("MEX").located(30.27, -97.74) == Place("MEX")


def test_the_users_rule_beats_the_range_data():
    assert not Geofence(RANGES).permits(WOLF, Place("GBR"))
    assert Geofence(RANGES, [Rule(WOLF, "allow")]).permits(WOLF, Place("GBR"))
    assert not Geofence(RANGES, [Rule(WOLF, "allow", Place("USA"))]).permits(WOLF, Place("GBR"))


def test_blocking_everything_but_a_list():
    fence = Geofence({}, [Rule(ANIMAL, "block"), Rule(FOX, "allow")])
    permitted = {taxon for taxon in (*TAXA, ANIMAL) if fence.permits(taxon, Place()) and not taxon.is_human}
    assert permitted == {FOX, CANIDS, MAMMAL, ANIMAL, BLANK}
    assert fence.permits(HUMAN, Place())


@pytest.mark.parametrize(
    "content",
    [
        b"species,rule,country\nred fox,block,\nCervus elaphus,allow,GBR\n",
        b"\xef\xbb\xbfMy list\r\n\r\nRule;Species;Country\r\nBLOCK;Red Fox;\r\n;;\r\nAllow ; cervus_elaphus;gbr\r\n",
        "species\trule\tcountry\tnote\nred fox\tblock\t\tvu \u00e0 l'aube\nred deer\tallow\tGBR\n".encode("utf-16"),
        "species,rule,country,note\nred fox,block,,vu \u00e0 l'aube\nred deer,allow,GBR\n".encode("cp1252"),
        b"Common name,Scientific name,Rule,Country\nrenard,Vulpes vulpes,block,\nred deer,,allow,GBR\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, content):
    (tmp_path / "list.csv").write_bytes(content)
    assert read_rules(NAMES, tmp_path / "list.csv", (), ()) == [Rule(FOX, "block"), Rule(DEER, "allow", Place("GBR"))]


def test_a_list_in_a_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Rules")
    for row in (["Title"], [], ["Species", "Rule"], ["red fox", "block"]):
        sheet.append(row)
    workbook.save(tmp_path / "list.xlsx")
    assert read_rules(NAMES, tmp_path / "list.xlsx", (), ()) == [Rule(FOX, "block")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("species,rule\nred fx,block", "line 2: .*Did you mean 'red fox'"),
        ("species,rule\nred fox,maybe", "line 2: The rule is 'maybe'"),
        ("species,rule\nfox, red,block", "line 2: there are more values"),
        ("species,name,rule\na,b,block", "two columns"),
        ("red fox\nred deer", "needs a header row.*also block the species 'animal'"),
        ("species,rule\n", "has no rules"),
        ("animal,rule\nred fox,block", "line 2: The rule names no species"),
        ("species,rule\n-,block", "knows no taxon called '-'"),
    ],
)
def test_a_wrong_list_names_the_cause(tmp_path, text, message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(SpoorkitError, match=message):
        read_rules(NAMES, tmp_path / "list.csv", (), ())


def test_speciesnets_own_list_of_fixes_is_read(cameratrap):
    names = TaxonNames(read_taxa(cameratrap / "model_files/taxonomy_release.txt"))
    first = read_rules(names, cameratrap / "model_files/geofence_fixes.csv", (), ())[0]
    assert (first.taxon.label, first.verdict, first.place) == ("american black bear", "allow", Place("USA", "NJ"))


def test_every_region_has_its_fauna_in_the_real_range_data(speciesnet_release):
    geofence = Geofence(read_ranges(speciesnet_release / "geofence.json"))
    taxa = read_taxa(speciesnet_release / "labels.txt")

    def list_permitted(*codes):
        return {taxon.label for taxon in taxa if geofence.permits(taxon, Place.parse(*codes))}

    assert {"brown bear", "eurasian lynx"} <= list_permitted("XKX")
    assert "lion" in list_permitted("KEN") - list_permitted("XKX")
    assert list_permitted("USA", "PR") == list_permitted("PRI") != list_permitted("USA", "FL")


def test_range_data_that_lists_kosovo_is_used_as_it_is():
    geofence = Geofence({FOX.path: {"allow": {"XKX": []}}, WOLF.path: {"allow": {"SRB": []}}})
    assert [geofence.permits(species, Place("XKX")) for species in (FOX, WOLF)] == [True, False]
