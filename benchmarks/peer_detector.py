"""Fine-tune DETR on pets_voc for a given wall time, and score it as `evaluate` does: peer_detector.py [SECONDS].

It starts from COCO weights, which have seen cats and dogs, with its backbone frozen to fit in more steps.
"""

import random
import sys
import time

import torch
from transformers import DetrForObjectDetection

from spoorkit.core.boxes import Box
from spoorkit.core.observations import Detection
from spoorkit.media.photo import read_photo, resized
from spoorkit.train.box_scores import coco_scores
from spoorkit.train.box_sets import read_scenes
from tests.support.places import DATA

SIDE, BATCH = 288, 4
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def pixels_of(scene):
    image = torch.tensor(resized(read_photo(scene.media.location)[0], SIDE, SIDE))
    return ((image / 255 - MEAN) / DEVIATION).permute(2, 0, 1)


def example(scene, classes):
    boxes = torch.tensor([[box.x + box.width / 2, box.y + box.height / 2, *box[2:]] for _, box in scene.boxes])
    pixels = pixels_of(scene)
    if random.random() < 0.5:
        pixels, boxes[:, 0] = pixels.flip(2), 1 - boxes[:, 0]
    return pixels, {"boxes": boxes, "class_labels": torch.tensor([classes.index(label) for label, _ in scene.boxes])}


def main(seconds=300):
    started, seconds = time.monotonic(), float(seconds)
    random.seed(0)
    torch.manual_seed(0)
    train, test = (read_scenes(DATA / "detection/pets_voc", split, []) for split in ("train", "test"))
    classes = sorted({label for scene in train for label, _ in scene.boxes})
    model = DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", num_labels=len(classes), ignore_mismatched_sizes=True
    ).train()
    model.model.backbone.requires_grad_(False)
    head = list(model.class_labels_classifier.parameters())
    rest = [one for name, one in model.named_parameters() if one.requires_grad and "class_labels" not in name]
    optimiser, steps = torch.optim.AdamW([{"params": rest}, {"params": head}], weight_decay=1e-4, fused=True), 0
    while (spent := (time.monotonic() - started) / seconds) < 1:
        for group, rate in zip(optimiser.param_groups, (1e-4, 2e-3), strict=True):
            group["lr"] = rate * min(1, 2 * (1 - spent))
        pixels, labels = zip(*(example(scene, classes) for scene in random.sample(train, BATCH)), strict=True)
        optimiser.zero_grad()
        model(pixel_values=torch.stack(pixels), labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimiser.step()
        steps += 1
    found = []
    with torch.no_grad():
        for scene in test:
            out = model.eval()(pixel_values=pixels_of(scene)[None])
            scores, labels = out.logits[0].softmax(1)[:, :-1].max(1)
            rows = zip(labels.tolist(), scores.tolist(), out.pred_boxes[0].tolist(), strict=True)
            found.append(
                [Detection(classes[at], score, Box(x - w / 2, y - h / 2, w, h)) for at, score, (x, y, w, h) in rows]
            )
    scores = coco_scores([scene.boxes for scene in test], found).scores
    print(
        f"DETR ResNet-50, {seconds:.0f} s, {steps} steps:", ", ".join(f"{one.title} {one.value:.3f}" for one in scores)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
