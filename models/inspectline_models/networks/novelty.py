"""How far the teacher's features lie from those of good parts at the same place."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspectline_models.networks.layers import local_mean

_SHRINKAGE = 0.01
_PRIOR_CAPTURES = 1

Shots = Sequence[Sequence[int]]  # the indices of each physical part's captures


class Novelty(nn.Module):
    """Mahalanobis distance with one covariance, and a mean and a scale for each cell.

    It learns nothing from defects, so it treats kinds never seen like any other.
    """

    whitening: Tensor
    centre: Tensor
    gain: Tensor

    def __init__(self, width: int, grid: tuple[int, int], smoothing: int = 3) -> None:
        super().__init__()
        self._smooth = partial(local_mean, size=smoothing)
        self.register_buffer("whitening", torch.eye(width)[:, :, None, None])
        self.register_buffer("centre", torch.zeros(1, width, *grid))
        self.register_buffer("gain", torch.ones(1, 1, *grid))

    def fit(self, features: list[Tensor], shots: Shots) -> list[Tensor]:
        """`features` holds one (1, width, h, w) for each good capture.

        Gives each one's map as if its physical part had been left out. Its own map would be far
        calmer than a fresh part's, where the captures are few or large.
        """
        count, width = len(features), self.centre.shape[1]
        mean = torch.zeros_like(self.centre)
        for each in features:
            mean += self._smooth(each.float()) / count
        covariance = torch.zeros(width, width, dtype=torch.float64, device=mean.device)
        for each in features:
            residuals = (self._smooth(each.float()) - mean)[0].flatten(1)
            covariance += (residuals @ residuals.T).double() / (residuals.shape[1] * count)
        ridge = _SHRINKAGE * covariance.diag().mean() + 1e-8
        covariance += ridge * torch.eye(width, device=mean.device)
        self.whitening.copy_(torch.linalg.cholesky(covariance).inverse()[:, :, None, None])
        self.centre.copy_(functional.conv2d(mean, self.whitening))
        self.gain.fill_(1)
        # Each part pulled the mean toward itself; these are distances from the others' mean.
        distances: dict[int, Tensor] = {}
        for own in shots:
            pull = torch.zeros_like(self.centre)
            for at in own:
                pull += self._residuals(features[at].float()) / max(count - len(own), 1)
            distances |= {at: _length(self._residuals(features[at].float()) + pull) for at in own}
        energies = [torch.stack([distances[at] for at in own]).square().sum(0) for own in shots]
        total = sum(energies, torch.zeros_like(self.gain))
        # A cell that never varied in training must not turn a flicker into a huge score.
        prior = _PRIOR_CAPTURES * float(total.mean()) / count
        floor = 0.05 * float(total.mean()) / count + 1e-6

        def gain(energy: Tensor, captures: int) -> Tensor:
            return ((energy + prior) / (captures + _PRIOR_CAPTURES)).clamp(min=floor).rsqrt()

        self.gain.copy_(gain(total, count))
        for own, energy in zip(shots, energies, strict=True):
            for at in own:
                distances[at] *= gain(total - energy, count - len(own))
        return [distances[at] for at in range(count)]

    def _residuals(self, features: Tensor) -> Tensor:
        return functional.conv2d(self._smooth(features), self.whitening) - self.centre

    def forward(self, features: Tensor) -> Tensor:
        return _length(self._residuals(features)) * self.gain


def _length(residuals: Tensor) -> Tensor:
    return (residuals * residuals).mean(1, keepdim=True).sqrt()
