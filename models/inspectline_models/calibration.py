"""Setting a threshold from scores, and saying what the data can support."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from inspectline_models.arrays import Floats
from inspectline_models.errors import UsageError
from inspectline_models.manifest import Calibration, Rate
from inspectline_models.verdict import Verdict, decide

DEFAULT_FALSE_REJECT = 0.01
CONFUSED = "This recipe cannot tell defective parts from good ones"
_CONFUSED_REJECTS, _CONFUSED_ESCAPES = 0.1, 0.3
_SMALLEST_SCORE = 1e-12
_ROUNDING = 1e-12  # a score that is the threshold must not exceed it by way of its logarithm
_LEAST_SPREAD = 0.01  # of log scores
_FENCE = 4  # times as far above the good parts' 85th percentile as that is above their median
_LEAST_FENCE = 1.5  # times that percentile, since a few parts can lie close together by chance


@dataclass(frozen=True)
class Policy:
    """What the user asks of the threshold. With nothing set, both classes place it."""

    false_reject: float | None = None
    threshold: float | None = None
    review_band: float = 0.0
    false_alarms: float | None = None  # in a thousand lines; `for_scans` makes it `false_reject`

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.false_reject, self.false_alarms)) > 1:
            raise UsageError("give a rate of false rejects or of false alarms, not both")
        if self.false_reject is not None and not 0 < self.false_reject < 1:
            raise UsageError(f"expected false rejects between 0 and 1, got {self.false_reject}")
        if self.false_alarms is not None and not 0 < self.false_alarms < math.inf:
            raise UsageError(f"expected false alarms above 0, got {self.false_alarms}")
        if not 0 <= self.review_band < 1:
            raise UsageError(f"expected a review band from 0 up to 1, got {self.review_band}")


def rate(errors: int, parts: int) -> Rate:
    """Clopper-Pearson; one-sided when there are no errors, as the rule of three is."""
    tail = 0.025 if errors else 0.05
    low = special.betaincinv(errors, parts - errors + 1, tail) if errors else 0.0
    high = special.betaincinv(errors + 1, parts - errors, 1 - tail) if errors < parts else 1.0
    return Rate(errors=errors, parts=parts, low=float(low), high=float(high))


def describe_rate(observed: Rate) -> str:
    if not observed.parts:
        return "unknown: no such parts"
    return (
        f"{observed.errors} of {observed.parts} ({observed.errors / observed.parts:.1%}; "
        f"95% interval {observed.low:.1%} to {observed.high:.1%})"
    )


def median_and_error(values: Floats) -> tuple[Floats, Floats]:
    """Along the first axis: the median, and its standard error from the quartiles."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    return middle, 0.93 * (high - low) / math.sqrt(len(values))


def _logs(scores: Sequence[float]) -> Floats:
    logs: Floats = np.sort(np.log(np.maximum(scores, _SMALLEST_SCORE)))
    return logs


