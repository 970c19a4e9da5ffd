"""`inspectline train mcd`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from inspectline_models.errors import UsageError
from inspectline_models.manifest import describe_shape
from inspectline_models.networks.detector import Detector, box_of
from inspectline_models.networks.mcd import STRIDE, McdNetwork
from inspectline_models.networks.teacher import Teacher
from inspectline_models.networks.view import View
from inspectline_models.recipe import Recipe, check_destination
from inspectline_training.dataset import Part, take_stock
from inspectline_training.doubts import strays
from inspectline_training.loading import Loader, survey, usual_spec
from inspectline_training.marks.masks import read_region
from inspectline_training.mcd.crossfit import CrossFitter, Scores
from inspectline_training.mcd.fitting import Fitter
from inspectline_training.mcd.fusing import as_if_unseen, fit_fusion
from inspectline_training.mcd.gradients import network_files
from inspectline_training.mcd.presets import BEST, Preset
from inspectline_training.mcd.sensitivity import describe_sensitivity
from inspectline_training.optimise import prepare_torch
from inspectline_training.packaging import Evidence, Fitted, Job, MakeVariants, package
from inspectline_training.split import FEW_DEFECTS, Split, split_parts
from inspectline_training.variants.making import make_variants
from inspectline_training.variants.trial import Trial

_FEW_FOR_STUDENT = 10  # defects. From here on it spares a fifth, as the heads still learn from all


@dataclass(frozen=True)
class Weights:
    """Files of the teachers' weights. Those not given are downloaded."""

    resnet: Path | None = None
    vit: Path | None = None


def train_mcd(
    job: Job, preset: Preset = BEST, weights: Weights | None = None, roi: Path | None = None
) -> Recipe:
    check_destination(job.out, job.overwrite)
    contents = take_stock(job.data, "train", job.filing)
    data = survey(contents, Loader(usual_spec(contents, job.layout), job.layout))
    loader, architecture, weights = data.loader, preset.architecture, weights or Weights()
    shape = loader.spec.own_shapes[0]
    if architecture.plain and min(shape[1:]) < 2 * architecture.strides[-1]:
        raise UsageError(f"captures of {describe_shape(shape)} are too small for this preset")
    region = None if roi is None else read_region(roi, shape[1:], loader.spec.slack)
    if region is not None and not region.any():
        raise UsageError(f"{roi} is all black: the region of interest is empty")

    inside = None if region is None else torch.from_numpy(region)[None, None]
    teacher = Teacher(architecture.teacher, architecture.strides, weights.resnet)
    rows, columns = (span.stop - span.start for span in box_of(inside, shape[1:]))
    views = [View(plan, (rows, columns), getattr(weights, plan.kind)) for plan in preset.views]
    device = prepare_torch(job.seed)
    network = McdNetwork(architecture, teacher, shape, inside).to(device)
    split = split_parts(data.parts, job.seed, _FEW_FOR_STUDENT if views else FEW_DEFECTS)
    fitter = Fitter(network, preset, loader, split, region, job.seed)
    fitter.fit()
    teachers = dict.fromkeys([architecture.teacher, *(plan.teacher for plan in preset.views)])
    settings: dict[str, str | int] = {
        "teacher": ", ".join(teachers),
        "steps": fitter.steps,
        "device": device.type,
    }
    files = network_files(network)
    fitted = Fitted(network, STRIDE, loader, split, data.digests, settings, files=files)
    if views:
        detector = Detector(network, views, shape).to(device)
        evidence, variants = _fit_detector(job, detector, loader, split, fitter.left_out)
        fitted = replace(fitted, network=detector, evidence=evidence)
        if preset.variants:
            fitted = replace(fitted, variants=variants)
    return package(job, fitted)


@torch.no_grad()
def _fit_detector(
    job: Job, detector: Detector, loader: Loader, split: Split, novelties: Mapping[Part, Tensor]
) -> tuple[Evidence, MakeVariants]:
    """Everything around the trained student."""
    torch.manual_seed(job.seed)
    fitter = CrossFitter(detector, loader, split)
    scores, parts, unseen = fitter.scores(novelties), fitter.parts, set(split.held_out)
    defective, seen = (
        torch.tensor(flags, device=scores["student"].device)
        for flags in ([part.defective for part in parts], [part not in unseen for part in parts])
    )
    scores["student"] = as_if_unseen(scores["student"], seen, defective)
    values = torch.stack(list(scores.values()))

    def fuse(used: Scores, defects: Tensor) -> tuple[Evidence, float]:
        detector.fusion = fit_fusion(used, defects, job.policy.false_reject)
        fused = dict(zip(parts, detector.fusion.score(values).tolist(), strict=True))
        # Of a few defects, the student spared too few to tell how it does on new ones.
        evidence = Evidence(fused, int(defects.sum()) >= FEW_DEFECTS)
        return evidence, evidence.calibrate(job.policy)[0]

    evidence, threshold = fuse(scores, defective)
    # A defect among the good parts would widen every guard, and be remembered as good.
    if doubtful := strays(evidence.scores, threshold):
        fitter.leave_out(doubtful)
        trusted = defective.new_tensor([part not in doubtful for part in parts])
        scores = {name: each[trusted] for name, each in scores.items()}
        evidence, threshold = fuse(scores, defective[trusted])
    if not defective.any():
        witnesses = [partial(fitter.capture, part) for part in fitter.witnesses]
        note = describe_sensitivity(detector, witnesses, threshold)
        evidence = replace(evidence, notes=(note,))
    fitter.fit_on_all()
    trial = Trial(detector, fitter, scores, threshold)
    return evidence, partial(make_variants, trial, fitter, loader)
