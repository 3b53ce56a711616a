import json
import shutil

import frictionless
import jsonschema
import pytest
from referencing import Registry
from referencing.jsonschema import DRAFT4

import spoorkit
from spoorkit import SpoorkitError
from tests.support.survey import exported, hub_for, read_csv

TABLES = ("deployments", "media", "observations")
EVERYTHING = {"exact_locations": True, "include_people": True}


@pytest.fixture
def example(cameratrap):
    return cameratrap / "camtrap_dp/example"


@pytest.fixture
def assert_valid(cameratrap):
    """Against the published schemas. Frictionless checks the two generic ones that the profile refers to online."""
    schemas = cameratrap / "camtrap_dp/schemas"

    def check(folder):
        descriptor = json.loads((folder / "datapackage.json").read_text("utf-8"))
        online = Registry(retrieve=lambda _: DRAFT4.create_resource({}))
        jsonschema.Draft4Validator(
            json.loads((schemas / "camtrap-dp-profile.json").read_text("utf-8")), registry=online
        ).validate(descriptor)
        del descriptor["profile"]
        for resource in descriptor["resources"][:3]:
            resource["schema"] = json.loads((schemas / f"{resource['name']}-table-schema.json").read_text("utf-8"))
        report = frictionless.Package(descriptor, basepath=str(folder)).validate()
        assert report.valid, report.flatten(["message"])[:5]

    return check


def tables_of(folder):
    return {table: sorted(read_csv(folder / f"{table}.csv"), key=lambda row: list(row.values())) for table in TABLES}


def test_the_example_survives_with_nothing_lost(empty_project, example, assert_valid, tmp_path):
    assert spoorkit.import_into(empty_project, example).added.observations == 549
    assert spoorkit.import_into(empty_project, example / "datapackage.json").added.observations == 0
    spoorkit.export_project(empty_project, "camtrap-dp", tmp_path / "out", **EVERYTHING)
    assert tables_of(tmp_path / "out") == tables_of(example)
    assert json.loads((tmp_path / "out/datapackage.json").read_bytes()) == json.loads(
        (example / "datapackage.json").read_bytes()
    )
    assert_valid(tmp_path / "out")


def test_the_default_export_is_valid_rounded_and_without_people(example, assert_valid, tmp_path):
    spoorkit.import_into(tmp_path / "project", example)
    spoorkit.export_project(tmp_path / "project", "camtrap-dp", tmp_path / "out")
    assert_valid(tmp_path / "out")
    tables = tables_of(tmp_path / "out")
    assert {(row["latitude"], row["coordinateUncertainty"]) for row in tables["deployments"]} == {
        ("51.5", "15691"),
        ("51.2", "15691"),
        ("50.7", "15691"),
    }
    assert "human" not in {row["observationType"] for row in tables["observations"]}
    text = "".join(path.read_text("utf-8") for path in (tmp_path / "out").iterdir())
    assert not [
        secret for secret in ("51.496", "processiepark", "RCNX", "Campine", "multimedia.agouti") if secret in text
    ]


@pytest.mark.parametrize("options", [{}, EVERYTHING])
def test_our_own_survey_is_valid_and_comes_back(client, project, assert_valid, tmp_path, options):
    reviewer = client("reviewer")
    fox = reviewer.find("red fox")
    edits = (
        {"event": fox["event"], "label": "=CMD()", "count": 2},
        {"event": fox["event"], "media": fox["media"], "label": "hare", "box": [0.5, 0.5, 0, 0]},
    )
    reviewer.review({"id": fox["id"], "sex": "male", "note": "-limping"}, *edits)
    assert spoorkit.export_project(project, "camtrap-dp", tmp_path / "out.zip", **options).occurrence_count
    shutil.unpack_archive(tmp_path / "out.zip", tmp_path / "out")
    assert_valid(tmp_path / "out")
    assert "'=CMD()" in (tmp_path / "out/observations.csv").read_text()
    spoorkit.import_into(tmp_path / "again", tmp_path / "out.zip")

    def facts(folder, **more):
        return sorted(
            tuple(row[name] for name in ("captured_at", "label", "x", "sex", "note", "latitude"))
            for row in exported(folder, **more)
        )

    assert facts(tmp_path / "again") == facts(project, exact_locations=bool(options), include_people=bool(options))


