"""Each graph of a recipe on each engine here: its inference time, and how it judges DATA.

python benchmarks/graphs.py RECIPE DATA
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from harness import milliseconds, print_table
from inspectline_models.choice import open_graph
from inspectline_models.engines.cuda import cuda_obstacle
from inspectline_models.errors import InspectlineError
from inspectline_models.judge import Judge
from inspectline_models.recipe import load_recipe
from inspectline_models.runtime import Setup
from inspectline_training.dataset import find_parts
from inspectline_training.loading import Loader

SECONDS = 1


def setups(recipe):
    """The reference first."""
    found = [Setup(), Setup(engine="openvino"), Setup("int8", engine="openvino")]
    if cuda_obstacle() is None:
        found += [Setup(p, where) for p in ("fp32", "fp16") for where in ("cuda", "cuda-graph")]
    return [each for each in found if each.precision in recipe.manifest.precisions]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    recipe, parts = load_recipe(options.recipe), find_parts(options.data, "test")
    judge, threshold = Judge(recipe, allowed="fp32"), recipe.manifest.threshold
    captures = list(map(Loader(recipe.manifest.input).samples, parts))  # healthy or not
    labels, rows, reference = np.array([part.defective for part in parts]), [], None
    for setup in setups(recipe):
        try:
            judge.graph = open_graph(recipe, setup)
        except InspectlineError as error:
            print(f"{setup}: {error}")
            continue
        scores = np.array([judge.run(each).score for each in captures])
        reference = scores if reference is None else reference

        def run(index):
            judge.run(captures[index % len(captures)])

        times = milliseconds(run, int(np.clip(1000 * SECONDS / milliseconds(run, 1)[0], 3, 300)))
        moves = np.abs(scores - reference) / np.maximum(reference, threshold)
        rows.append(
            [
                judge.graph.describe(),
                *np.percentile(times, [50, 99]).tolist(),
                f"{roc_auc_score(labels, scores):.4f}",
                f"{moves.max():.3%}",
                f"{np.sum(scores[~labels] > threshold)} of {np.sum(~labels)}",
                f"{np.sum(scores[labels] <= threshold)} of {np.sum(labels)}",
            ]
        )
    print_table(["", "p50 ms", "p99 ms", "AUROC", "largest move", "false rejects", "escapes"], rows)


if __name__ == "__main__":
    main()
