"""Samples of good and defective spectra, drawn from cubes that may have only a label each."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from inspectline_models.arrays import Floats, Mask, Samples
from inspectline_models.networks.layers import local_mean
from inspectline_training.dataset import Part
from inspectline_training.progress import track
from inspectline_training.spectral.cubes import Cubes

_GOOD_PIXELS = 40_000
_DEFECT_PIXELS = 4_000
_PIXELS_AT_A_PEAK = 5
_CANDIDATES = 6
_STRIP_SAMPLES = 4_000_000

Point = tuple[int, int]


@dataclass(frozen=True)
class Pixels:
    good: Floats  # (n, bands)
    smooth: Floats  # the same pixels, after 3x3 smoothing
    defects: Floats  # smoothed too
    weights: Floats  # of the defect pixels: each cube counts the same
    suspects: dict[Part, list[Point]]  # where the defect of an unmasked cube may be, best first


def covariance(spectra: Floats) -> Floats:
    """With enough ridge that bands which are exact blends of others leave it invertible."""
    matrix = np.atleast_2d(np.cov(spectra, rowvar=False))
    variances = matrix.diagonal()
    ridged: Floats = matrix + np.diag(1e-6 * variances + 1e-9 * variances.mean() + 1e-30)
    return ridged


class Gaussian:
    """Squared Mahalanobis distance of smoothed cubes."""

    def __init__(self, smooth: Floats) -> None:
        self._mean = torch.tensor(smooth.mean(0, dtype=float)[:, None], dtype=torch.float32)
        factor = np.linalg.inv(np.linalg.cholesky(covariance(smooth)))
        self._whitening = torch.tensor(factor, dtype=torch.float32)

    def distances(self, cube: Tensor) -> Floats:
        pixels = local_mean(cube[None])[0].flatten(1)
        strips = pixels.split(max(_STRIP_SAMPLES // len(cube), 1), dim=1)
        squares = [(self._whitening @ (strip - self._mean)).square().sum(0) for strip in strips]
        distances: Floats = torch.cat(squares).reshape(cube.shape[1:]).numpy()
        return distances


def peaks(distances: Floats, count: int) -> list[Point]:
    places = np.flatnonzero(distances == ndimage.maximum_filter(distances, 7))
    best = places[np.argsort(-distances.flat[places], kind="stable")[:count]]
    return [divmod(int(place), distances.shape[1]) for place in best]


def around(distances: Floats, point: Point) -> Mask:
    """The few most distant pixels next to a peak: as many as the smallest foreign body has."""
    near = np.zeros(distances.shape, bool)
    near[max(point[0] - 1, 0) : point[0] + 2, max(point[1] - 1, 0) : point[1] + 2] = True
    places = np.flatnonzero(near)
    near.flat[places[np.argsort(-distances.flat[places])[_PIXELS_AT_A_PEAK:]]] = False
    return near


def _neighbourhoods(images: Samples, places: Samples) -> Samples:
    """(channels, 9, places): the 3x3 pixels around each flat index, the middle one fifth."""
    size = images.shape[1:]
    rows, columns = (
        np.clip(at + np.c_[-1:2], 0, side - 1)
        for at, side in zip(np.divmod(places, size[1]), size, strict=True)
    )
    return images[:, rows[:, None], columns].reshape(len(images), 9, -1)


def _smoothed_within(cube: Tensor, mask: Mask, places: Samples) -> Floats:
    """Smoothing takes out noise, but must not mix a small body with what lies around it."""
    inside = _neighbourhoods(mask[None], places)
    spectra: Floats = ((_neighbourhoods(cube.numpy(), places) * inside).sum(1) / inside.sum(1)).T
    return spectra


def sample_pixels(cubes: Cubes, good: list[Part], defective: list[Part], seed: int) -> Pixels:
    rng = np.random.default_rng(seed)
    raw, smooth = [], []
    for part in track(good, "Sampling good spectra"):
        cube, _ = cubes.load(part)
        height, width = cube.shape[1:]
        count = min(math.ceil(_GOOD_PIXELS / len(good)), height * width)
        patches = _neighbourhoods(cube.numpy(), rng.choice(height * width, count, replace=False))
        raw.append(patches[:, 4].T.copy())
        smooth.append(patches.mean(1).T)
    gaussian = Gaussian(np.concatenate(smooth))

    defects, weights, suspects = [np.empty((0, len(cubes.bands)), np.float32)], [], {}
    for part in track(defective, "Finding defects"):
        cube, mask = cubes.load(part)
        if mask is None:
            distances = gaussian.distances(cube)
            suspects[part] = peaks(distances, _CANDIDATES)
            mask = around(distances, suspects[part][0])
        places = rng.permutation(np.flatnonzero(mask))[: math.ceil(_DEFECT_PIXELS / len(defective))]
        defects.append(_smoothed_within(cube, mask, places))
        weights += [1 / (len(places) * len(defective))] * len(places)
    return Pixels(
        np.vstack(raw), np.vstack(smooth), np.vstack(defects), np.array(weights), suspects
    )
