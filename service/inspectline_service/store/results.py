"""Recording results and finding them again."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Select, bindparam, func, select

from inspectline_models.arrays import Samples
from inspectline_models.captures.decode import File
from inspectline_models.errors import Failure, NotFoundError, StoreError
from inspectline_models.heatmap import AnomalyMap, Region
from inspectline_models.verdict import Verdict
from inspectline_service.results import Result
from inspectline_service.store.captures import CaptureFiles
from inspectline_service.store.database import Database
from inspectline_service.store.schema import maps, results

_FIELDS = [field.name for field in dataclasses.fields(Result)]
# Statements of the hot path are built once: building one costs more than running it.
_INSERT_RESULT, _INSERT_MAP = results.insert(), maps.insert()
_NEWEST = select(results).order_by(results.c.id.desc())
_AT_STATION = _NEWEST.where(results.c.station == bindparam("station")).limit(1)
_LATEST = _AT_STATION.where(results.c.part == bindparam("part"))
_LATEST_SCORED = _LATEST.where(results.c.score.is_not(None))
_PREVIOUS_PART = _AT_STATION.where(
    results.c.part.is_not(None), results.c.part != bindparam("part"), results.c.digest.is_not(None)
)


@dataclass(frozen=True)
class Heatmap:
    anomaly_map: AnomalyMap
    calm: float
    threshold: float

    def png(self) -> bytes:
        return self.anomaly_map.png(self.calm, self.threshold)


def _result(row: Any) -> Result:
    values = {name: row._mapping[name] for name in _FIELDS}
    values["verdict"] = Verdict(row.verdict)
    values["regions"] = tuple(Region(**region) for region in row.regions)
    values["failure"] = row.failure and Failure(**row.failure)
    return Result(**values)


class ResultStore:
    def __init__(self, folder: Path) -> None:
        self.database = Database(folder / "results.db")
        self.captures = CaptureFiles(folder / "captures")
        with self.database.reading() as connection:
            self.last_id: int = connection.scalar(select(func.max(results.c.id))) or 0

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
                row["capture"], row["capture_bytes"] = self.captures.write(capture)
        except OSError as error:
            self.database.fault = f"a capture cannot be kept: {error.strerror or error}"
            raise StoreError(self.database.fault) from error
        try:
            with self.database.writing() as connection:
                last_check()
                key: int = connection.execute(_INSERT_RESULT, row).lastrowid
                if heatmap is not None:
                    connection.execute(_INSERT_MAP, _map_row(key, heatmap))
        except Exception:
            if row["capture"]:
                self.captures.delete(row["capture"])
            raise
        self.last_id = max(self.last_id, key)
        return dataclasses.replace(result, id=key, capture=row["capture"])

    def probe(self) -> None:
        """Clear the fault once both a capture and a row can be written."""
        try:
            self.captures.delete(self.captures.write([File("probe", bytes(1 << 18))])[0])
        except OSError as error:
            raise StoreError(f"a capture cannot be kept: {error.strerror}") from error
        self.database.probe()

    def _rows(self, query: Select[Any], **parameters: object) -> Sequence[Any]:
        with self.database.reading() as connection:
            return connection.execute(query, parameters).all()

    def get(self, key: int) -> Result:
        for row in self._rows(select(results).where(results.c.id == key)):
            return _result(row)
        raise NotFoundError(f"there is no result {key}")

    def latest(self, station: str, part: str) -> Result | None:
        rows = self._rows(_LATEST, station=station, part=part)
        return _result(rows[0]) if rows and not rows[0].retired else None

    def latest_scored(self, station: str, part: str) -> Result | None:
        rows = self._rows(_LATEST_SCORED, station=station, part=part)
        return _result(rows[0]) if rows else None

    def previous_part(self, station: str, part: str) -> Result | None:
        """The station's last capture of a part with another name."""
        rows = self._rows(_PREVIOUS_PART, station=station, part=part)
        return _result(rows[0]) if rows else None

    def retire(self, parts: Iterable[tuple[str, str, int]]) -> None:
        """Keep each (station, part)'s results up to that id from answering look-ups."""
        with self.database.writing() as connection:
            for station, part, last_id in parts:
                same = (results.c.station == station) & (results.c.part == part)
                update = results.update().where(same, results.c.id <= last_id)
                connection.execute(update.values(retired=True))

    def search(
        self,
        equal: dict[str, str],
        since: float | None,
        until: float | None,
        before: int | None,
        limit: int,
    ) -> list[Result]:
        """Newest first."""
        query = _NEWEST.filter_by(**equal).limit(limit)
        if since is not None:
            query = query.where(results.c.time >= since)
        if until is not None:
            query = query.where(results.c.time < until)
        if before is not None:
            query = query.where(results.c.id < before)
        return [_result(row) for row in self._rows(query)]

    def heatmap(self, key: int) -> Heatmap:
        query = select(maps, results.c.threshold).join(results).where(results.c.id == key)
        for row in self._rows(query):
            cells = np.frombuffer(row.cells, "<f4").reshape(-(-row.height // row.stride), -1)
            anomaly_map = AnomalyMap(cells, row.stride, (row.height, row.width))
            return Heatmap(anomaly_map, row.calm, row.threshold)
        raise NotFoundError(f"there is no heatmap of result {key}")

    def set_label(self, key: int, label: str | None) -> Result:
        with self.database.writing() as connection:
            connection.execute(results.update().where(results.c.id == key).values(label=label))
        return self.get(key)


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
