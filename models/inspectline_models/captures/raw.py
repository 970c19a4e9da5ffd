"""Bodies of bare little-endian samples."""

import math
from typing import Literal

import numpy as np

from inspectline_models.captures.stored import Buffer, Layout, Stored, from_buffer
from inspectline_models.errors import WrongShapeError, WrongTypeError
from inspectline_models.manifest import InputSpec, describe_shape

Packing = Literal["mono12p", "mono12packed"]
Shape = tuple[int, int, int]


def raw_sizes(spec: InputSpec, shape: Shape | None, packing: Packing | None) -> dict[int, Shape]:
    """The shape that a raw body of each acceptable length has."""
    bits = 12 if packing else 8 * np.dtype(spec.dtype).itemsize
    shapes = [shape] if shape else spec.own_shapes
    return {-(-math.prod(each) * bits // 8): each for each in shapes}


def read_raw(
    body: bytes, spec: InputSpec, layout: Layout, shape: Shape | None, packing: Packing | None
) -> Stored:
    if packing and spec.dtype != "uint16":
        raise WrongTypeError(f"expected {spec.dtype} samples, got 12-bit {packing}")
    sizes = raw_sizes(spec, shape, packing)
    if len(body) not in sizes:
        expected = " or ".join(
            f"{size:,} bytes for {describe_shape(sizes[size])}" for size in sizes
        )
        hint = "; any other size needs shape=C,H,W" if spec.bands and not shape else ""
        raise WrongShapeError(
            f"expected an image file or raw {packing or spec.dtype} samples ({expected}), "
            f"got {len(body):,} bytes{hint}"
        )
    shape = sizes[len(body)]
    data = _unpack(body, packing, math.prod(shape)) if packing else body
    return Stored(from_buffer(data, np.dtype(spec.dtype).newbyteorder("<"), shape, layout), True)


def _unpack(body: bytes, packing: Packing, count: int) -> Buffer:
    """Both layouts put two samples in three bytes, and differ in the first sample's nibbles."""
    triples = np.frombuffer(body + bytes(-len(body) % 3), np.uint8).reshape(-1, 3).astype("<u2")
    a, b, c = triples.T
    first = a | (b & 15) << 8 if packing == "mono12p" else a << 4 | b & 15
    return np.stack([first, c << 4 | b >> 4], axis=1).ravel()[:count].tobytes()