def test_a_review_of_an_imported_observation_is_exported(example, tmp_path):
    spoorkit.import_into(tmp_path / "project", example)
    with hub_for(tmp_path / "project") as client:
        reviewer = client("reviewer")
        seen = reviewer.rows(status="unreviewed")[0]
        reviewer.review({"id": seen["id"], "label": "Vulpes vulpes"})
    spoorkit.export_project(tmp_path / "project", "camtrap-dp", tmp_path / "out", **EVERYTHING)
    original = tables_of(example)["observations"]
    (changed,) = [row for row in tables_of(tmp_path / "out")["observations"] if row not in original]
    assert [
        changed[name]
        for name in ("scientificName", "classificationMethod", "classifiedBy", "classificationProbability")
    ] == ["Vulpes vulpes", "human", "reviewer", ""]


def test_camtrap_dp_never_invents_a_position_or_a_time_zone(command, survey_card, tmp_path):
    command("import", "project", survey_card)
    export = ["export", "project", "--format", "camtrap-dp", "--out", "out"]
    assert "Import a field sheet" in command(*export, status=2).stderr
    (tmp_path / "sheet.csv").write_text("site,lat,lon,tz\nnorth,1,2,UTC+3\nsouth,1,2,")
    command("import", "project", "sheet.csv")
    assert "it has no time zone" in command(*export, status=1).stderr


def test_a_faulty_package_imports_nothing(example, tmp_path):
    folder = shutil.copytree(example, tmp_path / "package", copy_function=shutil.copyfile)
    lines = (folder / "deployments.csv").read_text().splitlines()
    (folder / "deployments.csv").write_text("\n".join([*lines, lines[1]]))
    with pytest.raises(SpoorkitError, match=r"line 6: the deploymentID '\w+' is used twice"):
        spoorkit.import_into(tmp_path / "project", folder)
    assert exported(tmp_path / "project") == []


@pytest.mark.parametrize("tool", ["megadetector", "current", "legacy"])
def test_other_tools_results_come_in(survey_card, toy_pack, tmp_path, tool):
    (survey_card / "north/zero.jpg").touch()
    results = survey_card / "results.json"
    if tool == "megadetector":
        spoorkit.run(survey_card, model=toy_pack, out=results)
    else:
        spoorkit.speciesnet(folders=[survey_card], model=toy_pack, predictions_json=results, output_format=tool)
    assert spoorkit.import_into(tmp_path / "project", results).added.media == 9
    assert spoorkit.import_into(tmp_path / "project", results).added.observations == 0
    rows = exported(tmp_path / "project")
    best = {row["file"]: (row["label"], row["captured_at"], row["site"]) for row in reversed(rows)}
    assert best["north/IMG_3.jpg"] == ("red deer", "2026-05-02T06:00:00", "north")
    assert (best["north/IMG_4.jpg"][0], best["north/zero.jpg"][0]) == (
        "blank" if tool != "legacy" else "red deer",
        "error",
    )
    assert "human" in {row["kind"] for row in rows}


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("run_md_and_speciesnet_v4.0.2a", "african elephant"),
        ("run_model_legacy_v4.0.0a", "african elephant"),
        ("md4_ena24", "animal"),
    ],
)
def test_real_results_without_their_photos(cameratrap, tmp_path, name, label):
    spoorkit.import_into(tmp_path / "project", cameratrap / f"oracle/{name}.json")
    assert label in {row["label"] for row in exported(tmp_path / "project")}


def test_geojson_and_megadetector_exports(project, tmp_path):
    spoorkit.export_project(project, "geojson", tmp_path / "out.geojson", exact_locations=True)
    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert (len(features), features[0]["geometry"]["coordinates"]) == (6, [36.8219, -1.2921])
    spoorkit.export_project(project, "megadetector", tmp_path / "out.json", **EVERYTHING)
    spoorkit.import_into(tmp_path / "again", tmp_path / "out.json")
    assert [(row["file"], row["label"], row["x"]) for row in exported(tmp_path / "again")] == [
        (row["file"], row["label"], row["x"]) for row in exported(project)
    ]
