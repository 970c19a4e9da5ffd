"""The steps that a part and a belt's chunk share, on a worker thread."""

import random
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise

from inspectline_models.arrays import Samples
from inspectline_models.errors import FrozenCameraError, UnhealthyCaptureError
from inspectline_models.health import Vitals
from inspectline_models.heatmap import AnomalyMap
from inspectline_models.judge import Judgement
from inspectline_models.rows import row_prints
from inspectline_models.verdict import Verdict
from inspectline_service.inspection.attempts import Attempt, Attempts
from inspectline_service.inspection.frames import Frames
from inspectline_service.inspection.recent import Recent
from inspectline_service.monitoring.drift import Drift
from inspectline_service.recipes.catalog import Catalog, Entry
from inspectline_service.results import Result
from inspectline_service.store.results import Heatmap

STAGES = ("queue", "decode", "inference", "record")
_THINNED_STEP, _LONG_SCAN_PIXELS = 8, 512 * 512


@dataclass(frozen=True)
class Answer:
    result: Result
    heatmap: Heatmap | None = None
    retry: bool = False  # the result is that of an earlier attempt
    stages: dict[str, float] = field(default_factory=dict)  # seconds


def stages(marks: list[float]) -> dict[str, float]:
    """`marks` has the start of each stage, and the end of the last."""
    return dict(zip(STAGES, (end - start for start, end in pairwise(marks)), strict=True))


def stamped(result: Result, entry: Entry) -> Result:
    return replace(result, version=entry.recipe.version, threshold=entry.recipe.manifest.threshold)


def _is_long_scan(anomaly_map: AnomalyMap) -> bool:
    return anomaly_map.stride == 1 and anomaly_map.cells.size > _LONG_SCAN_PIXELS


def thinned(heatmap: Heatmap) -> Heatmap:
    """For lines that passed. Whole, their maps could fill the disk at 50 MB a second."""
    return replace(heatmap, anomaly_map=heatmap.anomaly_map.coarser(_THINNED_STEP))


@dataclass(frozen=True)
class Steps:
    catalog: Catalog
    attempts: Attempts
    frames: Frames
    recent: Recent
    drift: Drift
    keep_passes: float

    def vet(
        self, entry: Entry, result: Result, samples: Samples, before: Samples | None = None
    ) -> Vitals:
        """An unhealthy capture is still the station's newest frame, and may be left over later."""
        try:
            return entry.judge.vet(samples, entry.references, before)
        except UnhealthyCaptureError:
            with suppress(FrozenCameraError):  # a dead light says more than a repeated black frame
                self.frames.check(result, samples, row_prints(samples), entry.judge.rows)
            raise

    def scored(self, entry: Entry, judgement: Judgement, result: Result) -> tuple[Result, Heatmap]:
        manifest = entry.recipe.manifest
        # By lot: every n-th pass could keep meeting the same station or cavity.
        chance = 1.0 if result.recipe in self.catalog.collecting else self.keep_passes
        sampled = judgement.verdict is Verdict.PASS and random.random() < chance
        scored = replace(
            result,
            verdict=judgement.verdict,
            score=judgement.score,
            regions=judgement.regions,
            region_count=judgement.region_count,
            defect_class=judgement.defect_class,
            graph=entry.judge.graph.name,
            references=entry.references_id,
            sampled=chance if sampled else None,
            blind_columns=judgement.blind or None,
        )
        return scored, Heatmap(judgement.anomaly_map, manifest.heatmap.calm, manifest.threshold)

    def record(
        self,
        attempt: Attempt,
        result: Result,
        heatmap: Heatmap | None,
        whole: Samples,
        shown: Samples,
    ) -> Result:
        """The store may keep `whole`. The console holds on to `shown`, so that is no view."""
        kept = None if result.verdict is Verdict.PASS and not result.sampled else whole
        if kept is None and heatmap and _is_long_scan(heatmap.anomaly_map):
            heatmap = thinned(heatmap)
        result = replace(result, latency_ms=attempt.order.elapsed_ms())
        result = self.attempts.record(attempt, result, heatmap, kept)
        self.recent.add(result.id or 0, result.station, shown)
        return result
