"""The fault test in full: 2,000 captures over each transport."""

import shutil
import sys
import time

from benchmarks.measure import WORK
from tests.field.storm import storm
from tests.support.toy import make_pack


def main(transports, seed=0):
    for transport in transports:
        shutil.rmtree(folder := WORK / f"field-faults-{transport}", ignore_errors=True)
        started = time.perf_counter()
        counts = storm(folder, make_pack(folder / "toy").folder, transport, captures=2_000, faults=48, seed=seed)
        print(f"{transport}, {time.perf_counter() - started:.0f} s: {counts}", flush=True)
        assert (counts["lost"], counts["duplicated"], counts["altered"]) == (0, 0, 0)


if __name__ == "__main__":
    main(sys.argv[1:] or ["http", "mqtt"])
