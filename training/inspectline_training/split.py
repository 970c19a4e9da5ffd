"""Which parts are fitted, and which are held out to set the threshold."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np

from inspectline_training.dataset import Part

Item = TypeVar("Item")
Shots = list[Part]  # of one physical part

_ENOUGH_GOOD = 300  # fitting gains little from more, while a threshold's certainty does
FEW_DEFECTS = 25  # a fifth of fewer would say next to nothing, and fitting would miss them


@dataclass(frozen=True)
class Split:
    good: list[Part]
    defective: list[Part]
    held_out: list[Part]


def split_parts(parts: list[Part], seed: int, few_defects: int = FEW_DEFECTS) -> Split:
    """The good parts split the same way whatever other parts lie beside them.

    All shots of one physical part fall on the same side.
    """
    good = _shuffled(physical([part for part in parts if not part.defective]), seed)
    defective = _shuffled(physical([part for part in parts if part.defective]), seed)
    spare = max(len(good) // 5, min(len(good) // 2, len(good) - _ENOUGH_GOOD), 2)
    # A part with both good and defective shots would take its defects out of fitting.
    flawed = {_identity(shots[0]) for shots in defective}
    good.sort(key=lambda shots: _identity(shots[0]) in flawed)
    # Every fifth in order of class: each class is held out in proportion, and never wholly.
    defective.sort(key=lambda shots: shots[0].label)
    needed = {_identity(shots[0]) for shots in good[-2:]}
    held = [
        shots
        for before, shots in zip(defective[3::5], defective[4::5], strict=False)
        if before[0].label == shots[0].label and len(defective) >= few_defects
        if _identity(shots[0]) not in needed
    ]
    return _split(good + defective, good[:spare] + held)


def _identity(part: Part) -> Hashable:
    return part.group or part


def physical(parts: list[Part]) -> list[Shots]:
    """The shots of each physical part."""
    shots = defaultdict(list)
    for part in parts:
        shots[_identity(part)].append(part)
    return list(shots.values())


def shot_indices(parts: list[Part]) -> list[list[int]]:
    """`physical`, as places in `parts`."""
    places = {part: index for index, part in enumerate(parts)}
    return [[places[part] for part in shots] for shots in physical(parts)]


def _shuffled(parts: list[Shots], seed: int) -> list[Shots]:
    return [parts[index] for index in np.random.default_rng(seed).permutation(len(parts))]


def _split(parts: list[Shots], held: list[Shots]) -> Split:
    out, ordered = {_identity(shots[0]) for shots in held}, list(chain(*parts))
    rest = [part for part in ordered if _identity(part) not in out]
    return Split(
        [part for part in rest if not part.defective],
        [part for part in rest if part.defective],
        [part for part in ordered if _identity(part) in out],
    )


def split_for_study(parts: list[Part], seed: int) -> Split:
    """A third of each class is held out, to compare scorers on."""
    ordered = _shuffled(physical(parts), seed)
    ordered.sort(key=lambda shots: max((part.defective, part.label) for part in shots))
    return _split(ordered, ordered[2::3])


def evenly(items: list[Item], most: int) -> list[Item]:
    return items if len(items) <= most else [items[i * len(items) // most] for i in range(most)]


def whole_parts(parts: list[Part], most: int, fewest: int) -> list[Part]:
    """At most `most` shots, from at least `fewest` physical parts, and else all shots of each."""
    each = physical(parts)
    wanted = max(len(each) * most // max(len(parts), 1), fewest)
    return evenly(list(chain(*evenly(each, wanted))), most)


def folds_of(good: list[Part], defects: list[Part], most: int) -> list[int]:
    """The fold of each of `good + defects`. Good parts fill the folds in their order."""
    identities = list(dict.fromkeys(map(_identity, good)))
    count = min(most, len(identities))
    folds = {each: index * count // len(identities) for index, each in enumerate(identities)}
    for index, each in enumerate(dict.fromkeys(map(_identity, defects))):
        folds.setdefault(each, index % count)
    return [folds[_identity(part)] for part in good + defects]
