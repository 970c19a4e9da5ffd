"""Training parts whose label deserves another look."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from inspectline_models.calibration import stray_limit
from inspectline_models.manifest import Doubt
from inspectline_training.dataset import Part

_MOST = 50


def doubted(scores: Mapping[Part, float], threshold: float, data: Path) -> tuple[Doubt, ...]:
    """Defects that would pass, and good parts that would be rejected or stand far from the rest."""
    good = [score for part, score in scores.items() if not part.defective]
    fence = float(np.clip(stray_limit(good), threshold / 2, threshold))
    wrongness = {
        part: threshold / max(score, 1e-12) if part.defective else score / fence
        for part, score in scores.items()
    }
    worst = sorted(wrongness, key=wrongness.__getitem__, reverse=True)[:_MOST]
    return tuple(
        Doubt(
            file=as_text(part.path.relative_to(data).as_posix()),
            label=as_text(part.label),
            score=scores[part],
        )
        for part in worst
        if wrongness[part] > 1
    )


def strays(scores: Mapping[Part, float], threshold: float) -> set[Part]:
    """The good parts that are both rejected and far from the rest. Nothing may learn from them."""
    good = {part: score for part, score in scores.items() if not part.defective}
    limit = max(stray_limit(list(good.values())), threshold)
    return {part for part, score in good.items() if score > limit}


def as_text(name: str) -> str:
    """A file's name can hold bytes that are not UTF-8, which `recipe.json` cannot."""
    return name.encode(errors="replace").decode()
