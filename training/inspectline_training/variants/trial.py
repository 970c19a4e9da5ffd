"""Scoring parts with a variant and with the reference, by fits that left those parts out."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from inspectline_models.engines import Session
from inspectline_models.networks.detector import Detector
from inspectline_models.networks.fusion import Fusion
from inspectline_training.mcd.crossfit import CrossFitter, Scores
from inspectline_training.variants.witnesses import Witness

# Noise of r standard deviations costs defects of any strength at most 0.12 r^2 of AUROC: 0.003.
MOST_NOISE = 0.16
_CLEAR = 3 * MOST_NOISE  # standard deviations above the threshold, from which a reject must stay
# Nor may a reject's score fall below this share, as far up as a threshold might be set by hand.
_LEAST_SHARE, HIGHEST_THRESHOLD = 0.8, 2.0
_TERM_ALLOWANCE = 4  # one term may be so many times as noisy as the whole
_LEAST_VARIANCE = 0.01  # in units of a term's spread


Readings = Mapping[Witness, Scores]  # the terms that deep networks give


@dataclass(frozen=True)
class Finding:
    fusion: Fusion  # with the variant's own centre and spread of each term
    noise: float  # of good parts' levels, in standard deviations
    lost: int  # defects that the reference clearly rejects, and the variant passes or plays down
    reference_scores: dict[Witness, float]
    scores: dict[Witness, float]

    def sound(self, share: float) -> bool:
        """With this `share` of the noise that is allowed."""
        return self.noise <= share * MOST_NOISE and not self.lost


class Trial:
    def __init__(
        self, detector: Detector, fitter: CrossFitter, scores: Scores, threshold: float
    ) -> None:
        assert detector.fusion is not None
        self._detector, self._fitter, self._fusion = detector, fitter, detector.fusion
        values, good = torch.stack(list(scores.values())), [not p.defective for p in fitter.parts]
        self._unit, self.threshold = float(self._fusion.level(values[:, good]).std()), threshold
        # The trial comes after the export, which moves the detector to the CPU.
        self._columns = dict(zip(fitter.parts, values.cpu().T, strict=True))

    @torch.no_grad()
    def read(self, session: Session, witnesses: Sequence[Witness]) -> Readings:
        """`session` gives the deep networks' outputs."""
        readings = {}
        for witness in witnesses:
            outputs = session.run({"capture": np.ascontiguousarray(witness.samples[None])})
            deep = list(map(torch.from_numpy, outputs))
            views = self._fitter.views_without(witness.part)
            terms = self._detector.fine_terms(deep[: -len(views)])
            for view, features in zip(views, deep[-len(views) :], strict=True):
                terms |= view.cpu()(features)
            readings[witness] = {name: term.score[0] for name, term in terms.items()}
        return readings

    @torch.no_grad()
    def compare(self, reference: Readings, variant: Readings) -> Finding:
        """Each term is the part's cross-fitted one, moved by as much as the variant moves it."""
        witnesses, fusion = list(variant), copy.deepcopy(self._fusion)
        before = torch.stack([self._columns[each.part] for each in witnesses], 1)
        after = before.clone()
        for column, witness in enumerate(witnesses):
            for name, value in variant[witness].items():
                at = fusion.names.index(name), column
                before[at] = reference[witness][name] if witness.painted else before[at]
                after[at] = before[at] + value - reference[witness][name]
        good = torch.tensor([not each.defective for each in witnesses])
        floor = _LEAST_VARIANCE * fusion.spread**2
        (old_variance, old_mean), (variance, mean) = (
            torch.var_mean(each[:, good], 1, keepdim=True) for each in (before, after)
        )
        stretch = ((variance + floor) / (old_variance + floor)).sqrt()
        fusion.centre.copy_(mean + (fusion.centre - old_mean) * stretch)
        fusion.spread *= stretch
        was, now = self._fusion.level(before), fusion.level(after)
        limit = self._fusion.level_of(self.threshold)
        scores = self._fusion.score(before), fusion.score(after)
        least = _LEAST_SHARE * scores[0].clamp(max=HIGHEST_THRESHOLD * self.threshold)
        lost = ~good & (was > limit + _CLEAR * self._unit) & ((now <= limit) | (scores[1] < least))
        noise = float((now - was)[good].square().mean().sqrt() / self._unit)
        # The other terms can hide one that rounding has ruined, until a defect shows only in it.
        own = (fusion.standard(after) - self._fusion.standard(before))[:, good].square().mean(1)
        noise = max(noise, float(own.max().sqrt()) / _TERM_ALLOWANCE)
        old, new = (dict(zip(witnesses, each.tolist(), strict=True)) for each in scores)
        return Finding(fusion, noise, int(lost.sum()), old, new)
