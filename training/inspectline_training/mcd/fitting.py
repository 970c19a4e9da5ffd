"""Fitting an MCD network."""

import math

import numpy as np
import torch
from torch import Tensor

from inspectline_models.arrays import Mask
from inspectline_models.networks.mcd import Comparison, McdNetwork, grid_size
from inspectline_training.dataset import Part
from inspectline_training.loading import Loader
from inspectline_training.mcd.bank import Bank
from inspectline_training.mcd.losses import local_loss, whole_image_loss
from inspectline_training.mcd.presets import Preset
from inspectline_training.mcd.synthetic import crowd, log_uniform, mark_unit, paint_defects
from inspectline_training.mcd.windows import Window, as_batch, jittered
from inspectline_training.optimise import mixed_precision, optimise
from inspectline_training.progress import track
from inspectline_training.split import Split, shot_indices, whole_parts

_PAPER_EPOCHS = 200
_FEWEST_MEASURED = 8  # physical parts
_SCOUTING_SHARE = 0.2  # of the steps
# Keeps the teacher's input close to a natural image, on which its features stay general.
_BLEND_PENALTY = 16.0
_SYNTHETIC_WEIGHT = 0.4  # beside a real defect
_EXPOSURE = 1.65  # the largest factor by which a training window is brightened or dimmed
_CHANNEL_JITTER = 0.1
_CROWDED_STEPS = 0.8  # in these, one real defect gets a harmless mark on top
_MOST_PAYING_DEFECTS = 20
_FEW_CHANNELS = 6
_RERANK_STEPS = 100
_PRUNING_GOOD = 16
_CONDITIONING_SAMPLES = 30_000_000
_FEATURE_CELLS = 2_000_000  # good cells kept to fit the novelty term: 512 MB


