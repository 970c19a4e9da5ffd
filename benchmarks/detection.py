"""Image AUROC on two-fold data sets: train on each fold, test on the other, for several seeds.

    python benchmarks/detection.py GLASS TILE --methods default good-only padim

Runs are appended to --log and not repeated, so a long comparison can be resumed.
"""

import argparse
import contextlib
import dataclasses
import io
import itertools
import json
import multiprocessing
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import tifffile

import peers
from inspectline_models.captures.decode import Hints
from inspectline_models.judge import Judge
from inspectline_training.dataset import find_parts
from inspectline_training.evaluation import auroc, evaluate
from inspectline_training.loading import Loader, usual_spec
from inspectline_training.mcd.presets import FAST, PAPER
from inspectline_training.mcd.train import train_mcd
from inspectline_training.packaging import Job

METHODS = """default, good-only, defects-N (only N defects), without-CLASS (that class left out),
the ablation mkd, mkd-blend and mkd-blend-contrast, and the peers padim, patchcore and resnet18"""


def ablation_preset(method):
    """The paper's method and optimiser, at the default network's size."""
    architecture = dataclasses.replace(
        FAST.architecture,
        plain=True,
        teacher_share=1.0,
        layer_weights=(0.5, 0.5),
        blender_width=0 if method == "mkd" else FAST.architecture.blender_width,
    )
    return dataclasses.replace(PAPER, architecture=architecture, steps=600, batch=16)


def training_parts(fold, method, seed):
    parts = find_parts(fold, "train")
    defects = [part for part in parts if part.defective]
    if method in ("good-only", "mkd", "mkd-blend"):
        defects = []
    elif method.startswith("defects-"):
        order = np.random.default_rng(seed).permutation(len(defects))
        defects = [defects[index] for index in order[: int(method.removeprefix("defects-"))]]
    elif method.startswith("without-"):
        defects = [part for part in defects if part.label != method.removeprefix("without-")]
    return [part for part in parts if not part.defective] + defects


def copy_parts(parts, folder, three_channels):
    for part in parts:
        target = folder / part.label / part.path.name
        target.parent.mkdir(parents=True, exist_ok=True)
        if three_channels:
            samples = peers.three_channels(tifffile.imread(part.path)[None])[0]
            tifffile.imwrite(target, samples, photometric="minisblack")
        else:
            target.symlink_to(part.path.resolve())
        if part.mask:
            (folder / "masks").mkdir(exist_ok=True)
            (folder / "masks" / part.mask.name).symlink_to(part.mask.resolve())
    return folder


def run_inspectline(train, test, method, seed, weights):
    preset = ablation_preset(method) if method.startswith("mkd") else FAST
    with tempfile.TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        data = copy_parts(training_parts(train, method, seed), scratch / "train", method == "mkd")
        test = copy_parts(find_parts(test, "test"), scratch / "test", method == "mkd")
        recipe = train_mcd(Job(data, scratch / "recipe", seed), preset, weights)
        return evaluate(Judge(recipe), test, Hints()).summary()


def run_peer(train, test, method, seed, weights):
    def load(fold):
        loader, parts = Loader(usual_spec(fold, None)), find_parts(fold, "train")
        captures = np.stack([loader.samples(part) for part in parts])
        return captures, np.array([part.defective for part in parts])

    (captures, defective), (test_captures, truth) = load(train), load(test)
    good = captures[~defective]
    if method == "resnet18":
        scores = peers.classifier_scores(good, captures[defective], test_captures, seed, weights)
    else:
        scores = peers.anomalib_scores(method, good, test_captures, seed)
    return {"auroc": auroc(scores, truth)}


def run(task):
    data, method, seed, fold, weights = task
    runner = run_peer if method in ("padim", "patchcore", "resnet18") else run_inspectline
    with contextlib.redirect_stderr(io.StringIO()):
        result = runner(data / f"fold{fold}", data / f"fold{1 - fold}", method, seed, weights)
    return {"data": data.name, "method": method, "seed": seed, "fold": fold, **result}


def print_table(results):
    groups = defaultdict(list)
    for result in results:
        groups[result["data"], result["method"]].append(result)
    print("| data | method | runs | AUROC | seeds | accuracy | peak on defect | AUROC by class |")
    print("| --- " * 8 + "|")
    for (data, method), runs in sorted(groups.items()):
        by_seed, by_class = defaultdict(list), defaultdict(list)
        for each in runs:
            by_seed[each["seed"]].append(each["auroc"])
            for label, result in each.get("classes", {}).items():
                by_class[label] += [result["auroc"]] if result["auroc"] is not None else []
        seeds = [np.mean(values) for values in by_seed.values()]
        cells = [
            f"{np.mean(seeds):.4f}",
            f"{min(seeds):.3f}-{max(seeds):.3f}",
            mean_of([each["accuracy"] for each in runs if "accuracy" in each]),
            mean_of([each["pixels"]["peak_on_defect"] for each in runs if each.get("pixels")]),
            ", ".join(f"{name} {mean_of(each)}" for name, each in sorted(by_class.items()) if each),
        ]
        print(f"| {data} | {method} | {len(runs)} | {' | '.join(cells)} |")


def mean_of(values):
    return f"{np.mean(values):.3f}" if values else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="*", help="folders that hold fold0 and fold1")
    parser.add_argument("--methods", nargs="+", default=["default"], help=METHODS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folds", type=int, default=2, help="1 trains on fold0 only")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--teacher-weights", type=Path, help="ResNet-18, for a machine offline")
    parser.add_argument("--log", type=Path, default=Path("detection.jsonl"))
    options = parser.parse_args()
    options.log.touch()
    results = [json.loads(line) for line in options.log.read_text().splitlines()]
    done = {(each["data"], each["method"], each["seed"], each["fold"]) for each in results}
    tasks = [
        (data, method, seed, fold, options.teacher_weights)
        for seed, method, data, fold in itertools.product(
            range(options.seeds), options.methods, options.data, range(options.folds)
        )
        if (data.name, method, seed, fold) not in done
    ]
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for result in pool.imap_unordered(run, tasks):
            results.append(result)
            with options.log.open("a") as log:
                print(json.dumps(result), file=log)
    print_table(results)


if __name__ == "__main__":
    main()
