"""The pictures of one part in a report."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from PIL import Image

from inspectline_models.arrays import Floats, Samples
from inspectline_models.captures.decode import Hints
from inspectline_models.judge import Judge
from inspectline_training.evaluation import Outcome

_MOST_CHANNELS = 12
_WHOLE = 480  # the longest side at which a whole part is kept
_CROP = 192  # of a larger capture, the pixels around the hottest one are shown, unshrunk
_NEAR = 8  # pixels

Gradients = Callable[[Samples], Floats]


@dataclass(frozen=True)
class Exhibit:
    outcome: Outcome
    size: tuple[int, int]  # the capture's (H, W)
    whole: Image.Image
    caption: str
    peak: tuple[int, int]  # the hottest pixel's row and column
    overlay: Image.Image  # the heatmap, to lie over `whole`
    crop: str | None
    details: list[tuple[str, Image.Image]]  # each channel, then the colour picture if there is one
    gradients: list[tuple[float, Image.Image]]  # each channel's share, and its map


def evenly(count: int, most: int) -> list[int]:
    """Up to `most` indices, from the first to the last."""
    return [round(at) for at in np.linspace(0, count - 1, min(count, most))]


def exhibit(judge: Judge, hints: Hints, outcome: Outcome, gradients: Gradients | None) -> Exhibit:
    manifest = judge.recipe.manifest
    samples = judge.samples_at(outcome.part.path, hints)
    anomaly_map = judge.judge(samples).anomaly_map
    size, colour = anomaly_map.size, len(samples) == 3 and manifest.input.bands is None
    peak = divmod(int(anomaly_map.pixels().argmax()), size[1])
    top, left = (
        max(min(at - _CROP // 2, side - _CROP), 0) for at, side in zip(peak, size, strict=True)
    )
    window = np.s_[..., top : top + _CROP, left : left + _CROP]
    crop = f"x {left}, y {top}" if max(size) > _CROP else None
    shown = evenly(len(samples), _MOST_CHANNELS)
    details = [(manifest.input.channel_name(at), _stretched(samples[at][window])) for at in shown]
    clearest = _clearest(samples, *peak)
    whole = _stretched(samples.transpose(1, 2, 0) if colour else samples[clearest])
    caption = "whole part" if colour else f"whole part, {manifest.input.channel_name(clearest)}"
    if colour and crop:
        corner = min(left + _CROP, size[1]), min(top + _CROP, size[0])
        details.append(("colour", whole.crop((left, top, *corner))))
    whole.thumbnail((_WHOLE, _WHOLE))
    fitting = anomaly_map if max(size) <= _WHOLE else anomaly_map.reduced(_WHOLE)
    overlay = fitting.picture(manifest.heatmap.calm, manifest.threshold, overlay=True)
    slopes = []
    if gradients is not None:
        maps = gradients(samples)
        shares, scaled = maps.sum((1, 2)) / (maps.sum() or 1), maps[window] / (maps.max() or 1)
        slopes = [
            (shares[at], Image.fromarray(colormaps["magma"](scaled[at], bytes=True)))
            for at in shown
        ]
    return Exhibit(outcome, size, whole, caption, peak, overlay, crop, details, slopes)


def _clearest(samples: Samples, y: int, x: int) -> int:
    """The channel that shows most near a pixel. In their mean, a dent's lights would cancel."""
    near = samples[:, max(y - _NEAR, 0) : y + _NEAR, max(x - _NEAR, 0) : x + _NEAR].astype(float)
    ranges = samples.max((1, 2)).astype(float) - samples.min((1, 2))
    return int((np.ptp(near, axis=(1, 2)) / (ranges + 1e-30)).argmax())


def _stretched(values: Samples) -> Image.Image:
    """(H, W), or (H, W, 3) on one scale, so that colours keep their hue."""
    low, high = float(values.min()), float(values.max())
    scaled = (values.astype(np.float32) - low) * (255 / (high - low or 1))
    return Image.fromarray(scaled.round().astype(np.uint8))
