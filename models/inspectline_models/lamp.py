"""Telling a belt under a dim lamp from a bare one.

A scan's mean says nothing, since the belt may be empty or full. But a dim lamp makes the belt
darker than it ever was in training, and product only as bright as the edge of a piece should be.
The scorer takes such pixels for edges, and would miss a foreign body among them. A lamp that has
faded too little to stop a scan still weakens every contrast, so that is made up for.
"""

from collections.abc import Sequence

import numpy as np

from inspectline_models.arrays import Floats, Samples
from inspectline_models.health import LEVEL_FACTOR, measure
from inspectline_models.manifest import Health
from inspectline_models.runtime import References

_BANDS, _COLUMNS = 8, 64  # about so many of each are looked at
_BLOCK = 12  # lines; wider than the edge of a piece
# Of the darkest level in training. Without references, counts include the sensor's dark offset.
_FLOOR_OF_COUNTS, _FLOOR_OF_REFLECTANCE = 0.9, 0.8
_DARK_SHARE = 0.25  # of a line
# Between the belt (0) and the brightest product (1):
_EDGE, _LIT = 0.2, 0.65
_EDGE_SHARE = 0.25  # of a block; sound scans must have under half of that
# A slight dimming shows only over more lines, and only in belt and product together:
STRETCH = 32  # lines
_SEEN_SHARE = 0.1  # of a stretch, that belt and product must each take
_TOP_SHARE = 0.1  # of the product, whose brightness is compared
_FADED_BELT, _FADED_PRODUCT = 0.94, 0.88  # of the darkest belt in training, and of the product
_FEWEST_MADE_UP = 24  # lines; in fewer, a dark piece on a dark spot looks like a faded lamp
_WEAK_BELT = 0.985  # of the darkest belt in training


