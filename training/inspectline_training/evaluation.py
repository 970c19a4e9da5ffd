"""Judging a labelled data set with a recipe, by the code that the server uses."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from scipy import stats

from inspectline_models.arrays import Floats, Mask
from inspectline_models.calibration import error_rates, rate
from inspectline_models.captures.decode import Hints
from inspectline_models.captures.paths import read_files
from inspectline_models.columns import describe_blind
from inspectline_models.errors import UnhealthyCaptureError
from inspectline_models.false_alarms import FalseAlarms, false_alarms
from inspectline_models.heatmap import Region
from inspectline_models.judge import Judge
from inspectline_models.manifest import Rate
from inspectline_models.trained_on import digest, trained_on
from inspectline_models.verdict import Verdict
from inspectline_training.dataset import Part, find_parts
from inspectline_training.folders.found import Filing
from inspectline_training.loading import naming, read_mask
from inspectline_training.pixel_metrics import PixelMetrics, PixelTally
from inspectline_training.progress import track


@dataclass(frozen=True)
class Outcome:
    part: Part
    verdict: Verdict
    score: float | None
    fresh: bool = False  # scored, and neither used in training nor a copy of another
    regions: tuple[Region, ...] = ()
    region_count: int = 0
    defect_class: str | None = None
    lines: int = 0  # that were scored

    @property
    def excused(self) -> bool:
        """Whether it passed only by the size rule."""
        return self.verdict is Verdict.PASS and bool(self.regions)


@dataclass(frozen=True)
class Confusion:
    """How the rejects were named."""

    names: tuple[str | None, ...]  # the recipe's classes, then None
    rows: dict[str, list[int]]  # for each label, how many were given each of `names`
    right: int  # defects. For a class that training did not see, no name is right
    defects: int

    def summary(self) -> dict[str, object]:
        return {"right": self.right, "of": self.defects, "names": self.names, "rows": self.rows}


@dataclass(frozen=True)
class ClassResult:
    parts: int
    passed: int
    rejected: int
    undecided: int
    auroc: float | None  # against the good parts


@dataclass(frozen=True)
class Evaluation:
    outcomes: list[Outcome]
    auroc: float | None
    accuracy: float
    false_rejects: Rate
    escapes: Rate
    undecided: Rate
    classes: dict[str, ClassResult]
    pixels: PixelMetrics | None
    confusion: Confusion | None  # None if the recipe has no classes
    notes: list[str]
    false_alarms: FalseAlarms | None = None  # regions on good scans; for a spectral recipe

    def summary(self) -> dict[str, object]:
        """What `evaluate --json` prints."""
        rates = {"false_rejects": self.false_rejects, "escapes": self.escapes}
        return {
            "parts": len(self.outcomes),
            "auroc": self.auroc,
            "accuracy": self.accuracy,
            **{name: each.model_dump() for name, each in rates.items()},
            "false_alarms": self.false_alarms and asdict(self.false_alarms),
            "undecided": self.undecided.model_dump(),
            "classes": {label: asdict(result) for label, result in self.classes.items()},
            "pixels": self.pixels and asdict(self.pixels),
            "confusion": self.confusion and self.confusion.summary(),
            "excused": sum(outcome.excused for outcome in self.outcomes),
            "notes": self.notes,
        }


def auroc(scores: Floats, defective: Mask) -> float | None:
    """The chance that a defect outscores a good part; None unless there are both."""
    defects, good = int(defective.sum()), int((~defective).sum())
    if not (defects and good):
        return None
    ranks = stats.rankdata(scores)[defective]
    return float((ranks.sum() - defects * (defects + 1) / 2) / (defects * good))


def _auroc_of(outcomes: list[Outcome]) -> float | None:
    # A part without a score never passes, so it ranks with the worst.
    scores = np.array([np.inf if each.score is None else each.score for each in outcomes])
    return auroc(scores, np.array([outcome.part.defective for outcome in outcomes], bool))


def evaluate(judge: Judge, root: Path, hints: Hints, filing: Filing | None = None) -> Evaluation:
    recipe, outcomes, notes = judge.recipe, [], []
    learnt = trained_on(recipe)
    parts = find_parts(root, "test", filing, recipe.manifest.input)
    tally = PixelTally(recipe.manifest.threshold) if any(part.mask for part in parts) else None
    seen: dict[int, Path] = {}
    blind: set[int] = set()
    familiar = 0
    for part in track(parts, "Scoring"):
        with naming(part.path):
            capture = judge.decode(read_files(part.path), hints)
            try:
                checked = judge.check_at(part.path, hints, capture)
            except UnhealthyCaptureError as error:
                outcomes.append(Outcome(part, Verdict.UNDECIDED, None))
                notes.append(f"{part.path} is undecided and has no score: {error}.")
                continue
        samples, judgement = checked.samples, judge.judge_checked(checked)
        blind.update(judgement.blind)
        key = digest(capture.samples)
        fresh = key not in learnt and key not in seen
        found = judgement.regions, judgement.region_count, judgement.defect_class
        lines = samples.shape[1]
        outcomes.append(Outcome(part, judgement.verdict, judgement.score, fresh, *found, lines))
        familiar += key in learnt
        if seen.setdefault(key, part.path) != part.path:
            notes.append(f"{part.path} is identical to {seen[key]}.")
        if tally and (part.mask or not part.defective):
            mask = (
                read_mask(part.mask, samples.shape[1:], recipe.manifest.input.slack)
                if part.mask
                else None
            )
            tally.add(judgement.anomaly_map.pixels(), mask)
    if familiar:
        notes.append(f"{familiar} of these captures were used in training: the figures flatter.")
    if blind:
        notes.append(f"{describe_blind(tuple(sorted(blind))).capitalize()}.")
    if rule := recipe.manifest.size_rule:
        excused = Counter(each.part.defective for each in outcomes if each.excused)
        notes.append(
            f"The size rule ({rule.describe()}) passed {excused[False]} good and {excused[True]} "
            "defective parts. The defective ones count as escapes."
        )
    confusion = _confusion(outcomes, recipe.manifest.classes)
    summary = _summarise(outcomes, tally.metrics() if tally else None, confusion, notes)
    spectral = recipe.manifest.line_reach is not None
    return replace(summary, false_alarms=_false_alarms(outcomes) if spectral else None)


def _false_alarms(outcomes: list[Outcome]) -> FalseAlarms | None:
    """As on a belt, where no size rule excuses any."""
    good = [each for each in outcomes if not each.part.defective]
    lines = sum(each.lines for each in good)
    return false_alarms(sum(each.region_count for each in good), lines) if lines else None


def _confusion(outcomes: list[Outcome], classes: tuple[str, ...]) -> Confusion | None:
    if not classes:
        return None
    names, right, defects = (*classes, None), 0, 0
    rows: dict[str, list[int]] = {}
    for each in outcomes:
        if each.verdict is Verdict.REJECT:
            label = each.part.label
            rows.setdefault(label, [0] * len(names))[names.index(each.defect_class)] += 1
            if each.part.defective:
                defects += 1
                right += each.defect_class == (label if label in classes else None)
    return Confusion(names, rows, right, defects)


def _summarise(
    outcomes: list[Outcome],
    pixels: PixelMetrics | None,
    confusion: Confusion | None,
    notes: list[str],
) -> Evaluation:
    good = [outcome for outcome in outcomes if not outcome.part.defective]
    good_verdicts = [outcome.verdict for outcome in good]
    defect_verdicts = [outcome.verdict for outcome in outcomes if outcome.part.defective]
    right = good_verdicts.count(Verdict.PASS) + defect_verdicts.count(Verdict.REJECT)
    undecided = (good_verdicts + defect_verdicts).count(Verdict.UNDECIDED)
    classes = {}
    for label in dict.fromkeys(outcome.part.label for outcome in outcomes):
        members = [outcome for outcome in outcomes if outcome.part.label == label]
        passed, rejected, unsure = (
            sum(each.verdict is kind for each in members) for kind in Verdict
        )
        classes[label] = ClassResult(
            len(members), passed, rejected, unsure, _auroc_of(good + members)
        )
    return Evaluation(
        outcomes,
        _auroc_of(outcomes),
        right / len(outcomes),
        *error_rates(good_verdicts, defect_verdicts),
        rate(undecided, len(outcomes)),
        classes,
        pixels,
        confusion,
        notes,
    )
