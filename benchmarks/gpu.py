"""spoorkit beside speciesnet on one CUDA GPU, as whole processes: gpu.py [prepare] [peer] [spoorkit] [networks]."""

import json
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from PIL import Image, ImageOps

from benchmarks.measure import VARIABLES, WORK, fresh, measure
from benchmarks.speciesnet_speed import best_answers
from spoorkit.core.reporter import SILENT
from spoorkit.jobs.models import resolve_model
from spoorkit.models.detector import letterbox
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from tests.support.places import CAMERATRAP, PEER_PYTHON, ROOT, RUN_MODEL, SPOORKIT

PHOTO_COUNT, MIN_WIDTH = 2000, 1920
SOURCES = "makes/*", "speciesnet_test/[bdv]*", "speciesnet_test/*_bear.jpg", "speciesnet_test/*_elephants.jpg"
CARD, TWIN = WORK / "gpu-card", WORK / "gpu-twin"
FLAGS = ["--model", TWIN, "--folders", CARD, "--country", "USA", "--predictions_json"]


def write_photo(sources, index):
    """Write a random crop of a real photo, at that photo's size. Each source has a directory, as a camera would."""
    random, source = np.random.default_rng(index), sources[index % len(sources)]
    size = np.array(source.size) * random.uniform(0.7, 1)
    corner = random.uniform(0, 1, 2) * (source.size - size)
    photo = source.resize(source.size, Image.Resampling.BILINEAR, (*corner, *(corner + size)))
    (directory := CARD / f"camera-{index % len(sources):02}").mkdir(parents=True, exist_ok=True)
    (ImageOps.mirror(photo) if random.integers(2) else photo).save(directory / f"{index:04}.jpg", quality=95)


def prepare_inputs():
    sources = [Image.open(path).convert("RGB") for pattern in SOURCES for path in sorted(CAMERATRAP.glob(pattern))]
    with ThreadPoolExecutor() as threads:
        large_images = [image for image in sources if image.width >= MIN_WIDTH]
        list(threads.map(partial(write_photo, large_images), range(PHOTO_COUNT)))
    if not TWIN.exists():
        search_path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
        measure(PEER_PYTHON, "-m", "benchmarks.gpu_twin", CAMERATRAP, CARD, TWIN, PYTHONPATH=search_path)
    measure(*SPOORKIT, "models", "add", TWIN)


def count_crops(path):
    return path.read_text().count("raw_classifications")


def time_peer():
    cost = measure(PEER_PYTHON, *RUN_MODEL, *FLAGS, path := fresh("gpu-peer.json"))
    print(f"speciesnet: {cost.seconds:.1f} s, {cost.peak_mb:.0f} MB, {count_crops(path)} crops", flush=True)


def time_spoorkit():
    """The first run also makes the checks that are made once for each pack and GPU."""
    for name, precision in (("first", "auto"), *[("auto", "auto")] * 3, ("fp32", "fp32")):
        cost = measure(*SPOORKIT, "speciesnet", "--precision", precision, *FLAGS, path := fresh(f"gpu-{name}.json"))
        print(f"spoorkit, {name}: {cost.seconds:.1f} s, {cost.peak_mb:.0f} MB, {count_crops(path)} crops", flush=True)
    for name, reference in (("auto", "fp32"), ("auto", "peer"), ("fp32", "peer")):
        if (WORK / f"gpu-{reference}.json").exists():
            pairs = zip(*(best_answers(WORK / f"gpu-{tool}.json") for tool in (name, reference)), strict=True)
            print(f"{name} gives the answer of {reference} on {sum(a == b for a, b in pairs)} photos")
    predictions = json.loads((WORK / "gpu-fp32.json").read_text())["predictions"]
    print(f"{sum(len(prediction['detections']) for prediction in predictions)} boxes in all")
    print(Counter(str(answer).split(";")[-1] for answer in best_answers(WORK / "gpu-fp32.json")), flush=True)


def time_networks():
    """Time the same frames and crops in full fp16 batches, with no decoding and no start-up."""
    from spoorkit.models.engines.gpu.engine import TorchEngine

    os.environ.update(VARIABLES)
    pack, engine = resolve_model(TWIN, SILENT), TorchEngine("cuda")
    detector, classifier = pack.stage(DetectorStage), pack.stage(ClassifierStage)
    work = Counter({(classifier.graph, (classifier.size, classifier.size, 3)): count_crops(WORK / "gpu-auto.json")})
    for directory in CARD.iterdir():
        paths = list(directory.iterdir())
        work[detector.graph, letterbox(np.asarray(Image.open(paths[0])), detector).shape] += len(paths)
    total_s = 0
    for (graph, shape), count in work.items():
        network = engine.load(pack.folder / graph, "fp16")
        images = list(np.random.default_rng(0).integers(0, 256, (1, 1, *shape), np.uint8)) * 160
        network.run_batch(images)
        start = time.perf_counter()
        network.run_batch(images)
        total_s += count * (image_s := (time.perf_counter() - start) / len(images))
        print(f"{graph} at {shape}: {1000 * image_s:.2f} ms for each of {count}")
    print(f"The networks alone: {total_s:.1f} s with {engine.name}", flush=True)


if __name__ == "__main__":
    steps = {"prepare": prepare_inputs, "peer": time_peer, "spoorkit": time_spoorkit, "networks": time_networks}
    for step in sys.argv[1:] or steps:
        steps[step]()
