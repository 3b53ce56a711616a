"""Build one family's detector with its makers' code, export it, and record what that code finds in some photos.

Run it in the peers' environment: make_detectors.py FAMILY OUT PHOTO...
It writes OUT/expected.json, ONNX files with their manifests and, for the YOLOs, OUT/detector.pt.
All but DETR have made-up weights that react to the pixels.
"""

import importlib
import importlib.util
import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

SIDE, LABELS = 320, ["animal", "person", "vehicle"]
ANY_SIZE = {"images": {2: "height", 3: "width"}}
_STAGES = [[-1, 1, "ADown", [32]], [-1, 1, "RepNCSPELAN4", [32, 32, 16, 1]]] * 3
_YOLOV9 = {
    **dict.fromkeys(("depth_multiple", "width_multiple"), 1),
    "nc": 3,
    "anchors": 3,
    "backbone": [[-1, 1, "Conv", [16, 3, 2]], [-1, 1, "Conv", [32, 3, 2]], *_STAGES],
    "head": [[[3, 5, 7, 3, 5, 7], 1, "DualDDetect", ["nc"]]],
}


def tensor(photos, side=SIDE):
    return (
        torch.from_numpy(np.stack([photo.resize((side, side), Image.BILINEAR) for photo in photos])).permute(0, 3, 1, 2)
        / 255
    )


def enliven(network, images, last_layers):
    """Give a random network steady activations, and scores that differ from place to place."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum, module.eps = None, 1e-8
            module.reset_running_stats()
            nn.init.constant_(module.weight, 0.1)

    def rescale(layer, _, result):
        layer.weight /= (result - result.mean((0, 2, 3), keepdim=True)).std() * 2
        layer.bias.fill_(-1)

    hooks = [layer.register_forward_hook(rescale) for layer in last_layers]
    network.train()(images)
    for hook in hooks:
        hook.remove()
    return network.eval()


def export(network, example, path, outputs, axes=None, **settings):
    inputs = ["images", "orig_target_sizes"][: len(example)]
    torch.onnx.export(
        network,
        example,
        path,
        input_names=inputs,
        output_names=outputs,
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    describe(path, **settings)


def describe(path, **settings):
    path.with_suffix(".toml").write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()))


def yolo(package, photos, out):
    """The `megadetector` package is the reference, as it is for MegaDetector v1000."""
    from megadetector.detection.pytorch_detector import PTDetector, add_metadata_to_megadetector_model_file

    if package == "ultralytics":
        from ultralytics.nn.tasks import DetectionModel

        network = DetectionModel("yolo11n.yaml", nc=3)
        network.names, network.args = dict(enumerate(LABELS)), {}
    else:
        home = Path(importlib.import_module(f"{package}.models.yolo").__file__).parent
        config = str(home / "yolov5n.yaml") if package == "yolov5" else _YOLOV9
        network = importlib.import_module("models.yolo").Model(config, nc=3)
    last = [layer for layer in network.model[-1].modules() if isinstance(layer, nn.Conv2d) and layer.bias is not None]
    torch.save({"model": enliven(network, tensor(photos), last)}, out / "bare.pt")
    about = {"image_size": SIDE, "model_type": package}
    add_metadata_to_megadetector_model_file(str(out / "bare.pt"), str(out / "detector.pt"), about)
    reference = PTDetector(str(out / "detector.pt"))
    found = [reference.generate_detections_one_image(photo, detection_threshold=0.01)["detections"] for photo in photos]
    if package == "ultralytics":
        from ultralytics import YOLO

        for name, layout, nms in (("raw", "yolo11", False), ("nms", "end-to-end", True)):
            options = {"imgsz": SIDE, "dynamic": True, "nms": nms, "conf": 0.01, "iou": 0.45, "simplify": False}
            describe(
                Path(YOLO(out / "bare.pt").export(format="onnx", **options)).rename(out / f"{name}.onnx"), layout=layout
            )
    elif package == "yolov5":
        network.model[-1].export = network.model[-1].dynamic = True
        export(
            network,
            (tensor(photos[:1]),),
            out / "raw.onnx",
            ["output0"],
            ANY_SIZE,
            layout=package,
            labels=LABELS,
            size=SIDE,
        )
    return [[[int(one["category"]) - 1, one["conf"], *one["bbox"]] for one in own] for own in found]


def rows(labels, scores, corners, photo):
    corners = (corners / torch.tensor(photo.size * 2)).clip(0, 1)
    return torch.column_stack([labels, scores, corners[:, :2], corners[:, 2:] - corners[:, :2]]).tolist()


def rtdetr(_, photos, out):
    """MegaDetector v6's compact Apache model, as PytorchWildlife builds and runs it."""
    home = Path(importlib.util.find_spec("PytorchWildlife").origin).parent / "models/detection/rtdetr_apache"
    sys.path.append(str(home))
    from rtdetrv2_pytorch.src.core import YAMLConfig

    config = YAMLConfig(str(home / "rtdetrv2_pytorch/configs/rtdetrv2/rtdetrv2_r18vd_120e_megadetector.yml"))
    config.yaml_cfg["PResNet"]["pretrained"] = False
    config.yaml_cfg["eval_spatial_size"] = [SIDE, SIDE]

    class Deployed(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.last = config.model.deploy(), config.postprocessor.deploy()

        def forward(self, images, sizes):
            return self.last(self.body(images), sizes)

    backbone = enliven(config.model.backbone, tensor(photos), [])
    enliven(config.model.encoder, backbone(tensor(photos)), [])
    for layer in config.model.decoder.dec_score_head:
        layer.bias.fill_(-1)
    network = Deployed().eval()
    examples = [(tensor([photo]), torch.tensor([photo.size])) for photo in photos]
    settings = {"layout": "end-to-end", "labels": LABELS, "fit": "stretch", "resample": "bilinear"}
    export(network, examples[0], out / "deployed.onnx", ["labels", "boxes", "scores"], **settings)
    found = [network(*example) for example in examples]
    return [
        rows(labels[0], scores[0], boxes[0], photo)
        for (labels, boxes, scores), photo in zip(found, photos, strict=True)
    ]


def detr(_, photos, out):
    """With its real weights."""
    import transformers

    name = "facebook/detr-resnet-50"
    network = transformers.DetrForObjectDetection.from_pretrained(name, attn_implementation="eager").eval()
    prepare = transformers.AutoImageProcessor.from_pretrained(name, size={"shortest_edge": SIDE, "longest_edge": SIDE})

    class Plain(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = network

        def forward(self, images):
            found = self.body(pixel_values=images)
            return found.logits, found.pred_boxes

    labels = [f"{number} {network.config.id2label[number]}" for number in range(network.config.num_labels)]
    settings = {"layout": "detr", "labels": labels, "size": SIDE, "normalise": "imagenet"}
    export(
        Plain().eval(), (tensor(photos[:1], 128),), out / "detr.onnx", ["logits", "pred_boxes"], ANY_SIZE, **settings
    )
    found = [
        prepare.post_process_object_detection(network(**prepare(photo, return_tensors="pt")), 0.5, [photo.size[::-1]])[
            0
        ]
        for photo in photos
    ]
    return [rows(one["labels"], one["scores"], one["boxes"], photo) for one, photo in zip(found, photos, strict=True)]


if __name__ == "__main__":
    family, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    pictures = [Image.open(path).convert("RGB") for path in sys.argv[3:]]
    expected = {"rtdetr": rtdetr, "detr": detr}.get(family, yolo)(family, pictures, folder)
    (folder / "expected.json").write_text(json.dumps(expected))
