"""The road that every capture takes, whoever sends it: decode, check, score, decide."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inspectline_models.arrays import Samples
from inspectline_models.captures.check import check, largest_sample
from inspectline_models.captures.decode import Capture, File, Hints, decode
from inspectline_models.captures.paths import read_files
from inspectline_models.choice import choose, for_crowd, replay
from inspectline_models.columns import Sight, sight_of
from inspectline_models.engines import Allowed, Device
from inspectline_models.errors import UnhealthyCaptureError
from inspectline_models.findings import Examiner
from inspectline_models.health import HealthCheck, Vitals
from inspectline_models.heatmap import AnomalyMap, Region
from inspectline_models.lamp import LampCheck
from inspectline_models.marks import Scene
from inspectline_models.recipe import Recipe
from inspectline_models.references import measured_references, references_at, restated
from inspectline_models.rows import RowCheck
from inspectline_models.runtime import Output, References
from inspectline_models.verdict import Verdict, decide

_SMALL_PIXELS = 512 * 512


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    score: float
    anomaly_map: AnomalyMap
    regions: tuple[Region, ...] = ()  # what kept it from passing, or what a size rule excused
    region_count: int = 0  # listed or not
    defect_class: str | None = None  # only for a reject
    blind: tuple[int, ...] = ()  # the columns in which dead pixels were masked


@dataclass(frozen=True)
class Checked:
    """A capture on disk, ready to be scored under the recipe's own references."""

    samples: Samples
    blind: tuple[int, ...] = ()  # the columns that its own references masked


class Judge:
    """A recipe that is loaded, warm, and has reproduced its golden scores on its device."""

    def __init__(
        self,
        recipe: Recipe,
        device: Device = "cpu",
        crowd: int = 1,
        allowed: Allowed = "auto",
        refresh: References | None = None,
    ) -> None:
        """`crowd` is how many captures may be judged at once.

        `refresh` has a line's references, for the files that have none beside them.
        """
        self.recipe = recipe
        self.references, self._refresh = measured_references(recipe), refresh
        self.examiner = Examiner(recipe)
        health, spec = recipe.manifest.health, recipe.manifest.input
        self._own_sight = sight_of(spec, self.references)
        self._other_sight = self.references, self._own_sight
        sound = [recipe.array(golden.file) for golden in recipe.manifest.golden]
        self._health, self.rows = HealthCheck(health, spec), RowCheck(sound, spec)
        self._largest = largest_sample(sound)
        self._lamp = LampCheck(health, sound, self._own_sight.references) if spec.bands else None
        self.graph = self._crowded = choose(recipe, device, allowed)
        # Threads that split each of several small captures would only fight over the cores.
        if crowd > 1 and self.graph.device == "cpu" and spec.height * spec.width <= _SMALL_PIXELS:
            self._crowded = for_crowd(recipe, self.graph, crowd)

    def for_version(self, recipe: Recipe) -> "Judge | None":
        """A judge on these warm sessions, if `recipe` differs only in how scores are judged."""
        rule = {"format", "threshold", "review_band", "calibration", "pixel_size", "size_rule"}
        rule.add("scan_lines")
        old, new = (
            (each.manifest.model_dump(exclude=rule), each.manifest.precisions)
            for each in (self.recipe, recipe)
        )
        if old != new:
            return None
        judge = copy.copy(self)
        judge.recipe = recipe
        return judge

    def replay(self) -> None:
        for graph in {self.graph, self._crowded}:
            replay(self.recipe, graph)

    def decode(self, files: Sequence[File], hints: Hints) -> Capture:
        return decode(files, self.recipe.manifest.input, hints)

    def sight(self, references: References | None = None) -> Sight:
        """Under these references as measured, or else under the recipe's own."""
        if references is None or references is self.references:
            return self._own_sight
        if (known := self._other_sight)[0] is not references:
            known = self._other_sight = references, sight_of(self.recipe.manifest.input, references)
        return known[1]

    def samples(self, capture: Capture, references: References | None = None) -> Samples:
        """What the graph reads of a capture that has the recipe's form, sound or not."""
        samples = check(capture, self.recipe.manifest.input, self._largest)
        return self.sight(references).mend(samples)

    def check(
        self, capture: Capture, references: References | None = None
    ) -> tuple[Samples, Vitals]:
        """The samples to score, if the capture has the recipe's form and looks sound."""
        samples = self.samples(capture, references)
        return samples, self.vet(samples, references)

    def vet(
        self, samples: Samples, references: References | None = None, before: Samples | None = None
    ) -> Vitals:
        """Raises unless they look sound, also when read on from a belt's lines `before`."""
        if before is not None and before.shape[2] != samples.shape[2]:
            before = None
        vitals = self._health.check(samples)
        fault = self.rows.repeated(samples, vitals.rows, before)
        if self._lamp and not fault:
            fault = self._lamp.fault(samples, self.sight(references).references, before)
        if fault:
            raise UnhealthyCaptureError(fault)
        return vitals

    def run(
        self, samples: Samples, references: References | None = None, crowded: bool = False
    ) -> Output:
        """The score and the map of what `check` returned, within the region of interest."""
        graph, sight = self._crowded if crowded else self.graph, self.sight(references)
        lit = samples, sight.references
        return sight.within(graph.run(*(self._lamp.made_up(*lit) if self._lamp else lit)))

    def judge(
        self, samples: Samples, references: References | None = None, crowded: bool = False
    ) -> Judgement:
        """Score what `check` returned. `references` stand in for the recipe's own."""
        manifest, sight = self.recipe.manifest, self.sight(references)
        output = self.run(samples, references, crowded)
        size = (samples.shape[1], samples.shape[2])
        anomaly_map = AnomalyMap(output.cells, manifest.heatmap.stride, size)
        if decide(output.score, manifest.threshold, manifest.review_band) is Verdict.PASS:
            return Judgement(Verdict.PASS, output.score, anomaly_map, blind=sight.blind)
        verdict, regions, count, name = self.examiner.examine(
            Scene(samples, sight.references, anomaly_map),
            output.score,
            manifest,
            lambda retouched: self.run(sight.mend(retouched), references, crowded).score,
        )
        return Judgement(verdict, output.score, anomaly_map, regions, count, name, sight.blind)

    def check_at(self, path: Path, hints: Hints, capture: Capture | None = None) -> Checked:
        """`check` for the capture at `path`, corrected by the references that lie beside it."""
        capture, spec = capture or self.decode(read_files(path), hints), self.recipe.manifest.input
        if self.references is None:
            return Checked(self.check(capture)[0])
        own = references_at(path, spec, self._refresh or self.references, hints.layout)
        capture = Capture(restated(check(capture, spec), spec, own, self.references))
        return Checked(self.check(capture)[0], self.sight(own).blind)

    def samples_at(self, path: Path, hints: Hints) -> Samples:
        return self.check_at(path, hints).samples

    def judge_checked(self, checked: Checked) -> Judgement:
        judgement = self.judge(checked.samples)
        return replace(judgement, blind=tuple(sorted({*judgement.blind, *checked.blind})))

    def judge_path(self, path: Path, hints: Hints) -> Judgement:
        return self.judge_checked(self.check_at(path, hints))
