import shutil

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spoorkit
from spoorkit.core.boxes import WHOLE_IMAGE, Box
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import SILENT
from spoorkit.models.classifier import crop
from spoorkit.models.detector import decode_boxes, letterbox
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker, Plan
from spoorkit.models.manifest import ClassifierStage, Cropping, DetectorStage
from tests.models import graphs
from tests.models.graphs import HEADS, LABELS, classifier, describe, detector, scene

pytestmark = pytest.mark.usefixtures("empty_home")
RED, GREEN, BLUE = (255, 0, 0), (0, 230, 0), (0, 0, 255)
WIDE = scene({(3, 0): RED, (1, 1): GREEN}, rows=2)
IN_WIDE = [("animal", 0.953, 0.75, 0, 0.25, 0.5), ("human", 0.902, 0.25, 0.5, 0.25, 0.5)]


def looker(pack, device="cpu"):
    return Looker(PackLabels(pack), choose_engine(device, pack.graphs[0], SILENT), "fp32")


def assert_finds(pack, pixels, expected, device="cpu"):
    found = [one for one in looker(pack, device).detector(pixels) if one.confidence > 0.5]
    assert [one.category for one in found] == [row[0] for row in expected]
    for one, row in zip(found, expected, strict=True):
        assert (one.confidence, *one.box) == pytest.approx(row[1:], abs=0.02)


def add(graph, **settings):
    return spoorkit.add_model(describe(graph, **{"layout": "yolov8", "labels": LABELS} | settings))


