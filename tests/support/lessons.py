"""Made-up training data with known answers, and an encoder small enough to train on in seconds."""

import csv

import cv2
import numpy as np
from PIL import Image

COLOURS = {"red": (220, 40, 40), "green": (40, 200, 60), "blue": (50, 60, 230)}


def make_encoder(folder):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=24, num_hidden_layers=3, num_attention_heads=2, image_size=224, mlp_ratio=1
    )
    transformers.Dinov2Model(config).save_pretrained(folder)
    return folder


def ground(seed, width=160, height=120):
    grey = cv2.resize(
        np.random.default_rng(seed).integers(90, 150, (height // 4, width // 4), np.uint8), (width, height)
    )
    return np.dstack([grey] * 3)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def blob(colour, seed):
    """A coloured square on the ground, and its corners."""
    random, pixels = np.random.default_rng(seed), ground(seed)
    side = int(random.integers(40, 60))
    left, top = (int(random.integers(5, room - side - 5)) for room in (160, 120))
    pixels[top : top + side, left : left + side] = COLOURS[colour]
    return pixels, (left, top, left + side, top + side)


def class_folders(folder, counts, seed=0):
    for at, (colour, count) in enumerate(counts.items()):
        for number in range(count):
            save(folder / colour / f"{number}.png", blob(colour, [seed, at, number])[0])
    return folder


def box_folder(folder, count, seed=0):
    rows = []
    for number in range(count):
        colour = ("red", "blue")[number % 2]
        pixels, corners = blob(colour, [seed, number])
        rows.append([save(folder / f"{number}.png", pixels).name, colour, *corners])
    save(folder / "empty.png", ground(seed))
    return write_csv(folder / "labels.csv", ["filename", "class", "xmin", "ymin", "xmax", "ymax"], rows).parent


def coat(animal, sighting, tint=(200, 160, 70)):
    """One animal's spots, seen at another angle, size and brightness each time."""
    pattern = cv2.GaussianBlur(np.random.default_rng(animal).random((360, 360), np.float32), (0, 0), 3.5)
    random = np.random.default_rng([animal, sighting])
    turn = cv2.getRotationMatrix2D((180, 180), random.uniform(-60, 60), random.uniform(0.9, 1.2))
    turn[:, 2] += random.uniform(-20, 20, 2) - 70
    spots = cv2.warpAffine(np.float32(pattern < np.quantile(pattern, 0.7)), turn, (220, 220))
    return (spots[..., None] * tint * random.uniform(0.7, 1.1) + random.uniform(0, 20, (220, 220, 3))).astype(np.uint8)


def herd(folder, animals, sightings, tint=(200, 160, 70)):
    for animal in animals:
        for sighting in sightings:
            save(folder / f"cat {animal}" / f"{sighting}.png", coat(animal, sighting, tint))
    return folder


PRINT_HEADER = ["individual", "trail", "sex", *(f"V{number}" for number in range(1, 13))]


def prints(animals, trails, foot=0):
    """Five prints a trail. Odd animals are male, and larger; each foot of an animal has a shape of its own."""
    rows = []
    for animal in animals:
        shape = 10 + 2 * (animal % 2) + 3 * foot + np.random.default_rng([animal, foot]).normal(0, 0.6, 12)
        for trail in trails:
            random = np.random.default_rng([animal, trail, foot, 1])
            # Soft ground swells the whole print, which hides the animal unless it is allowed for.
            values = shape + random.normal(0, 0.15, (5, 12)) + random.normal(0, 0.5, (5, 1))
            rows += [[f"A{animal}", f"T{animal}-{trail}", "FM"[animal % 2], *row] for row in values.round(3).tolist()]
    return rows


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *rows])
    return path
