"""Count large rasters: aerial.py [sahi] [scale]. It needs the pack from `training.py vehicles:full`.

The rasters are a real street, repeated, at the network's own resolution, so that every pixel goes through it.
"""

import csv
import json
import os
import subprocess
import sys

import numpy as np
import psutil
import rasterio
from PIL import Image

from benchmarks.measure import VARIABLES, WORK, fresh, measure
from spoorkit.models.manifest import DetectorStage
from spoorkit.models.pack import Pack
from tests.support.land import UTM
from tests.support.places import DATA, PEER_PYTHON, ROOT, SPOORKIT

PACK = WORK / "vehicles-full"
STREET = DATA / "detection/vehicles_coco/test/MunichStreet02-MOS74.jpg"
ROWS = 512


def native_pack():
    """The trained network, told that rasters are at its own scale."""
    pack, folder = Pack.open(PACK), WORK / "vehicles-native"
    stage = pack.stage(DetectorStage).model_dump()
    scale, stage["counting"]["resolution"] = stage["counting"]["resolution"]["scale"], {"pixel_m": UTM[1].a}
    folder.mkdir(exist_ok=True)
    (folder / stage["graph"]).write_bytes((PACK / stage["graph"]).read_bytes())
    return Pack.seal(folder, **pack.manifest.model_dump(exclude={"files"}) | {"stages": {"detector": stage}}), scale


def make_raster(side, scale, data_share=1.0, **layout):
    path = WORK / f"street-{side}-{data_share}-{'-'.join(map(str, layout.values()))}.tif"
    if not path.exists():
        with Image.open(STREET) as photo:
            street = np.moveaxis(np.asarray(photo.resize([round(one * scale) for one in photo.size])), -1, 0).clip(1)
        columns = np.arange(side) % street.shape[2]
        with rasterio.open(path, "w", "GTiff", side, side, 3, *UTM, "uint8", 0, bigtiff="if_safer", **layout) as file:
            for top in range(0, side, ROWS):
                rows = street[:, np.arange(top, min(side, top + ROWS)) % street.shape[1]].take(columns, 2)
                rows[..., round(side * data_share) :] = 0
                file.write(rows, window=((top, top + rows.shape[1]), (0, side)))
    return path


def count(pack, raster, out):
    cost = measure(*SPOORKIT, "count", raster, "--model", pack.folder, "--out", out)
    with out.with_name(f"{out.stem}-totals.csv").open() as table:
        return cost, sum(int(row["counted"]) for row in csv.DictReader(table))


def report(name, side, cost, found):
    rate = side**2 / 1e6 / cost.seconds
    print(f"| {name} | {side:,} | {cost.seconds:.0f} | {rate:.2f} | {cost.peak_mb:.0f} | {found:,} |", flush=True)


def beside_sahi(pack, scale, side=6000):
    raster, stage = make_raster(side, scale, compress="zstd"), pack.stage(DetectorStage)
    report("spoorkit", side, *count(pack, raster, fresh("street.csv")))
    for slice_side in (512, 1280):
        out, script = fresh("sahi.json"), ROOT / "tests/peers/sahi_count.py"
        cost = measure(
            PEER_PYTHON, script, pack.folder / stage.graph, raster, stage.least_trusted("car"), slice_side, out
        )
        report(f"SAHI, slices of {slice_side}", side, cost, json.loads(out.read_text())["count"])


def at_scale(pack, scale):
    sparse = make_raster(40_000, scale, 0.02, compress="zstd", tiled=True)
    report("tiled, 98% no data", 40_000, *count(pack, sparse, fresh("street.csv")))
    raster, out, before_s = make_raster(40_000, scale, compress="zstd"), fresh("street.csv"), 60
    command = [*SPOORKIT, "count", raster, "--model", pack.folder, "--out", out]
    with psutil.Popen(command, env=os.environ | VARIABLES, stderr=subprocess.DEVNULL) as first:
        psutil.wait_procs([first], before_s)
        first.kill()
    cost, found = count(pack, raster, out)
    report("striped, killed once; both runs", 40_000, cost._replace(seconds=cost.seconds + before_s), found)


if __name__ == "__main__":
    print("| Run | Side, px | Seconds | MP/s | Peak MB | Counted |\n|---|---|---|---|---|---|")
    for part in sys.argv[1:] or ("sahi", "scale"):
        {"sahi": beside_sahi, "scale": at_scale}[part](*native_pack())
