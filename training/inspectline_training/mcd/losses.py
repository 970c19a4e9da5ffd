"""The contrastive losses: pull student and teacher together on good parts, apart on defects."""

import torch
from torch import Tensor
from torch.nn import functional

from inspectline_models.networks.layers import peak_mean
from inspectline_models.networks.mcd import PEAK_CELLS, cell_maxima
from inspectline_models.networks.student import disagreement

_ALPHA = 1.0
_BOUNDARY = 2.0  # the disagreement, distance plus angle, that is to part good from defective
_SHARPNESS = 7.0
_PULL = 0.2
_CENTRING = 0.1


def whole_image_loss(pairs: list[tuple[Tensor, Tensor]], defective: Tensor) -> Tensor:
    """The paper's loss. Its equation 5 prints `max(d, alpha)`; its text needs `-min(d, alpha)`."""
    layers = []
    for teacher, student in pairs:
        distance, angle = (each.flatten() for each in disagreement(teacher, student, (1, 2, 3)))
        push = -distance.clamp(max=_ALPHA) - angle
        layers.append(torch.where(defective, push, distance + angle).mean())
    return torch.stack(layers).sum()


def local_loss(good: Tensor, defective: Tensor, masks: Tensor, weights: Tensor) -> Tensor:
    """Push only where a defect disagrees most, and pull hardest where a good part does.

    A defect covers few cells, so a push on the whole image mostly teaches noise. `good` and
    `defective` are difference maps; `masks` (N, 1, H, W) say where each defect may be.
    """
    covered = (cell_maxima(masks) > 0.3).float()
    near = functional.max_pool2d(covered, 3, 1, 1) > 0
    # Cells away from the mask get a neutral value, so that they neither count nor learn.
    neutral = defective.detach().mean()
    push = _odds_against(peak_mean(torch.where(near, defective, neutral), PEAK_CELLS), -1)
    # The very peak belongs on the defect itself, not beside it.
    peaks = [peak_mean(torch.where(where, defective, neutral), 1) for where in (near, covered > 0)]
    push = push + _CENTRING * _SHARPNESS * (peaks[0] / peaks[1]).log()
    pull = _odds_against(peak_mean(good, PEAK_CELLS), 1).mean() + _PULL * good.mean()
    return pull + (push * weights).sum() / weights.sum()


def _odds_against(scores: Tensor, sign: int) -> Tensor:
    """A soft margin about the boundary: like the paper's alpha, it bounds the push."""
    return functional.softplus(sign * _SHARPNESS * (scores / _BOUNDARY).log())
