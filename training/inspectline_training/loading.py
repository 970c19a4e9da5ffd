"""Reading a data set's captures one at a time, and vetting them before training starts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

import numpy as np

from inspectline_models.arrays import Mask, Samples
from inspectline_models.captures.check import check
from inspectline_models.captures.decode import Capture, Hints, decode
from inspectline_models.captures.paths import naming as naming
from inspectline_models.captures.paths import read_capture, read_files
from inspectline_models.captures.stored import Layout
from inspectline_models.columns import Sight, sight_of
from inspectline_models.errors import (
    CaptureError,
    InspectlineError,
    UsageError,
    WrongShapeError,
    WrongTypeError,
)
from inspectline_models.manifest import InputSpec, SampleType, describe_shape
from inspectline_models.references import references_at, restated
from inspectline_models.runtime import References
from inspectline_models.trained_on import digest
from inspectline_training.dataset import Contents, Part, take_stock
from inspectline_training.marks.masks import read_mask as read_mask
from inspectline_training.progress import note, say, track

_FEWEST_GOOD = 4
_VOTERS = 5
_LEEWAY = 8  # pixels by which a crop may differ from the usual one
_MARGIN = 2  # pixels by which the line's crops may go beyond those of training
_DARK_SHARE = 0.2  # of the usual good part's brightness


@dataclass(frozen=True)
class Loader:
    spec: InputSpec
    layout: Layout | None = None
    references: References | None = None  # the recipe's; a scan with its own is brought to them

    @cached_property
    def sight(self) -> Sight:
        return sight_of(self.spec, self.references)

    def read(self, part: Part, leeway: int = 0) -> tuple[Samples, Samples]:
        """The whole capture, and what the graph reads of it.

        One that is up to `leeway` pixels larger or smaller than it should be keeps its size.
        """
        with naming(part.path):
            capture = decode(read_files(part.path), self.spec, Hints(self.layout))
            spec, (height, width) = self.spec, capture.samples.shape[1:]
            if 0 < max(abs(height - spec.height), abs(width - spec.width)) <= leeway:
                spec = spec.model_copy(update={"height": height, "width": width})
            samples = check(capture, spec)
            if self.references:
                own = references_at(part.path, self.spec, self.references, self.layout)
                samples = restated(samples, self.spec, own, self.references)
        return capture.samples, self.sight.mend(samples)

    def samples(self, part: Part) -> Samples:
        return self.read(part)[1]

    def mask(self, part: Part, samples: Samples) -> Mask | None:
        """None where the part has no mask, or an empty one."""
        if part.mask is None:
            return None
        mask = self.sight.mend(read_mask(part.mask, samples.shape[1:], self.spec.slack))
        return mask if mask.any() else None


@dataclass(frozen=True)
class Survey:
    parts: list[Part]  # each readable, and no two alike
    digests: list[int]
    loader: Loader  # that gives them all one size


def _contents(data: Path | Contents) -> Contents:
    contents = take_stock(data, "train") if isinstance(data, Path) else data
    contents.require_parts()
    return contents


def survey(data: Path | Contents, loader: Loader) -> Survey:
    """Says what the data set holds, then reads all of it."""
    contents = _contents(data)
    say(contents.describe(loader.spec.model_copy(update={"bands": None}).describe()))
    found = read_all(contents, loader, note)
    require_enough(found.parts)
    return found


def read_all(
    contents: Contents,
    loader: Loader,
    remark: Callable[[str], None],
    excuse: Callable[[InspectlineError], None] | None = None,
) -> Survey:
    """With `excuse`, a part that cannot be read is reported to it, and reading goes on."""
    seen: dict[int, Part] = {}
    kept, levels, others = {}, {}, set(contents.others)
    spec, sizes = loader.spec, set()
    leeway = 0 if spec.bands else min(_LEEWAY, min(spec.height, spec.width) // 4)
    # Defects come first: a capture filed under both labels must not teach that it is good.
    parts = sorted(contents.parts, key=lambda part: not part.defective)
    for part in track(contents.others + parts, "Reading captures"):
        try:
            whole, samples = loader.read(part, leeway)
            sizes.add(samples.shape[1:])
            masked = part.mask and (excuse or part not in others)
            mask = loader.mask(part, samples) if masked else None
        except InspectlineError as error:
            if excuse is None:
                raise
            excuse(error)
            continue
        if masked and mask is None:
            remark(f"the mask of {part.path} marks nothing")
        elif mask is not None and mask.mean() > 0.9:
            remark(f"the mask of {part.path} covers {mask.mean():.0%} of it")
        first = seen.setdefault(key := digest(whole), part)
        if part in others:
            continue
        if first is not part:
            remark(f"{part.path} is identical to {first.path}, and is left out")
            continue
        kept[part] = key
        if not part.defective:
            levels[part] = float(np.abs(samples[:, ::4, ::4]).mean())
    usual = np.median(list(levels.values()) or 0)
    # Learnt as good, a frame without light would let every such frame pass.
    for part in (part for part, level in levels.items() if level < _DARK_SHARE * usual):
        remark(f"{part.path} is far darker than the other good parts, and is left out")
        del kept[part]
    if leeway and len(sizes) > 1:
        least, most = np.min(list(sizes), 0), np.max(list(sizes), 0)
        height, width = (most + _MARGIN).tolist()
        slack = int((most - least).max()) + 2 * _MARGIN
        grown = spec.model_copy(update={"height": height, "width": width, "slack": slack})
        loader = replace(loader, spec=grown)
        remark(
            f"captures are from {describe_shape(least)} to {describe_shape(most)} pixels; "
            f"each is filled up to {height}x{width} with its own mirrored edge"
        )
    return Survey(list(kept), list(kept.values()), loader)


def require_enough(parts: list[Part]) -> None:
    if (good := len({part.group or part for part in parts if not part.defective})) < _FEWEST_GOOD:
        raise UsageError(f"training needs at least {_FEWEST_GOOD} different good parts, got {good}")


def usual_spec(data: Path | Contents, layout: Layout | None, spectral: bool = False) -> InputSpec:
    """The form that most of a few good captures have, so that an odd one out gets the blame."""
    good = [part for part in _contents(data).parts if not part.defective]
    specs, errors = [], []
    for part in good[:: max(len(good) // _VOTERS, 1)][:_VOTERS]:
        try:
            capture = read_capture(part.path, layout)
            with naming(part.path):
                specs.append(_spec_of(capture, spectral))
        except CaptureError as error:
            errors.append(error)
    if not specs:
        raise errors[0]
    return Counter(specs).most_common(1)[0][0]


def _spec_of(capture: Capture, spectral: bool) -> InputSpec:
    channels, height, width = capture.samples.shape
    dtype = capture.samples.dtype.name
    if dtype not in get_args(SampleType):
        raise WrongTypeError(f"expected samples of {', '.join(get_args(SampleType))}, got {dtype}")
    if spectral and capture.wavelengths is not None and len(capture.wavelengths) != channels:
        raise WrongShapeError(
            f"it lists {len(capture.wavelengths)} wavelengths for {channels} bands"
        )
    return InputSpec.model_validate(
        {"channels": channels, "height": height, "width": width, "dtype": dtype, "as_viewed": True}
        | ({"bands": range(channels), "wavelengths": capture.wavelengths} if spectral else {})
    )
