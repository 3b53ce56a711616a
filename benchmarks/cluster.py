"""One and two Dask workers of one core each. It needs the pack from `training.py vehicles:full`."""

import os
import shutil
import time
from contextlib import contextmanager

from distributed import Client, LocalCluster

import spoorkit
from benchmarks.aerial import PACK, STREET
from benchmarks.measure import VARIABLES, WORK

PHOTOS = 128


class Stopwatch(spoorkit.Reporter):
    """Times the looking alone, and what it costs the process that hands the work out."""

    @contextmanager
    def task(self, title, *_):
        started = time.perf_counter(), time.process_time()
        yield lambda _: None
        if title == "Looking":
            self.seconds, self.cpu_s = time.perf_counter() - started[0], time.process_time() - started[1]


def main():
    os.environ.update(VARIABLES)
    (card := WORK / "streets").mkdir(exist_ok=True)
    for number in range(PHOTOS):
        shutil.copyfile(STREET, card / f"{number}.jpg")
    print("| Workers | Photos a second | Share of that many single workers | Client and scheduler, CPU ms a photo |")
    print("|---|---|---|---|")
    rates = []
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None) as dask, Client(dask) as own:
            for core, worker in zip(sorted(os.sched_getaffinity(0)), own.nthreads(), strict=False):
                own.run(os.sched_setaffinity, 0, {core}, workers=[worker])
            watch = Stopwatch()
            spoorkit.run(card, model=PACK, precision="fp32", cluster=dask.scheduler_address, reporter=watch)
        rates.append(PHOTOS / watch.seconds)
        share, overhead_ms = rates[-1] / rates[0] / workers, 1000 * watch.cpu_s / PHOTOS
        print(f"| {workers} | {rates[-1]:.2f} | {share:.0%} | {overhead_ms:.1f} |")


if __name__ == "__main__":
    main()
