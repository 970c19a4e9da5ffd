"""A data set's cubes as floats, read from disk each time so that memory does not grow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from inspectline_models.arrays import Floats, Mask
from inspectline_models.captures.decode import Hints
from inspectline_models.captures.paths import read_files
from inspectline_models.captures.stored import Layout
from inspectline_models.errors import UsageError
from inspectline_models.manifest import InputSpec
from inspectline_models.networks.conditioning import without_shading
from inspectline_models.networks.spectral import reflectance
from inspectline_models.references import Kind, check_pair, lit_bands, read_reference
from inspectline_models.runtime import References
from inspectline_training.dataset import Part
from inspectline_training.loading import Loader, Survey, naming, survey, usual_spec
from inspectline_training.progress import note

_RANGE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:[-:]\s*(\d+(?:\.\d+)?))?\s*(?:nm)?\s*")


@dataclass(frozen=True)
class Camera:
    """What the user says of the camera."""

    wavelengths: Path | None = None
    dark: Path | None = None
    white: Path | None = None
    exclude: Sequence[str] = ()
    group: int = 1


@dataclass(frozen=True)
class Cubes:
    loader: Loader
    references: References | None = None
    flatten: bool = False  # multi-light captures: marks count, not brightness

    @property
    def bands(self) -> tuple[int, ...]:
        return self.loader.spec.bands or ()

    def load(self, part: Part) -> tuple[Tensor, Mask | None]:
        """(bands, H, W), and the mask if there is one."""
        samples = self.loader.samples(part)
        cube = torch.from_numpy(samples.astype(np.float32))
        if self.references is not None:
            cube = reflectance(cube, *map(torch.tensor, vars(self.references).values()))
        if self.flatten:
            cube = without_shading(cube[None])[0]
        return cube, self.loader.mask(part, samples)

    def keeping(self, positions: Sequence[int]) -> Self:
        """With only those of its bands, given by their positions in rising order."""
        spec = self.loader.spec.model_copy(
            update={"bands": tuple(self.bands[at] for at in positions)}
        )
        pair, rows = self.references, list(positions)
        references = pair and References(pair.dark[rows], pair.white[rows])
        return replace(self, loader=replace(self.loader, spec=spec), references=references)


def open_cubes(root: Path, layout: Layout | None, camera: Camera) -> tuple[Cubes, Survey]:
    """The cubes with every band that may be chosen."""
    spec = usual_spec(root, layout, spectral=True)
    if camera.wavelengths is not None:
        listed = _read_wavelengths(camera.wavelengths, spec.channels)
        spec = spec.model_copy(update={"wavelengths": listed})
    if (camera.dark is None) != (camera.white is None):
        raise UsageError("reflectance needs both --dark and --white")
    allowed = _allowed_bands(spec, camera.exclude)
    spec = spec.model_copy(update={"bands": allowed, "references": camera.dark is not None})
    cubes = Cubes(Loader(spec, layout))
    if camera.dark is not None and camera.white is not None:
        pair = References(
            _read("dark", camera.dark, cubes.loader), _read("white", camera.white, cubes.loader)
        )
        lit = lit_bands(pair)
        if lit.mean() < 0.5:
            check_pair(pair, allowed)
        if not lit.all():
            unlit = [band for band, ok in zip(allowed, lit, strict=True) if not ok]
            note(f"white is no brighter than dark in some columns of bands {unlit}; left out")
        cubes = replace(cubes, references=pair).keeping(np.flatnonzero(lit).tolist())
    return cubes, survey(root, cubes.loader)


def _read(kind: Kind, path: Path, loader: Loader) -> Floats:
    with naming(path):
        return read_reference(kind, read_files(path), loader.spec, Hints(loader.layout))


def _read_wavelengths(path: Path, count: int) -> tuple[float, ...]:
    """Numbers in nm, in a row or a column, under an optional heading."""
    text = path.read_text("utf-8-sig", "replace").strip()
    text = re.sub(r"\A\W*[^\W\d][^\n]*\n", "", text)
    words = re.findall(r'[^\s,;"]+', text)
    if odd := next(
        (word for word in words if not re.fullmatch(r"\d+(\.\d*)?([eE][+-]?\d+)?", word)), None
    ):
        raise UsageError(f"{path}: expected wavelengths in nm as UTF-8 text, got {odd[:40]!r}")
    if len(words) != count:
        raise UsageError(
            f"{path}: expected {count} wavelengths, one for each band and with decimal points, "
            f"got {len(words)} numbers"
        )
    return tuple(map(float, words))


def _allowed_bands(spec: InputSpec, exclude: Sequence[str]) -> tuple[int, ...]:
    """Ranges are in nm, or in band indices where the cubes state no wavelengths."""
    places = np.array(spec.wavelengths or range(spec.channels), float)
    allowed = np.ones(spec.channels, bool)
    for text in (piece for option in exclude for piece in option.split(",")):
        if not (match := _RANGE.fullmatch(text)):
            raise UsageError(f"--exclude: expected a range such as 1340-1460, got {text!r}")
        low, high = sorted(float(end or match[1]) for end in match.groups())
        inside = (places >= low) & (places <= high)
        if not inside.any():
            unit = "nm" if spec.wavelengths else "(band indices: the cubes state no wavelengths)"
            raise UsageError(
                f"--exclude {text} holds no band; they run from {places.min():g} to "
                f"{places.max():g} {unit}"
            )
        allowed &= ~inside
    if not allowed.any():
        raise UsageError("--exclude leaves no band")
    return tuple(np.flatnonzero(allowed).tolist())
