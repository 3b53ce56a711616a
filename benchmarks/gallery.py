"""The time to search a gallery of 100,000 sightings, embedding aside."""

import time

import cv2
import numpy as np

from benchmarks.measure import WORK, fresh
from spoorkit.individuals.gallery import Sighting, open_gallery
from spoorkit.individuals.keypoints import find_keypoints
from spoorkit.individuals.matching import Known
from spoorkit.models.manifest import Matching

SIZE, WIDTH = 100_000, 256


def main():
    WORK.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    vectors = random.standard_normal((SIZE + 50, WIDTH), np.float32) / WIDTH**0.5
    # One coat for all, so that every pair on the shortlist goes through the geometric check: the worst case.
    coat = find_keypoints(cv2.resize(random.integers(0, 256, (60, 60, 3), np.uint8), (400, 400)))
    print("| Animals | Keypoints | Seconds to open | Median ms a query | Slowest ms |\n|---|---|---|---|---|")
    for animals in (1_000, SIZE):
        with open_gallery(fresh("gallery.sqlite"), "benchmark", create=True) as gallery:
            gallery.add(Sighting(str(row), vectors[row], f"animal {row % animals}") for row in range(SIZE))
            for keypoints in (0, 1):
                started = time.perf_counter()
                known = Known(gallery.sightings(), True, (lambda _: coat) if keypoints else None)
                opened, times = time.perf_counter() - started, []
                for vector in vectors[SIZE:]:
                    started = time.perf_counter()
                    known.identify(
                        [Sighting("", vector, keypoints=coat)], Matching(likeness=20, keypoints=keypoints), 5
                    )
                    times.append(1000 * (time.perf_counter() - started))
                print(f"| {animals:,} | {bool(keypoints)} | {opened:.1f} | {np.median(times):.1f} | {max(times):.1f} |")


if __name__ == "__main__":
    main()
