"""The GPU engine on PyTorch's CPU device: parity with OpenVINO, batching, and recovery from failures."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import numpy as np
import onnx
import pytest
import timm
import torch

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.core.reporter import SILENT
from spoorkit.models.convert.export import write_graph
from spoorkit.models.engines import choose
from spoorkit.models.engines.gpu.batching import Batcher
from spoorkit.models.engines.gpu.engine import TorchEngine
from spoorkit.models.engines.gpu.graph import Graph
from spoorkit.models.engines.gpu.operators import OPERATORS, Operator
from spoorkit.models.engines.gpu.program import Plan, Program
from spoorkit.models.engines.gpu.runner import ShapeRunner, _Capture
from spoorkit.models.engines.openvino import OpenVinoEngine
from spoorkit.models.pack import Pack
from tests.support import land, toy
from tests.support.reporters import Listener
from tests.support.survey import read_csv

pytestmark = pytest.mark.usefixtures("empty_home")
TIMEOUT_S = 30
DEVICE_TYPES = [name for name in ("cpu", "cuda", "mps") if torch.get_device_module(name).is_available()]


@pytest.fixture
def batch_sizes(monkeypatch):
    """Make `auto` and `cuda` choose the GPU engine, on the CPU. The list receives the size of each batch."""
    engine, sizes, run_plan = TorchEngine("cpu"), [], Plan.__call__
    engine.half = "fp16"
    monkeypatch.setattr(choose, "detect_gpu", lambda: "cuda")
    monkeypatch.setattr(choose, "_make_gpu_engine", lambda _: engine)
    monkeypatch.setattr(Plan, "__call__", lambda plan, images: sizes.append(len(images)) or run_plan(plan, images))
    return sizes


def fail_batches(monkeypatch, message, should_fail):
    run_plan = Plan.__call__

    def run_or_fail(plan, images):
        if should_fail(images):
            raise RuntimeError(message)
        return run_plan(plan, images)

    monkeypatch.setattr(Plan, "__call__", run_or_fail)


def make_images(count, height=32, width=32):
    return list(np.random.default_rng(height).integers(0, 256, (count, 1, height, width, 3), np.uint8))


def save_graph(path, body):
    header = '<ir_version: 8, opset_import: ["": 17]> graph (uint8[1,H,W,3] image) => (float[] result)'
    onnx.save(onnx.parser.parse_model(f"{header} {{ pixels = Cast<to=1>(image) {body} }}"), path)
    return path


def assert_matches_openvino(graph, images, precision="fp32", tolerance=1e-4, device_type="cpu"):
    reference = OpenVinoEngine().load(graph, "fp32")
    for image, outputs in zip(images, TorchEngine(device_type).load(graph, precision).run_batch(images), strict=True):
        for name, expected in reference(image).items():
            assert (outputs[name].dtype, outputs[name].shape) == (np.float32, expected.shape)
            np.testing.assert_allclose(outputs[name], expected, atol=tolerance * np.abs(expected).max())


def run_and_read_labels(card, pack, out, **options):
    spoorkit.run(card, model=pack, out=out, reporter=(listener := Listener()), **options)
    return [(row["file"], row["label"]) for row in read_csv(out)], listener.heard


class ChannelsLast(torch.nn.Module):
    def __init__(self, architecture):
        super().__init__()
        torch.manual_seed(0)
        self.body = timm.create_model(architecture, num_classes=7, exportable=True)

    def forward(self, image):
        return self.body(image.permute(0, 3, 1, 2) / 255)


@pytest.mark.parametrize(("architecture", "side"), [("test_efficientnet", 64), ("test_resnet", 64), ("test_vit", 160)])
@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_graph_traced_for_one_image_runs_in_batches(architecture, side, device_type, tmp_path):
    """On CUDA the three batches are eager, captured, and replayed with padding."""
    images, path = make_images(5 if device_type == "cpu" else 37, side, side), tmp_path / "network.onnx"
    write_graph(ChannelsLast(architecture).eval(), images[0], ["logits"], path, any_size=False)
    assert_matches_openvino(path, images, device_type=device_type)
    assert_matches_openvino(path, images, "fp16", 1e-2, device_type)


@pytest.mark.parametrize("pack_fixture", ["squares_pack", "spots_pack"])
def test_trained_pack_matches_openvino(pack_fixture, encoder, request):
    graph = Pack.open(request.getfixturevalue(pack_fixture)).graphs[0]
    side = onnx.load(graph).graph.input[0].type.tensor_type.shape.dim[1].dim_value or 224
    assert_matches_openvino(graph, make_images(5, side, side))


def test_branch_is_chosen_for_each_shape(tmp_path):
    graph = save_graph(
        tmp_path / "if.onnx",
        """height = Shape<start=1, end=2>(pixels) limit = Constant<value_int=8>() is_tall = Greater(height, limit)
        result = If(is_tall) <then_branch = tall () => (float[] a) { a = Neg(pixels) },
                              else_branch = flat () => (float[] b) { b = Sqrt(pixels) }>""",
    )
    images = [*make_images(1, 4, 4), *make_images(1, 16, 4)]
    flat, tall = TorchEngine("cpu").load(graph, "fp32").run_batch(images)
    np.testing.assert_allclose(flat["result"], np.sqrt(images[0], dtype=np.float32), rtol=1e-6)
    np.testing.assert_array_equal(tall["result"], -images[1].astype(np.float32))


@pytest.mark.parametrize("gain", [1, 1000])
def test_fp16_keeps_the_last_layer_exact_and_survives_overflow(gain, tmp_path):
    """The first product is exact in fp16 or overflows it, and the second is too large for it."""
    graph = save_graph(
        tmp_path / "products.onnx",
        f"""first = Constant<value = float[3,1] {{{gain}, 0, 0}}>() second = Constant<value = float[1,1] {{1001}}>()
        hidden = MatMul(pixels, first) result = MatMul(hidden, second)""",
    )
    assert_matches_openvino(graph, make_images(2), "fp16", tolerance=1e-6)


def test_images_are_batched_by_shape(batch_sizes, tmp_path):
    graph = save_graph(tmp_path / "negate.onnx", "result = Neg(pixels)")
    images = [image for pair in zip(make_images(24), make_images(24, 16), strict=True) for image in pair]
    assert_matches_openvino(graph, images)
    assert sorted(batch_sizes) == [8, 8, 16, 16]


def test_requests_that_arrive_during_a_batch_are_merged_and_a_rare_shape_is_not_starved():
    launches, is_launched, may_finish = [], threading.Event(), threading.Event()

    class Runner:
        batch_size = 4

        def launch(self, images):
            launches.append(images)
            is_launched.set()
            return lambda: may_finish.wait(TIMEOUT_S) and images

    batcher, common, rare = Batcher(), Runner(), Runner()
    futures = batcher.submit([(common, "first")])
    assert is_launched.wait(TIMEOUT_S)
    futures += batcher.submit([(rare, "rare")])
    for index in range(80):
        futures += batcher.submit([(common, index)])
    may_finish.set()
    assert [future.result(TIMEOUT_S) for future in futures] == ["first", "rare", *range(80)]
    assert sorted(map(len, launches)) == [1, 1, *[4] * 20]
    assert launches.index(("rare",)) < 12


def test_batch_size_is_halved_when_memory_runs_out(batch_sizes, monkeypatch, tmp_path):
    fail_batches(monkeypatch, "CUDA out of memory.", lambda images: len(images) > 4)
    assert_matches_openvino(save_graph(tmp_path / "negate.onnx", "result = Neg(pixels)"), make_images(32))
    assert batch_sizes == [4] * 8


def test_cuda_batches_are_padded_and_reuse_their_buffers(monkeypatch, tmp_path):
    """CUDA is replaced by a capture that, like a real one, overwrites the same outputs at each replay."""
    captured_sizes = []

    def capture(plan, batch):
        captured_sizes.append(len(batch))
        outputs = plan(batch)
        graph = SimpleNamespace(replay=lambda: outputs["result"].copy_(plan(batch)["result"]))
        return SimpleNamespace(batch=batch, outputs=outputs, graph=graph)

    graph = Graph(save_graph(tmp_path / "negate.onnx", "result = Neg(pixels)"))
    runner = ShapeRunner(Program(graph, torch.device("cpu"), torch.float32), (1, 32, 32, 3))
    runner._is_cuda, allocate = True, torch.empty
    monkeypatch.setattr("spoorkit.models.engines.gpu.runner._Capture", capture)
    monkeypatch.setattr(torch, "empty", lambda *shape, pin_memory, **options: allocate(*shape, **options))
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    for count in (16, 16, 5, 1, 2, 1, 1, 1, 3, 1, 9):
        images = list(np.random.default_rng(count).integers(0, 256, (count, 1, 32, 32, 3), np.uint8))
        results = runner.launch(images)()
        assert len(results) == count
        np.testing.assert_array_equal(results[-1]["result"], -images[-1].astype(np.float32))
    assert captured_sizes == [16, 1]


def test_no_cuda_graph_is_garbage_collected_during_a_capture(monkeypatch):
    monkeypatch.setattr(torch, "cuda", MagicMock())
    monkeypatch.setattr("spoorkit.models.engines.gpu.runner._get_capture_stream", Mock())
    monkeypatch.setattr(_Capture, "_instances", weakref.WeakSet())
    captures, live_counts = [_Capture(lambda _: {}, None) for _ in range(3)], []

    def release_captures(_):
        captures.clear()
        live_counts.append(len(_Capture._instances))
        return {}

    _Capture(release_captures, None)
    assert live_counts == [3, 3]


def test_crops_of_one_photo_are_one_batch(batch_sizes, toy_pack, tmp_path):
    photo = toy.save_photo(tmp_path / "foxes.jpg", toy.scene(dict.fromkeys((0, 2, 5, 7, 8, 10), toy.animal())))
    assert spoorkit.run(photo, model=toy_pack, device="cuda", precision="fp32").files == {"red fox": 1}
    assert batch_sizes == [1, 6]


def test_run_in_fp16_gives_the_labels_of_the_cpu(batch_sizes, toy_pack, survey_card, tmp_path):
    expected, _ = run_and_read_labels(survey_card, toy_pack, tmp_path / "cpu.csv", device="cpu", precision="fp32")
    labels, messages = run_and_read_labels(survey_card, toy_pack, tmp_path / "gpu.csv")
    assert labels == expected
    assert " in fp16, with PyTorch" in messages
    assert "Using the CPU" not in messages


@pytest.mark.parametrize("message", ["CUDA error: unspecified launch failure", "CUDA out of memory."])
@pytest.mark.parametrize("working_batch_count", [0, 6])
def test_cpu_takes_over_from_a_failed_gpu_only_under_auto(
    message, working_batch_count, batch_sizes, toy_pack, survey_card, tmp_path, monkeypatch
):
    expected, _ = run_and_read_labels(survey_card, toy_pack, tmp_path / "cpu.csv", device="cpu", precision="fp32")
    fail_batches(monkeypatch, message, lambda _: len(batch_sizes) >= working_batch_count)
    labels, messages = run_and_read_labels(survey_card, toy_pack, tmp_path / "auto.csv")
    assert labels == expected
    assert messages.count("Using the CPU for classifier.onnx") == 1
    assert message in spoorkit.doctor().problems["GPU"]
    with pytest.raises(SpoorkitError, match=message):
        spoorkit.run(survey_card, model=toy_pack, device="cuda")


def test_gpu_with_wrong_results_is_not_used(batch_sizes, monkeypatch, tmp_path):
    monkeypatch.setitem(OPERATORS, "Neg", Operator(lambda _, data: data))
    graph, (image,) = save_graph(tmp_path / "negate.onnx", "result = Neg(pixels)"), make_images(1)
    network = choose.choose_engine("auto", graph, listener := Listener()).load(graph, "fp32")
    np.testing.assert_array_equal(network(image)["result"], -image.astype(np.float32))
    assert "differs from the CPU's" in listener.heard


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("result = Atan(pixels)", "not implemented: Atan"),
        ("axis = Constant<value_int=1>() result = CumSum<reverse=1>(pixels, axis)", "CumSum with reverse=1"),
    ],
)
def test_unsupported_graph_runs_on_the_cpu(body, cause, batch_sizes, tmp_path):
    graph, images = save_graph(tmp_path / "unsupported.onnx", body), make_images(8)
    network = choose.choose_engine("cuda", graph, listener := Listener()).load(graph, "fp16")
    with ThreadPoolExecutor(4) as threads:
        results = [outputs["result"] for outputs in threads.map(network, images)]
    reference = OpenVinoEngine().load(graph, "fp32")
    np.testing.assert_array_equal(results, [reference(image)["result"] for image in images])
    assert listener.heard.count(cause) == 1


def test_auto_runs_int8_on_the_cpu(batch_sizes, toy_pack, tmp_path):
    photo = toy.save_photo(tmp_path / "fox.jpg", toy.scene({5: toy.animal()}))
    assert spoorkit.run(photo, model=toy_pack, precision="int8").files == {"red fox": 1}
    assert not batch_sizes


def test_count_uses_the_gpu(batch_sizes, tmp_path):
    raster = land.save_raster(tmp_path / "field.tif", land.meadow(200, 150, sheep=[(30, 40), (120, 90), (170, 20)]))
    spoorkit.count(raster, model=land.counter_pack(tmp_path / "counter"), out=tmp_path / "sheep.csv", device="cuda")
    assert len(read_csv(tmp_path / "sheep.csv")) == 3
    assert batch_sizes


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_auto_explains_a_gpu_that_pytorch_cannot_use(monkeypatch, tmp_path):
    monkeypatch.setattr(choose, "detect_gpu", lambda: "cuda")
    assert isinstance(choose.choose_engine("auto", tmp_path, listener := Listener()), OpenVinoEngine)
    assert "finds no CUDA device" in listener.heard
    with pytest.raises(SpoorkitError, match="finds no CUDA device"):
        choose.choose_engine("cuda", tmp_path, SILENT)