class LampCheck:
    def __init__(
        self, health: Health, sound: Sequence[Samples], references: References | None
    ) -> None:
        self._references = references
        self._bands = slice(None, None, -(-len(health.level) // _BANDS))
        darkest = LEVEL_FACTOR * float(np.array(health.level)[self._bands, 0].mean())
        if references is None:
            floor = _FLOOR_OF_COUNTS * darkest
        else:
            dark = float(references.dark[self._bands].mean())
            floor = dark + _FLOOR_OF_REFLECTANCE * (darkest - dark)
        self._floor = min(floor, darkest) if darkest > 0 else -np.inf
        levels = np.concatenate([self._levels(each, None).ravel() for each in sound])
        belt, product = np.quantile(levels, [0.01, 0.99])
        self._edge, self._lit = (belt + share * (product - belt) for share in (_EDGE, _LIT))
        # Only where scans show dark belt and bright product, with little in between.
        edges = np.mean((levels > self._edge) & (levels < self._lit))
        self._two_levels = product > 2 * belt > 0 and edges < _EDGE_SHARE / 2
        self._faded_belt = self._faded_product = -np.inf
        self._dark = 0.0 if references is None else dark
        if self._two_levels:
            # The manifest has the lowest 1% quantile of any training scan, and so how they vary.
            lows = [np.quantile(measure(each[self._bands]).probes, 0.01, 1) for each in sound]
            least = min(darkest / max(float(np.mean(lows)), 1e-30), 1)
            self._belt, self._product = self._belt_and_product(levels)
            self._weak_belt = _WEAK_BELT * least * self._belt
            self._faded_belt = _FADED_BELT * least * self._belt
            self._faded_product = _FADED_PRODUCT * self._product

    def _belt_and_product(self, levels: Floats) -> tuple[float, float]:
        bare = levels < self._edge
        return float(np.median(levels[bare])), float(np.quantile(levels[~bare], 1 - _TOP_SHARE))

    def _levels(self, samples: Samples, references: References | None) -> Floats:
        """(H, n): each line's brightness, in the counts that the lamp of training would give."""
        grid = (self._bands, slice(None), slice(None, None, max(samples.shape[2] // _COLUMNS, 1)))
        counts: Floats = samples[grid].astype(np.float32)
        if (own := self._references) and references and references is not own:
            gain = (own.white - own.dark)[grid] / (references.white - references.dark)[grid]
            counts = (counts - references.dark[grid]) * gain + own.dark[grid]
        levels: Floats = counts.mean(0)
        return levels

    def strength(self, samples: Samples, references: References | None) -> float:
        """The lamp's, as a share of that in training; 1 unless belt and product both show less."""
        if not self._two_levels or samples.shape[1] < _FEWEST_MADE_UP:
            return 1.0
        levels = self._levels(samples[:, :: max(samples.shape[1] // STRETCH, 1)], references)
        bare = np.count_nonzero(levels < self._edge)
        seen = min(bare, levels.size - bare) >= _SEEN_SHARE * levels.size
        if not seen or np.count_nonzero(levels < self._weak_belt) <= bare / 2:
            return 1.0
        belt, product = (level - self._dark for level in self._belt_and_product(levels))
        shares = belt / (self._belt - self._dark), product / (self._product - self._dark)
        return min(max(shares), 1.0)

    def made_up(
        self, samples: Samples, references: References | None
    ) -> tuple[Samples, References | None]:
        """What to score in their place, as under the lamp of training."""
        if (share := self.strength(samples, references)) == 1:
            return samples, references
        if references is not None:
            dark = references.dark
            return samples, References(dark, dark + share * (references.white - dark))
        counts = samples / share
        if samples.dtype.kind != "f":
            limits = np.iinfo(samples.dtype)
            counts = counts.round().clip(limits.min, limits.max)
        return counts.astype(samples.dtype), None

    def fault(
        self, samples: Samples, references: References | None, before: Samples | None = None
    ) -> str | None:
        """`references` are those in force, which make up for a lamp that has aged.

        The lines `before` complete a stretch that ends in `samples`, and are not judged again.
        """
        levels, known = self._levels(samples, references), 0
        if before is not None:
            earlier = self._levels(before[:, 1 - STRETCH :], references)
            levels, known = np.concatenate([earlier, levels]), len(earlier)
        return self._dim(levels, known) or self._faded(levels, known)

    def _faded(self, levels: Floats, known: int) -> str | None:
        """A darker lot leaves the belt as it was, and a wet belt the product. A lamp dims both."""
        if not self._two_levels or len(levels) < _BLOCK:
            return None
        stretch = np.ones(min(STRETCH, len(levels)))
        bare, dark, bright = (
            np.convolve(pixels.mean(1), stretch / len(stretch), "valid")
            for pixels in (
                levels < self._edge,
                levels < self._faded_belt,
                levels > self._faded_product,
            )
        )
        seen = np.minimum(bare, 1 - bare) >= _SEEN_SHARE
        for line in np.flatnonzero(seen & (dark > bare / 2) & (bright < _TOP_SHARE * (1 - bare))):
            return (
                f"the lamp is dim: from line {max(line - known, 0)} on, belt and product are "
                "both darker than in training"
            )
        return None

    def _dim(self, levels: Floats, known: int) -> str | None:
        unlit = levels.max(1) < self._lit
        if not unlit[known:].any():
            return None
        lines = len(levels)
        dark = np.flatnonzero(unlit & ((levels < self._floor).mean(1) >= _DARK_SHARE))
        if len(dark) >= min(2, lines) and dark[-1] >= known:
            dark, lines = dark[dark >= known] - known, lines - known
            return (
                f"the lamp is dim or off: {len(dark)} of {lines} lines, from line {dark[0]} on, "
                "are darker than the belt ever was in training"
            )
        if self._two_levels and lines >= _BLOCK:
            block = np.ones(_BLOCK)
            edges = np.convolve((levels > self._edge).mean(1), block / _BLOCK, "valid")
            dim = (np.convolve(unlit, block, "valid") == _BLOCK) & (edges >= _EDGE_SHARE)
            dim[: max(known - _BLOCK + 1, 0)] = False
            for line in np.flatnonzero(dim).tolist():
                return (
                    f"the lamp is dim: from line {max(line - known, 0)} on, the product has under "
                    f"{_LIT:.0%} of its brightness in training"
                )
        return None
