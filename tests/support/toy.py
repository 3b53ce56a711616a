"""A pack whose answers can be worked out by eye, and the pictures to go with it.

The detector looks at a 4 x 4 grid: a red cell is an animal, a green one a person, a blue one a vehicle.
The classifier reads the species from how much blue is in the crop.
"""

import json
from fractions import Fraction

import av
import numpy as np
import onnx
from onnx import numpy_helper
from PIL import Image
from PIL.ExifTags import IFD, Base

from spoorkit.core.taxon import BLANK, HUMAN, Taxon
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from spoorkit.models.pack import Pack


def taxon(path, name):
    return Taxon.named(path.split(), name)


MAMMAL = taxon("mammalia", "mammal")
CANIDS = taxon("mammalia carnivora canidae", "dog family")
FOX = taxon("mammalia carnivora canidae vulpes vulpes", "red fox")
WOLF = taxon("mammalia carnivora canidae canis lupus", "grey wolf")
DEER = taxon("mammalia artiodactyla cervidae cervus elaphus", "red deer")
HOMO = taxon("mammalia primates hominidae homo", "human")
PRIMATES = taxon("mammalia primates", "primate")
LABELS = [FOX, WOLF, DEER, BLANK, HUMAN]
TAXA = [*LABELS, MAMMAL, CANIDS, HOMO, PRIMATES]
RANGES = {WOLF.path: {"block": {"GBR": [], "USA": ["TX"]}}}
BLUE_STEP = 50

PERSON, CAR = (0, 240, 0), (0, 0, 150)


def animal(label=FOX, confidence=0.9):
    return (round(255 * confidence), 0, BLUE_STEP * LABELS.index(label))


def _save(path, signature, body, **weights):
    pixels = "floats = Cast<to=1>(image) planes = Transpose<perm=[0,3,1,2]>(floats)"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> toy {signature} {{ {pixels} {body} }}')
    for name, value in weights.items():
        array = np.asarray(value)
        model.graph.initializer.append(
            numpy_helper.from_array(array.astype("f4") if array.dtype == "f8" else array, name)
        )
    onnx.save(model, path)


def make_pack(folder, name="toy", gain=1.0, view="box"):
    folder.mkdir(parents=True)
    mixing = np.array([[1, -1, 0], [-1, 1, 0], [-3, -3, 1.5]]) * gain / 255
    _save(
        folder / "detector.onnx",
        "(uint8[1,128,128,3] image) => (float[1,16,4] boxes, float[1,16,3] scores)",
        """cells = AveragePool<kernel_shape=[32,32], strides=[32,32]>(planes) mixed = Conv(cells, mixing)
        flat = Reshape(mixed, shape) scores = Transpose<perm=[0,2,1]>(flat) boxes = Identity(grid)""",
        mixing=mixing.reshape(3, 3, 1, 1),
        shape=[1, 3, 16],
        grid=[[[16.0 + 32 * column, 16 + 32 * row, 32, 32] for row in range(4) for column in range(4)]],
    )
    steps = np.arange(len(LABELS), dtype=float)
    _save(
        folder / "classifier.onnx",
        "(uint8[1,32,32,3] image) => (float[1,5] logits)",
        """mean = GlobalAveragePool(planes) colour = Flatten(mean) blue = Gather<axis=1>(colour, channel)
        away = Sub(blue, levels) squared = Mul(away, away) logits = Mul(squared, sharpness)""",
        channel=[2],
        levels=steps * BLUE_STEP,
        sharpness=-8 / BLUE_STEP**2,
    )
    (folder / "labels.txt").write_text("\n".join(map(str, LABELS)))
    (folder / "taxonomy.txt").write_text("\n".join(map(str, TAXA)))
    (folder / "geofence.json").write_text(json.dumps(RANGES))
    files = {"labels": "labels.txt", "taxonomy": "taxonomy.txt", "geofence": "geofence.json"}
    stages = {
        "detector": DetectorStage(
            graph="detector.onnx", categories=("animal", "human", "vehicle"), long_side=128, stride=128
        ),
        "classifier": ClassifierStage(graph="classifier.onnx", size=32, view=view, **files),
    }
    about = {"version": "1", "description": "Toy.", "licence": "Apache-2.0", "source": "tests"}
    return Pack.seal(folder, name=name, task="cameratrap", stages=stages, **about)


def scene(cells=None, seed=0):
    """Textured grey ground, with `cells` (number on the grid: colour) filled in."""
    ground = Image.fromarray(np.random.default_rng(seed).integers(90, 150, (64, 64), np.uint8)).resize((256, 256))
    pixels = np.array(ground.convert("RGB"))
    for cell, colour in (cells or {}).items():
        row, column = divmod(cell, 4)
        pixels[64 * row : 64 * row + 64, 64 * column : 64 * column + 64] = colour
    return pixels


def save_photo(path, pixels, taken=None, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if taken:
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = (
            taken if isinstance(taken, str) else f"{taken:%Y:%m:%d %H:%M:%S}"
        )
    for name, value in tags.items():
        (exif if name in ("Make", "Model", "Orientation", "DateTime") else exif.get_ifd(IFD.Exif))[Base[name]] = value
    Image.fromarray(pixels).save(path, quality=100, subsampling=0, exif=exif)
    return path


def save_video(path, frames, times_s=None, rotation=0, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        container.metadata.update(tags)
        stream = container.add_stream("mpeg4", rate=4)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.bit_rate = 4_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = round(4 * times_s[index]) if times_s else index, Fraction(1, 4)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
