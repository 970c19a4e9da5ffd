"""Dark and white references, which turn a spectral camera's counts into reflectance."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from inspectline_models.arrays import Floats, Samples
from inspectline_models.captures.check import select_bands
from inspectline_models.captures.decode import File, Hints, decode
from inspectline_models.captures.paths import naming, read_files, references_beside
from inspectline_models.captures.scans import Kind as Kind
from inspectline_models.captures.stored import Layout
from inspectline_models.columns import (
    MOST_BLIND,
    WIDEST_BLIND,
    dead_pixels,
    inspected,
    maskable,
    runs,
    sight_of,
)
from inspectline_models.errors import BadReferenceError, RecipeError
from inspectline_models.health import FULL_SCALES
from inspectline_models.manifest import InputSpec, describe_shape
from inspectline_models.recipe import Recipe, npy_bytes
from inspectline_models.runtime import References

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
    clipped = _clipped_share(samples[..., inspected(spec, shape[2])])
    if clipped.max() > 0.01:
        index = int(clipped.argmax())
        raise BadReferenceError(
            f"the {kind} reference is saturated: {clipped[index]:.0%} of "
            f"{spec.channel_name(index)} is at {samples.max():g}; "
            "shorten the exposure"
        )
    line: Floats = samples.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
    return line


def reference_at(kind: Kind, path: Path, spec: InputSpec, layout: Layout | None) -> Floats:
    return _reference_at(kind, path, spec, layout, path.stat().st_mtime_ns)


@functools.lru_cache(8)  # many scans may share one pair
def _reference_at(
    kind: Kind, path: Path, spec: InputSpec, layout: Layout | None, _changed: int
) -> Floats:
    with naming(path):
        return read_reference(kind, read_files(path), spec, Hints(layout))


def references_at(
    path: Path, spec: InputSpec, base: References, layout: Layout | None
) -> References:
    """Those that lie beside the scan at `path`; `base` itself where they are none, or the same."""
    lines = {
        kind: reference_at(kind, file, spec, layout)
        for kind, file in references_beside(path).items()
    }
    if all(np.array_equal(line, getattr(base, kind)) for kind, line in lines.items()):
        return base
    own = References(lines.get("dark", base.dark), lines.get("white", base.white))
    check_references(own, spec)
    return own


def restated(samples: Samples, spec: InputSpec, own: References, base: References) -> Samples:
    """The counts that give, under `base`, the reflectance that `samples` have under `own`."""
    if np.array_equal(own.dark, base.dark) and np.array_equal(own.white, base.white):
        return samples
    sight = sight_of(spec, own)  # a dead pixel has no gain to divide by
    samples, own = sight.mend(samples), sight.references or own
    base = sight_of(spec, base).references or base
    counts = (samples - own.dark) * ((base.white - base.dark) / (own.white - own.dark)) + base.dark
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        counts = counts.round().clip(limits.min, limits.max)
    # What the sensor clipped stays at full scale, where the health check looks for it.
    clipped = (samples == (top := samples.max())) & (top in FULL_SCALES)
    return np.where(clipped, samples, counts.astype(samples.dtype))


def _clipped_share(samples: Samples) -> Floats:
    """For each band, the share of samples at a sensor's full scale, but for lone stuck pixels."""
    top = samples.max()
    columns = (samples == top).mean(axis=1) * (top in FULL_SCALES)
    beside = np.pad(columns, [(0, 0), (1, 1)])
    stuck = (columns == 1) & (beside[:, :-2] + beside[:, 2:] == 0) & (columns.shape[1] > 1)
    share: Floats = (columns * ~stuck).mean(axis=1)
    return share


def check_references(references: References, spec: InputSpec) -> None:
    """A few dead pixels are masked. More are a fault."""
    dead = dead_pixels(references, spec)
    if maskable(blind := np.asarray(dead.any(0)), spec):
        return
    index, widest = int(dead.sum(1).argmax()), max(count for _, count in runs(blind))
    raise BadReferenceError(
        f"the white reference is no brighter than the dark one, or far dimmer than beside, in "
        f"band {(spec.bands or range(len(dead)))[index]}, column {dead[index].argmax()}; is the "
        f"light off, or are they swapped? In all {blind.sum()} columns are so, up to {widest} side "
        f"by side. Only {MOST_BLIND:.0%} can be masked, and {WIDEST_BLIND} side by side"
    )


def reference_files(references: References | None) -> dict[str, bytes]:
    if references is None:
        return {}
    return {_DARK: npy_bytes(references.dark), _WHITE: npy_bytes(references.white)}


def recipe_references(recipe: Recipe) -> References | None:
    """As the graph takes them, with masked columns mended."""
    return sight_of(recipe.manifest.input, measured_references(recipe)).references


def measured_references(recipe: Recipe) -> References | None:
    if not recipe.manifest.input.references:
        return None
    if not {_DARK, _WHITE} <= recipe.files.keys():
        raise RecipeError(f"recipe {recipe.name} lacks {_DARK} or {_WHITE}")
    return References(recipe.array(_DARK), recipe.array(_WHITE))
