from types import SimpleNamespace

import pytest
from PIL import Image
from PIL.ExifTags import IFD

import spoorkit
from spoorkit.cameratrap.place import Place
from spoorkit.core.reporter import SILENT
from spoorkit.core.taxon import Taxon
from spoorkit.jobs.rules import geofence_of
from spoorkit.models.pack import MANIFEST, Pack
from tests.support.land import save_drone_photo
from tests.support.survey import read_csv
from tests.support.toy import RANGES, animal, make_pack, save_photo, scene


@pytest.mark.parametrize(("source", "expected_kind"), [("md_v1000.0.0-sorrel.pt", "unknown"), ("md_v5a.pt", "animal")])
def test_a_v1000_detector_has_its_own_threshold_except_for_people(tmp_path, source, expected_kind):
    pack = make_pack(tmp_path / "pack")
    manifest = pack.manifest.model_dump(exclude={"files"}) | {"source": source}
    del manifest["stages"]["classifier"]
    (pack.folder / MANIFEST).unlink()
    Pack.seal(pack.folder, **manifest)
    for name, colour in (("animal", animal(confidence=0.25)), ("person", (0, 64, 0))):
        save_photo(tmp_path / f"card/{name}.jpg", scene({5: colour}))
    spoorkit.run(tmp_path / "card", model=pack.folder, out=tmp_path / "out.csv", precision="fp32")
    assert [row["kind"] for row in read_csv(tmp_path / "out.csv")] == [expected_kind, "human"]


def test_a_dingo_is_reported_only_in_australia(toy_pack):
    dingo = Taxon.named(["mammalia", "carnivora", "canidae", "canis", "lupus dingo"], "dingo")
    labels = SimpleNamespace(pack=Pack.open(toy_pack), ranges=RANGES)
    geofence = geofence_of(labels, Place("KEN"), None, (), (), SILENT)
    assert [geofence.permits(dingo, Place(country)) for country in ("KEN", "AUS")] == [False, True]


def test_crops_and_annotated_copies_have_no_gps_tags(toy_pack, tmp_path):
    save_drone_photo(tmp_path / "card/fox.jpg", scene({5: animal()}), (36.82, -1.29))
    spoorkit.run(tmp_path / "card", model=toy_pack, crops=tmp_path / "out/crops", annotate=tmp_path / "out/boxes")
    copies = [path for path in tmp_path.glob("out/**/*.jpg") if path.is_file()]
    assert len(copies) == 2
    for path in copies:
        with Image.open(path) as image:
            assert (image.getexif().get_ifd(IFD.GPSInfo), image.info.get("xmp")) == ({}, None)
