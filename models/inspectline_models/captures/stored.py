"""Samples as a file stores them, before their axes are put in order."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inspectline_models.arrays import Samples
from inspectline_models.errors import TooLargeError
from inspectline_models.manifest import describe_shape

Layout = Literal["chw", "hwc", "bil"]
Buffer = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Stored:
    samples: Samples
    ordered: bool  # the file names its axes, and `samples` is already (C, H, W)
    wavelengths: tuple[float, ...] | None = None  # nm


@dataclass(frozen=True)
class Header:
    """What a file declares. `read` decodes it, so a size can be refused before memory is spent."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    read: Callable[[], Stored]

    def read_within(self, limit: int) -> Stored:
        size = math.prod(self.shape) * self.dtype.itemsize
        if size > limit:
            raise TooLargeError(
                f"the file declares {describe_shape(self.shape)} {self.dtype.name}, "
                f"{size:,} bytes; at most {limit:,} are decoded"
            )
        return self.read()


def channels_first(samples: Samples, layout: Layout) -> Samples:
    """View an array of three or more axes as (C, H, W); channel axes flatten in stored order."""
    if layout == "hwc":
        samples = np.moveaxis(samples, (0, 1), (-2, -1))
    elif layout == "bil":
        samples = np.moveaxis(samples, 0, -2)
    return samples.reshape(-1, *samples.shape[-2:])


def from_buffer(
    data: Buffer, dtype: np.dtype[np.generic], shape: tuple[int, int, int], layout: Layout
) -> Samples:
    """View bare samples, stored in `layout`, as `shape` (C, H, W)."""
    sizes = dict(zip("chw", shape, strict=True))
    stored_shape = [sizes[axis] for axis in ("hcw" if layout == "bil" else layout)]
    return channels_first(np.frombuffer(data, dtype).reshape(stored_shape), layout)


def without_opaque_alpha(samples: Samples) -> Samples:
    """Drop the last of (C, H, W) if it is the wholly opaque alpha that image editors add."""
    opaque = samples.dtype.kind == "u" and samples[-1].min() == np.iinfo(samples.dtype).max
    return samples[:-1] if opaque else samples


def is_grey(samples: Samples) -> bool:
    """Whether (C, H, W) is a grey picture saved as RGB."""
    return len(samples) == 3 and bool((samples[0] == samples[1:]).all())
