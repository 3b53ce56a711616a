"""Read pose files with their makers' libraries, and write the forms that the samples lack. Runs in .peers/pose.

Each FILE gets OUT/FILE.json: for each track, each frame and each point, its x, y and confidence.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import sleap_io


def deeplabcut(path):
    """As DeepLabCut opens its own files."""
    if path.suffix == ".h5":
        return pd.read_hdf(path)
    levels = 4 if path.read_text().splitlines()[1].startswith("individuals") else 3
    return pd.read_csv(path, header=list(range(levels)), index_col=0, float_precision="round_trip")


def read(path):
    tracks = defaultdict(lambda: defaultdict(dict))
    if "sleap" in path.name:
        labels = sleap_io.load_slp(path, open_videos=False) if path.suffix == ".slp" else sleap_io.load_file(path)
        for frame in labels:
            for place, instance in enumerate(frame.user_instances + frame.unused_predictions, 1):
                predicted = isinstance(instance, sleap_io.PredictedInstance)
                values = instance.numpy(scores=True) if predicted else np.insert(instance.numpy(), 2, np.nan, axis=1)
                name = instance.track.name if instance.track else f"untracked {place}"
                tracks[name][int(frame.frame_idx)] = dict(
                    zip(instance.skeleton.node_names, values.tolist(), strict=True)
                )
        return tracks
    for (_, *individual, point, _), column in deeplabcut(path).items():
        for frame, value in column.items():
            tracks["".join(individual)][frame].setdefault(point, []).append(value)
    return tracks


def make_more(samples, out):
    several = deeplabcut(samples / "dlc_multi.h5").iloc[::2].copy()
    for axis in ("x", "y", "likelihood"):
        several[several.columns[0][0], "single", "corner", axis] = np.float32(0.5)
    several.iloc[3:6, :3] = np.nan
    several.to_csv(out / "dlc_unique.csv")
    for layout in ("table", "fixed"):
        several.to_hdf(out / f"dlc_unique_{layout}.h5", key="df_with_missing", format=layout)
    labels = sleap_io.load_slp(str(samples / "sleap_multi_tracked.slp"), open_videos=False)
    sleap_io.save_analysis_h5(labels, out / "sleap_standard.analysis.h5", preset="standard")
    sleap_io.save_csv(labels, out / "exported.csv", format="sleap")
    guess = labels[5].instances[0]
    moved = sleap_io.Instance.from_numpy(guess.numpy() + 7, guess.skeleton, track=guess.track, from_predicted=guess)
    labels[5].instances.append(moved)
    labels.save(out / "sleap_corrected.slp")


samples, out = map(Path, sys.argv[1:])
make_more(samples, out)
for path in [*samples.iterdir(), *out.glob("dlc*"), *out.glob("sleap*")]:
    (out / f"{path.name}.json").write_text(json.dumps(read(path)))
