"""The report of `inspectline evaluate`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FormatStrFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)
from PIL import Image

from inspectline_models.arrays import Floats, Samples
from inspectline_models.captures.decode import Hints
from inspectline_models.captures.paths import read_files
from inspectline_models.heatmap import PALETTE
from inspectline_models.judge import Judge
from inspectline_training.evaluation import Evaluation, Outcome
from inspectline_training.reports.page import (
    DEFECT_COLOUR,
    GOOD_COLOUR,
    INK,
    new_chart,
    with_legend,
    write_page,
)

_WORST = 6
_MOST_CHANNELS = 12
_CROP = 192  # of a larger capture, the pixels around the hottest one are shown, unshrunk

Gradients = Callable[[Samples], Floats]


@dataclass(frozen=True)
class Exhibit:
    outcome: Outcome
    crop: str | None
    heatmap: Image.Image
    channels: list[tuple[str, Image.Image]]
    gradients: list[tuple[float, Image.Image]]  # each channel's share, and its map


def write_report(
    path: Path,
    judge: Judge,
    data: Path,
    hints: Hints,
    result: Evaluation,
    gradients: Gradients | None,
) -> None:
    scored = sorted(
        (each for each in result.outcomes if each.score), key=lambda each: each.score or 0
    )
    defective = [each for each in scored if each.part.defective]
    good = [each for each in reversed(scored) if not each.part.defective]
    scores = [np.array([each.score for each in kind], float) for kind in (good, defective)]
    threshold = judge.recipe.manifest.threshold
    charts = {"Scores": _histograms(scores[0], scores[1], threshold)} if scored else {}
    if good and defective:
        charts["ROC"] = _roc(scores[0], scores[1], threshold)
        charts["False rejects against escapes"] = _trade_off(scores[0], scores[1], threshold)
    galleries = {
        title: [_exhibit(judge, hints, each, gradients) for each in worst[:_WORST]]
        for title, worst in (
            ("Misses and near misses: the lowest-scoring defects", defective),
            ("False rejects and near ones: the highest-scoring good parts", good),
        )
    }
    values = {"recipe": judge.recipe, "data": data, "result": result}
    write_page(path, "evaluation.html", charts=charts, galleries=galleries, **values)


def _score_chart(y: str, threshold: float) -> tuple[Figure, Axes]:
    figure, axes = new_chart("score", y)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.axvline(threshold, color=INK, linestyle="--", label="threshold")
    return figure, axes


def _histograms(good: Floats, defects: Floats, threshold: float) -> Figure:
    figure, axes = _score_chart("parts", threshold)
    everything = np.r_[good, defects, threshold]
    bins = np.geomspace(0.95 * everything.min(), 1.05 * everything.max(), 45).tolist()
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.hist(good, bins, color=GOOD_COLOUR, alpha=0.75, label="good")
    axes.hist(defects, bins, color=DEFECT_COLOUR, alpha=0.75, label="defective")
    return with_legend(figure)


def _share_above(scores: Floats, levels: Floats | float) -> Floats:
    return np.asarray(1 - np.searchsorted(np.sort(scores), levels, "right") / len(scores))


def _roc(good: Floats, defects: Floats, threshold: float) -> Figure:
    figure, axes = new_chart("good parts rejected", "defects caught")
    levels = np.sort(np.r_[0, good, defects])
    axes.plot(_share_above(good, levels), _share_above(defects, levels), color=GOOD_COLOUR)
    point = _share_above(good, threshold), _share_above(defects, threshold)
    axes.plot(*point, "o", color=INK, label="threshold")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return with_legend(figure)


def _trade_off(good: Floats, defects: Floats, threshold: float) -> Figure:
    figure, axes = _score_chart("rate, with the threshold at that score", threshold)
    levels = np.sort(np.r_[good, defects, threshold])
    axes.step(
        levels, _share_above(good, levels), where="post", color=GOOD_COLOUR, label="false rejects"
    )
    axes.step(
        levels,
        1 - _share_above(defects, levels),
        where="post",
        color=DEFECT_COLOUR,
        label="escapes",
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return with_legend(figure)


def _exhibit(judge: Judge, hints: Hints, outcome: Outcome, gradients: Gradients | None) -> Exhibit:
    manifest = judge.recipe.manifest
    samples, _ = judge.check(judge.decode(read_files(outcome.part.path), hints))
    anomaly_map = judge.judge(samples).anomaly_map
    levels = anomaly_map.levels(manifest.heatmap.calm, manifest.threshold)
    peak = np.unravel_index(anomaly_map.pixels().argmax(), levels.shape)
    top, left = (
        max(min(int(at) - _CROP // 2, side - _CROP), 0)
        for at, side in zip(peak, levels.shape, strict=True)
    )
    window = np.s_[..., top : top + _CROP, left : left + _CROP]
    shown = np.linspace(0, len(samples) - 1, min(len(samples), _MOST_CHANNELS)).round().astype(int)
    channels = [(manifest.input.channel_name(at), _grey(samples[at][window])) for at in shown]
    slopes = []
    if gradients is not None:
        maps = gradients(samples)
        shares, scaled = maps.sum((1, 2)) / (maps.sum() or 1), maps[window] / (maps.max() or 1)
        slopes = [
            (shares[at], Image.fromarray(colormaps["magma"](scaled[at], bytes=True)))
            for at in shown
        ]
    crop = f"x {left}, y {top}" if max(levels.shape) > _CROP else None
    return Exhibit(outcome, crop, Image.fromarray(PALETTE[levels[window]]), channels, slopes)


def _grey(plane: Samples) -> Image.Image:
    low, high = float(plane.min()), float(plane.max())
    return Image.fromarray(((plane.astype(float) - low) * 255 / (high - low or 1)).astype(np.uint8))
