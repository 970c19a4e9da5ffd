"""The road of a belt's chunk, once it is decoded: it is judged against the lines before it."""

import time
from dataclasses import dataclass, replace
from functools import partial

from inspectline_models import belt
from inspectline_models.arrays import Samples
from inspectline_models.errors import FrozenCameraError, UnhealthyCaptureError
from inspectline_models.verdict import Verdict
from inspectline_service.inspection.attempts import Attempt
from inspectline_service.inspection.belts import Belt
from inspectline_service.inspection.frames import digest
from inspectline_service.inspection.steps import Answer, Steps, stages, stamped, thinned
from inspectline_service.inspection.workers import Turn
from inspectline_service.recipes.catalog import Entry
from inspectline_service.results import Span


@dataclass(frozen=True)
class ChunkRoad:
    steps: Steps
    attempt: Attempt
    entry: Entry
    station: Belt
    place: belt.Place
    marks: list[float]  # of the stages so far

    def run(self, samples: Samples, turn: Turn) -> Answer:
        self.marks.append(time.perf_counter())
        run: belt.Run = partial(self.steps.catalog.run, self.entry, crowded=turn.crowded)
        if len(self.station.in_hand) > 1:
            run = belt.run_ahead(self.entry.judge, samples, run)
            turn.step_aside()
        with self.station.turn(self.place.first_line):
            return self._extend(samples, run)

    def _extend(self, samples: Samples, run: belt.Run) -> Answer:
        steps, attempt, entry, place = self.steps, self.attempt, self.entry, self.place
        sent = {"first_line": place.first_line}
        result = replace(stamped(attempt.blank(), entry), digest=digest(samples), sent=sent)
        if earlier := self.station.catch_up(result, place):
            named = attempt.order.part
            return Answer(steps.attempts.repeat(attempt, earlier) if named else earlier, retry=True)
        tail, heatmap, vitals = belt.resume(self.station.tail, place), None, None
        try:
            vitals = steps.vet(entry, result, samples, tail.before(entry.recipe.manifest.input))
            steps.frames.check(result, samples, vitals.rows, entry.judge.rows)
        except (UnhealthyCaptureError, FrozenCameraError) as error:
            stretch = belt.skip(entry.judge, tail, place, samples, error)
            regions, count = stretch.judgement.regions, stretch.judgement.region_count
            result = replace(result, regions=regions, region_count=count)
        else:
            attempt.check_open()
            stretch = belt.advance(entry.judge, tail, place, samples, entry.references, run)
            result, heatmap = steps.scored(entry, stretch.judgement, result)
        self.marks.append(time.perf_counter())
        span = Span(place.first_line, stretch.tail.end, *stretch.lines, stretch.top)
        result, under = replace(result, failure=stretch.failure, belt=span), stretch.samples.copy()
        if result.verdict is Verdict.PASS and heatmap:
            heatmap = thinned(heatmap)
        record = partial(steps.record, attempt, result, heatmap, under, under)
        result = self.station.move_on(stretch.tail, record)
        self.marks.append(time.perf_counter())
        if vitals and stretch.scored:  # without its score, which rises with the chunk's length
            steps.drift.observe(entry.recipe, result.station, vitals.look, None)
        return Answer(result, heatmap, stages=stages(self.marks))
