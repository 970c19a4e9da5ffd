"""Running a convolutional network over a large capture in bounded memory, without seams."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

TILE = 768
HALO = 96  # beyond the default network's reach, so tiles agree exactly with one whole pass


def _spans(length: int) -> list[tuple[int, int]]:
    """Nearly equal spans that start on multiples of 32, where every layer's grid lines up."""
    count = 1 if length <= TILE + 2 * HALO else math.ceil(length / TILE)
    step = 32 * math.ceil(length / count / 32)
    return [(start, min(start + step, length)) for start in range(0, length, step)]


def tiled(network: Callable[[Tensor], list[Tensor]], images: Tensor, stride: int) -> list[Tensor]:
    """`network(images)`, whose outputs have one cell for each `stride` pixels, tile by tile.

    The loops unroll on export, so the served graph is tiled in the very same way.
    """

    def along(axis: int, images: Tensor) -> list[Tensor]:
        pieces = []
        for start, stop in _spans(images.shape[axis]):
            first, last = max(start - HALO, 0), min(stop + HALO, images.shape[axis])
            strip = images.narrow(axis, first, last - first)
            outputs = along(3, strip) if axis == 2 else network(strip)
            kept = ((start - first) // stride, math.ceil((stop - start) / stride))
            pieces.append([output.narrow(axis, *kept) for output in outputs])
        return [torch.cat(column, axis) for column in zip(*pieces, strict=True)]

    return along(2, images)
