"""The searchable list of taxa, and the taxa of typed labels."""

import pytest

import spoorkit
from spoorkit.core.observations import Kind
from spoorkit.core.taxon import Taxon
from spoorkit.hub.errors import remove_cli_flags
from spoorkit.jobs.reviewed import reviewed_classes
from spoorkit.models.labels import PackLabels, parse_taxon
from spoorkit.models.pack import Pack
from spoorkit.project import reviews, taxa
from spoorkit.project.labels import Label, LabelIds, read_labels
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project
from spoorkit.train.class_labels import place_labels, with_ancestors
from tests.support import survey, toy

pytestmark = pytest.mark.usefixtures("empty_home")
CANIDS = ["Mammalia", "Carnivora", "Canidae"]


@pytest.fixture
def opened(survey_card, toy_pack, tmp_path):
    with Project.open(survey.fill(tmp_path / "project", survey_card, toy_pack)) as project:
        yield project


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Red f", "red fox"),
        ("CANIS LUP", "grey wolf"),
        ("gray wolf", "grey wolf"),
        ("cervus", "Cervus"),
        ("aves", "bird"),
    ],
)
def test_the_search_covers_installed_packs_their_ancestors_and_built_in_groups(toy_pack, query, expected):
    spoorkit.add_model(toy_pack)
    assert taxa.search_taxa(taxa.list_known_taxa([]), query, 5)[0].label == expected


@pytest.mark.parametrize(
    ("ranks", "message"),
    [
        (["", "", "Canidae"], "class and order too"),
        ([*CANIDS, "Canis", "Vulpes vulpes"], "not in the genus"),
        (["Aves;x"], "one Latin word"),
        (["mammalia", "primates", "hominidae", "homo"], "Use the label 'human'"),
        ([], "class too"),
    ],
)
def test_ranks_that_cannot_be_right_are_refused(ranks, message):
    with pytest.raises(spoorkit.SpoorkitError, match=message):
        taxa.create_taxon("jackal", ranks)


def test_a_new_name_for_a_known_species_gives_its_label(opened):
    with opened.write() as write:
        label_id = taxa.add_label(write, "vos", [*CANIDS, "Vulpes", "vulpes"], "owner")
        assert read_labels(write.db)[label_id].name == "red fox"
        with pytest.raises(spoorkit.SpoorkitError, match="cannot be changed"):
            taxa.set_label_taxon(write, label_id, ["Aves"], "owner")


def test_a_typed_name_for_people_or_vehicles_makes_no_animal(opened):
    with opened.write() as write:
        label_ids = [taxa.add_label(write, name, [], "owner") for name in ("People", "empty", "truck", "hare")]
        assert [read_labels(write.db)[label_id].kind for label_id in label_ids] == [
            "human",
            "blank",
            "vehicle",
            "animal",
        ]


def test_the_train_page_s_note_on_missing_taxa_names_no_flag(toy_pack):
    place_labels(["jackal"], PackLabels(Pack.open(toy_pack)), None, notes := [])
    assert remove_cli_flags(notes[0]).endswith("jackal. Give them one in the web app, under Train.")


def test_pages_see_a_new_taxon_at_once(opened):
    snapshots = Snapshots(opened)
    with opened.write() as write:
        label_id = taxa.add_label(write, "dhole", [], "owner")
    assert snapshots.latest().labels[label_id].lacks_taxon
    with opened.write() as write:
        taxa.set_label_taxon(write, label_id, [*CANIDS, "", "Cuon alpinus"], "owner")
    assert snapshots.latest().labels[label_id].scientific_name == "Cuon alpinus"


def test_typed_species_keep_their_taxa_and_labels_through_a_trained_pack(opened):
    """Two species that are known only to their family stay distinct from it and from each other."""
    ranks = {"jackal": CANIDS, "bush dog": CANIDS, "dhole": [*CANIDS, "Cuon", "alpinus"]}
    snapshot = Snapshots(opened).latest()
    columns = snapshot.columns
    animal_ids = [
        int(row_id)
        for row_id, label_id, has_person in zip(columns["id"], columns["label"], columns["has_person"], strict=True)
        if snapshot.labels[label_id].kind == Kind.ANIMAL and not has_person
    ]
    with opened.write() as write:
        label_ids = [taxa.add_label(write, name, ranks[name], "owner") for name in ranks]
        edits = [
            reviews.Edit(id=row_id, label=label_id) for row_id, label_id in zip(animal_ids, label_ids, strict=False)
        ]
        reviews.review(write, "owner", edits)

    lineages = {example.label: example.lineage for example in reviewed_classes(opened.folder, [])}
    pack_taxa = [parse_taxon(str(taxon)) for taxon in place_labels(list(ranks), None, None, [], lineages)]
    assert all(taxon.refines(toy.CANIDS) for taxon in pack_taxa)
    assert Taxon.named(toy.CANIDS.lineage, "") in with_ancestors(pack_taxa, None)
    with opened.write() as write:
        assert [LabelIds(write)(Label.of(Kind.ANIMAL, taxon)) for taxon in pack_taxa] == label_ids
