"""Start-up time, and time and memory as a card grows: scale.py [PACK [COUNT...]].

The default pack is the tests' toy, whose networks cost nothing, so that only spoorkit's own work is measured.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from itertools import cycle

from benchmarks.measure import WORK, fresh, measure
from tests.support import toy
from tests.support.places import CAMERATRAP, SPOORKIT


def help_seconds():
    started = time.perf_counter()
    subprocess.run([*SPOORKIT, "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


def card_of(count):
    """One camera's folder, of links to the real bursts."""
    folder = WORK / f"card-{count}"
    if not folder.exists():
        folder.mkdir(parents=True)
        for number, photo in zip(range(count), cycle(sorted(CAMERATRAP.glob("bursts/*/*"))), strict=False):
            (folder / f"{number}.jpg").symlink_to(photo)
    return folder


def main(model=None, *counts):
    print(f"spoorkit --help: {statistics.median(help_seconds() for _ in range(9)):.2f} s\n")
    if model is None:
        os.environ["SPOORKIT_HOME"] = str(WORK / "home")
        shutil.rmtree(WORK / "toy", ignore_errors=True)
        model = toy.make_pack(WORK / "toy").folder
    print("| Files | Seconds | Peak MB | Seconds to run it again |\n|---|---|---|---|")
    for count in map(int, counts or (100, 5_000, 50_000)):
        command = [*SPOORKIT, "run", card_of(count), "--model", model, "--out", fresh("scale.csv")]
        first, again = measure(*command), measure(*command)
        print(f"| {count:,} | {first.seconds:.1f} | {first.peak_mb:.0f} | {again.seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
