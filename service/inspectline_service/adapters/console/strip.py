"""The last lines of a belt as one picture, put together from the results of its chunks."""

from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel
from sqlalchemy import bindparam, select

from inspectline_models import drawing
from inspectline_models.errors import NotFoundError
from inspectline_models.heatmap import AnomalyMap, Region
from inspectline_models.verdict import Verdict
from inspectline_service.adapters.pictures import capture_of
from inspectline_service.core import Core
from inspectline_service.results import Result, Span
from inspectline_service.store.results import result_of
from inspectline_service.store.schema import results

_FEWEST_LINES, _MOST_LINES = 96, 720  # in view; within those, as many as suit the belt's width
_HELD = 1.5  # times the lines in view, so that there is something to scroll out
_MOST_CHUNKS, _PAGE, _MOST_REGIONS = 256, 32, 200
_LONGEST_SIDE = 960
_BACK = select(results).filter_by(station=bindparam("station")).order_by(results.c.id.desc())
_BACK = _BACK.where(results.c.id <= bindparam("key")).limit(_PAGE)


class Strip(BaseModel):
    """Images are `data:` URLs, which cover the lines from `top` up to `end`."""

    top: int
    end: int
    width: int
    in_view: int  # lines
    capture: str
    heatmap: str
    regions: list[Region]
    undecided: list[tuple[int, int]]  # the first line of each stretch, and the one after its last
    blind_columns: list[int]


def _chunks(core: Core, newest: Result, top: int) -> Iterator[tuple[Result, Span]]:
    """Newest first, back to line `top` or to the start of this belt."""
    key = newest.id or 0
    for _ in range(_MOST_CHUNKS // _PAGE):
        for row in core.store.database.rows(_BACK, station=newest.station, key=key):
            key = row.id - 1
            if span := (result := result_of(row)).belt:
                yield result, span
                if span.from_line <= top or not span.first_line:
                    return


def draw_strip(core: Core, key: int) -> Strip:
    newest = core.store.get(key)
    if not ((last := newest.belt) and newest.recipe and newest.version):
        raise NotFoundError(f"result {key} is no chunk of a belt")
    entry = core.catalog.entries.get(newest.recipe)
    manifest = (
        entry.recipe.manifest
        if entry
        else core.store.archive.manifest(newest.recipe, newest.version)
    )
    shown = capture_of(core, newest)
    width = shown.samples.shape[2] if shown else manifest.input.width
    in_view, end = min(max(width * 3 // 4, _FEWEST_LINES), _MOST_LINES), max(last.to_line, 1)
    top = max(end - round(_HELD * in_view), 0)
    chunks = list(_chunks(core, newest, top))
    heatmaps = core.store.heatmaps([result.id or 0 for result, _ in chunks])
    levels, cells = np.full((2, end - top, width), np.nan, np.float32)
    for result, span in chunks:
        shown, heatmap = capture_of(core, result), heatmaps.get(result.id or 0)
        first = max(span.from_line, span.top, top)
        own, rows = (
            slice(first - span.top, span.to_line - span.top),
            slice(first - top, span.to_line - top),
        )
        if first >= span.to_line:
            continue
        if shown and shown.samples.shape[2] == width:
            levels[rows] = shown.samples[len(shown.samples) // 2, own]
        if heatmap and heatmap.anomaly_map.size[1] == width:
            cells[rows] = heatmap.anomaly_map.pixels()[own]
    known = levels[np.isfinite(levels)]
    levels = np.nan_to_num(levels, nan=known.min() if known.size else 0)
    heat = AnomalyMap(np.nan_to_num(cells), 1, (end - top, width)).fitted(_LONGEST_SIDE)
    regions = (
        each for result, _ in chunks for each in result.regions if each.y + each.height > top
    )
    return Strip(
        top=top,
        end=end,
        width=width,
        in_view=in_view,
        capture=drawing.data_url(drawing.png(drawing.image(levels[None], 0, False, _LONGEST_SIDE))),
        heatmap=drawing.data_url(heat.png(manifest.heatmap.calm, manifest.threshold, overlay=True)),
        regions=sorted(regions, key=lambda region: -region.score)[:_MOST_REGIONS],
        undecided=[
            (max(span.from_line, top), span.to_line)
            for result, span in chunks
            if result.verdict is Verdict.UNDECIDED
        ],
        blind_columns=list(newest.blind_columns or ()),
    )
