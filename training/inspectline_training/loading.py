"""Reading a data set's captures one at a time, and vetting them before training starts."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import xxhash

from inspectline_models.arrays import Mask, Samples
from inspectline_models.captures.check import check
from inspectline_models.captures.decode import Capture, Hints, decode
from inspectline_models.captures.paths import read_files
from inspectline_models.captures.stored import Layout
from inspectline_models.errors import CaptureError, UsageError, WrongShapeError, WrongTypeError
from inspectline_models.manifest import InputSpec, SampleType, describe_shape
from inspectline_training.dataset import Part, find_parts, has_own_split
from inspectline_training.progress import note, track

_FEWEST_GOOD = 4
_VOTERS = 5


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name in front of whatever is wrong with it."""
    try:
        yield
    except CaptureError as error:
        raise type(error)(f"{path}: {error}") from error


def digest(samples: Samples) -> int:
    """Equal for equal pixels, whatever file format held them."""
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(samples, samples.dtype.name).data)


def read_mask(path: Path, size: tuple[int, ...]) -> Mask:
    """Any pixel that is not black is inside."""
    with naming(path):
        samples = decode(read_files(path), None, Hints()).samples
        if samples.shape[1:] != size:
            raise WrongShapeError(
                f"expected a mask of {describe_shape(size)}, "
                f"got {describe_shape(samples.shape[1:])}"
            )
    mask: Mask = np.any(samples != 0, axis=0)
    return mask


@dataclass(frozen=True)
class Loader:
    spec: InputSpec
    layout: Layout | None = None

    def read(self, part: Part) -> tuple[Samples, Samples]:
        """The whole capture, and what the graph reads of it."""
        with naming(part.path):
            capture = decode(read_files(part.path), self.spec, Hints(self.layout))
            return capture.samples, check(capture, self.spec)

    def samples(self, part: Part) -> Samples:
        return self.read(part)[1]

    def mask(self, part: Part, samples: Samples) -> Mask | None:
        """None where the part has no mask, or an empty one."""
        mask = None if part.mask is None else read_mask(part.mask, samples.shape[1:])
        return mask if mask is not None and mask.any() else None


@dataclass(frozen=True)
class Survey:
    parts: list[Part]  # each readable, and no two alike
    digests: list[int]


def survey(root: Path, loader: Loader) -> Survey:
    parts = find_parts(root, "train")
    seen: dict[int, Part] = {}
    if has_own_split(root):
        seen = {digest(loader.read(part)[0]): part for part in find_parts(root, "test")}
    kept = {}
    # Defects come first: a capture filed under both labels must not teach that it is good.
    for part in track(sorted(parts, key=lambda part: not part.defective), "Reading captures"):
        samples, _ = loader.read(part)
        loader.mask(part, samples)
        key = digest(samples)
        if key in seen:
            note(f"{part.path} is identical to {seen[key].path}, and is left out")
        else:
            seen[key] = kept[key] = part
    if (good := sum(not part.defective for part in kept.values())) < _FEWEST_GOOD:
        raise UsageError(f"training needs at least {_FEWEST_GOOD} different good parts, got {good}")
    return Survey(list(kept.values()), list(kept))


def usual_spec(root: Path, layout: Layout | None, spectral: bool = False) -> InputSpec:
    """The form that most of a few good captures have, so that an odd one out gets the blame."""
    good = [part for part in find_parts(root, "train") if not part.defective]
    specs = []
    for part in good[:: max(len(good) // _VOTERS, 1)][:_VOTERS]:
        with naming(part.path):
            specs.append(_spec_of(decode(read_files(part.path), None, Hints(layout)), spectral))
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
        {"channels": channels, "height": height, "width": width, "dtype": dtype}
        | ({"bands": range(channels), "wavelengths": capture.wavelengths} if spectral else {})
    )
