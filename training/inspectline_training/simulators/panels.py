"""Simulated display patches under 4 lights and at 3 focal planes.

Every mark lies at a depth: on the protective film (0), in the display stack (1) or behind it (2).
Only marks in the stack are defects. Harmless marks have the same shapes, sizes and contrasts, and
a defect takes the place of one of them, so depth is the only cue. Depth shows as the focal plane
where a mark is sharpest and as its parallax between lights: as a relation between channels.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from inspectline_models.labels import GOOD
from inspectline_training.simulators.folds import Rendered, labels_for, write_folds

LIGHTS = 4
FOCAL_PLANES = 3
_LIGHT_ANGLES = np.arange(LIGHTS) * 2 * np.pi / LIGHTS
_DEFOCUS = 1.1  # pixels of blur for each plane between a mark and the focus
_PARALLAX = 0.9  # pixels of shift, along the light, for each plane of depth
_NOISE = 2.0  # grey levels

Image = NDArray[np.float64]
Random = np.random.Generator


def _particle(rng: Random, y: Image, x: Image) -> tuple[Image, Image]:
    """Each shape takes coordinates from its centre and gives (outline, its look in each light)."""
    radius = rng.uniform(1.0, 2.8) * rng.uniform(0.8, 1.25, 2)
    outline = np.exp(-0.5 * ((y / radius[0]) ** 2 + (x / radius[1]) ** 2))
    return outline, rng.choice([-1, 1]) * rng.uniform(0.7, 1.0, (LIGHTS, 1, 1)) * outline


def _scratch(rng: Random, y: Image, x: Image) -> tuple[Image, Image]:
    angle, length = rng.uniform(0, np.pi), rng.uniform(6, 22)
    along = x * np.cos(angle) + y * np.sin(angle)
    across = y * np.cos(angle) - x * np.sin(angle) + rng.uniform(-0.012, 0.012) * along**2
    outline = np.exp(-0.5 * (across / rng.uniform(0.6, 1.8)) ** 2 - (along / length) ** 6)
    glint = 0.25 + 0.5 * np.sin(_LIGHT_ANGLES - angle) ** 2  # brightest when lit from the side
    return outline, glint[:, None, None] * outline


def _dent(rng: Random, y: Image, x: Image) -> tuple[Image, Image]:
    radius = rng.uniform(1.5, 3.0)
    height = np.exp(-0.5 * (y**2 + x**2) / radius**2)
    slopes = np.stack([x * np.cos(a) + y * np.sin(a) for a in _LIGHT_ANGLES]) / radius * height
    return np.sqrt(height), rng.choice([-1.5, 1.5]) * slopes


def _stain(rng: Random, y: Image, x: Image) -> tuple[Image, Image]:
    outline = np.exp(-(((y**2 + x**2) / rng.uniform(4, 8) ** 2) ** 2))
    grain = ndimage.gaussian_filter(rng.normal(size=y.shape), rng.uniform(0.9, 1.8))
    look = -outline * (0.3 + 0.35 * grain / grain.std())
    return outline, rng.uniform(0.7, 1.0, (LIGHTS, 1, 1)) * look


_SHAPES: dict[str, Callable[[Random, Image, Image], tuple[Image, Image]]] = {
    "particle": _particle,
    "scratch": _scratch,
    "dent": _dent,
    "stain": _stain,
}
DEFECT_CLASSES = tuple(_SHAPES)


def _add_mark(
    rng: Random, scene: Image, kind: str, depth: float, contrast: float
) -> NDArray[np.bool_]:
    """Draw one mark into `scene` (lights, planes, H, W) and return the pixels that it covers."""
    size = np.array(scene.shape[2:])
    margin = np.minimum(10, size / 4)
    centre = rng.uniform(margin, size - margin)
    low, high = np.maximum(centre.astype(int) - 34, 0), np.minimum(centre.astype(int) + 35, size)
    window = (slice(low[0], high[0]), slice(low[1], high[1]))
    y, x = np.mgrid[window] - centre[:, None, None]
    outline, looks = _SHAPES[kind](rng, y, x)
    amplitude = contrast * np.exp(rng.uniform(np.log(50), np.log(130)))
    for light, angle in enumerate(_LIGHT_ANGLES):
        shift = _PARALLAX * (depth - 1) * np.array([np.sin(angle), np.cos(angle)])
        seen = ndimage.shift(looks[light], shift, order=3)
        for plane in range(FOCAL_PLANES):
            blur = np.hypot(0.4, _DEFOCUS * (plane - depth))
            scene[light, plane][window] += amplitude * ndimage.gaussian_filter(seen, blur)
    covered = np.zeros(scene.shape[2:], dtype=bool)
    covered[window] = ndimage.binary_dilation(outline > 0.15, iterations=2)
    return covered


def _background(rng: Random, height: int, width: int) -> Image:
    """The display's pixel grid, sharpest in the deepest plane, under uneven lights."""
    y, x = np.mgrid[:height, :width].astype(float)
    phase = rng.uniform(0, 2 * np.pi, 2)
    grid = np.cos(2 * np.pi * y / 7.5 + phase[0]) + np.cos(2 * np.pi * x / 7.5 + phase[1])
    scene = np.empty((LIGHTS, FOCAL_PLANES, height, width))
    for light, angle in enumerate(_LIGHT_ANGLES):
        falloff = (x / width - 0.5) * np.cos(angle) + (y / height - 0.5) * np.sin(angle)
        level = (104 + 12 * light) * rng.normal(1, 0.04) * (1 + rng.uniform(0.1, 0.25) * falloff)
        scene[light] = level + np.array([0.8, 2.0, 4.0])[:, None, None] * grid
    return scene


def render_panel(
    rng: Random, defect: str | None, contrast: float = 1.0, size: tuple[int, int] = (150, 150)
) -> Rendered:
    """One patch, good if `defect` is None. Channel = 3 * light + focal plane."""
    scene = _background(rng, *size)
    patches = max(1, round(size[0] * size[1] / 150**2))
    harmless = int(rng.integers(1, 4 * patches + 1)) - (defect is not None)
    for _ in range(harmless):
        depth = rng.choice([0.0, 2.0], p=[0.7, 0.3]) + rng.normal(0, 0.08)
        _add_mark(rng, scene, str(rng.choice(DEFECT_CLASSES)), depth, contrast)
    mask = None
    if defect is not None:
        mask = _add_mark(rng, scene, defect, rng.normal(1, 0.08), contrast)
    scene += rng.normal(size=scene.shape) * _NOISE * np.sqrt(scene.clip(1) / 120)
    return Rendered(scene.round().clip(0, 255).astype(np.uint8).reshape(-1, *size), mask)


def simulate_panels(
    out: Path, seed: int, good: int, defective: int, contrast: float, size: tuple[int, int]
) -> None:
    labels = labels_for(good, defective, DEFECT_CLASSES)

    def render(index: int) -> Rendered:
        defect = None if labels[index] == GOOD else labels[index]
        return render_panel(np.random.default_rng([seed, index]), defect, contrast, size)

    write_folds(out, labels, render)
