"""Fitting the views and the broad terms, and scoring each part by a fit that left it out."""

import copy
import math
from collections import defaultdict
from collections.abc import Collection, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from inspectline_models.networks.broad import shade_term
from inspectline_models.networks.detector import Detector
from inspectline_models.networks.pruning import prune
from inspectline_models.networks.view import Stages, View
from inspectline_training.dataset import Part
from inspectline_training.loading import Loader
from inspectline_training.mcd.heads import fit_heads
from inspectline_training.mcd.synthetic import mark_unit, paint_defects
from inspectline_training.mcd.windows import Window, as_batch
from inspectline_training.progress import track
from inspectline_training.split import Split, evenly, folds_of, shot_indices, whole_parts

_FEWEST_FOR_HEADS = 4  # folds with a defect
_FOLDS = 10
_MOST_GOOD, _MOST_DEFECTS = 300, 200  # whose features are kept: at most 0.6 GB
_POOL = 40_000  # good patches from which a memory is chosen
_SCALE_PARTS, _SCALE_SAMPLES = 32, 500_000  # parts, and samples of each, that set the input's scale
_PRUNING_PARTS = 48
_EXPOSURE_DRIFT, _COLOUR_DRIFT = 0.02, 0.25  # a standard deviation, and each channel's share of it

Scores = dict[str, Tensor]  # each term's score of each part


