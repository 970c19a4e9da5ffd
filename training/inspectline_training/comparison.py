"""The verdicts on which two recipes differ."""

from dataclasses import dataclass

from inspectline_models.verdict import Verdict
from inspectline_training.evaluation import Evaluation

# By (defective, new verdict), worst first.
_EFFECTS = {
    (True, Verdict.PASS): "new escape",
    (False, Verdict.REJECT): "new false reject",
    (True, Verdict.UNDECIDED): "now undecided",
    (False, Verdict.UNDECIDED): "now undecided",
    (True, Verdict.REJECT): "now caught",
    (False, Verdict.PASS): "now passes",
}


@dataclass(frozen=True)
class Change:
    file: str
    label: str
    effect: str
    old: Verdict
    new: Verdict
    old_score: float | None
    new_score: float | None


def changes(before: Evaluation, after: Evaluation) -> list[Change]:
    """Worst first."""
    return [
        Change(
            str(new.part.path),
            new.part.label,
            effect,
            old.verdict,
            new.verdict,
            old.score,
            new.score,
        )
        for kind, effect in _EFFECTS.items()
        for old, new in zip(before.outcomes, after.outcomes, strict=True)
        if old.verdict != new.verdict and (new.part.defective, new.verdict) == kind
    ]
