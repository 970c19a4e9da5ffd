"""The small patches of selected bands that the CNN is trained on."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from inspectline_training.dataset import Part
from inspectline_training.progress import track
from inspectline_training.spectral.cubes import Cubes
from inspectline_training.spectral.pixels import Gaussian, Point, around, peaks

_SIDE = 16
_BUDGET_BYTES = 192 << 20  # for good patches, and again for defective ones
_MOST_PATCHES = 6000
_PATCHES_PER_DEFECT = 8


@dataclass(frozen=True)
class Patches:
    good: Tensor  # (n, bands, h, w)
    defects: Tensor
    masks: Tensor  # (n, 1, h, w): 1 on a defect, 0 off it, NaN where nobody knows


def _cut(cube: Tensor, point: Point, size: Point, rng: np.random.Generator) -> Tensor:
    """A patch that holds `point`. A cube smaller than the patch repeats its edge."""
    indices = []
    for at, side, length in zip(point, cube.shape[1:], size, strict=True):
        start = at - length // 2 + int(rng.integers(-(length // 4), length // 4 + 1))
        start = max(min(start, side - length), 0)
        indices.append(torch.arange(start, start + length).clamp(max=side - 1))
    return cube[:, indices[0][:, None], indices[1]]


def cut_patches(
    cubes: Cubes,
    good: list[Part],
    defective: list[Part],
    gaussian: Gaussian,
    suspects: dict[Part, list[Point]],
    seed: int,
) -> Patches:
    rng, spec = np.random.default_rng(seed), cubes.loader.spec
    size = (min(_SIDE, spec.height), min(_SIDE, spec.width))
    capacity = min(_BUDGET_BYTES // (4 * len(cubes.bands) * math.prod(size)), _MOST_PATCHES)
    good, defective = good[:capacity], defective[:: math.ceil(len(defective) / capacity) or 1]

    good_patches = []
    for part in track(good, "Cutting good patches"):
        cube, _ = cubes.load(part)
        count = min(capacity // len(good), 2 * math.ceil(cube[0].numel() / math.prod(size)))
        points = peaks(gaussian.distances(cube), count // 3)  # the look-alikes
        anywhere = rng.integers(cube.shape[1:], size=(count - len(points), 2))
        good_patches += [_cut(cube, point, size, rng) for point in (*points, *anywhere.tolist())]

    labelled = [torch.empty(0, len(cubes.bands) + 1, *size)]
    for part in track(defective, "Cutting defect patches"):
        cube, mask = cubes.load(part)
        if mask is None:
            # With less noise to sum over, the chosen bands know better which suspect is guilty.
            distances = gaussian.distances(cube)
            mask = around(distances, max(suspects[part], key=lambda point: distances[point]))
            labels = torch.from_numpy(np.where(mask, 1, np.nan)).float()
        else:
            labels = torch.from_numpy(mask).float()
        count = min(_PATCHES_PER_DEFECT, capacity // len(defective))
        stack = torch.cat([cube, labels[None]])
        labelled += [
            _cut(stack, (y, x), size, rng)[None] for y, x in rng.choice(np.argwhere(mask), count)
        ]
    both = torch.cat(labelled)
    return Patches(torch.stack(good_patches), both[:, :-1], both[:, -1:])
