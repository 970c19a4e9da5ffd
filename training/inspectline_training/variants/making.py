"""Making each variant, and keeping it only if it judges as the reference does."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from inspectline_models.errors import RecipeError
from inspectline_models.runtime import Setup
from inspectline_training.loading import Loader
from inspectline_training.mcd.crossfit import CrossFitter
from inspectline_training.progress import note, track
from inspectline_training.split import evenly
from inspectline_training.variants.fp16 import fits_fp16, to_fp16
from inspectline_training.variants.int8 import to_int8
from inspectline_training.variants.ranges import measure_ranges
from inspectline_training.variants.surgery import OUTPUTS, Surgery
from inspectline_training.variants.trial import MOST_NOISE, Finding, Trial
from inspectline_training.variants.witnesses import FEWEST_GOOD, Witness, call_witnesses

_RANGE_GOOD = 8
_LEAST_TOLERANCE = 0.02


@dataclass(frozen=True)
class Made:
    setup: Setup  # on which a CPU runs it
    model: bytes
    tolerance: float  # as a share of the score or the threshold, whichever is larger


def make_variants(trial: Trial, fitter: CrossFitter, loader: Loader, model: bytes) -> list[Made]:
    """`model` still has the deep networks' outputs, after its own."""
    if len(fitter.good) < FEWEST_GOOD:
        note(f"Faster variants of the graph need {FEWEST_GOOD} good parts to be checked on.")
        return []
    try:
        return _tried(trial, fitter, loader, model)
    except RecipeError as error:  # the training itself must not be lost
        note(f"The recipe gets no faster variants: {error}")
        return []


def _tried(trial: Trial, fitter: CrossFitter, loader: Loader, model: bytes) -> list[Made]:
    deep = [each.name for each in Surgery(model).graph.output][len(OUTPUTS) :]
    called = call_witnesses(fitter.good, fitter.defects, loader)
    everyone = called.good + called.defective + called.blots
    unchanged = Setup(engine="openvino").open(Surgery(model).finish(deep))
    reference = trial.read(unchanged, everyone)
    # Every second defect stays unseen by the ranges, like a stronger one on the line.
    usual = evenly(called.good, _RANGE_GOOD) + called.defective[::2]
    ranges = measure_ranges(
        model, deep, *([each.samples for each in some] for some in (usual, called.blots[::2]))
    )

    # Beside several views the student takes little time, and stays in fp32. Beside one small view
    # it takes nearly all, so that view is rounded too only where it adds next to no noise.
    student, views = deep[:2], deep[2:]
    choices = [(views, 1.0)] if len(views) > 1 else [(deep, 0.5), (student, 1.0)]
    int8, fp16 = Setup("int8", engine="openvino"), Setup("fp16")
    # Wide ranges are the safer. Narrow ones round finer, and do where a guard catches the blots.
    tries = [
        (int8, partial(to_int8, outputs=rounded, ranges=each), everyone, share)
        for (rounded, share), each in product(choices, ranges)
    ]
    if fits_fp16(Surgery(model), deep, ranges[0]):
        few = evenly(called.good, FEWEST_GOOD) + (called.defective + called.blots)[::4]
        tries.append((fp16, partial(to_fp16, outputs=deep), few, 1.0))
    made, findings = dict[Setup, Made](), dict[Setup, Finding]()
    for setup, convert, witnesses, share in track(tries, "Trying variants"):
        if setup not in made:
            convert(surgery := Surgery(model))
            readings = trial.read(setup.open(surgery.finish(deep)), witnesses)
            finding = findings[setup] = trial.compare(reference, readings)
            if finding.sound(share):
                made[setup] = _finished(setup, surgery, finding, trial.threshold)
    for setup, finding in findings.items():
        note(
            f"The {setup.precision} variant is {'kept' if setup in made else 'left out'}: it moves "
            f"good parts by {finding.noise:.2f} standard deviations (at most {MOST_NOISE}), and "
            f"plays down {finding.lost} defects that fp32 rejects."
        )
    return list(made.values())


def _finished(setup: Setup, surgery: Surgery, finding: Finding, threshold: float) -> Made:
    """With its own statistics, and scaled so that one threshold serves both graphs."""
    for name in ("centre", "spread"):
        surgery.assign(f"fusion.{name}", getattr(finding.fusion, name).cpu().numpy())
    surgery.scale(OUTPUTS, _upper_level(finding.reference_scores) / _upper_level(finding.scores))
    # Another CPU rounds a few values the other way, which can add noise of the same size again.
    moves = [
        (score - finding.reference_scores[witness]) / max(score, threshold)
        for witness, score in finding.scores.items()
    ]
    return Made(setup, surgery.finish(OUTPUTS), max(3 * float(np.std(moves)), _LEAST_TOLERANCE))


def _upper_level(scores: dict[Witness, float]) -> float:
    """Of the scores among which a threshold can lie. One threshold alone would be far noisier."""
    count = sum(not each.defective for each in scores) // 2
    ranked = sorted(score for each, score in scores.items() if not each.painted)
    return float(np.exp(np.log(ranked[count:]).mean()))
