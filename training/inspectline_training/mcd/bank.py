"""Choosing which windows of a data set to keep in memory."""

import math

import numpy as np
import torch

from inspectline_models.arrays import Floats, Mask, Samples
from inspectline_models.networks.layers import peak_mean
from inspectline_models.networks.mcd import PEAK_CELLS, McdNetwork
from inspectline_training.dataset import Part
from inspectline_training.loading import Loader
from inspectline_training.mcd import windows
from inspectline_training.mcd.windows import Random, Window
from inspectline_training.progress import track

_BUDGET_BYTES = 384 << 20  # for each of: random, hardest and defective windows
_MOST_PER_GOOD = 32
_MOST_PER_DEFECT = 6


class Bank:
    """Cuts windows from parts. `network` finds the suspicious places of large captures."""

    def __init__(self, network: McdNetwork, loader: Loader, region: Mask | None, rng: Random):
        self._network, self._loader, self._region, self._rng = network, loader, region, rng
        spec = loader.spec
        size = windows.window_size(spec.height, spec.width)
        self.whole = size == (spec.height, spec.width)
        self._per_capture = math.ceil(spec.height * spec.width / math.prod(size))
        window_bytes = spec.channels * math.prod(size) * np.dtype(spec.dtype).itemsize
        self._capacity = max(_BUDGET_BYTES // window_bytes, 16)
        self._device = network.difference_gain.device
        self._fill: Samples | None = None

    def _share(self, parts: list[Part], most: int) -> tuple[list[Part], int]:
        """The parts that fit the budget, spread evenly, and the windows for each."""
        count = 1 if self.whole else min(most, 2 * self._per_capture)
        step = math.ceil(len(parts) / self._capacity) or 1
        return parts[::step], max(min(count, self._capacity // max(len(parts), 1)), 1)

    def _load(self, part: Part) -> Samples:
        samples = self._loader.samples(part)
        if self._region is None:
            return samples
        if self._fill is None:
            self._fill = samples[:, self._region].mean(1).astype(samples.dtype)[:, None, None]
            self._network.outside.copy_(torch.from_numpy(self._fill))
        return np.where(self._region, samples, self._fill)

    @torch.no_grad()
    def _cells(self, samples: Samples) -> Floats:
        cells: Floats = (
            self._network.eval()(windows.as_batch([Window(samples)], self._device))[1][0]
            .cpu()
            .numpy()
        )
        return cells

    def random_good(self, parts: list[Part]) -> list[Window]:
        parts, count = self._share(parts, _MOST_PER_GOOD)
        kept = []
        for part in parts:
            samples = self._load(part)
            inside = np.ones(samples.shape[1:], bool) if self._region is None else self._region
            points = windows.random_points(inside, count, self._rng)
            kept += [windows.cut(samples, None, point, self._rng) for point in points]
        return kept

    def hardest_good(self, parts: list[Part]) -> list[Window]:
        """The places that score highest, which random windows of a large capture mostly miss."""
        parts, count = self._share(parts, _MOST_PER_GOOD)
        kept = []
        for part in track(parts, "Finding look-alikes"):
            samples = self._load(part)
            points = windows.highest_points(self._cells(samples), count)
            kept += [windows.cut(samples, None, point, self._rng) for point in points]
        return kept

    def defects(self, parts: list[Part]) -> list[list[Window]]:
        """For each part, windows on its mask, or else on its most suspicious places."""
        parts, count = self._share(parts, _MOST_PER_DEFECT)
        bags = []
        for part in parts:
            samples = self._load(part)
            mask = self._loader.mask(part, samples)
            if mask is not None and self._region is not None:
                mask &= self._region
            if mask is not None and not mask.any():
                continue  # its defect lies outside the region of interest
            if mask is not None:
                points = windows.random_points(mask, count, self._rng)
            else:
                points = (
                    [(0, 0)] if self.whole else windows.highest_points(self._cells(samples), count)
                )
            bags.append([windows.cut(samples, mask, point, self._rng) for point in points])
        return bags

    @torch.no_grad()
    def likeliest(self, bag: list[Window]) -> list[Window]:
        """Those of a part's windows to train on: without a mask, the one that looks worst now."""
        if len(bag) == 1 or bag[0].mask is not None:
            return bag
        images = windows.as_batch(bag, self._device)
        cells = self._network.difference(self._network.eval().compare(images))
        return [bag[int(peak_mean(cells, PEAK_CELLS).argmax())]]