class Fitter:
    def __init__(
        self,
        network: McdNetwork,
        preset: Preset,
        loader: Loader,
        split: Split,
        region: Mask | None,
        seed: int,
    ) -> None:
        self._network, self._preset, self._loader, self._split = network, preset, loader, split
        self._device = network.difference_gain.device
        self._rng = np.random.default_rng(seed)
        self._bank = Bank(network, loader, region, self._rng)
        self._good = self._bank.random_good(split.good)
        self._bags: list[list[Window]] = []
        self._defects: list[list[Window]] = []
        self.left_out: dict[Part, Tensor] = {}  # novelty scores, had each part not been fitted
        step = math.ceil(len(self._good) * self._good[0].samples.size / _CONDITIONING_SAMPLES)
        sample = as_batch(self._good[::step], self._device)
        network.conditioning.fit(sample)
        self._unit = mark_unit(sample, network.conditioning.spread)
        parts = len(split.good) + len(split.defective)
        self.steps = preset.steps or _PAPER_EPOCHS * math.ceil(parts / preset.batch)
        # Only the student reads how many lights relate, and more of them take longer to learn.
        lights = min(max(loader.spec.channels / _FEW_CHANNELS, 1), 2)
        defects = min(len(split.defective), _MOST_PAYING_DEFECTS)
        self.steps += round(preset.steps_per_defect * defects * lights)

    def fit(self) -> None:
        network = self._network
        if network.architecture.plain:
            self._defects = self._bank.defects(self._split.defective)
            optimise("Training", self._optimiser(), self.steps, self._plain_loss, anneal=False)
            return
        self._prune_teacher()
        steps = self.steps
        if not self._bank.whole:
            # A first, rough network finds the look-alikes and unmasked defects of large captures.
            scouting = round(_SCOUTING_SHARE * steps)
            optimise("Scouting", self._optimiser(), scouting, self._local_loss)
            self._fit_scales()
            self._good += self._bank.hardest_good(self._measured_parts())
            steps -= scouting
        self._bags = self._bank.defects(self._split.defective)
        optimise("Training", self._optimiser(), steps, self._local_loss)
        self._fit_scales()

    def _prune_teacher(self) -> None:
        """Painted defects keep the channels that only a mark would wake."""
        images = as_batch(self._draw(self._good, 3 * _PRUNING_GOOD), self._device)
        good, others = images.tensor_split([_PRUNING_GOOD])
        painted, _ = paint_defects(others, images, self._unit)
        self._network.prune_teacher(torch.cat([good, painted]))

    def _optimiser(self) -> torch.optim.Optimizer:
        preset = self._preset
        trained = [each for each in self._network.parameters() if each.requires_grad]
        return torch.optim.AdamW(
            trained,
            preset.learning_rate,
            preset.betas,
            weight_decay=preset.weight_decay,
            fused=True,
        )

    def _draw(self, windows: list[Window], count: int) -> list[Window]:
        return [windows[index] for index in self._rng.integers(len(windows), size=count)]

    def _draw_defects(self, count: int) -> list[Window]:
        """Each part is as likely as any other, however many windows it has."""
        chosen = self._rng.integers(len(self._defects), size=count) if count else ()
        return [self._draw(self._defects[index], 1)[0] for index in chosen]

    def _compare(self, images: Tensor) -> Comparison:
        with mixed_precision(self._device):
            return self._network.train().compare(images)

    def _plain_loss(self, _step: int) -> Tensor:
        batch = self._preset.batch
        share = len(self._defects) / (len(self._defects) + len(self._split.good))
        defects = math.ceil(share * batch)
        windows = self._draw(self._good, batch - defects) + self._draw_defects(defects)
        defective = torch.arange(batch, device=self._device) >= batch - defects
        return whole_image_loss(self._compare(as_batch(windows, self._device)).pairs, defective)

    def _local_loss(self, step: int) -> Tensor:
        if step % _RERANK_STEPS == 0:
            self._defects = [self._bank.likeliest(bag) for bag in self._bags]
        batch = self._preset.batch
        good, synthetic, real = (
            batch * 7 // 16,
            batch // 4,
            min(batch * 5 // 16, len(self._defects)),
        )
        windows = self._draw(self._good, good + synthetic) + self._draw_defects(real)
        images, masks = jittered(windows, self._rng, self._device)
        painted = slice(good, good + synthetic)
        images[painted], masks[painted] = paint_defects(images[painted], images[:good], self._unit)
        if real and self._rng.random() < _CROWDED_STEPS:
            images[-1:] = crowd(images[-1:], masks[-1:], images[:1])
        gains = (_CHANNEL_JITTER * torch.randn_like(images[:, :, :1, :1])).exp()
        images *= gains * log_uniform(images, 1 / _EXPOSURE, _EXPOSURE)
        comparison = self._compare(images)
        cells = self._network.difference(comparison)
        weights = torch.ones(synthetic + real, device=self._device)
        weights[:synthetic] = _SYNTHETIC_WEIGHT
        penalty = _BLEND_PENALTY * comparison.learned_blend.float().square().mean()
        return penalty + local_loss(cells[:good], cells[good:], masks[good:], weights)

    def _measured_parts(self) -> list[Part]:
        cells = math.prod(grid_size(self._loader.spec.height, self._loader.spec.width))
        most = max(_FEATURE_CELLS // cells, _FEWEST_MEASURED)
        return whole_parts(self._split.good, most, _FEWEST_MEASURED)

    @torch.no_grad()
    def _fit_scales(self) -> None:
        """Fit the novelty term, and scale both terms so that 9 good parts in 10 stay under 1."""
        network, differences, features = self._network.eval(), [], []
        if network.novelty is None:
            return
        for part in track(self._measured_parts(), "Measuring good parts"):
            capture = as_batch([Window(self._loader.samples(part))], self._device)
            difference, feature = network.evidence(capture)
            differences.append(difference)
            features.append(feature.half())
        novelties = network.novelty.fit(features, shot_indices(self._measured_parts()))
        for gain, maps in (
            (network.difference_gain.fill_(1), differences),
            (network.novelty.gain, novelties),
        ):
            scores = torch.cat([network.pool(network.inside(cells)) for cells in maps])
            usual = scores.quantile(0.9).clamp(min=1e-3)
            gain /= usual
        self.left_out = dict(zip(self._measured_parts(), scores / usual, strict=True))
