"""The blending module: three convolutions from any number of channels to the teacher's three."""

from torch import Tensor, nn

from inspectline_models.networks.conditioning import mix_channels

_CORRECTION = 0.3


class Blender(nn.Module):
    """With `anchored`, it only corrects a grey image of the strongest channel mixture.

    Left free, it drifts toward a constant image, on which student and teacher always agree.
    """

    def __init__(
        self, channels: int, width: int, kernels: tuple[int, int, int], anchored: bool
    ) -> None:
        super().__init__()
        self.anchored = anchored
        last = nn.Conv2d(width, 3, kernels[2], padding=kernels[2] // 2, bias=not anchored)
        self.layers = nn.Sequential(
            nn.Conv2d(channels, width, kernels[0], padding=kernels[0] // 2),
            nn.ReLU(),
            nn.Conv2d(width, width, kernels[1], padding=kernels[1] // 2),
            nn.ReLU(),
            last,
        )
        if anchored:
            last.weight.data *= _CORRECTION

    def forward(self, images: Tensor, principal: Tensor) -> tuple[Tensor, Tensor]:
        """The blend, and the part of it that was learned."""
        learned: Tensor = self.layers(images)
        if not self.anchored:
            return learned, learned
        learned = _CORRECTION * learned
        return learned + mix_channels(principal[None], images), learned
