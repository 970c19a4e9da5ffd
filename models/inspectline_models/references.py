"""Dark and white references, which turn a spectral camera's counts into reflectance."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from inspectline_models.arrays import Floats, Mask, Samples
from inspectline_models.captures.check import select_bands
from inspectline_models.captures.decode import File, Hints, decode
from inspectline_models.errors import BadReferenceError, RecipeError
from inspectline_models.health import FULL_SCALES
from inspectline_models.manifest import InputSpec, describe_shape
from inspectline_models.recipe import Recipe, npy_bytes
from inspectline_models.runtime import References

Kind = Literal["dark", "white"]
_DARK, _WHITE = "references/dark.npy", "references/white.npy"


def read_reference(kind: Kind, files: Sequence[File], spec: InputSpec, hints: Hints) -> Floats:
    """The mean line of a reference scan, (C, 1, W), for the bands that the graph reads."""
    capture = decode(files, spec, hints)
    shape, dtype = capture.samples.shape, capture.samples.dtype
    # Capture software often saves a reference already averaged, as floats.
    if not spec.accepts(shape) or not (dtype.name == spec.dtype or dtype.kind == "f"):
        raise BadReferenceError(
            f"expected a {kind} reference of {spec.describe()}, "
            f"got {describe_shape(shape)} {dtype.name}"
        )
    samples = select_bands(capture, spec, np.dtype(np.float32))
    clipped = _clipped_share(samples)
    if clipped.max() > 0.01:
        index = int(clipped.argmax())
        raise BadReferenceError(
            f"the {kind} reference is saturated: {clipped[index]:.0%} of "
            f"{spec.channel_name(index)} is at {samples.max():g}; "
            "shorten the exposure"
        )
    line: Floats = samples.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
    return line


def _clipped_share(samples: Samples) -> Floats:
    """For each band, the share of samples at a sensor's full scale."""
    top = samples.max()
    share: Floats = (samples == top).mean(axis=(1, 2)) * (top in FULL_SCALES)
    return share


def lit_bands(references: References) -> Mask:
    """The bands in which white is clearly above dark in every column."""
    span = references.white - references.dark
    lit: Mask = (span > 0.01 * np.abs(references.white).max(axis=2, keepdims=True)).all(axis=(1, 2))
    return lit


def check_pair(references: References, bands: Sequence[int]) -> None:
    for index in np.flatnonzero(~lit_bands(references)).tolist():
        column = int((references.white - references.dark)[index].argmin())
        raise BadReferenceError(
            f"the white reference is no brighter than the dark one in band {bands[index]}, "
            f"column {column}; is the light off, or are they swapped?"
        )


def reference_files(references: References | None) -> dict[str, bytes]:
    if references is None:
        return {}
    return {_DARK: npy_bytes(references.dark), _WHITE: npy_bytes(references.white)}


def recipe_references(recipe: Recipe) -> References | None:
    if not recipe.manifest.input.references:
        return None
    if not {_DARK, _WHITE} <= recipe.files.keys():
        raise RecipeError(f"recipe {recipe.name} lacks {_DARK} or {_WHITE}")
    return References(recipe.array(_DARK), recipe.array(_WHITE))