def upper_limit(values: Floats, share: float) -> float:
    """What `share` of fresh values exceed. For the k-th highest of n, that is k / (n + 1)."""
    values, rank = np.sort(values), share * (len(values) + 1)
    if rank >= 1:
        return float(np.interp(rank, np.arange(1, len(values) + 1), values[::-1]))
    # Too few values: carry the tail on past the highest, as an exponential.
    tail = values[-max(len(values) // 4, 4) - 1 :]
    decay = max(float(np.mean(tail[1:] - tail[0])), _LEAST_SPREAD)
    return float(max(values[-1], tail[0] + decay * math.log(len(tail) / rank)))


def stray_limit(good: Sequence[float]) -> float:
    """A part labelled good that scores above this is a stray: it may well be defective."""
    usual, high = np.quantile(good, [0.5, 0.85], method="lower").tolist()
    return float(max(high + _FENCE * (high - usual), _LEAST_FENCE * high))


def false_reject_threshold(good: Sequence[float], target: float) -> float:
    """Strays count as the highest of the others, so that none lifts the threshold to itself."""
    limit = stray_limit(good)
    highest = max((score for score in good if score <= limit), default=limit)
    logs = _logs([min(score, highest) for score in good])
    return math.exp(upper_limit(logs, target)) * (1 + _ROUNDING)


def balanced_threshold(good: Sequence[float], defects: Sequence[float]) -> float:
    """The least sum of both error rates, each smoothed so that a gap is split, not hugged."""
    good_logs, defect_logs = _logs(good), _logs(defects)
    # Good parts score in a narrow range and defects in a wide one, whose low tail needs room.
    spread = math.sqrt((good_logs.var() + defect_logs.var()) / 2)
    good_width, defect_width = (
        max(0.5 * (logs.std() + spread / 2) * len(logs) ** -0.2, _LEAST_SPREAD)
        for logs in (good_logs, defect_logs)
    )
    middles = np.median(good_logs), np.median(defect_logs)
    candidates = np.linspace(min(middles), max(middles), 512)[:, None]
    false_rejects = special.expit((good_logs - candidates) / good_width).mean(axis=1)
    escapes = special.expit((candidates - defect_logs) / defect_width).mean(axis=1)
    return math.exp(candidates[np.argmin(false_rejects + escapes), 0])


def _confusion(good: Sequence[float], defects: Sequence[float]) -> str | None:
    """What to say if no threshold parts the classes."""
    if not defects:
        return None
    level = np.quantile(good, 1 - _CONFUSED_REJECTS)
    missed = sum(score <= level for score in defects)
    if missed <= _CONFUSED_ESCAPES * len(defects):
        return None
    return (
        f"{CONFUSED}: even with {_CONFUSED_REJECTS:.0%} of good parts rejected, {missed} of "
        f"{len(defects)} defects would pass. Check that the labels are right and that each defect "
        "shows in its capture; then try more parts, masks, a region of interest or other lighting."
    )


def calibrate(
    policy: Policy, good: Sequence[float], defects: Sequence[float], fitted: Sequence[float] = ()
) -> tuple[float, Calibration]:
    """`good` and `defects` were held out from fitting.

    `fitted` defects score higher than new ones will, so they can only lower the threshold.
    """
    notes, target = [], None
    if policy.threshold is not None:
        rule, threshold = "manual", policy.threshold
    elif policy.false_reject is None and defects:
        rule, threshold = "both_classes", balanced_threshold(good, defects)
    else:
        rule, target = "false_reject", policy.false_reject or DEFAULT_FALSE_REJECT
        threshold = false_reject_threshold(good, target)
        if policy.false_reject is None and fitted and balanced_threshold(good, fitted) < threshold:
            rule, target, threshold = "both_classes", None, balanced_threshold(good, fitted)
        elif target * (len(good) + 1) < 1:
            notes.append(
                f"{len(good)} held-out good parts are too few to confirm {100 * target:.3g}% "
                f"false rejects, which takes {math.ceil(1 / target) - 1}; "
                "the threshold is extrapolated."
            )
    if target and (strays := sum(np.greater(good, max(stray_limit(good), threshold)))):
        notes.append(
            f"{strays} of the good parts scored far above the others, and did not raise the "
            "threshold. If such parts are good, expect more false rejects than were asked for."
        )
    if warning := _confusion(good, defects or fitted):
        notes.insert(0, warning)
    if not defects:
        notes.append("No defects were held out from fitting, so the escape rate is unknown.")
    elif rule == "both_classes":
        notes.append("These parts also placed the threshold; evaluate on others to confirm it.")
    return threshold, Calibration.model_validate(
        {"rule": rule, "target": target, "good_scores": good, "defect_scores": defects}
        | rates_from_scores(good, defects, threshold, policy.review_band)
        | {"notes": notes}
    )


def rates_from_scores(
    good: Sequence[float], defects: Sequence[float], threshold: float, review_band: float
) -> dict[str, Rate]:
    """By the names that `Calibration` gives them."""
    false_rejects, escapes = error_rates(
        [decide(score, threshold, review_band) for score in good],
        [decide(score, threshold, review_band) for score in defects],
    )
    return {"false_rejects": false_rejects, "escapes": escapes}


def error_rates(good: Sequence[Verdict], defects: Sequence[Verdict]) -> tuple[Rate, Rate]:
    """False rejects and escapes. An undecided part is neither."""
    return (
        rate(good.count(Verdict.REJECT), len(good)),
        rate(defects.count(Verdict.PASS), len(defects)),
    )
