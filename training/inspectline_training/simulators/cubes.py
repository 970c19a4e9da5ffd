"""Simulated near-infrared cubes of product on a belt, with small foreign bodies.

The plastics look like the product, apart from narrow absorption bands. Stone and wood differ
across the whole spectrum; leave them out of training to test on a material never seen.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage

from inspectline_models.arrays import Floats, Mask, Samples
from inspectline_models.errors import UsageError
from inspectline_models.labels import GOOD
from inspectline_training.simulators.folds import Rendered, labels_for, write_capture, write_folds

Random = np.random.Generator

# Absorption bands as (centre in nm, width in nm, depth).
_PRODUCT = ((980, 35, 0.08), (1205, 40, 0.22), (1450, 55, 0.45), (1560, 70, 0.15), (1720, 45, 0.2))
_MATERIALS = {
    "polyethylene": ((1215, 7, 0.057), (1392, 8, 0.033)),
    "pet": ((1128, 7, 0.05), (1660, 8, 0.077)),
    "polystyrene": ((1143, 7, 0.057), (1640, 6, 0.038)),
    "stone": ((1205, 45, -0.2), (1450, 60, -0.4), (1000, 120, 0.15)),
    "wood": ((1205, 40, -0.1), (1480, 60, 0.2), (1340, 50, 0.1)),
}
PLASTICS = ("polyethylene", "pet", "polystyrene")
_DARK_LEVEL, _WHITE_SPAN, _FULL_SCALE = 120, 3400, 4095


class Camera:
    """A 12-bit line-scan camera from 900 to 1700 nm, with its lamp."""

    def __init__(self, bands: int, width: int) -> None:
        self.wavelengths = np.linspace(900, 1700, bands).round(2)
        response = 0.25 + 0.75 * np.exp(-(((self.wavelengths - 1250) / 380) ** 4))
        vignette = 1 - 0.12 * np.linspace(-1, 1, width) ** 2
        self._span = _WHITE_SPAN * response[:, None, None] * vignette
        self.metadata: dict[str, object] = {"wavelengths": self.wavelengths.tolist()}

    def absorption(self, peaks: tuple[tuple[float, float, float], ...]) -> Floats:
        """(peaks, bands)"""
        centre, width, depth = np.array(peaks).T[:, :, None]
        curves: Floats = depth * np.exp(-0.5 * ((self.wavelengths - centre) / width) ** 2)
        return curves

    def expose(self, reflectance: Floats, rng: Random) -> Samples:
        signal = (reflectance * self._span).astype(np.float32)
        noise = np.sqrt(36 + 0.35 * signal) * rng.standard_normal(signal.shape, np.float32)
        return (_DARK_LEVEL + signal + noise).round().clip(0, _FULL_SCALE).astype(np.uint16)


def _field(rng: Random, size: tuple[int, int], grain: float) -> Floats:
    field: Floats = ndimage.gaussian_filter(rng.normal(size=size), grain, mode="wrap")
    return field / max(float(field.std()), 1e-9)


def _pieces(rng: Random, size: tuple[int, int]) -> tuple[Floats, Floats]:
    """How much of each pixel the product covers, and how its rounded pieces are shaded."""
    y, x = np.mgrid[: size[0], : size[1]]
    radius = np.full(size, np.inf)
    for _ in range(max(size[0] * size[1] // 420, 1)):
        dy, dx = y - rng.uniform(0, size[0]), x - rng.uniform(0, size[1])
        angle = rng.uniform(0, np.pi)
        along = (dx * np.cos(angle) + dy * np.sin(angle)) / rng.uniform(9, 15)
        across = (dy * np.cos(angle) - dx * np.sin(angle)) / rng.uniform(6, 10)
        radius = np.minimum(radius, np.hypot(along, across))
    return np.clip((1 - radius) * 6, 0, 1), 1 - 0.3 * np.minimum(radius, 1) ** 2


def _foreign_body(rng: Random, cover: Floats) -> Mask:
    """A compact blob of 5 to 30 pixels, lying on the product."""
    y, x = np.mgrid[: cover.shape[0], : cover.shape[1]]
    row, column = divmod(int(np.argmax(cover + 0.01 * rng.random(cover.shape))), cover.shape[1])
    stretch = rng.uniform(0.7, 1.4)
    distance = np.hypot((y - row) * stretch, (x - column) / stretch) + 0.5 * rng.random(y.shape)
    body = np.zeros(cover.shape, bool)
    body.flat[np.argsort(distance, axis=None)[: rng.integers(5, 31)]] = True
    return body


def render_cube(
    rng: Random, camera: Camera, material: str | None, size: tuple[int, int], contrast: float = 1.0
) -> Rendered:
    cover, shade = _pieces(rng, size)
    # Water, fat and protein vary from lot to lot and within each piece.
    amounts = [rng.normal(1, 0.05) + 0.1 * _field(rng, size, 4) for _ in _PRODUCT]
    absorbance = np.einsum("pb,phw->bhw", camera.absorption(_PRODUCT), amounts)
    slope = np.linspace(-1, 1, len(camera.wavelengths))[:, None, None]
    absorbance += 0.4 + 0.06 * _field(rng, size, 2) + 0.03 * slope * _field(rng, size, 5)
    mask = None
    if material is not None:
        mask = _foreign_body(rng, cover)
        signature = camera.absorption(_MATERIALS[material]).sum(0)
        absorbance[:, mask] += contrast * rng.uniform(0.7, 1.3) * signature[:, None]
        cover = np.maximum(cover, mask)
    belt = (0.07 + 0.01 * slope) * (1 + 0.08 * _field(rng, size, 1))
    reflectance = cover * shade * np.exp(-absorbance) + (1 - cover) * belt
    return Rendered(camera.expose(reflectance * rng.normal(1, 0.02), rng), mask, camera.metadata)


def simulate_cubes(
    out: Path,
    seed: int,
    good: int,
    defective: int,
    shape: tuple[int, int, int],
    contrast: float = 1.0,
    materials: tuple[str, ...] = PLASTICS,
) -> None:
    """Beside the two folds lie the camera's `dark.tif` and `white.tif`."""
    if unknown := set(materials) - _MATERIALS.keys():
        raise UsageError(f"expected materials among {list(_MATERIALS)}, got {sorted(unknown)}")
    labels, (bands, height, width) = labels_for(good, defective, materials), shape
    camera = Camera(bands, width)

    def render(index: int) -> Rendered:
        material = None if labels[index] == GOOD else labels[index]
        rng = np.random.default_rng([seed, index])
        return render_cube(rng, camera, material, (height, width), contrast)

    write_folds(out, labels, render)
    for name, reflectance in (("dark", 0.0), ("white", 1.0)):
        scan = camera.expose(np.full((bands, 100, width), reflectance), np.random.default_rng(seed))
        write_capture(out / f"{name}.tif", Rendered(scan, None, camera.metadata))
