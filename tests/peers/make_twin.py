"""Build a twin: a model folder in SpeciesNet's own format, with made-up weights that react to the pixels.

Run it in the peer's environment: make_twin.py CAMERATRAP_DATA PHOTOS OUT [--full-size]
It writes OUT/always_crop and OUT/full_image, scaled to find a usual number of boxes in PHOTOS.
The full-size twin has the official architectures (YOLOv5x6 and EfficientNetV2-M), so it costs what they cost.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx2torch
import timm
import torch
import yolov5
import yolov5.models.yolo
from PIL import Image, ImageFile
from torch import nn
from yolov5.utils.augmentations import letterbox
from yolov5.utils.general import non_max_suppression

BOXES_PER_PHOTO = 2  # at confidence 0.1 or more; each costs a classifier pass
MODEL_FILES = {
    "classifier_labels": "model_files/labels.txt",
    "taxonomy": "model_files/taxonomy_release.txt",
    "geofence": "oracle/geofence_fixture.json",
}


def tame(network, images):
    """Give a random network the steady activations of a trained one."""
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    for depth, norm in enumerate(norms):
        norm.reset_running_stats()
        norm.momentum = None
        # Nearly linear past the first layers: a deep random network is chaotic otherwise, and rounding swamps it.
        nn.init.constant_(norm.weight, 1.0 if depth < 2 else 0.01)
        nn.init.zeros_(norm.bias)
    network.train()(images)
    return network.eval()


def make_detector(photos, full_size):
    from models.yolo import Model  # the official pickle names its classes by this top-level path

    config = Path(yolov5.__file__).parent / "models/hub" / ("yolov5x6.yaml" if full_size else "yolov5n6.yaml")
    network = Model(str(config), nc=3)
    for name, module in network.named_modules():
        if isinstance(module, nn.Conv2d) and module.in_channels > 3:
            # Smooth kernels that keep every channel's information, large enough to outweigh BatchNorm's epsilon.
            mixing = nn.init.orthogonal_(torch.empty(module.weight.shape[:2]))
            module.weight.copy_(100 * (mixing[:, :, None, None] + module.weight / 2))
            if name.endswith("cv3.conv"):  # as in a trained network, most of the signal takes the short path
                module.weight[:, : module.in_channels // 2] /= 10
    side = 640 if full_size else 1280
    arrays = [letterbox(np.asarray(photo), (side * 3 // 4 // 64 * 64, side), auto=False)[0] for photo in photos]
    images = torch.from_numpy(np.stack(arrays[:: len(arrays) // 12])).permute(0, 3, 1, 2) / 255
    tame(network, images).half().float()  # it is stored in half precision, as the official one is
    head, features = network.model[-1], []
    hook = head.register_forward_pre_hook(lambda _, inputs: features.append(list(inputs[0])))
    for photo in photos:
        array = letterbox(np.asarray(photo), 1280, stride=64)[0]
        network(torch.from_numpy(array).permute(2, 0, 1)[None] / 255)
    hook.remove()
    spread = torch.tensor([0.3, 0.3, 0.3, 0.3, 1.5, 1.0, 1.0, 1.0]).repeat(head.na)
    centre = torch.tensor([0.0, 0, 0, 0, 0, 2.0, -0.5, -1.0]).repeat(head.na)
    for level, conv in enumerate(head.m):
        # Deaf to what sets one photo apart from another, so that the boxes do not all land on a few of them.
        styles = torch.linalg.qr(torch.cat([seen[level].mean((2, 3)) for seen in features]).T).Q
        weights = conv.weight[:, :, 0, 0]
        weights -= weights @ styles @ styles.T
        raw = torch.cat([conv(seen[level])[0].flatten(1) for seen in features], dim=1)
        scale = spread / raw.std(1)
        for side in (2, 3):  # by the extremes, because SpeciesNet fails a whole photo over a box of no size
            scale[side::8] = 0.7 / (raw - raw.mean(1, keepdim=True)).abs().amax(1)[side::8]
        shift = centre - raw.mean(1) * scale
        # Each anchor's best cell in all the photos becomes a faint box. The coarsest level is raised below.
        shift[4::8] = -1 - (raw.amax(1) * scale)[4::8]
        weights *= scale[:, None]
        conv.bias.copy_(conv.bias * scale + shift)

    def boxes_per_photo():
        return [len(non_max_suppression(head(list(seen))[0], 0.1)[0]) for seen in features]

    while np.mean(boxes_per_photo()) < BOXES_PER_PHOTO:
        head.m[-1].bias[4::8] += 0.25
    network.half().float()
    print("Boxes in each photo:", boxes_per_photo())
    return network.half()


class ChannelsLast(nn.Module):
    def __init__(self, body, head):
        super().__init__()
        self.body, self.head = body, head

    def forward(self, pixels):
        return self.head(self.body((pixels * 2 - 1).permute(0, 3, 1, 2)).mean((2, 3)))


def make_classifier(photos, labels, full_size):
    random = np.random.default_rng(0)
    crops = []
    for photo in photos:
        size = photo.height * random.uniform(0.1, 0.7)
        left, top = random.uniform(0, photo.width - size), random.uniform(0, photo.height - size)
        crops.append(np.asarray(photo.resize((480, 480), box=(left, top, left + size, top + size))))
    images = torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2) / 127.5 - 1
    if full_size:
        name = "tf_efficientnetv2_m.in21k_ft_in1k"
        body = timm.create_model(name, pretrained=True, num_classes=0, global_pool="", pad_type="").eval()
    else:
        blocks = [(3, 16), (16, 32), (32, 64)]
        layers = [(nn.Conv2d(*pair, 3, 3), nn.BatchNorm2d(pair[1]), nn.ReLU()) for pair in blocks]
        body = tame(nn.Sequential(*(layer for block in layers for layer in block)), images)
    features = torch.cat([body(image[None]).mean((2, 3)) for image in images])
    head = nn.Linear(features.shape[1], len(labels))
    head.weight *= 6 / head(features).std(0).mean()
    # Favour a few related labels, so that roll-up, geofence, blank and human answers all occur.
    favoured = (";ursidae;", ";capreolus;", ";canis;", ";blank", ";human", ";vehicle")
    prior = torch.tensor([12.0 * any(part in label for part in favoured) for label in labels])
    head.bias.copy_(prior - features.mean(0) @ head.weight.T)
    return convert_to_official_format(body, head)


def convert_to_official_format(body, head):
    """Return the classifier as an onnx2torch module that takes channels last."""
    with tempfile.TemporaryDirectory() as scratch:
        path = f"{scratch}/classifier.onnx"
        example = (torch.zeros(1, 480, 480, 3),)
        options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}, "opset_version": 13, "dynamo": False}
        torch.onnx.export(ChannelsLast(body, head).eval(), example, path, **options)
        return onnx2torch.convert(path)


def save_twin(directory, variant, detector, classifier, data_directory):
    directory.mkdir(parents=True, exist_ok=True)
    torch.save({"model": detector}, directory / "detector.pt")
    torch.save(classifier, directory / "classifier.pt")
    info = {"version": "twin", "type": variant, "detector": "detector.pt", "classifier": "classifier.pt"}
    for key, path in MODEL_FILES.items():
        info[key] = Path(shutil.copyfile(data_directory / path, directory / Path(path).name)).name
    (directory / "info.json").write_text(json.dumps(info))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--full-size", action="store_true")
    args = parser.parse_args()
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    paths = sorted(path for path in args.photos.rglob("*.*") if path.stat().st_size)
    photos = [Image.open(path).convert("RGB") for path in paths]
    labels = (args.data / MODEL_FILES["classifier_labels"]).read_text("utf-8").splitlines()
    detector = make_detector(photos, args.full_size)
    classifier = make_classifier(photos, labels, args.full_size)
    for variant in ("always_crop", "full_image"):
        save_twin(args.out / variant, variant, detector, classifier, args.data)


if __name__ == "__main__":
    main()
