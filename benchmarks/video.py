"""Tracking speed on the dog clip, and memory for a minute and an hour. Run `training.py dogs:full` first."""

import csv
import shutil
from collections import Counter

import av
import numpy as np

from benchmarks.measure import WORK, fresh, measure
from tests.support import toy
from tests.support.places import DATA, SPOORKIT

CLIP, FRAMES = DATA / "detection/video/dog.mp4", 289


def long_video(minutes):
    """The toy's fox crossing again and again at 30 frames a second, from one crossing's packets."""
    path, once = WORK / f"long-{minutes}.mkv", WORK / "crossing.mkv"
    with av.open(once, "w") as out:
        stream = out.add_stream("mpeg4", rate=30)
        stream.cctx.width = stream.cctx.height = 128
        for number in range(300):
            pixels = toy.scene({4 + number // 45: toy.animal()} if number < 180 else {})[::2, ::2]
            out.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")))
        out.mux(stream.encode())
    with av.open(path, "w") as out:
        for repeat in range(6 * minutes):
            with av.open(once) as source:
                stream = out.streams.video[0] if repeat else out.add_stream_from_template(source.streams.video[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    packet.pts = packet.dts = packet.pts + round(10 * repeat / packet.time_base)
                    packet.stream = stream
                    out.mux(packet)
    return path


def main():
    for options in ([], ["--annotate", WORK / "dog-annotated"]):
        cost = measure(*SPOORKIT, "run", CLIP, "--model", WORK / "dogs-full", "--out", fresh("dog.csv"), *options)
        with (WORK / "dog.csv").open() as stream:
            tracks = Counter((row["track"], row["label"]) for row in csv.DictReader(stream))
        print(f"dog.mp4{', annotated' * bool(options)}: {FRAMES / cost.seconds:.0f} frames/s; {dict(tracks)}")
    shutil.rmtree(WORK / "toy", ignore_errors=True)
    pack = toy.make_pack(WORK / "toy").folder
    for minutes in (1, 60):
        cost = measure(*SPOORKIT, "run", long_video(minutes), "--model", pack, "--track", "--out", fresh("hour.csv"))
        print(f"{minutes} min with the toy pack: {cost.seconds:.0f} s, {cost.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
