"""One capture's road on a worker thread: decode, check, score, decide, record."""

import logging
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from inspectline_models.arrays import Samples
from inspectline_models.captures.decode import File, Hints
from inspectline_models.errors import (
    CaptureError,
    DeadlineError,
    Failure,
    FrozenCameraError,
    InferenceError,
    RecipeError,
    UnknownRecipeError,
)
from inspectline_models.verdict import Verdict
from inspectline_service.catalog import Catalog, Entry
from inspectline_service.frames import Frames, digest
from inspectline_service.metrics import Metrics
from inspectline_service.results import Order, Result, refusal
from inspectline_service.store.results import Heatmap, ResultStore

log = logging.getLogger(__name__)


@dataclass
class Work:
    order: Order
    files: Sequence[File]
    hints: Hints
    queued: float = field(default_factory=time.perf_counter)
    abandoned: bool = False  # its deadline was answered, so it must leave no verdict behind

    def still_wanted(self) -> None:
        if self.abandoned:
            raise DeadlineError("abandoned")


@dataclass(frozen=True)
class Done:
    result: Result
    heatmap: Heatmap | None = None
    retry: bool = False


class Pipeline:
    def __init__(
        self, catalog: Catalog, store: ResultStore, metrics: Metrics, keep_passes: float
    ) -> None:
        self._catalog, self._store, self._metrics = catalog, store, metrics
        self._frames = Frames(store)
        self._keep_passes = keep_passes

    def run(self, work: Work) -> Done:
        """Raises only if the result cannot be stored, or is no longer wanted."""
        work.still_wanted()
        order, marks = work.order, {"queue": time.perf_counter()}
        capture: Samples | Sequence[File] = work.files
        result, heatmap = Result(order.station, order.part, order.recipe), None
        try:
            entry = self._catalog.get(order.recipe)
            result, twin = self._stamped(result, entry), None
            if order.part is not None:
                result = replace(result, digest=digest(work.files, work.hints))
                if earlier := self._earlier(result, order.part):
                    return Done(earlier, retry=True)
                twin = self._frames.repeated(order.station, order.part, result.digest or "")
            decoded = entry.judge.decode(work.files, work.hints)
            samples = entry.judge.check(decoded)
            if twin is not None:
                raise FrozenCameraError(
                    f"the capture has the very bytes of the station's previous part, {twin!r}; "
                    "the camera may be frozen"
                )
            capture, marks["decode"] = decoded.samples, time.perf_counter()
            result, heatmap = self._score(entry, samples, result)
            marks["inference"] = time.perf_counter()
        except (CaptureError, UnknownRecipeError, RecipeError, InferenceError) as error:
            result = replace(result, failure=error.failure())
        kept = capture if result.verdict is not Verdict.PASS or self._sampled() else None
        result = replace(result, latency_ms=order.elapsed_ms())
        result = self._store.record(result, heatmap, kept, work.still_wanted)
        self._metrics.count(result)
        if heatmap is not None:
            marks["record"] = time.perf_counter()
            for (stage, end), start in zip(
                marks.items(), [work.queued, *marks.values()], strict=False
            ):
                self._metrics.stage.labels(order.recipe, stage).observe(end - start)
        return Done(result, heatmap)

    def record_failure(self, order: Order, failure: Failure, files: Sequence[File]) -> Done:
        """For an attempt that failed before or beside the road."""
        result = refusal(order, failure)
        if entry := self._catalog.entries.get(order.recipe):
            result = self._stamped(result, entry)
        result = self._store.record(result, None, files or None)
        self._metrics.count(result)
        return Done(result)

    @staticmethod
    def _stamped(result: Result, entry: Entry) -> Result:
        recipe = entry.judge.recipe
        return replace(result, version=recipe.version, threshold=recipe.manifest.threshold)

    def _earlier(self, result: Result, part: str) -> Result | None:
        """The result that this request is a retry of."""
        earlier = self._store.latest_scored(result.station, part)
        same = ("recipe", "version", "digest")
        if earlier and all(getattr(earlier, name) == getattr(result, name) for name in same):
            return earlier
        return None

    def _score(self, entry: Entry, samples: Samples, result: Result) -> tuple[Result, Heatmap]:
        judge, manifest = entry.judge, entry.judge.recipe.manifest
        if fault := self._catalog.faults.get(judge):
            raise InferenceError(f"not ready until a golden replay passes: {fault}")
        try:
            judgement = judge.judge(samples, entry.references)
        except InferenceError as error:
            log.error("recipe %s faulted: %s", judge.recipe.name, error)
            self._catalog.report_fault(judge, str(error))
            raise
        regions = []
        if judgement.verdict is not Verdict.PASS:
            regions = judgement.anomaly_map.regions(manifest.threshold * (1 - manifest.review_band))
        scored = replace(
            result,
            verdict=judgement.verdict,
            score=judgement.score,
            regions=tuple(regions),
            graph=judge.graph.name,
            references=entry.references_id,
        )
        return scored, Heatmap(judgement.anomaly_map, manifest.heatmap.calm, manifest.threshold)

    def _sampled(self) -> bool:
        """By lot: every n-th pass could keep meeting the same station or cavity."""
        return random.random() < self._keep_passes
