"""The band-selection paper's simulated cubes: RGB pictures interpolated to 300 bands."""

from pathlib import Path

import numpy as np
from PIL import Image

from inspectline_models.arrays import Floats, Samples
from inspectline_models.captures.decode import Hints, decode
from inspectline_models.captures.paths import read_files
from inspectline_models.errors import UsageError, WrongShapeError
from inspectline_training.dataset import find_parts, has_own_split
from inspectline_training.loading import naming, read_mask
from inspectline_training.simulators.folds import Rendered, write_folds

# The paper gives neither its range nor where it placed the three colours.
_WAVELENGTHS = np.linspace(300, 1100, 300).round(2)
_BLUE_GREEN_RED = (300, 700, 1100)


def _resized(plane: Samples, size: tuple[int, int]) -> Floats:
    picture = Image.fromarray(plane.astype(np.float32))
    return np.asarray(picture.resize(size[::-1], Image.Resampling.BILINEAR))


def cubes_from_rgb(source: Path, out: Path, seed: int, size: tuple[int, int]) -> None:
    """MVTec AD trains on good parts alone, so its splits are pooled and dealt out again."""
    parts = find_parts(source, "train") + (
        find_parts(source, "test") if has_own_split(source) else []
    )
    parts = [parts[index] for index in np.random.default_rng(seed).permutation(len(parts))]
    parts.sort(key=lambda part: (part.defective, part.label))
    defects = sum(part.defective for part in parts)
    if min(defects, len(parts) - defects) < 2:
        raise UsageError(f"two folds need two good and two defective pictures; {source} has fewer")
    weights = np.stack(
        [np.interp(_WAVELENGTHS, _BLUE_GREEN_RED, each) for each in np.eye(3)[::-1]], 1
    )

    def render(index: int) -> Rendered:
        part = parts[index]
        with naming(part.path):
            picture = decode(read_files(part.path), None, Hints()).samples
            if len(picture) not in (1, 3):
                raise WrongShapeError(
                    f"expected an RGB or grey picture, got {len(picture)} channels"
                )
        colours = np.broadcast_to([_resized(plane, size) for plane in picture], (3, *size))
        cube = np.tensordot(weights.astype(np.float32), colours, 1)
        cube = cube if picture.dtype.kind == "f" else cube.round()
        mask = _resized(read_mask(part.mask, picture.shape[1:]), size) > 0.1 if part.mask else None
        return Rendered(cube.astype(picture.dtype), mask, {"wavelengths": _WAVELENGTHS.tolist()})

    write_folds(out, [part.label for part in parts], render)
