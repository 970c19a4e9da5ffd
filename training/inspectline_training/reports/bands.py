"""The report of `inspectline bands`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from inspectline_models.arrays import Floats
from inspectline_training.reports.page import (
    DEFECT_COLOUR,
    GOOD_COLOUR,
    INK,
    new_chart,
    with_legend,
    write_page,
)
from inspectline_training.spectral.selection import sensor_regions
from inspectline_training.spectral.study import Study

_IMPORTANCE = {"fi": ("feature importance", "#6a8f5f"), "pi": ("permutation importance", "#8a6aa8")}


def write_report(path: Path, data: Path, study: Study) -> None:
    spec, chosen = study.cubes.loader.spec, study.selectors[0]
    write_page(
        path,
        "bands.html",
        data=data,
        study=study,
        chosen=chosen,
        regions=sensor_regions(chosen.bands),
        name=spec.channel_name,
        noun="channel" if study.cubes.flatten else "band",
        importance=_lights_chart(study) if study.cubes.flatten else _spectrum_chart(study),
        curve=_curve(study),
    )


def _relative(importance: Floats) -> Floats:
    relative: Floats = importance.clip(0) / (importance.max() if importance.max() > 0 else 1)
    return relative


def _spectrum_chart(study: Study) -> Figure:
    spec, bands = study.cubes.loader.spec, list(study.cubes.bands)
    places = np.array(spec.wavelengths or range(spec.channels), float)

    def with_gaps(values: Floats) -> Floats:
        line = np.full(spec.channels, np.nan)
        line[bands] = values
        return line

    unit = "reflectance" if spec.references else "counts"
    figure, axes = new_chart("wavelength (nm)" if spec.wavelengths else "band", f"mean {unit}", 10)
    axes.plot(
        places, with_gaps(study.good_spectrum), color=GOOD_COLOUR, label="good cubes, all pixels"
    )
    axes.plot(places, with_gaps(study.defect_spectrum), color=DEFECT_COLOUR, label="defect pixels")
    chosen = places[list(study.selectors[0].bands)]
    axes.vlines(
        chosen, 0, 1, INK, "dotted", label="chosen bands", transform=axes.get_xaxis_transform()
    )
    twin = axes.twinx()
    twin.set(ylabel="importance, of the largest", ylim=(0, 1.05))
    for kind, (label, colour) in _IMPORTANCE.items():
        heights = with_gaps(_relative(study.importance[kind]))
        twin.fill_between(
            places, heights, step="mid", color=colour, alpha=0.45, label=label, linewidth=0
        )
    return with_legend(figure)


def _lights_chart(study: Study) -> Figure:
    figure, axes = new_chart("channel", "importance, of the largest", 10)
    places = np.array(study.cubes.bands)
    for shift, (kind, (label, colour)) in zip((-0.2, 0.2), _IMPORTANCE.items(), strict=True):
        axes.bar(places + shift, _relative(study.importance[kind]), 0.4, color=colour, label=label)
    axes.set_xticks(places)
    return with_legend(figure)


def _curve(study: Study) -> Figure:
    *trials, everything = study.curve
    figure, axes = new_chart("how many are read", "AUROC on held-out parts", 6)
    counts = [trial.count for trial in trials]
    axes.plot(
        counts, [trial.auroc for trial in trials], "o-", color=GOOD_COLOUR, label="chosen jointly"
    )
    axes.axhline(everything.auroc, color=INK, linestyle="--", label=f"all {everything.count}")
    axes.set_xticks(counts)
    return with_legend(figure)
