"""A result as JSON, the same on every adapter."""

from datetime import UTC, datetime

from pydantic import BaseModel

from inspectline_models.heatmap import Region
from inspectline_models.verdict import Verdict
from inspectline_service.results import Result, Span


class ResultBody(BaseModel):
    id: int | None
    part: str | None
    station: str
    recipe: str | None
    version: str | None
    verdict: Verdict
    code: int
    score: float | None
    threshold: float | None
    regions: tuple[Region, ...]
    heatmap: str | None
    latency_ms: float
    time: datetime
    graph: str | None
    references: int | None
    capture: str | None
    sampled: float | None
    label: str | None
    note: str | None
    boxes: list[list[int]]
    lot: str | None
    defect_class: str | None
    region_count: int
    # Only where they apply:
    error: str | None = None
    detail: str | None = None
    heatmap_png: str | None = None
    late: bool = False
    belt: Span | None = None
    blind_columns: list[int] | None = None


def result_body(result: Result) -> ResultBody:
    home = f"/v1/results/{result.id}"
    body = ResultBody(
        id=result.id,
        part=result.part,
        station=result.station,
        recipe=result.recipe,
        version=result.version,
        verdict=result.verdict,
        code=result.verdict.code,
        score=result.score,
        threshold=result.threshold,
        regions=result.regions,
        heatmap=None if result.score is None else f"{home}/heatmap.png",
        latency_ms=round(result.latency_ms, 3),
        time=datetime.fromtimestamp(result.time, UTC),
        graph=result.graph,
        references=result.references,
        capture=result.capture and f"{home}/capture",
        sampled=result.sampled,
        label=result.label,
        note=result.note,
        boxes=[list(box) for box in result.boxes or ()],
        lot=result.lot,
        defect_class=result.defect_class,
        region_count=result.region_count or len(result.regions),
    )
    if result.failure:
        body.error, body.detail = result.failure.name, result.failure.detail
    if result.late:
        body.late = True
    if result.belt:
        body.belt = result.belt
    if result.blind_columns:
        body.blind_columns = list(result.blind_columns)
    return body
