"""Write simulated RGB circuit boards, as a structured data set for `detection.py`.

python benchmarks/boards.py OUT [--grey]
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from inspectline_training.simulators.folds import Rendered, labels_for, write_folds

SIZE = 112
COLOURS = np.array([(30, 30, 35), (200, 170, 90), (180, 180, 190), (150, 60, 40)])
DEFECTS = ("missing", "moved", "wrong-colour", "solder")


def render(rng, label, grey):
    layout = np.random.default_rng(0)
    board = np.tile(np.array([30.0, 110, 60]), (SIZE, SIZE, 1))
    board[6::13] = board[:, 9::17] = (60, 150, 90)
    victim = rng.integers(16)
    for index in range(16):
        y, x = (
            10 + 25 * np.array(divmod(index, 4)) + layout.integers(0, 5, 2) + rng.integers(0, 2, 2)
        )
        (height, width), kind = layout.integers(6, 15, 2), layout.integers(4)
        fault = label if index == victim else None
        if fault == "moved":
            y, x = y + rng.choice([-5, 5]), x + rng.choice([-5, 5])
        if fault != "missing":
            colour = COLOURS[(kind + (fault == "wrong-colour")) % 4]
            board[y : y + height, x : x + width] = colour * rng.normal(1, 0.04)
        if fault == "solder":
            board[y - 4 : y - 1, x : x + 3] = 210
    board = ndimage.shift(board, (*rng.uniform(-2, 2, 2), 0), order=1, mode="nearest")
    board = np.moveaxis(board * rng.normal(1, 0.05) + rng.normal(0, 3, board.shape), 2, 0)
    board = board.mean(0, keepdims=True) if grey else board
    return Rendered(board.clip(0, 255).astype(np.uint8), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--grey", action="store_true")
    options = parser.parse_args()
    labels = labels_for(160, 48, DEFECTS)
    write_folds(
        options.out,
        labels,
        lambda index: render(np.random.default_rng([1, index]), labels[index], options.grey),
    )


if __name__ == "__main__":
    main()
