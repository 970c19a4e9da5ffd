"""A normal distribution over vectors that are longer than there are good parts to fit it to."""

import torch
from torch import Tensor, nn


class Gaussian(nn.Module):
    """Damps the directions in which good parts vary, and leaves each element in its place.

    The length of the result is the Mahalanobis distance, up to a factor.
    """

    centre: Tensor
    axes: Tensor
    damping: Tensor

    def __init__(self, ridge: float, most_axes: int) -> None:
        """`ridge` is the variance added in every direction, as a share of the total."""
        super().__init__()
        self._ridge, self._most_axes = ridge, most_axes
        for name in ("centre", "axes", "damping"):
            self.register_buffer(name, torch.empty(0))

    def fit(self, good: Tensor) -> None:
        """`good` is (N, length)."""
        self.centre = good.mean(0)
        centred = (good - self.centre).double()
        variances, mixtures = torch.linalg.eigh(centred @ centred.T)
        count = min(self._most_axes, *good.shape)
        ridge = self._ridge * variances.sum() + 1e-30
        variances, mixtures = variances[-count:].clamp(min=1e-6 * ridge), mixtures[:, -count:]
        self.axes = (centred.T @ mixtures * variances.rsqrt()).float()
        self.damping = (1 - (ridge / (variances + ridge)).sqrt()).float()

    def forward(self, vectors: Tensor) -> Tensor:
        centred = vectors - self.centre
        if len(self.axes) == 1:  # OpenVINO takes these products for attention, and then fails
            return centred * (1 - self.damping * self.axes[0] ** 2)
        return centred - (centred @ self.axes * self.damping) @ self.axes.T


def length(vectors: Tensor, floor: float) -> Tensor:
    """The RMS over the last axis. `floor` keeps its logarithm steady where good parts are alike."""
    return ((vectors * vectors).mean(-1) + floor**2).sqrt()
