"""Turning a camera's samples into inputs of a known scale."""

import functools

import numpy as np
import torch
from torch import Tensor, nn

from inspectline_models.arrays import Floats

_SHADING_CELL = 8
_SHADING_CELLS = 5
_SHRINKAGE = 0.25  # of the largest variance: whitening must not blow noise up without bound
_TEACHER_CONTRAST = 0.25  # leaves the teacher headroom for defects of many standard deviations


@functools.lru_cache(16)
def _shading_filters(length: int) -> tuple[Floats, Floats]:
    """Along one axis: pixels to smoothed cells, and cells back to pixels by interpolation."""
    cell_of = np.arange(length) // _SHADING_CELL
    cells = np.arange(cell_of[-1] + 1)
    near = np.abs(cell_of[:, None] - cells) <= _SHADING_CELLS // 2
    place = ((np.arange(length) + 0.5) / _SHADING_CELL - 0.5).clip(0, cells[-1])
    back = (1 - np.abs(place - cells[:, None])).clip(0)
    return (near / near.sum(0)).astype(np.float32), back.astype(np.float32)


def without_shading(images: Tensor) -> Tensor:
    """Subtract each channel's mean over about 40x40 pixels.

    As matrix products, onnxruntime runs this several times faster than as pooling and resizing.
    """
    (down, back_down), (across, back_across) = (
        (torch.from_numpy(matrix).to(images.device) for matrix in _shading_filters(side))
        for side in images.shape[2:]
    )
    return images - back_down.T @ (down.T @ (images @ across)) @ back_across


def mix_channels(matrix: Tensor, images: Tensor) -> Tensor:
    """A 1x1 convolution, without the padding of few channels that onnxruntime gives one."""
    return (matrix @ images.flatten(2)).reshape(images.shape[0], -1, *images.shape[2:])


class Conditioning(nn.Module):
    """Removes shading and whitens across channels; if `plain`, only standardises each channel."""

    mean: Tensor
    whitening: Tensor
    principal: Tensor
    spread: Tensor

    def __init__(self, channels: int, plain: bool) -> None:
        super().__init__()
        self.plain = plain
        self.register_buffer("mean", torch.zeros(1, channels, 1, 1))
        self.register_buffer("whitening", torch.eye(channels))
        self.register_buffer("principal", torch.zeros(channels))  # in whitened coordinates
        self.register_buffer("spread", torch.ones(()))  # of good parts' detail, in samples

    def fit(self, good: Tensor) -> None:
        self.mean.copy_(good.mean((0, 2, 3), keepdim=True))
        pixels = self._centre(good).transpose(0, 1).flatten(1).double()
        covariance = pixels @ pixels.T / pixels.shape[1]
        # The floor keeps perfectly flat captures from dividing by zero.
        floor = 1e-8 * float(self.mean.square().mean()) + 1e-30
        covariance += floor * torch.eye(len(covariance), device=good.device)
        self.spread.copy_(covariance.diag().mean().sqrt())
        if self.plain:
            self.whitening.copy_(covariance.diag().rsqrt().diag())
            return
        variances, axes = torch.linalg.eigh(covariance)
        gains = (variances + _SHRINKAGE * variances[-1]).rsqrt()
        self.whitening.copy_(axes * gains @ axes.T)
        strongest = axes[:, -1] if axes[:, -1].sum() >= 0 else -axes[:, -1]
        self.principal.copy_(strongest * _TEACHER_CONTRAST * (1 + _SHRINKAGE) ** 0.5)

    def _centre(self, images: Tensor) -> Tensor:
        return images - self.mean if self.plain else without_shading(images)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):  # 16-bit counts need fp32
            return mix_channels(self.whitening, self._centre(images))
