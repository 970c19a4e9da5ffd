"""The spectral detector: fully convolutional, so it takes any number of scan lines."""

import torch
from torch import Tensor, nn
from torch.nn import functional

REACH = 2  # lines on each side that a pixel's value depends on
_WIDTH = 16


def reflectance(counts: Tensor, dark: Tensor, white: Tensor) -> Tensor:
    return (counts - dark) * (white - dark).reciprocal()


class Mixture(nn.Module):
    """Distance from good spectra, as the nearest of a few Gaussians: product, belt, their edges.

    It learns nothing from defects, so it catches materials that training never saw.
    """

    penalties: Tensor

    def __init__(self, features: int, components: int) -> None:
        super().__init__()
        self.whiten = nn.Conv2d(features, features * components, 1).requires_grad_(False)
        self.register_buffer("penalties", torch.zeros(components))

    def set_components(self, weights: Tensor, means: Tensor, precisions: Tensor) -> None:
        """`precisions` (components, features, features) are Cholesky factors, as scikit-learn's."""
        self.whiten.weight.copy_(precisions.mT.flatten(0, 1)[:, :, None, None])
        self.whiten.state_dict()["bias"].copy_(-(means[:, None] @ precisions).flatten())
        # A wide or rare component explains a pixel less well than its bare distance suggests.
        costs = -2 * (weights.log() + precisions.diagonal(dim1=1, dim2=2).log().sum(1))
        self.penalties.copy_(costs - costs.min() + 1)

    def forward(self, features: Tensor) -> Tensor:
        residuals: Tensor = self.whiten(features)
        squares: Tensor = (residuals * residuals).unflatten(1, (len(self.penalties), -1)).sum(2)
        return (squares + self.penalties[:, None, None]).amin(1, keepdim=True).sqrt()


class SpectralNetwork(nn.Module):
    centre: Tensor
    projection: Tensor
    logit_shift: Tensor
    distance_gain: Tensor

    def __init__(self, centre: Tensor, projection: Tensor, components: int) -> None:
        """`projection` is (features, bands). With no `components`, the CNN scores alone."""
        super().__init__()
        features = len(projection)
        self.register_buffer("centre", centre[None, :, None, None])
        self.register_buffer("projection", projection[:, :, None, None])
        self.classifier = nn.Sequential(
            nn.ReplicationPad2d(REACH),
            nn.Conv2d(features, _WIDTH, 3),
            nn.ReLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 1),
            nn.ReLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 3, groups=_WIDTH),
            nn.ReLU(),
            nn.Conv2d(_WIDTH, 1, 1),
        )
        self.mixture = Mixture(features, components) if components else None
        self.register_buffer("logit_shift", torch.zeros(()))
        self.register_buffer("distance_gain", torch.ones(()))

    def features(self, spectra: Tensor) -> Tensor:
        return functional.conv2d(spectra - self.centre, self.projection)

    def anomaly_map(self, spectra: Tensor) -> Tensor:
        """(N, bands, H, W) reflectance, or counts where there are no references, to (N, H, W)."""
        features = self.features(spectra)
        logits = self.classifier(features) + self.logit_shift
        # Like softplus it is positive, rises always and never saturates, at a tenth of the cost.
        root = (logits * logits + 1).sqrt()
        cells: Tensor = torch.where(logits > 0, root + logits, (root - logits).reciprocal())
        if self.mixture is not None:
            cells = torch.maximum(cells, self.mixture(features) * self.distance_gain)
        return cells[:, 0]

    def forward(
        self, capture: Tensor, dark: Tensor | None = None, white: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        spectra = capture.float()
        if dark is not None and white is not None:
            spectra = reflectance(spectra, dark, white)
        cells = self.anomaly_map(spectra)
        return cells.amax((1, 2)), cells
