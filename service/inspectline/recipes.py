"""Inspecting in this process, by the road that a capture takes in the server."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from inspectline.captures import Given, PathLike, files_of
from inspectline.results import Drawing, Result
from inspectline_models import belt, drawing, recipe
from inspectline_models.arrays import Samples
from inspectline_models.captures.decode import Hints
from inspectline_models.captures.packings import Packing
from inspectline_models.captures.raw import Shape
from inspectline_models.captures.stored import Layout
from inspectline_models.engines import Allowed, Device
from inspectline_models.errors import (
    CaptureError,
    Failure,
    InferenceError,
    UnhealthyCaptureError,
)
from inspectline_models.judge import Judge, Judgement
from inspectline_models.runtime import References
from inspectline_models.verdict import Verdict


def load(folder: PathLike, *, device: Device = "auto", precision: Allowed = "auto") -> "Recipe":
    """The recipe in `folder`, warm, once it has reproduced its golden scores on this machine."""
    return Recipe(recipe.load_recipe(Path(folder)), device, precision).warm()


class Recipe:
    """From `load` or from training. Several threads may inspect with one."""

    def __init__(
        self,
        stored: recipe.Recipe,
        device: Device = "auto",
        precision: Allowed = "auto",
        refresh: References | None = None,
    ) -> None:
        self.stored, self._device, self._precision = stored, device, precision
        self._refresh = refresh
        self.name, self.version = stored.name, stored.version
        self.manifest, self.threshold = stored.manifest, stored.manifest.threshold

    def __repr__(self) -> str:
        return f"<Recipe {self.name}, version {self.version}: {self.manifest.input.describe()}>"

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.stored, self._device, allowed=self._precision, refresh=self._refresh)

    def warm(self) -> "Recipe":
        """Open the graph now, and not at the first capture."""
        _ = self.judge
        return self

    def inspect(
        self,
        capture: Given,
        *,
        layout: Layout | None = None,
        shape: Shape | None = None,
        packing: Packing | None = None,
    ) -> Result:
        """Judge an array, bytes, a file or a folder of channels. A bad capture is undecided."""
        judge, hints = self.judge, Hints(layout, shape, packing)
        try:
            if isinstance(capture, str | os.PathLike):
                checked = judge.check_at(Path(capture), hints)
                return _judged(self, judge.judge_checked(checked), checked.samples)
            samples, _ = judge.check(judge.decode(files_of(capture), hints))
            return _judged(self, judge.judge(samples), samples)
        except (CaptureError, InferenceError) as error:
            return _failed(self, error.failure())

    def belt(self) -> "Belt":
        """For the chunks of one endless belt. It needs a spectral recipe."""
        return Belt(self)


class Belt:
    """Keeps the overlap between chunks. Give it one chunk at a time."""

    def __init__(self, recipe: Recipe) -> None:
        belt.require_spectral(recipe.judge)
        self._recipe, self._tail = recipe, belt.Tail()

    def inspect(
        self,
        chunk: Given,
        first_line: int,
        *,
        last: bool = False,
        layout: Layout | None = None,
        shape: Shape | None = None,
        packing: Packing | None = None,
    ) -> Result:
        """The verdict covers `result.lines`, and its regions are the bodies that have ended."""
        judge, place = self._recipe.judge, belt.Place(first_line, last)
        try:
            tail = belt.resume(self._tail, place)
            capture = judge.decode(files_of(chunk), Hints(layout, shape, packing))
            samples = judge.samples(capture)
            try:
                judge.vet(samples, None, tail.before(judge.recipe.manifest.input))
            except UnhealthyCaptureError as error:
                stretch = belt.skip(judge, tail, place, samples, error)
            else:
                stretch = belt.advance(judge, tail, place, samples, None, judge.run)
        except (CaptureError, InferenceError) as error:
            return _failed(self._recipe, error.failure())
        self._tail = stretch.tail
        result = _judged(self._recipe, stretch.judgement, stretch.samples, stretch.top)
        if failure := stretch.failure:
            result = replace(result, error=failure.name, detail=failure.detail)
        if not stretch.scored:
            result = replace(result, score=None, _map=lambda: None)
        return replace(result, lines=range(*stretch.lines))


def _failed(recipe: Recipe, failure: Failure) -> Result:
    return Result(
        Verdict.UNDECIDED,
        threshold=recipe.threshold,
        version=recipe.version,
        error=failure.name,
        detail=failure.detail,
    )


def _judged(recipe: Recipe, judgement: Judgement, samples: Samples, top: int = 0) -> Result:
    manifest, anomaly_map = recipe.manifest, judgement.anomaly_map

    def draw() -> Drawing:
        colour = drawing.has_colour(samples, manifest.input)
        capture = drawing.png(drawing.image(samples, 0, colour, drawing.LONGEST_SIDE))
        heat = anomaly_map.fitted(drawing.LONGEST_SIDE)
        layers = capture, heat.png(manifest.heatmap.calm, manifest.threshold, overlay=True)
        return Drawing(anomaly_map.size, [drawing.data_url(each) for each in layers], top)

    return Result(
        judgement.verdict,
        judgement.score,
        recipe.threshold,
        judgement.regions,
        judgement.region_count,
        judgement.defect_class,
        recipe.version,
        blind_columns=judgement.blind,
        _map=anomaly_map.pixels,
        _draw=draw,
    )
