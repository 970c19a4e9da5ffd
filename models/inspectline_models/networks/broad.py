"""Shadows, ramps and tints: changes too smooth for features, which are made to ignore lighting."""

import math
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectline_models.networks.gaussian import Gaussian, length
from inspectline_models.networks.novelty import Novelty, Shots
from inspectline_models.networks.picture import Size, cell_counts, resized
from inspectline_models.networks.terms import Term

_CELLS = 12  # a side, or more where they would be larger than `_LARGEST_CELL`
_LARGEST_CELL, _SMALLEST_CELL = 64, 12  # pixels
_MOST_CELLS = 40
_KNEE = 0.1  # of a channel's size: brighter than this, changes count as factors
_FLOOR = 1e-3  # no change of under 0.1% stands out, however alike good parts are
_MOST_AXES = 48
_SHADE_CELLS = 24  # that count equally in the score: one stray edge is no shadow


def shade_term(distances: Tensor) -> Term:
    logs = (distances + _FLOOR).log()
    return Term(
        logs.flatten(1).topk(min(_SHADE_CELLS, logs.shape[2] * logs.shape[3])).values.mean(1), logs
    )


class Shade(nn.Module):
    """How far a coarse picture lies from good parts', less the ways in which they vary."""

    scale: Tensor

    def __init__(self, channels: int, grid: Size) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(channels, *grid))
        self.pattern = Gaussian(ridge=1e-3, most_axes=_MOST_AXES)
        self.residuals = Novelty(channels, grid, smoothing=5)

    def fit_pattern(self, good: Tensor) -> None:
        spread = good.std(0, correction=0)
        self.scale.copy_(spread + 0.3 * spread.median() + _FLOOR)
        self.pattern.fit((good / self.scale).flatten(1))

    def unexplained(self, cells: Tensor) -> Tensor:
        unexplained: Tensor = self.pattern((cells / self.scale).flatten(1))
        return unexplained.reshape(cells.shape)

    def fit_residuals(self, unexplained: Tensor, good: Tensor, shots: Shots) -> Tensor:
        """From what patterns fitted without each part left of it. Gives each part's map."""
        maps = torch.empty_like(unexplained[:, :1])
        maps[good] = torch.cat(self.residuals.fit(list(unexplained[good].split(1)), shots))
        maps[~good] = self.residuals(unexplained[~good])
        usual = shade_term(maps[good]).score.exp().quantile(0.95).clamp(min=0.1)
        self.residuals.gain /= usual
        return maps / usual

    def forward(self, cells: Tensor) -> Tensor:
        distances: Tensor = self.residuals(self.unexplained(cells))
        return distances


class Broad(nn.Module):
    """Judges the darkest, the middle and the brightest of each cell's 3x3 means, each by itself.

    A small mark does not move the middle one. A dark part, wherever it lies on a bright ground,
    hardly moves the brightest, and the other way round.
    """

    knee: Tensor
    down: Tensor
    across: Tensor

    def __init__(self, channels: int, size: Size) -> None:
        super().__init__()
        side = math.sqrt(math.prod(size))
        cells = min(max(_CELLS, side / _LARGEST_CELL), side / _SMALLEST_CELL, _MOST_CELLS)
        self.grid = cell_counts(size, cells)
        self.register_buffer("knee", torch.ones(channels, 1, 1))
        # Matrices shrink a capture of many channels in half the time that pooling takes.
        for name, pixels, count in zip(("down", "across"), size, self.grid, strict=True):
            self.register_buffer(name, resized(torch.eye(pixels)[None, None], (3 * count, pixels)))
        self.shades = nn.ModuleList(Shade(channels, self.grid) for _ in range(3))
        self.levels = Gaussian(ridge=1e-2, most_axes=_MOST_AXES)

    def fit_knee(self, good: Tensor) -> None:
        sizes = good.double().square().mean((0, 2, 3)).sqrt()
        self.knee.copy_(_KNEE * torch.where(sizes > 0, sizes, 1)[:, None, None])

    def cells(self, images: Tensor) -> Tensor:
        """(N, 3, C, h, w) logarithms, mirrored for signed samples such as heights."""
        means = self.down[0, 0] @ images @ self.across[0, 0].T
        nine = functional.pixel_unshuffle(means, 3).unflatten(1, (-1, 3, 3))
        ranked = [nine.amin((2, 3)), _middle(_middle(nine)), nine.amax((2, 3))]
        scaled = torch.stack(ranked, 1) / self.knee
        return (1 + scaled.relu()).log() - (1 + (-scaled).relu()).log()

    def _each(self, cells: Tensor) -> list[tuple[Shade, Tensor]]:
        shades = [each for each in self.shades if isinstance(each, Shade)]
        return list(zip(shades, cells.unbind(1), strict=True))

    def fit_patterns(self, good: Tensor) -> None:
        for shade, own in self._each(good):
            shade.fit_pattern(own)
        self.levels.fit(good[:, 1].mean((2, 3)))

    def unexplained(self, cells: Tensor) -> Tensor:
        return torch.stack([shade.unexplained(own) for shade, own in self._each(cells)], 1)

    def fit_residuals(self, unexplained: Tensor, good: Tensor, shots: Shots) -> Tensor:
        maps = (shade.fit_residuals(own, good, shots) for shade, own in self._each(unexplained))
        return reduce(torch.maximum, maps)

    def shade(self, cells: Tensor) -> Tensor:
        """(N, 1, h, w)."""
        maps: list[Tensor] = [shade(own) for shade, own in self._each(cells)]
        return reduce(torch.maximum, maps)

    def tint(self, cells: Tensor) -> Tensor:
        """(N,): how unusual the channels' levels are over the whole part."""
        return length(self.levels(cells[:, 1].mean((2, 3))), _FLOOR)


def _middle(values: Tensor) -> Tensor:
    """Of the three along axis 2."""
    one, other, third = values.unbind(2)
    low, high = torch.minimum(one, other), torch.maximum(one, other)
    return torch.maximum(low, torch.minimum(high, third))
