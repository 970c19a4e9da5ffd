"""How well heatmaps match masks, in memory that does not grow with the data set."""

from dataclasses import dataclass

import numpy as np

from inspectline_models.arrays import Floats, Mask

_BINS_PER_OCTAVE = 256
_OCTAVES = 16  # on each side of the threshold


@dataclass(frozen=True)
class PixelMetrics:
    auroc: float
    average_precision: float
    peak_on_defect: float  # the share of masked parts whose hottest pixel is in the mask
    masked_parts: int


class PixelTally:
    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._counts = np.zeros((2, 2 * _OCTAVES * _BINS_PER_OCTAVE))  # clear, defective
        self._hits: list[bool] = []

    def add(self, heatmap: Floats, mask: Mask | None) -> None:
        """`mask` is None for a good part."""
        size = self._counts.shape[1]
        octaves = np.log2(np.maximum(heatmap / self._threshold, 2.0**-_OCTAVES)) + _OCTAVES
        bins = np.minimum(octaves * _BINS_PER_OCTAVE, size - 1).astype(np.intp)
        if mask is not None and mask.any():
            self._hits.append(bool(mask.flat[heatmap.argmax()]))
            bins += size * mask
        self._counts += np.bincount(bins.ravel(), minlength=2 * size).reshape(2, size)

    def metrics(self) -> PixelMetrics | None:
        clear, defective = self._counts[:, ::-1]  # hottest first
        if not (clear.any() and defective.any()):
            return None
        found, alarms = defective.cumsum(), clear.cumsum()
        return PixelMetrics(
            auroc=float((clear * (found - defective / 2)).sum() / (found[-1] * alarms[-1])),
            average_precision=float(
                (defective * found / (found + alarms).clip(1)).sum() / found[-1]
            ),
            peak_on_defect=float(np.mean(self._hits)),
            masked_parts=len(self._hits),
        )
