"""Build a full-size twin that decides as a trained model does: python -m benchmarks.gpu_twin DATA PHOTOS OUT [--small].

It runs in the peer's environment. The architectures are the official ones and the weights are random, but the last
layers are scaled to a sample of PHOTOS, so that most photos have one or two boxes and most crops a confident class.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn
from yolov5.utils.augmentations import letterbox
from yolov5.utils.general import non_max_suppression

from tests.peers.make_twin import MODEL_FILES, convert_to_official_format, make_detector, save_twin

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BOXES_PER_PHOTO = 1.5  # at a confidence of 0.1 or more, from which both tools classify a box
OBJECTNESS_DEVIATION = 6.0
MEDIAN_TOP_SCORE = 0.95
CLASS_NAMES = ("blank", "human", "coyote", "bobcat", "mule deer", "elk", "american black bear", "wild turkey")
OBJECTNESS, ANIMAL = slice(4, None, 8), slice(5, None, 8)


def calibrate_detector(network, photos):
    """Silence all but the coarsest level, and spread its objectness. Return the boxes of each photo, as crops."""
    head, features = network.float().to(DEVICE).model[-1], []
    images = [torch.from_numpy(letterbox(np.asarray(photo), 1280, stride=64)[0]).to(DEVICE) for photo in photos]
    with head.register_forward_pre_hook(lambda _, inputs: features.append(list(inputs[0]))):
        for image in images:
            network(image.permute(2, 0, 1)[None] / 255)
    for layer in head.m[:-1]:
        layer.weight[OBJECTNESS], layer.bias[OBJECTNESS] = 0, -12
    layer = head.m[-1]
    logits = torch.cat([layer(levels[-1])[0, OBJECTNESS].flatten(1) for levels in features], 1)
    scale = OBJECTNESS_DEVIATION / logits.std(1)
    layer.weight[OBJECTNESS] *= scale[:, None, None, None]
    layer.bias[OBJECTNESS] = (layer.bias[OBJECTNESS] - logits.mean(1)) * scale - 6 * OBJECTNESS_DEVIATION
    layer.bias[ANIMAL] += 2

    def detect_boxes():
        return [non_max_suppression(head(list(levels))[0], 0.1)[0] for levels in features]

    for step in (2, -0.25):
        while (np.mean(list(map(len, detect_boxes()))) < BOXES_PER_PHOTO) == (step > 0):
            layer.bias[OBJECTNESS] += step
    crops = [
        Image.fromarray(image.cpu().numpy()).crop(box[:4].tolist()).resize((480, 480))
        for image, boxes in zip(images, detect_boxes(), strict=True)
        for box in boxes
    ]
    network.half().cpu()
    return torch.from_numpy(np.stack(crops)).to(DEVICE).permute(0, 3, 1, 2) / 127.5 - 1


def make_classifier(crops, labels, architecture):
    """Each class of CLASS_NAMES is the nearest of as many crops, by the features of a random network."""
    body = timm.create_model(architecture, num_classes=0, global_pool="", pad_type="").to(DEVICE)
    for module in body.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
        if getattr(module, "bias", None) is not None:  # the exporter merges equal biases, which onnx2torch rejects
            nn.init.normal_(module.bias, std=0.01)
        if getattr(module, "has_skip", False):  # small residual branches keep a random network from being chaotic
            batch_norms = [layer for layer in module.children() if isinstance(layer, nn.BatchNorm2d)]
            nn.init.constant_(batch_norms[-1].weight, 0.1)
    body.train()(crops[:: 1 + len(crops) // 32])
    features = torch.cat([body.eval()(batch).mean((2, 3)) for batch in crops.split(16)]).cpu()
    mean = features.mean(0)
    prototypes = nn.functional.normalize(features[torch.linspace(0, len(features) - 1, len(CLASS_NAMES)).long()] - mean)
    while ((features - mean) @ prototypes.T).softmax(1).amax(1).median() < MEDIAN_TOP_SCORE:
        prototypes *= 1.1
    head, names = nn.Linear(len(mean), len(labels)), [label.split(";")[-1] for label in labels]
    indices = [names.index(name) for name in CLASS_NAMES]
    head.bias.uniform_(-30, -20)
    head.weight[indices], head.bias[indices] = prototypes, -prototypes @ mean
    return convert_to_official_format(body.cpu(), head)


def main():
    parser = argparse.ArgumentParser()
    for name in ("data", "photos", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--small", action="store_true")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    paths = sorted(args.photos.rglob("*.jpg"))
    photos = [Image.open(path) for path in paths[:: 1 + len(paths) // 200]]
    detector = make_detector(photos[:: len(photos) // 12], not args.small)
    labels = (args.data / MODEL_FILES["classifier_labels"]).read_text("utf-8").splitlines()
    architecture = "tf_efficientnetv2_b0" if args.small else "tf_efficientnetv2_m"
    classifier = make_classifier(calibrate_detector(detector, photos), labels, architecture)
    save_twin(args.out, "always_crop", detector, classifier, args.data)


if __name__ == "__main__":
    main()
