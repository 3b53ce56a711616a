"""The real speciesnet package and spoorkit, on the same twin and the same photos."""

import hashlib
import io
import json
import shutil
import tarfile

import pytest

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.cameratrap.speciesnet_download import HANDLES, PINNED_PICKLES
from tests.support.places import RUN_MODEL, make_twin, run_peer

TOLERANCE = {"bbox": 0.002, "target_logits": 0.05}
ARCHIVE_ROUTE = "/api/v1/models/google/speciesnet/pyTorch/v4.0.3a/1/download"
VARIANTS = ["always_crop", "full_image"]


def assert_same(ours, theirs, key=""):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        for name in theirs:
            assert_same(ours[name], theirs[name], name)
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), key
        if key == "detections":  # boxes of equal confidence may come in either order
            ours = [min(ours, key=lambda box, to=other: _distance(box, to)) for other in theirs]
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, key)
    else:
        assert ours == (pytest.approx(theirs, abs=TOLERANCE.get(key, 0.005)) if isinstance(theirs, float) else theirs)


def _distance(one, other):
    return sum(abs(a - b) for a, b in zip(one["bbox"], other["bbox"], strict=True)) + (one["label"] != other["label"])


@pytest.fixture(scope="module")
def photos(cameratrap, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in ("speciesnet_test", "makes"):
        shutil.copytree(cameratrap / name, folder / name, copy_function=shutil.copyfile)
    (folder / "zero.jpg").touch()
    return folder


@pytest.fixture(scope="module")
def twin(photos, peers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("twin")
    make_twin(photos, folder)
    return folder


@pytest.fixture
def compare(command, photos, tmp_path):
    def run_both(model, name, *flags, package=None, ours=()):
        flags = ["--model", model, "--folders", photos, "--country", "USA", "--admin1_region", "CA", *flags]
        run_peer(*RUN_MODEL, *flags, "--predictions_json", tmp_path / f"{name}.json", package=package)
        own = ["--bypass_prompts", "--precision", "fp32", "--predictions_json", f"our-{name}.json", *ours]
        command("speciesnet", *flags, *own, status=1)
        theirs = json.loads((tmp_path / f"{name}.json").read_text())
        assert_same(json.loads((tmp_path / f"our-{name}.json").read_text()), theirs)
        return theirs["predictions"]

    return run_both


@pytest.mark.parametrize("variant", VARIANTS)
def test_whole_runs(compare, twin, variant):
    predictions = compare(twin / variant, "all")
    boxes = [box for found in predictions for box in found.get("detections", ())]
    answers = [box["processed_classification"] for box in boxes if "processed_classification" in box]
    # A twin that ignored the pixels would prove nothing.
    assert len({box["conf"] for box in boxes}) > 30
    assert len({answer["class"] for answer in answers}) >= 4
    assert len({answer["source"] for answer in answers}) >= 2


@pytest.mark.parametrize("variant", VARIANTS)
def test_stage_by_stage(compare, twin, variant, tmp_path, cameratrap):
    labels = (cameratrap / "model_files/labels.txt").read_text("utf-8").splitlines()
    (tmp_path / "targets.txt").write_text("\n".join(labels[7:9]), "utf-8")
    detections = ["--detections_json", tmp_path / "boxes.json"]
    compare(twin / variant, "boxes", "--detector_only")
    limits = ["--max_classifications_per_image=2", "--detection_threshold_for_classification=0.05"]
    compare(
        twin / variant,
        "classes",
        "--classifier_only",
        *detections,
        *limits,
        "--target_species_txt",
        tmp_path / "targets.txt",
    )
    classes = ["--classifications_json", tmp_path / "classes.json", "--max_classifications_per_detection=3"]
    compare(twin / variant, "answers", "--ensemble_only", *detections, *classes)


def test_the_earlier_format(compare, twin):
    predictions = compare(twin / "always_crop", "old", package="speciesnet-5.0.5", ours=["--output_format=legacy"])
    assert sum("prediction_source" in found for found in predictions) == 16


@pytest.mark.usefixtures("empty_home")
def test_pickles_are_opened_only_on_request(command, twin, photos):
    model = ["--model", twin / "always_crop"]
    assert "models add" in command("run", photos, *model, status=2).stderr
    assert (
        "Do you trust it"
        in command("speciesnet", "--folders", photos, "--predictions_json=a.json", *model, status=2, typed="n\n").stderr
    )
    assert spoorkit.list_models() == []


def pack_archive(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


@pytest.fixture
def release(twin, speciesnet_release, server, monkeypatch, empty_home):
    """Serve the real labels, taxonomy and geofence with the twin's pickles, whose hashes are pinned instead."""
    pickles = {role: (twin / f"always_crop/{role}.pt").read_bytes() for role in ("classifier", "detector")}
    hashes = {role: hashlib.sha256(content).hexdigest() for role, content in pickles.items()}
    monkeypatch.setitem(PINNED_PICKLES, HANDLES["speciesnet"], hashes)
    monkeypatch.setenv("KAGGLE_API_ENDPOINT", server.url)
    files = {path.name: path.read_bytes() for path in speciesnet_release.iterdir()}
    files |= {"classifier.pt": pickles["classifier"], "info.json": make_info(f"{server.url}/md.pt")}
    server.files = {ARCHIVE_ROUTE: pack_archive(files), "/md.pt": pickles["detector"]}
    return files


def make_info(detector):
    names = {"classifier_labels": "labels.txt", "taxonomy": "taxonomy.txt", "geofence": "geofence.json"}
    info = {"version": "4.0.3a", "type": "always_crop", "classifier": "classifier.pt", "detector": detector}
    return json.dumps(info | names).encode()


def test_first_run_of_the_default_model(release, photos, server, command, tmp_path):
    archive = server.files[ARCHIVE_ROUTE]
    server.files[ARCHIVE_ROUTE] = archive[:-6] + bytes(6)
    with pytest.raises(SpoorkitError, match="did not give a whole archive"):
        spoorkit.run(photos / "makes")
    server.files[ARCHIVE_ROUTE] = archive
    server.cuts = [1000]
    summary = spoorkit.run(photos / "makes", country="KEN")
    assert (summary.model.split("@")[0], summary.files.total()) == ("speciesnet", 6)
    assert (ARCHIVE_ROUTE, "bytes=1000-") in server.requests

    # The real range data and taxonomy give the makers' own answers. The twin favours bears, which Kenya lacks.
    (model := tmp_path / "model").mkdir()
    for name, content in (release | {"md.pt": server.files["/md.pt"], "info.json": make_info("md.pt")}).items():
        (model / name).write_bytes(content)
    flags = ["--folders", photos / "speciesnet_test", "--country", "KEN", "--predictions_json"]
    run_peer(*RUN_MODEL, "--model", model, *flags, tmp_path / "expected.json")
    command("speciesnet", "--precision", "fp32", *flags, "actual.json")
    expected = (tmp_path / "expected.json").read_text()
    assert "geofence" in expected
    assert_same(json.loads((tmp_path / "actual.json").read_text()), json.loads(expected))


@pytest.mark.parametrize("replaced", ["classifier", "detector", "detector in the archive"])
def test_pickle_with_another_hash_is_never_opened(release, server, replaced, monkeypatch):
    monkeypatch.setattr("spoorkit.cameratrap.speciesnet_pack.convert", lambda *_: pytest.fail("a pickle was opened"))
    if replaced == "detector":
        server.files["/md.pt"] = b"other"
    elif replaced == "classifier":
        server.files[ARCHIVE_ROUTE] = pack_archive(release | {"classifier.pt": b"other"})
    else:
        server.files[ARCHIVE_ROUTE] = pack_archive(release | {"md.pt": b"other", "info.json": make_info("md.pt")})
    for _ in range(2):
        server.requests.clear()
        with pytest.raises(SpoorkitError, match=r"(?i)sha-?256"):
            spoorkit.add_model("speciesnet")
        assert server.requests, "the refused file must not stay in the cache"
    assert spoorkit.list_models() == []


@pytest.mark.usefixtures("empty_home")
def test_an_unreachable_default_names_both_ways_on(command, server, monkeypatch, tmp_path):
    monkeypatch.setenv("KAGGLE_API_ENDPOINT", server.url)
    (tmp_path / "a.jpg").touch()
    message = command("run", "a.jpg", status=2).stderr
    assert "spoorkit models add FOLDER_OR_FILE" in message
    assert "--model starter" in message
    assert spoorkit.list_models() == []


@pytest.mark.usefixtures("empty_home")
def test_a_conversion_that_changes_the_answers_is_refused(twin, tmp_path):
    shutil.copytree(twin / "always_crop", tmp_path / "model")
    script = """
import sys, torch, torch.fx
class Unsteady(torch.nn.Module):
    def forward(self, pixels):
        return 9 * torch.rand_like(pixels[:, 0, :9, 0])
torch.save(torch.fx.symbolic_trace(Unsteady()), sys.argv[1])
"""
    run_peer("-c", script, tmp_path / "model/classifier.pt")
    with pytest.raises(SpoorkitError, match="differ from the original"):
        spoorkit.add_model(tmp_path / "model")
    assert spoorkit.list_models() == []
