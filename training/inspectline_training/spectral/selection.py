"""Choosing bands. Positions here count among the bands that may be chosen."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.model_selection import train_test_split

from inspectline_models.arrays import Floats
from inspectline_models.errors import UsageError
from inspectline_training.spectral.pixels import Pixels, covariance

Selector = Literal["joint", "fi", "pi", "pca", "all"]
Units = NDArray[np.intp]  # (units, bands in each): bands that a camera reads out together

_SEARCH_EFFORT = 120  # random starts times bands
_MOST_ROUNDS = 4
_UNKNOWN_SHARE = 0.15
_UNKNOWN_PIXELS = 600
_UNKNOWN_CONTRAST = 0.05
_FOREST_GOOD_PIXELS = 4000


@dataclass(frozen=True)
class Selection:
    positions: list[int]  # rising
    components: Floats | None = None  # PCA's: (components, bands)


def aligned_units(bands: tuple[int, ...], group: int, good: Floats) -> Units:
    """Whole groups of `group` rows that start on a multiple of it. Dead bands are no use."""
    alive = np.ptp(good, axis=0) > 0
    position = {band: at for at, band in enumerate(bands) if alive[at]}
    groups = (range(band, band + group) for band in position if band % group == 0)
    whole = [
        [position[band] for band in rows]
        for rows in groups
        if all(band in position for band in rows)
    ]
    return np.array(whole, np.intp).reshape(-1, group)


def sensor_regions(bands: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    """(first row, number of rows) of each run of neighbouring bands."""
    runs = np.split(np.array(bands), np.flatnonzero(np.diff(bands) > 1) + 1)
    return tuple((int(run[0]), len(run)) for run in runs)


def targets(pixels: Pixels, seed: int) -> tuple[Floats, Floats]:
    """Spectra to be told from good ones, with weights: the defects, and materials yet unknown.

    Unknown materials are good spectra bent at random. They keep bands spread over the spectrum,
    and are all there is to go by without defects.
    """
    rng, bands = np.random.default_rng(seed), pixels.good.shape[1]
    bends = ndimage.gaussian_filter1d(rng.normal(size=(_UNKNOWN_PIXELS, bands)), bands / 18, axis=1)
    base = pixels.smooth[rng.integers(len(pixels.good), size=_UNKNOWN_PIXELS)]
    size = np.maximum(np.abs(base), pixels.good.std(0))
    unknown = base + size * bends * (_UNKNOWN_CONTRAST / bends.std())
    weights = np.r_[pixels.weights, np.full(_UNKNOWN_PIXELS, _UNKNOWN_SHARE / _UNKNOWN_PIXELS)]
    return np.concatenate([pixels.defects, unknown]), weights / weights.sum()


class JointSearch:
    """Maximises the harmonic mean of the targets' Mahalanobis distances from good spectra.

    A band is worth only what the chosen ones cannot predict of it, so neighbours add little; and
    the nearest targets count most, so no band is spent on a material that already stands out.
    """

    def __init__(self, pixels: Pixels, units: Units, seed: int) -> None:
        spectra, self._weights = targets(pixels, seed)
        self._offsets = spectra - pixels.good.mean(0, dtype=float)
        self._covariance, self._units = covariance(pixels.smooth), units
        self._seed = seed

    def merits(self, chosen: list[int]) -> Floats:
        """The objective with each unit added to the chosen ones."""
        units, known = self._units, self._units[chosen].ravel()
        inverse = np.linalg.inv(self._covariance[np.ix_(known, known)])
        regression = inverse @ self._covariance[known]
        seen = self._offsets[:, known]
        left = self._covariance - self._covariance[:, known] @ regression
        free = np.setdiff1d(np.arange(len(units)), chosen)
        blocks = np.linalg.pinv(left[units[free, :, None], units[free, None, :]])
        residuals = (self._offsets - seen @ regression)[:, units[free]].transpose(1, 0, 2)
        squares = (seen @ inverse * seen).sum(1) + (residuals @ blocks * residuals).sum(2)
        merits = np.full(len(units), -np.inf)
        merits[free] = -((np.maximum(squares, 0) + 1) ** -0.5) @ self._weights
        return merits

    def ranking(self, count: int) -> list[int]:
        chosen: list[int] = []
        for _ in range(count):
            chosen.append(int(self.merits(chosen).argmax()))
        return chosen

    def _improved(self, chosen: list[int]) -> tuple[float, list[int]]:
        """Swap one unit at a time for the best other, until a whole round changes nothing."""
        unchanged, merit = 0, -np.inf
        for _ in range(_MOST_ROUNDS * len(chosen)):
            merits = self.merits(chosen[1:])
            merit, best = merits.max(), int(merits.argmax())
            unchanged = unchanged + 1 if best == chosen[0] else 0
            chosen = [*chosen[1:], best]
            if unchanged == len(chosen):
                break
        return float(merit), chosen

    def best(self, count: int) -> list[int]:
        """A narrow dip only shows beside a band next to it, so a greedy search alone gets stuck."""
        rng, starts = np.random.default_rng(self._seed), [self.ranking(count)]
        for _ in range(_SEARCH_EFFORT // count):
            starts.append(rng.choice(len(self._units), count, replace=False).tolist())
        return max(map(self._improved, starts))[1]


def forest_importance(pixels: Pixels, kind: Literal["fi", "pi"], seed: int) -> Floats:
    """The paper's Gini or permutation importance of each band, from a forest on single pixels."""
    defects = pixels.defects if len(pixels.defects) >= 4 else targets(pixels, seed)[0]
    good = np.random.default_rng(seed).permutation(pixels.smooth)[:_FOREST_GOOD_PIXELS]
    spectra, labels = np.concatenate([good, defects]), np.repeat([0, 1], [len(good), len(defects)])
    forest = RandomForestClassifier(64, class_weight="balanced", max_depth=12, random_state=seed)
    if kind == "fi":
        return np.asarray(forest.fit(spectra, labels).feature_importances_)
    fit, rest, fit_labels, rest_labels = train_test_split(
        spectra, labels, test_size=0.3, stratify=labels, random_state=seed
    )
    forest.fit(fit, fit_labels)
    drops = permutation_importance(
        forest, rest, rest_labels, scoring="neg_brier_score", n_repeats=2, random_state=seed
    )
    return np.asarray(drops.importances_mean)


def select(pixels: Pixels, units: Units, selector: Selector, count: int, seed: int) -> Selection:
    everything, group = list(range(pixels.good.shape[1])), units.shape[1]
    if selector == "all":
        return Selection(everything)
    if count > units.size:
        raise UsageError(f"--bands {count} is more than the {units.size} bands that can be chosen")
    if selector == "pca":
        return Selection(everything, PCA(count, svd_solver="full").fit(pixels.good).components_)
    if count % group:
        raise UsageError(f"--bands {count} is not a multiple of --group {group}")
    if selector == "joint":
        chosen = JointSearch(pixels, units, seed).best(count // group)
    else:
        importance = forest_importance(pixels, selector, seed)[units].sum(1)
        chosen = np.argsort(-importance, kind="stable")[: count // group].tolist()
    return Selection(sorted(units[chosen].ravel().tolist()))
