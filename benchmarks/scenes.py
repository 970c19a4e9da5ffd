"""Pixel AUROC of `train spectral` on airborne scenes with a given split of pixels.

    python benchmarks/scenes.py SCENES --select joint all

SCENES holds NAME.tif, NAME_mask.tif and NAME_train.tif. The training pixels become a data set of
10x10 cubes; the recipe then scores the whole scene, and only the other pixels count.
"""

import argparse
import contextlib
import dataclasses
import io
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from inspectline_models.captures.decode import Hints
from inspectline_models.judge import Judge
from inspectline_training.evaluation import auroc
from inspectline_training.packaging import Job
from inspectline_training.simulators.folds import Rendered, write_capture
from inspectline_training.spectral.cubes import Camera
from inspectline_training.spectral.fitting import DEFAULT
from inspectline_training.spectral.train import train_spectral

BLOCK = 10


def write_blocks(cube, anomalous, train, folder):
    """Where a cube would show a pixel that is not for training, the nearest good one stands in."""
    background = train & ~anomalous
    nearest = ndimage.distance_transform_edt(
        ~background, return_distances=False, return_indices=True
    )
    clean = cube[:, nearest[0], nearest[1]]
    with_defects = np.where(train, cube, clean)
    for name in ("good", "anomaly", "masks"):
        (folder / name).mkdir(parents=True)
    for y in range(0, cube.shape[1], BLOCK):
        for x in range(0, cube.shape[2], BLOCK):
            block, name = np.s_[..., y : y + BLOCK, x : x + BLOCK], f"{y}_{x}.tif"
            if background[block].any():
                write_capture(folder / "good" / name, Rendered(clean[block], None))
            if (mask := (train & anomalous)[block]).any():
                write_capture(folder / "anomaly" / name, Rendered(with_defects[block], None))
                tifffile.imwrite(folder / "masks" / name, mask.astype(np.uint8))


def scene_auroc(path, selector, seed):
    anomalous, train = (
        tifffile.imread(path.with_stem(f"{path.stem}_{kind}")) > 0 for kind in ("mask", "train")
    )
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
        job = Job(Path(scratch, "data"), Path(scratch, "recipe"), seed)
        write_blocks(tifffile.imread(path), anomalous, train, job.data)
        recipe = train_spectral(job, Camera(), 6, dataclasses.replace(DEFAULT, selector=selector))
    heatmap = Judge(recipe).judge_path(path, Hints()).anomaly_map.pixels()
    return auroc(heatmap[~train], anomalous[~train])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--select", nargs="+", default=["joint"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    masks = sorted(options.scenes.glob("*_mask.tif"))
    paths = [mask.with_stem(mask.stem.removesuffix("_mask")) for mask in masks]
    print("| selector |", " | ".join(path.stem for path in paths), "| mean |")
    print("| --- " * (len(paths) + 2) + "|")
    for selector in options.select:
        row = [
            np.mean([scene_auroc(path, selector, seed) for seed in range(options.seeds)])
            for path in paths
        ]
        print(
            f"| {selector} |",
            " | ".join(f"{value:.3f}" for value in (*row, np.mean(row))),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
