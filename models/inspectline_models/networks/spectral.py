"""The spectral detector: fully convolutional, so it takes any number of scan lines."""

import torch
from torch import Tensor, nn

from inspectline_models.networks.conditioning import mix_channels

REACH = 2  # lines on each side that a pixel's value depends on
_WIDTH = 16


def reflectance(counts: Tensor, dark: Tensor, white: Tensor) -> Tensor:
    return (counts - dark) * (white - dark).reciprocal()


class Mixture(nn.Module):
    """Distance from good spectra, as the nearest of a few Gaussians: product, belt, their edges.

    It learns nothing from defects, so it catches materials that training never saw.
    """

    whitening: Tensor
    offsets: Tensor
    sums: Tensor
    penalties: Tensor

    def __init__(self, features: int, components: int) -> None:
        super().__init__()
        self.register_buffer("whitening", torch.eye(features).repeat(components, 1))
        self.register_buffer("offsets", torch.zeros(components * features, 1))
        self.register_buffer("sums", torch.eye(components).repeat_interleave(features, 1))
        self.register_buffer("penalties", torch.zeros(components, 1))

    def set_components(self, weights: Tensor, means: Tensor, precisions: Tensor) -> None:
        """`precisions` (components, features, features) are Cholesky factors, as scikit-learn's."""
        self.whitening.copy_(precisions.mT.flatten(0, 1))
        self.offsets[:, 0] = -(means[:, None] @ precisions).flatten()
        # A wide or rare component explains a pixel less well than its bare distance suggests.
        costs = -2 * (weights.log() + precisions.diagonal(dim1=1, dim2=2).log().sum(1))
        self.penalties[:, 0] = costs - costs.min() + 1

    def forward(self, features: Tensor) -> Tensor:
        """As matrix products, which need no change of layout, as convolutions do."""
        residuals = self.whitening @ features.flatten(2) + self.offsets
        squares = self.sums @ (residuals * residuals) + self.penalties
        return squares.amin(1).sqrt().reshape(-1, 1, *features.shape[2:])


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
        self.register_buffer("projection", projection)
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
        return mix_channels(self.projection, spectra - self.centre)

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