@pytest.mark.parametrize("size", [(128, 128), None], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("head", HEADS)
def test_every_layout_gives_the_same_boxes(tmp_path, head, size):
    pack = add(detector(tmp_path / "net.onnx", head, size), layout=HEADS[head][0], size=128, normalise="unit")
    assert (pack.manifest.task, pack.stage(DetectorStage).least_trusted("animal")) == ("cameratrap", 0.1)
    if head.startswith("rtdetr") or (head == "detr" and size):  # stretched, so that each square covers two cells
        expected = [(name, score, x, y + down, w, h / 2) for name, score, x, y, w, h in IN_WIDE for down in (0, 0.25)]
        found = sorted((one.category, *one.box) for one in looker(pack).detector(WIDE) if one.confidence > 0.5)
        assert found == [(row[0], *row[2:]) for row in expected]
    else:
        assert_finds(pack, WIDE, IN_WIDE)
    assert_finds(pack, scene({(0, 3): BLUE}), [("vehicle", 0.953, 0, 0.75, 0.25, 0.25)], "onnx-cpu")
    assert_finds(pack, scene({}), [])


_IMAGENET = "spread = Mul(image, std) pixels = Add(spread, mean)"
_STATS = {"mean": np.reshape([0.485, 0.456, 0.406], (3, 1, 1)), "std": np.reshape([0.229, 0.224, 0.225], (3, 1, 1))}


@pytest.mark.parametrize(
    ("graph", "settings"),
    [
        ({"size": (128, 64)}, {}),
        ({"takes": "float[n,{height},{width},3]", "first": "Transpose<perm=[0,3,1,2]>", "size": (128, 64)}, {}),
        ({"takes": "float16[1,3,{height},{width}]", "first": "Cast<to=1>"}, {}),
        ({"takes": "uint8[1,3,128,128]", "first": "f = Cast<to=1>(image) pixels = Div(f, top)", "top": 255.0}, {}),
        ({"first": "pixels = Gather<axis=1>(image, back)", "back": [2, 1, 0]}, {"channels": "BGR"}),
        ({"first": _IMAGENET, **_STATS}, {"normalise": "imagenet"}),
        ({"first": _IMAGENET, **_STATS}, {name: values.ravel().tolist() for name, values in _STATS.items()}),
        ({"opset": 10}, {}),
    ],
    ids=["oblong", "channels-last", "half", "bytes", "bgr", "imagenet", "mean-and-std", "old-opset"],
)
def test_inputs_are_given_as_the_graph_takes_them(tmp_path, graph, settings):
    assert_finds(add(detector(tmp_path / "net.onnx", "yolov8", **graph), **settings), WIDE, IN_WIDE)


def test_an_ultralytics_export_needs_only_its_layout(tmp_path):
    metadata = {"names": "{0: 'fox', 1: 'hare', 2: 'fox'}", "imgsz": "[96, 128]", "stride": "64", "license": "AGPL"}
    graph = describe(detector(tmp_path / "best v2.onnx", "yolov8", None, metadata=metadata), layout="yolov8")
    pack = spoorkit.add_model(graph)
    stage, about = pack.stage(DetectorStage), pack.manifest
    assert (about.name, about.task, about.licence) == ("best-v2", "detection", "AGPL")
    assert (stage.categories, stage.long_side, stage.stride) == (("fox", "hare"), 128, 64)
    assert_finds(pack, scene({(0, 3): BLUE}), [("fox", 0.953, 0, 0.75, 0.25, 0.25)])
    with pytest.raises(SpoorkitError, match="has 4 labels, but the model names 3"):
        add(graph, labels=["heading", *LABELS])


def test_groups_make_a_camera_trap_detector_of_any_other(tmp_path):
    graph = detector(tmp_path / "coco.onnx", "end-to-end")
    pack = add(graph, layout="end-to-end", labels=["cat", "kite", "Dog"], groups={"animal": ["cat", "dog"]})
    assert (pack.manifest.task, pack.stage(DetectorStage).categories) == ("cameratrap", ("animal",))
    assert_finds(pack, WIDE, IN_WIDE[:1])


@pytest.mark.parametrize(
    ("head", "settings", "message"),
    [
        ("yolov8", {"layout": "yolov5"}, r"1 x any x 8\. It gives 1 x 7 x 16\. That fits the layout 'yolov8'"),
        ("yolov5", {"layout": "yolov5", "labels": LABELS[:2]}, "with 2 labels it needs an output of 1 x any x 7"),
        ("detr", {"layout": "rtdetr"}, "fits the layout 'detr'"),
        ("end-to-end", {"layout": "yolov5", "labels": ["fox"]}, "not from 0 to 1|class numbers, not scores"),
        ("end-to-end", {"layout": "end-to-end", "labels": LABELS[:2]}, "gave class 2, and the labels end at 1"),
        ("end-to-end", {"layout": "rtdetr-topk"}, "boxes seem to be in pixels"),
        ("rtdetr-topk", {"layout": "end-to-end"}, "not pairs of corners"),
        ("yolov8", {"size": 640}, "gives the size 640 x 640, but the model takes only 128 x 128"),
        ("yolov8", {"labels": []}, "does not name its classes"),
        ("detr", {"layout": "detr"}, "how the model's pixels are scaled"),
        ("yolov8", {"mean": 124, "std": 58}, "Divide them by 255"),
        ("yolov8", {"lables": LABELS}, "Did you mean 'labels'"),
        ("yolov8", {"square": "cut"}, "not a setting for a detector"),
        ("yolov8", {"groups": {"animal": ["cow"]}}, "no such label"),
        ("yolov8", {"sha256": "0" * 64}, "does not have the SHA-256"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(tmp_path, head, settings, message):
    with pytest.raises(SpoorkitError, match=message):
        add(detector(tmp_path / "net.onnx", head), **settings)
    assert spoorkit.list_models() == []
    assert not list((tmp_path / "home/cache").glob("compiled/[!.]*"))


def test_files_that_are_no_model_are_refused(tmp_path):
    graph = detector(tmp_path / "net.onnx", "yolov8", None)
    with pytest.raises(SpoorkitError, match=r"Write net\.toml beside it"):
        spoorkit.add_model(graph)
    with pytest.raises(SpoorkitError, match="Give the size"):
        add(graph)
    with pytest.raises(SpoorkitError, match="takes 1 x 1 x 128 x 128, not a colour image"):
        add(detector(graph, "yolov8", takes="float[1,1,128,128]"))
    with pytest.raises(SpoorkitError, match=r"failed its trial at 128 x 96.*fixed size"):
        add(detector(graph, "yolov8", None, three_rows=[1, 3, 16]), size=128)
    graph.write_bytes(graph.read_bytes()[:900])
    with pytest.raises(SpoorkitError, match="not a whole ONNX file"):
        add(graph)


def test_a_class_with_no_label_is_an_error_and_never_a_blank(tmp_path):
    pack = add(detector(tmp_path / "net.onnx", "nms"), layout="end-to-end", labels=LABELS[:2])
    with pytest.raises(SpoorkitError, match="a class that has no label"):
        looker(pack).detector(scene({(0, 0): BLUE}))


def with_external_weights(graph, location):
    model = onnx.load(graph)
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == "mixing")
    (graph.parent / "weights.bin").write_bytes(b"1234" + tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location, 4, len(tensor.raw_data))
    tensor.ClearField("raw_data")
    graph.write_bytes(model.SerializeToString())
    return graph


def test_weights_beside_the_graph_go_into_the_pack(tmp_path):
    pack = add(with_external_weights(detector(tmp_path / "model/net.onnx", "yolov8"), "weights.bin"))
    shutil.rmtree(tmp_path / "model")
    assert_finds(pack, WIDE, IN_WIDE)


@pytest.mark.parametrize("location", ["../private.bin", "..\\private.bin", "{folder}/private.bin", "link.bin"])
def test_a_model_cannot_read_outside_its_folder(tmp_path, location):
    location = location.format(folder=tmp_path)
    graph = with_external_weights(detector(tmp_path / "model/net.onnx", "yolov8"), location)
    (graph.parent / "weights.bin").rename(tmp_path / "private.bin")
    (graph.parent / "link.bin").symlink_to(tmp_path / "private.bin")
    for settings in ({}, {"labels": location}):
        with pytest.raises(SpoorkitError, match="outside its own folder"):
            add(graph, **settings)
    for device in ("cpu", "onnx-cpu"):  # as they would meet it in someone else's pack
        with pytest.raises(SpoorkitError, match="cannot load"):
            choose_engine(device, graph, SILENT).load(graph, "fp32")


def test_weights_in_a_branch_cannot_come_from_outside_either(tmp_path):
    branch = "b () => (float[] w) { w = Constant<value=float[1] {1}>() }"
    body = f"y = If<then_branch={branch}, else_branch={branch}>(yes)"
    graph = graphs.save(tmp_path / "model/net.onnx", "float[1,3,32,32] x", "y", body, yes=True)
    model = onnx.load(graph)
    hidden = model.graph.node[0].attribute[0].g.node[0].attribute[0].t
    hidden.data_location = onnx.TensorProto.EXTERNAL
    hidden.external_data.add(key="location", value="../private.bin")
    graph.write_bytes(model.SerializeToString())
    with pytest.raises(SpoorkitError, match="outside its own folder"):
        add(graph)


@pytest.mark.parametrize("last", ["Identity", "Softmax"])
def test_a_classifier_gives_its_own_probabilities(tmp_path, last):
    graph = classifier(tmp_path / "net.onnx", last=last)
    pack = add(graph, layout="classifier", labels=["fox", "hare", "empty"], normalise="symmetric")
    ranking = looker(pack).rank(np.full((50, 70, 3), (100, 120, 110), np.uint8), WHOLE_IMAGE, Plan())
    powers = np.exp(8 * (np.array([120, 110, 100]) / 127.5 - 1))
    assert [taxon.label for taxon in ranking.taxa] == ["hare", "empty", "fox"]
    assert ranking.scores == pytest.approx(powers / powers.sum(), abs=1e-4)


def test_the_graph_tells_what_a_few_scores_are(tmp_path):
    settings = {"layout": "classifier", "labels": ["fox", "hare", "empty"], "normalise": "unit"}
    with pytest.raises(SpoorkitError, match="need not add up to 1"):
        add(classifier(tmp_path / "net.onnx", last="Sigmoid"), **settings)
    body = "mean = GlobalAveragePool(x) flat = Flatten(mean) raw = Gemm(flat, weights, bias) y = Identity(raw)"
    logits = [0.1, 0.2, 0.7]  # which happen to add up to 1
    graph = graphs.save(tmp_path / "net.onnx", "float[1,3,32,32] x", "y", body, weights=np.zeros((3, 3)), bias=logits)
    ranking = looker(add(graph, **settings)).rank(scene({}), WHOLE_IMAGE, Plan())
    assert ranking.scores[0] == pytest.approx(np.exp(0.7) / np.exp(logits).sum(), abs=1e-4)


def test_an_ultralytics_classifier_is_scaled_and_cropped_as_its_makers_do(tmp_path):
    metadata = {"task": "classify", "names": "{0: 'fox', 1: 'hare', 2: 'empty'}"}
    graph = describe(classifier(tmp_path / "net.onnx", last="Softmax", metadata=metadata), layout="classifier")
    pixels = np.full((32, 96, 3), BLUE, np.uint8)
    pixels[:, 32:64] = (51, 0, 0)
    ranking = looker(spoorkit.add_model(graph)).rank(pixels, WHOLE_IMAGE, Plan())
    assert (ranking.taxa[0].label, ranking.scores[0]) == ("fox", pytest.approx(1 / (1 + 2 * np.exp(-1.6)), abs=1e-4))


def test_class_numbers_never_pass_for_the_scores_of_two_classes(tmp_path):
    graph = detector(tmp_path / "net.onnx", "rtdetr-topk", bias=[-50.0, 0.0, -50.0])  # always class 1
    with pytest.raises(SpoorkitError, match=r"class numbers, not scores.*fits the layout 'rtdetr-topk'"):
        add(graph, layout="rtdetr", labels=["fox", "hare"])


@pytest.mark.parametrize(
    ("cropping", "columns", "rows"),
    [
        ({}, (40, 103), (48, 79)),
        ({"square": "cut"}, (56, 87), (48, 79)),
        ({"square": "grow"}, (40, 103), (32, 95)),
        ({"margin_px": 8}, (32, 111), (40, 87)),
        ({"keep": 0.5}, (56, 87), (56, 71)),
    ],
)
def test_a_box_is_cropped_as_the_manifest_says(cropping, columns, rows):
    pixels = np.dstack([*np.meshgrid(np.arange(200), np.arange(160)), np.zeros((160, 200))]).astype(np.uint8)
    stage = ClassifierStage(graph="g", labels="l", taxonomy="t", size=128, cropping=Cropping(**cropping))
    seen = crop(pixels, Box(0.2, 0.3, 0.32, 0.2), stage)
    assert seen.shape == (128, 128, 3)
    assert [(seen[..., at].min(), seen[..., at].max()) for at in (0, 1)] == [columns, rows]


@given(st.integers(40, 300), st.integers(40, 300), st.sampled_from([(128, 128), (160, 96), (96, 160)]), st.booleans())
def test_a_box_comes_back_where_it_was_drawn(width, height, shape, stretch):
    stage = DetectorStage(graph="g", categories=("a",), long_side=max(shape), shape=shape, stretch=stretch)
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[height // 4 : height // 2, width // 2 :] = 255
    image = letterbox(pixels, stage)
    rows, columns = np.nonzero(image[..., 0] > 127)
    low, high = np.array([columns.min(), rows.min()]), np.array([columns.max(), rows.max()]) + 1
    boxes = np.array([[*(low + high) / 2, *(high - low)]], np.float32)
    (found,) = decode_boxes(stage, boxes, np.ones((1, 1), np.float32), image.shape[:2], pixels.shape[:2])
    assert image.shape[1::-1] == shape
    drawn = (width // 2, height // 4, width - width // 2, height // 2 - height // 4)
    assert np.array(found.box) * (width, height, width, height) == pytest.approx(drawn, abs=4)
