"""The verdict rule."""

import math
from enum import StrEnum


class Verdict(StrEnum):
    PASS = "pass"
    REJECT = "reject"
    UNDECIDED = "undecided"

    @property
    def code(self) -> int:
        """1, 2 or 3. Code 0 is kept for "no result", so that a zeroed register never passes."""
        return list(Verdict).index(self) + 1


def decide(score: float, threshold: float, review_band: float = 0.0) -> Verdict:
    """`review_band` is the share of the threshold, just under it, that is left to a person."""
    if not (math.isfinite(score) and math.isfinite(threshold) and score >= 0):
        return Verdict.UNDECIDED
    if score > threshold:
        return Verdict.REJECT
    return Verdict.PASS if score <= threshold * (1 - review_band) else Verdict.UNDECIDED
