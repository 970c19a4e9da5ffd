"""Cube AUROC on simulated 224-band cubes, trained from cube-level labels alone.

python benchmarks/cubes.py --select joint fi pi pca all
"""

import argparse
import contextlib
import dataclasses
import io
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from inspectline_models.captures.decode import Hints
from inspectline_models.judge import Judge
from inspectline_training.dataset import find_parts
from inspectline_training.evaluation import auroc, evaluate
from inspectline_training.packaging import Job
from inspectline_training.simulators.cubes import simulate_cubes
from inspectline_training.spectral.cubes import Camera, open_cubes
from inspectline_training.spectral.fitting import DEFAULT
from inspectline_training.spectral.pixels import Gaussian, sample_pixels
from inspectline_training.spectral.train import train_spectral

SHAPE = (224, 64, 64)


def mahalanobis(train, test, seed):
    """The baseline: each cube's largest full-spectrum distance, after 3x3 smoothing."""
    cubes, data = open_cubes(train, None, Camera())
    good = [part for part in data.parts if not part.defective]
    gaussian, parts = (
        Gaussian(sample_pixels(cubes, good, [], seed).smooth),
        find_parts(test, "test"),
    )
    scores = [gaussian.distances(cubes.load(part)[0]).max() for part in parts]
    return auroc(np.array(scores), np.array([part.defective for part in parts]))


def measure(scratch, selectors, seed, results):
    simulate_cubes(scratch / "data", seed, 120, 84, SHAPE)
    simulate_cubes(scratch / "new", seed + 1000, 60, 40, SHAPE, materials=("stone", "wood"))
    for fold in (0, 1):
        shutil.rmtree(scratch / f"data/fold{fold}/masks")
    for fold in (0, 1):
        train, test = scratch / f"data/fold{fold}", scratch / f"data/fold{1 - fold}"
        unseen = scratch / f"new/fold{fold}"
        results["Mahalanobis, all bands"].append(
            [mahalanobis(train, each, seed) for each in (test, unseen)]
        )
        for selector in selectors:
            job = Job(train, scratch / f"{selector}{fold}", seed)
            judge = Judge(
                train_spectral(job, Camera(), 6, dataclasses.replace(DEFAULT, selector=selector))
            )
            results[selector].append(
                [evaluate(judge, each, Hints()).auroc for each in (test, unseen)]
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--select", nargs="*", default=["joint"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    results = defaultdict(list)
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
            measure(Path(scratch), options.select, seed, results)
    print("| method | plastics | lowest run | stone and wood, never seen |\n" + "| --- " * 4 + "|")
    for name, runs in results.items():
        seen, unseen = np.array(runs).T
        print(f"| {name} | {seen.mean():.3f} | {seen.min():.3f} | {unseen.mean():.3f} |")


if __name__ == "__main__":
    main()
