"""Anomaly maps: at the capture's size, as a picture, and as areas."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from inspectline_models.arrays import Floats, Mask
from inspectline_models.manifest import MAX_REGIONS

Window = tuple[slice, slice]  # rows and columns

# Slate to blue up to the threshold (index 128); above it amber, then red at twice that excess.
_STOPS = {0: (24, 28, 36), 127: (70, 118, 168), 128: (255, 200, 64), 255: (220, 30, 30)}
PALETTE = np.stack(
    [
        np.interp(range(256), list(_STOPS), channel)
        for channel in zip(*_STOPS.values(), strict=True)
    ],
    axis=1,
).astype(np.uint8)
_OPACITY = np.interp(range(256), [40, 127, 128, 255], [0, 90, 110, 150]).astype(np.uint8).tobytes()


@dataclass(frozen=True)
class Region:
    x: int
    y: int
    width: int
    height: int
    score: float
    # Of the mark inside the box. None where no mark could be told from its surroundings.
    length_px: float | None = None
    area_px: int | None = None
    length_mm: float | None = None  # these also need the recipe's pixel size
    area_mm2: float | None = None
    # The part's score with all its marks painted out. None if no size rule could excuse them.
    score_without_marks: float | None = None


@dataclass(frozen=True)
class Area:
    """Connected cells of a map that lie above a level."""

    box: Window  # in pixels
    cells: Window
    inside: Mask  # which of `cells` belong to it
    peak: float


def _row_peaks(cells: Floats, step: int) -> Floats:
    """The maxima over each `step` rows, several times faster than `reduceat`."""
    peaks = cells[::step].copy()
    for rows in (cells[offset::step] for offset in range(1, min(step, len(cells)))):
        np.maximum(peaks[: len(rows)], rows, out=peaks[: len(rows)])
    return peaks


@dataclass(frozen=True)
class AnomalyMap:
    """Cell `i` is centred on pixel `stride * i`. The highest cell equals the capture's score."""

    cells: Floats
    stride: int
    size: tuple[int, int]  # the capture's (H, W)

    def pixels(self) -> Floats:
        """(H, W) float32. Cubic interpolation places a peak between cells."""
        if self.stride == 1:
            return self.cells
        (height, width), margin = self.size, 3
        corner = margin + 0.5 - 0.5 / self.stride
        box = (corner, corner, corner + width / self.stride, corner + height / self.stride)
        padded = Image.fromarray(np.pad(self.cells, margin, mode="edge"))
        pixels = np.asarray(padded.resize((width, height), Image.Resampling.BICUBIC, box))
        # Interpolation overshoots; a passing part must not show a value above the threshold.
        scaled: Floats = np.maximum(pixels, 0) * (self.cells.max() / max(pixels.max(), 1e-30))
        return scaled

    def levels(
        self, calm: float, threshold: float
    ) -> np.ndarray[tuple[int, ...], np.dtype[np.uint8]]:
        """Indices into `PALETTE`, on a scale that depends on the recipe, never on the capture."""
        calm = min(calm, 0.9 * threshold)
        steps = (self.pixels() - np.float32(calm)) * np.float32(127.999 / (threshold - calm))
        return steps.clip(0, 255).astype(np.uint8)

    def coarser(self, step: int) -> "AnomalyMap":
        """With one cell for each `step` by `step`, keeping every peak."""
        cells = np.ascontiguousarray(_row_peaks(_row_peaks(self.cells, step).T, step).T)
        return AnomalyMap(cells, self.stride * step, self.size)

    def reduced(self, longest: int) -> "AnomalyMap":
        """One pixel a cell and at most `longest` a side, keeping every peak."""
        cells = self.coarser(-(-max(self.cells.shape) // longest)).cells
        return AnomalyMap(cells, 1, (cells.shape[0], cells.shape[1]))

    def fitted(self, longest: int) -> "AnomalyMap":
        return self if max(self.size) <= longest else self.reduced(longest)

    def picture(self, calm: float, threshold: float, overlay: bool = False) -> Image.Image:
        """An `overlay` is clear where the map is calm, to lie over the capture."""
        picture = Image.fromarray(self.levels(calm, threshold))
        picture.putpalette(PALETTE.tobytes())
        if overlay:
            picture.info["transparency"] = _OPACITY
        return picture

    def png(self, calm: float, threshold: float, overlay: bool = False) -> bytes:
        stream = io.BytesIO()
        self.picture(calm, threshold, overlay).save(stream, "PNG", compress_level=1)
        return stream.getvalue()

    def areas(self, level: float, most: int | None = MAX_REGIONS) -> tuple[list[Area], int]:
        """The worst areas above `level`, worst first, and how many there are in all."""
        above = self.cells > level
        labels, count = ndimage.label(above, np.ones((3, 3)))
        peaks = np.zeros(count + 1, np.float32)
        np.maximum.at(peaks, labels[above], self.cells[above])
        boxes = ndimage.find_objects(labels)
        areas = []
        for index in np.argsort(-peaks[1:], kind="stable")[:most]:
            cells = boxes[index]
            box = self._span(cells[0], 0), self._span(cells[1], 1)
            areas.append(Area(box, cells, labels[cells] == index + 1, float(peaks[index + 1])))
        return areas, count

    def _span(self, cells: slice, axis: int) -> slice:
        start = max(cells.start * self.stride - self.stride // 2, 0)
        last = cells.stop == self.cells.shape[axis]
        return slice(
            start, self.size[axis] if last else cells.stop * self.stride - self.stride // 2
        )
