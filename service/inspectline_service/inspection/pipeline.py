"""One capture's road on a worker thread: decode, check, score, decide, record."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import xxhash

from inspectline_models import belt
from inspectline_models.arrays import Samples
from inspectline_models.captures.decode import Capture, File, Hints
from inspectline_models.errors import (
    CaptureError,
    InferenceError,
    InspectlineError,
    MixedAttemptsError,
    RecipeError,
    UnknownRecipeError,
)
from inspectline_models.judge import Judge
from inspectline_models.verdict import Verdict
from inspectline_service.inspection.attempts import Attempt
from inspectline_service.inspection.belts import Belts
from inspectline_service.inspection.chunks import ChunkRoad
from inspectline_service.inspection.collecting import as_collected, read_without_recipe
from inspectline_service.inspection.frames import digest
from inspectline_service.inspection.steps import Answer, Steps, stages, stamped
from inspectline_service.inspection.unread import Unread
from inspectline_service.inspection.workers import Turn
from inspectline_service.recipes.catalog import Entry
from inspectline_service.results import Result


@dataclass(frozen=True)
class Encoded:
    """A capture as it was sent: one file, one file a channel, or an ENVI pair."""

    files: Sequence[File]
    hints: Hints = field(default_factory=Hints)


Pixels = Encoded | Capture


@dataclass(frozen=True)
class Chunk:
    """The next lines of the station's endless belt."""

    pixels: Pixels
    place: belt.Place


Source = Pixels | Chunk


def size_of(source: Source) -> int:
    if isinstance(source, Chunk):
        return size_of(source.pixels)
    if isinstance(source, Capture):
        return source.samples.nbytes
    return sum(len(file.data) for file in source.files)


def fingerprint(pixels: Pixels) -> str:
    """Without decoding it."""
    if isinstance(pixels, Capture):
        return digest(np.ascontiguousarray(pixels.samples))
    return "".join(xxhash.xxh3_128_hexdigest(file.data) for file in pixels.files)


def evidence(source: Source | None) -> Samples | Sequence[File] | None:
    """What to keep of a capture that got no score."""
    if isinstance(source, Chunk):
        return evidence(source.pixels)
    return source.samples if isinstance(source, Capture) else (source and source.files) or None


def how_sent(source: Source | None) -> dict[str, Any] | None:
    """What it takes to read that evidence again."""
    if isinstance(source, Chunk):
        return (how_sent(source.pixels) or {}) | {"first_line": source.place.first_line}
    hints = vars(source.hints) if isinstance(source, Encoded) else {}
    return {name: hints[name] for name in ("layout", "shape", "packing") if hints.get(name)} or None


def _decoded(judge: Judge, pixels: Pixels) -> Capture:
    return pixels if isinstance(pixels, Capture) else judge.decode(pixels.files, pixels.hints)


@dataclass(frozen=True)
class Pipeline:
    steps: Steps
    belts: Belts = field(default_factory=Belts)
    unread: Unread = field(default_factory=Unread)

    def run(self, attempt: Attempt, source: Source, queued: float, turn: Turn) -> Answer:
        """Raises only if the result cannot be stored, or may no longer be."""
        steps, order = self.steps, attempt.order
        result, marks = attempt.blank(), [queued, time.perf_counter()]
        try:
            entry = steps.catalog.get(order.recipe)
            judge, result = entry.judge, stamped(result, entry)
            if isinstance(source, Chunk):
                return self._run_chunk(attempt, entry, source, marks, turn)
            capture = _decoded(judge, source)
            samples = judge.samples(capture, entry.references)
            result = replace(result, digest=digest(samples))
            vitals = steps.vet(entry, result, samples)
            # A chunk's verdict left out its last lines, so it cannot answer for a whole scan.
            if (earlier := steps.attempts.earlier_try(result)) and not earlier.belt:
                steps.frames.check_retry(result)
                return Answer(steps.attempts.repeat(attempt, earlier), retry=True)
            steps.frames.check(result, samples, vitals.rows, judge.rows)
            self.unread.check(order.station, order.part, partial(fingerprint, source))
            attempt.check_open()  # only now: a frame that came too late may still come again
            marks.append(time.perf_counter())
            judgement = steps.catalog.judge(entry, samples, turn.crowded)
            result, heatmap = steps.scored(entry, judgement, result)
            turn.step_aside()
            marks.append(time.perf_counter())
        except MixedAttemptsError:
            raise
        except (CaptureError, UnknownRecipeError, RecipeError, InferenceError) as error:
            if isinstance(error, UnknownRecipeError) and order.recipe in steps.catalog.collecting:
                pixels = source.pixels if isinstance(source, Chunk) else source
                return self._collect(attempt, pixels)
            return self._refuse(attempt, result, source, error)
        # A view would hold on to all that was sent, or to a buffer that its camera fills again.
        if isinstance(source, Capture) or size_of(source) > 2 * samples.nbytes:
            samples = samples.copy()
        result = steps.record(attempt, result, heatmap, capture.samples, samples)
        marks.append(time.perf_counter())
        score = result.score if result.verdict is Verdict.PASS else None
        steps.drift.observe(entry.recipe, order.station, vitals.look, score)
        return Answer(result, heatmap, stages=stages(marks))

    def turned_away(self, attempt: Attempt, source: Source) -> None:
        """The attempt has failed, perhaps before its capture was read."""
        if (part := attempt.order.part) and not isinstance(source, Chunk):
            self.unread.add(attempt.order.station, part, fingerprint(source))

    def _run_chunk(
        self, attempt: Attempt, entry: Entry, chunk: Chunk, marks: list[float], turn: Turn
    ) -> Answer:
        store, place = self.steps.frames.store, chunk.place
        with self.belts.handling(store, attempt.order.station, place.first_line) as station:
            belt.require_spectral(judge := entry.judge)
            samples = judge.samples(_decoded(judge, chunk.pixels), entry.references)
            return ChunkRoad(self.steps, attempt, entry, station, place, marks).run(samples, turn)

    def _refuse(
        self, attempt: Attempt, result: Result, source: Source, error: InspectlineError
    ) -> Answer:
        if result.digest is None and not isinstance(error, CaptureError):
            self.turned_away(attempt, source)
        latency, sent = attempt.order.elapsed_ms(), how_sent(source)
        result = replace(result, failure=error.failure(), latency_ms=latency, sent=sent)
        return Answer(self.steps.attempts.record(attempt, result, None, evidence(source)))

    def _collect(self, attempt: Attempt, source: Pixels) -> Answer:
        """For a name that has no recipe yet."""
        order, result = attempt.order, attempt.blank()
        try:
            shape = self.steps.catalog.collecting.get(order.recipe)
            capture = (
                source
                if isinstance(source, Capture)
                else read_without_recipe(source.files, source.hints, shape)
            )
        except CaptureError as error:
            return self._refuse(attempt, result, source, error)
        samples = capture.samples.astype(capture.samples.dtype.name, order="C")
        why = f"the capture is kept to teach {order.recipe}; nothing passes until it has a recipe"
        result = as_collected(result, capture, why)
        return Answer(self.steps.record(attempt, result, None, samples, samples))