class CrossFitter:
    """Keeps the parts' features, so that the detector can be refitted on any of them in a moment.

    Parts beyond the number that is kept are only scored.
    """

    def __init__(self, detector: Detector, loader: Loader, split: Split) -> None:
        self._detector, self._loader = detector.eval(), loader
        self._device = detector.mcd.difference_gain.device
        self._views = detector.each_view()
        held_good = [part for part in split.held_out if not part.defective]
        held_defects = [part for part in split.held_out if part.defective]
        good = whole_parts(held_good + split.good, _MOST_GOOD, _FOLDS)
        by_class = sorted(held_defects + split.defective, key=lambda part: part.label)
        defects = whole_parts(by_class, _MOST_DEFECTS, _FOLDS)
        self.good, self.defects, self._kept = good, defects, good + defects
        self.parts = list(dict.fromkeys(self._kept + split.held_out + split.good + split.defective))
        # The first fold's good parts are among those that the student has not seen.
        folds = folds_of(good, defects, _FOLDS)
        self._folds = torch.tensor(folds, device=self._device)
        self._defective = torch.arange(len(folds), device=self._device) >= len(good)
        self.witnesses = good[: folds[: len(good)].count(0)]
        self._features: list[Tensor] = []
        self._cells = self._extremes = torch.empty(0)
        self._pools: list[list[Tensor]] = []
        self._fold_views: dict[int, list[View]] = {}

    def capture(self, part: Part) -> Tensor:
        return as_batch([Window(self._loader.samples(part))], self._device)

    @torch.no_grad()
    def scores(self, novelties: Mapping[Part, Tensor]) -> Scores:
        """In the order of `parts`. It leaves the detector fitted without the `witnesses`.

        `novelties` stand in for the `place` scores of the parts that it was fitted on.
        """
        self._fit_inputs()
        scores = self._read()
        scores |= self._cross_fit()
        for part in track(self.parts[len(self._kept) :], "Scoring the rest"):
            terms, _ = self._detector.terms(self.capture(part))
            scores = {name: torch.cat([scores[name], terms[name].score]) for name in scores}
        for index, part in enumerate(self.parts):
            if part in novelties:
                scores["place"][index] = novelties[part].clamp(min=1e-6).log()
        return scores

    def leave_out(self, strays: Collection[Part]) -> None:
        """After `scores`: these good parts are no longer fitted on, nor called as witnesses."""
        self.parts, self.good, self.witnesses = (
            [part for part in each if part not in strays]
            for each in (self.parts, self.good, self.witnesses)
        )

    @torch.no_grad()
    def fit_on_all(self) -> None:
        good = set(self.good)
        self._fit(self._defective.new_tensor([part in good for part in self._kept]))

    def views_without(self, part: Part) -> list[View]:
        """As they were fitted without one of `good` or `defects`, but with the final heads."""
        views = self._fold_views[int(self._folds[self._kept.index(part)])]
        for view, final in zip(views, self._views, strict=True):
            view.heads = final.heads
        return views

    def _fit_inputs(self) -> None:
        detector, samples = self._detector, []
        for part in evenly(self.good, _SCALE_PARTS):
            pixels = detector.inspected(self.capture(part)).flatten(2)
            samples.append(pixels[:, :, :: pixels.numel() // _SCALE_SAMPLES | 1, None].clone())
        detector.picture.fit(torch.cat(samples))
        detector.broad.fit_knee(torch.cat(samples))
        for view in self._views:
            if view.plan.teacher_share < 1 and isinstance(view.backbone, Stages):
                prune(view.backbone.teacher.model, view.plan.teacher_share, self._examples(view))

    def _examples(self, view: View) -> Tensor:
        """Good parts both ways round, and painted ones, which wake the channels that marks need."""
        detector = self._detector
        pictures = (
            detector.picture(detector.inspected(self.capture(part)))
            for part in evenly(self.good, _PRUNING_PARTS)
        )
        good = torch.cat([view.shown(picture) for picture in pictures])
        good = good.repeat(math.ceil(_PRUNING_PARTS / len(good)), 1, 1, 1)
        turned = torch.cat([good.flip(2), good.flip(3)])
        painted, _ = paint_defects(turned, turned.flip(0), mark_unit(good, good.std()))
        return torch.cat([good, painted])

    def _drift(self, index: int, channels: int) -> Tensor:
        """Gains for one part. Lights drift from day to day, which parts of one day do not show.

        Samples with a large offset, such as heights, move by no more than their own spread.
        """
        drift = min(_EXPOSURE_DRIFT, 1 / (abs(float(self._detector.picture.offset)) + 1e-6))
        draws = torch.randn(1 + channels, 1, 1, generator=torch.Generator().manual_seed(index))
        return (1 + drift * (draws[0] + _COLOUR_DRIFT * draws[1:])).to(self._device)

    def _read(self) -> Scores:
        detector, fine, cells, extremes = self._detector, defaultdict(list), [], []
        for index, part in enumerate(track(self._kept, "Reading features")):
            capture = self.capture(part)
            for name, term in detector.fine_terms(detector.mcd.evidence(capture)).items():
                fine[name].append(term.score)
            images = detector.inspected(capture) * self._drift(index, capture.shape[1])
            cells.append(detector.broad.cells(images))
            picture = detector.picture(images)
            extremes.append(detector.gamut.reach(picture).amax((2, 3), keepdim=True))
            features = [view.features(picture)[0] for view in self._views]
            self._features = self._features or [
                each.new_empty(len(self._kept), *each.shape, dtype=torch.half) for each in features
            ]
            for kept, each in zip(self._features, features, strict=True):
                kept[index] = each.clamp(-6e4, 6e4)
        self._cells, self._extremes = torch.cat(cells), torch.cat(extremes)
        self._pools = [
            self._pool(view, features[: len(self.good)])
            for view, features in zip(self._views, self._features, strict=True)
        ]
        return {name: torch.cat(each) for name, each in fine.items()}

    def _pool(self, view: View, good: Tensor) -> list[Tensor]:
        """For each memory, (parts, patches, width): a random sample of each good part's."""
        cells = good[0, 0].numel()
        chosen = [torch.randperm(cells)[: _POOL // len(good)] for _ in good]
        return [
            torch.cat(
                [
                    memory.patches(own[None].float())[:, some]
                    for own, some in zip(good, chosen, strict=True)
                ]
            )
            for memory in view.each_memory()
        ]

    def _fit(self, used: Tensor) -> None:
        """On the good parts that are set in `used`."""
        self._detector.broad.fit_patterns(self._cells[used])
        self._detector.gamut.fit(self._extremes[used])
        good = used.nonzero()[:, 0]
        for view, features, pools in zip(self._views, self._features, self._pools, strict=True):
            view.whole.fit(torch.cat([view.summary(features[at, None].float()) for at in good]))
            for memory, pool in zip(view.each_memory(), pools, strict=True):
                patches = pool[good].flatten(0, 1)
                memory.fit(patches[torch.randperm(len(patches))])

    def _cross_fit(self) -> Scores:
        broad, count = self._detector.broad, len(self._kept)
        scores: Scores = defaultdict(lambda: torch.empty(count, device=self._device))
        unexplained = torch.empty_like(self._cells)
        distances = [each.new_empty(count, each[0, 0].numel()).float() for each in self._features]
        for fold in track(range(int(self._folds.max()), -1, -1), "Cross-fitting"):
            out = self._folds == fold
            self._fit(~out & ~self._defective)
            shared = {id(view.backbone): view.backbone for view in self._views}
            self._fold_views[fold] = copy.deepcopy(self._views, shared)
            unexplained[out] = broad.unexplained(self._cells[out])
            scores["gamut"][out] = self._detector.gamut(self._extremes[out]).flatten()
            scores["tint"][out] = broad.tint(self._cells[out]).log()
            for view, features, maps in zip(self._views, self._features, distances, strict=True):
                terms = view(features[out].float())
                for name, term in terms.items():
                    scores[name][out] = term.score
                first = next(iter(terms.values())).cells
                assert first is not None
                maps[out] = first.flatten(1)
        shades = broad.fit_residuals(unexplained, ~self._defective, shot_indices(self.good))
        scores["shade"] = shade_term(shades).score
        if len(self._folds[self._defective].unique()) >= _FEWEST_FOR_HEADS:
            for view, features, maps in zip(self._views, self._features, distances, strict=True):
                allowed = self._allowed(features.shape[2], features.shape[3])
                view.heads, odds = fit_heads(features, maps, allowed, self._defective, self._folds)
                scores |= view.named(odds)
        return dict(scores)

    def _allowed(self, rows: int, columns: int) -> Tensor:
        """(parts, patches): where each part's defect may lie. Anywhere, without a mask."""
        allowed = torch.ones(len(self._kept), rows * columns, dtype=torch.bool)
        for index, part in enumerate(self._kept):
            mask = self._loader.mask(part, self._loader.samples(part)) if part.mask else None
            if mask is not None and (inside := mask[self._detector.box]).any():
                pixels = torch.from_numpy(inside)[None].float()
                cells = functional.adaptive_max_pool2d(pixels, (rows, columns))
                allowed[index] = functional.max_pool2d(cells, 3, 1, 1).flatten() > 0
        return allowed.to(self._device)
