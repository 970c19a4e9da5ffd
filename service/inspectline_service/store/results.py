"""Recording results, and finding one again."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import bindparam, func, select

from inspectline_models.arrays import Samples
from inspectline_models.captures.decode import File
from inspectline_models.errors import Failure, NotFoundError, StoreError
from inspectline_models.heatmap import AnomalyMap, Region
from inspectline_models.verdict import Verdict
from inspectline_service.results import Result
from inspectline_service.store.database import Database
from inspectline_service.store.objects import Objects
from inspectline_service.store.schema import maps, results

_FIELDS = [field.name for field in dataclasses.fields(Result)]
# Statements of the hot path are built once: building one costs more than running it.
_INSERT_RESULT, _INSERT_MAP = results.insert(), maps.insert()
_AT_STATION = select(results).filter_by(station=bindparam("station")).order_by(results.c.id.desc())
_OF_PART = select(results.c.id).filter_by(part=bindparam("part"), station=bindparam("station"))
_OF_PART = _OF_PART.order_by(results.c.id.desc()).limit(1)
_LATEST = select(results).filter_by(id=_OF_PART.scalar_subquery())
_LATEST_SCORED = _OF_PART.add_columns(results.c.recipe, results.c.version, results.c.digest).where(
    results.c.score.is_not(None)
)
_LAST_ID = select(func.max(results.c.id))
_FRAMES_BACK = 100


@dataclass(frozen=True)
class Heatmap:
    anomaly_map: AnomalyMap
    calm: float
    threshold: float

    def png(self, overlay: bool = False) -> bytes:
        return self.anomaly_map.png(self.calm, self.threshold, overlay)

    def reduced(self, longest: int) -> "Heatmap":
        return dataclasses.replace(self, anomaly_map=self.anomaly_map.reduced(longest))


def result_of(row: Any) -> Result:
    values = {name: row._mapping[name] for name in _FIELDS}
    values["verdict"] = Verdict(row.verdict)
    values["regions"] = tuple(Region(**region) for region in row.regions)
    values["failure"] = row.failure and Failure(**row.failure)
    return Result(**values)


class ResultStore:
    def __init__(
        self, folder: Path, database_url: str | None = None, objects_url: str | None = None
    ) -> None:
        self.database = Database(folder, database_url)
        self.objects = Objects(folder, objects_url)
        self.last_id: int = self.database.value(_LAST_ID) or 0  # that this server knows of

    def record(
        self,
        result: Result,
        heatmap: Heatmap | None,
        capture: Samples | Sequence[File] | None,
        last_check: Callable[[], None] = lambda: None,
    ) -> Result:
        """Returns once the result is on disk. `last_check` may veto it, with no write between."""
        row: dict[str, Any] = vars(result) | {
            "regions": [vars(region) for region in result.regions],
            "failure": result.failure and vars(result.failure),
            "capture_bytes": None,
        }
        del row["id"]
        try:
            if capture is not None:
                row["capture"], row["capture_bytes"] = self.objects.keep_capture(capture)
        except StoreError as error:
            self.database.fault = str(error)
            raise
        try:
            with self.database.writing() as connection:
                last_check()
                inserted: Any = connection.execute(_INSERT_RESULT, row).inserted_primary_key
                if heatmap is not None:
                    connection.execute(_INSERT_MAP, _map_row(inserted[0], heatmap))
        except Exception:
            if row["capture"]:
                with suppress(StoreError):
                    self.objects.delete(row["capture"])
            raise
        self.last_id = max(self.last_id, inserted[0])
        return dataclasses.replace(result, id=inserted[0], capture=row["capture"])

    def probe(self) -> None:
        """Clear the fault once both a capture and a row can be written."""
        self.objects.probe()
        self.database.probe()

    def get(self, key: int) -> Result:
        for row in self.database.rows(select(results).filter_by(id=key)):
            return result_of(row)
        raise NotFoundError(f"there is no result {key}")

    def latest(self, station: str, part: str) -> Result | None:
        rows = self.database.rows(_LATEST, station=station, part=part)
        return result_of(rows[0]) if rows and not rows[0].retired else None

    def retried(self, result: Result) -> Result | None:
        """The part's latest scored attempt, if it had the same recipe version and bytes."""
        rows = self.database.rows(_LATEST_SCORED, station=result.station, part=result.part)
        same = rows and tuple(rows[0][1:]) == (result.recipe, result.version, result.digest)
        return self.get(rows[0].id) if same else None

    def previous_part(self, station: str, part: str) -> Result | None:
        """The station's last capture of a part with another name."""
        rows = self.database.rows(_AT_STATION.limit(_FRAMES_BACK), station=station)
        return next((result_of(row) for row in rows if row.digest and row.part != part), None)

    def retire(self, parts: Iterable[tuple[str, str, int, float]]) -> None:
        """Keep each (station, part)'s results up to that id and time from answering look-ups."""
        with self.database.writing() as connection:
            for station, part, last_id, time in parts:
                update = results.update().filter_by(station=station, part=part)
                update = update.where((results.c.id <= last_id) | (results.c.time <= time))
                connection.execute(update.values(retired=True))

    def heatmaps(self, keys: Sequence[int]) -> dict[int, Heatmap]:
        query = select(maps, results.c.threshold).join(results).where(results.c.id.in_(keys))
        found = {}
        for row in self.database.rows(query):
            cells = np.frombuffer(row.cells, "<f4").reshape(-(-row.height // row.stride), -1)
            anomaly_map = AnomalyMap(cells, row.stride, (row.height, row.width))
            found[row.result_id] = Heatmap(anomaly_map, row.calm, row.threshold)
        return found

    def heatmap(self, key: int) -> Heatmap:
        if (heatmap := self.heatmaps([key]).get(key)) is None:
            raise NotFoundError(f"there is no heatmap of result {key}")
        return heatmap


def _map_row(key: int, heatmap: Heatmap) -> dict[str, object]:
    anomaly_map = heatmap.anomaly_map
    return {
        "result_id": key,
        "height": anomaly_map.size[0],
        "width": anomaly_map.size[1],
        "stride": anomaly_map.stride,
        "calm": heatmap.calm,
        "cells": anomaly_map.cells.astype("<f4", copy=False).tobytes(),
    }
