"""`inspectline calibrate`: a new threshold, as a new version of the same trained graph."""

import dataclasses
from pathlib import Path
from statistics import fmean

from inspectline_models.calibration import Policy, calibrate, error_rates
from inspectline_models.captures.decode import Hints
from inspectline_models.errors import UsageError
from inspectline_models.false_alarms import for_scans, scan_lines
from inspectline_models.judge import Judge
from inspectline_models.manifest import Manifest
from inspectline_models.recipe import Recipe, revised
from inspectline_models.runtime import References
from inspectline_training.evaluation import Outcome, evaluate
from inspectline_training.folders.found import Filing
from inspectline_training.progress import note


def recalibrate(
    recipe: Recipe,
    data: Path | None,
    policy: Policy,
    hints: Hints,
    keep_threshold: bool,
    filing: Filing | None = None,
    refresh: References | None = None,
) -> Recipe:
    """Without `data`, the held-out scores that the recipe keeps are used again."""

    def outcomes_of(version: Recipe, parts: Path) -> list[Outcome]:
        return evaluate(Judge(version, refresh=refresh), parts, hints, filing).outcomes

    manifest, old = recipe.manifest, recipe.manifest.calibration
    good, defects = old.good_scores, old.defect_scores
    lines = scan_lines(manifest)
    if data is not None:
        outcomes = outcomes_of(recipe, data)
        fresh = _fresh(outcomes)
        if left_out := len(outcomes) - sum(map(len, fresh)):
            note(f"{left_out} captures are left out: trained on, copies or unsound")
        good, defects = (tuple(each.score or 0 for each in kind) for kind in fresh)
        if len(good) < 2:
            raise UsageError(f"{data} has fewer than two good parts that training did not use")
        lines = lines and fmean(each.lines for each in fresh[0])
    if keep_threshold:
        policy = dataclasses.replace(policy, threshold=manifest.threshold)
    threshold, calibration = calibrate(for_scans(policy, lines), good, defects)
    if keep_threshold:
        origin = {"rule", "target"} if data else {"rule", "target", "notes"}
        calibration = calibration.model_copy(update=old.model_dump(include=origin))
    changes = {
        "threshold": threshold,
        "review_band": policy.review_band,
        "calibration": calibration,
        "scan_lines": lines if data else manifest.scan_lines,
    }
    recipe = revised(recipe, Manifest.model_validate(dict(manifest) | changes))
    if data and manifest.size_rule:  # judged anew, because the regions depend on the threshold
        return _counted_under_rule(recipe, outcomes_of(recipe, data))
    return recipe


def _fresh(outcomes: list[Outcome]) -> list[list[Outcome]]:
    """The good parts, and the defective ones."""
    usable = [each for each in outcomes if each.fresh and each.score]
    return [[each for each in usable if each.part.defective == kind] for kind in (False, True)]


def _counted_under_rule(recipe: Recipe, outcomes: list[Outcome]) -> Recipe:
    fresh = _fresh(outcomes)
    false_rejects, escapes = error_rates(*([each.verdict for each in kind] for kind in fresh))
    counted = recipe.manifest.calibration.model_copy(
        update={"false_rejects": false_rejects, "escapes": escapes, "under_rule": True}
    )
    return revised(recipe, recipe.manifest.model_copy(update={"calibration": counted}))
