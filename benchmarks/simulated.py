"""Write simulated data sets of other kinds of part, for `detection.py`.

    python benchmarks/simulated.py OUT

boards, grey-boards: structured, 3x112x112 and 1x112x112, with no masks.
sheets, webs: 12x2048x2448 with masks and 1x4096x256 without; a defect is one speck of 3x3 pixels.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from inspectline_training.simulators.folds import Rendered, labels_for, write_folds

SIZE = 112
COLOURS = np.array([(30, 30, 35), (200, 170, 90), (180, 180, 190), (150, 60, 40)])
DEFECTS = ("missing", "moved", "wrong-colour", "solder")


def circuit(rng, label, grey):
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


def surface(rng, label, shape, masked):
    """Grain of 4 grey levels under uneven lights, with 2 of noise; a speck is 24 to 40 off."""
    channels, height, width = shape
    grain = ndimage.gaussian_filter(rng.standard_normal((height, width), np.float32), 1.5)
    grain *= 4 / grain.std()
    mask = np.zeros((height, width), bool)
    if label != "good":
        y, x = rng.integers(0, (height - 3, width - 3))
        mask[y : y + 3, x : x + 3] = True
    grain[mask] += rng.choice([-1, 1]) * rng.uniform(24, 40)
    samples = np.empty(shape, np.uint8)
    for channel in range(channels):
        light = (100 + 4 * channel) * rng.normal(1, 0.03) * np.linspace(0.9, 1.1, width, dtype="f4")
        samples[channel] = light + grain + 2 * rng.standard_normal(grain.shape, np.float32)
    return Rendered(samples, mask if masked and mask.any() else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    sets = {
        "boards": (labels_for(160, 48, DEFECTS), partial(circuit, grey=False)),
        "grey-boards": (labels_for(160, 48, DEFECTS), partial(circuit, grey=True)),
        "sheets": (
            labels_for(24, 16, ["speck"]),
            partial(surface, shape=(12, 2048, 2448), masked=True),
        ),
        "webs": (
            labels_for(60, 24, ["speck"]),
            partial(surface, shape=(1, 4096, 256), masked=False),
        ),
    }
    for name, (labels, render) in sets.items():
        write_folds(out / name, labels, partial(render_part, render, labels))


def render_part(render, labels, index):
    return render(np.random.default_rng([1, index]), labels[index])


if __name__ == "__main__":
    main()
