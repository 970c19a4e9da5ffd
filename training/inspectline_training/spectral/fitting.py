"""Fitting the spectral network on the selected bands."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor
from torch.nn import functional

from inspectline_models.arrays import Floats
from inspectline_models.networks.spectral import SpectralNetwork
from inspectline_training.mcd.synthetic import log_uniform, uniform
from inspectline_training.optimise import optimise, prepare_torch
from inspectline_training.progress import track
from inspectline_training.spectral.cubes import Cubes
from inspectline_training.spectral.patches import Patches, cut_patches
from inspectline_training.spectral.pixels import Gaussian, Pixels, covariance
from inspectline_training.spectral.selection import Selection, Selector
from inspectline_training.split import Split

_COMPONENTS = 4
_PIXELS_PER_PARAMETER = 10  # fewer components where the sample could not support four
_SYNTHETIC_CONTRAST = (2.5, 12.0)  # Mahalanobis distance of a painted pixel
_SYNTHETIC_WEIGHT = 0.3
_MEASURED_CUBES = 200


@dataclass(frozen=True)
class Preset:
    selector: Selector
    steps: int
    batch: int
    learning_rate: float
    # As published: min-max scaling, and the CNN alone, trained on real defects only.
    plain: bool


DEFAULT = Preset("joint", steps=1200, batch=32, learning_rate=1e-2, plain=False)
PAPER = Preset("fi", steps=20_000, batch=8, learning_rate=1e-5, plain=True)
PRESETS = {"fast": DEFAULT, "paper": PAPER}


def fit_network(
    cubes: Cubes, split: Split, pixels: Pixels, selection: Selection, preset: Preset, seed: int
) -> SpectralNetwork:
    """`cubes` and `pixels` have every band that could be chosen."""
    device, cubes = prepare_torch(seed), cubes.keeping(selection.positions)
    good = pixels.good[:, selection.positions].astype(float)
    centre, projection = _scaling(good, pixels, selection, preset.plain)
    features = (good - centre) @ projection.T
    affordable = len(features) // (_PIXELS_PER_PARAMETER * (len(projection) + 1) ** 2 // 2)
    components = 0 if preset.plain else min(max(affordable, 1), _COMPONENTS)
    network = SpectralNetwork(
        torch.tensor(centre).float(), torch.tensor(projection).float(), components
    )
    if network.mixture is not None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture = GaussianMixture(components, reg_covar=1e-4, random_state=seed).fit(features)
        fitted = (mixture.weights_, mixture.means_, mixture.precisions_cholesky_)
        network.mixture.set_components(*map(torch.tensor, fitted))

    gaussian = Gaussian(pixels.smooth[:, selection.positions])
    patches = cut_patches(cubes, split.good, split.defective, gaussian, pixels.suspects, seed)
    prepared = (
        network.features(each) if len(each) else each for each in (patches.good, patches.defects)
    )
    patches = Patches(*(each.to(device) for each in (*prepared, patches.masks)))
    classifier = network.classifier.to(device).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(
        classifier.parameters(),
        preset.learning_rate,
        weight_decay=0 if preset.plain else 0.05,
        fused=True,
    )
    optimise(
        "Training",
        optimiser,
        preset.steps,
        lambda _: _loss(classifier, patches, preset),
        not preset.plain,
    )
    _balance(network.cpu().eval(), cubes, split)
    return network


def _scaling(
    good: Floats, pixels: Pixels, selection: Selection, plain: bool
) -> tuple[Floats, Floats]:
    """The centre and matrix that take spectra to features."""
    basis = np.eye(good.shape[1]) if selection.components is None else selection.components
    if plain:
        seen = np.concatenate([good, pixels.defects[:, selection.positions]]) @ basis.T
        span = np.maximum(np.ptp(seen, axis=0), 1e-30)
        return seen.min(0) @ basis, basis / span[:, None]
    # What tells a plastic from the product is a faint difference between nearly equal bands.
    variances, axes = np.linalg.eigh(covariance(good @ basis.T))
    return good.mean(0), (axes / np.sqrt(variances)).T @ basis


def _paint(patches: Tensor) -> tuple[Tensor, Tensor]:
    """A small body on each patch, unlike the product in a random direction of feature space."""
    rows, columns = (torch.arange(side, device=patches.device) for side in patches.shape[2:])
    y = (rows[:, None] - uniform(patches, 0, len(rows) - 1).round()) / log_uniform(patches, 1, 3.5)
    x = (columns - uniform(patches, 0, len(columns) - 1).round()) / log_uniform(patches, 1, 3.5)
    masks = (y * y + x * x <= 1).float()
    direction = functional.normalize(torch.randn_like(patches[:, :, :1, :1]), dim=1)
    return patches + masks * direction * log_uniform(patches, *_SYNTHETIC_CONTRAST), masks


def _loss(classifier: torch.nn.Module, patches: Patches, preset: Preset) -> Tensor:
    """Binary cross-entropy on pixels, and on each good patch's worst one: that makes the score."""
    good = preset.batch // 2
    real = 0 if not len(patches.defects) else good if preset.plain else good // 2
    synthetic = good - real
    drawn = patches.good[torch.randint(len(patches.good), (good + synthetic,))]
    images, masks = drawn[:good], torch.zeros_like(drawn[:good, :1])
    if synthetic:
        painted, painted_masks = _paint(drawn[good:])
        images, masks = torch.cat([images, painted]), torch.cat([masks, painted_masks])
    if real:
        chosen = torch.randint(len(patches.defects), (real,))
        images, masks = (
            torch.cat([images, patches.defects[chosen]]),
            torch.cat([masks, patches.masks[chosen]]),
        )
    flips = [axis for axis in (2, 3) if torch.rand(()) < 0.5]
    logits = classifier(images.flip(flips).contiguous(memory_format=torch.channels_last)).flip(
        flips
    )

    on, off = masks == 1, masks == 0
    missed = (functional.softplus(-logits) * on).sum((1, 2, 3)) / on.sum((1, 2, 3)).clamp(min=1)
    weights = torch.ones_like(missed[good:])
    weights[:synthetic] = _SYNTHETIC_WEIGHT
    alarms = (functional.softplus(logits) * off).sum() / off.sum()
    worst = functional.softplus(logits[:good].amax((1, 2, 3))).mean()
    return (missed[good:] * weights).sum() / weights.sum() + 4 * alarms + worst


@torch.no_grad()
def _balance(network: SpectralNetwork, cubes: Cubes, split: Split) -> None:
    """Scale both terms so that nine good cubes in ten stay under 1."""
    logits, distances = [], []
    for part in track(split.good[:_MEASURED_CUBES], "Measuring good cubes"):
        features = network.features(cubes.load(part)[0][None])
        logits.append(network.classifier(features).max())
        if network.mixture is not None:
            distances.append(network.mixture(features).max())
    network.logit_shift.copy_(-torch.stack(logits).quantile(0.9))
    if distances:
        network.distance_gain.copy_(1 / torch.stack(distances).quantile(0.9))
