"""Recording results, and finding one again."""

import dataclasses
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import BigInteger, Connection, bindparam, cast, func, select

from inspectline_models.arrays import Samples
from inspectline_models.captures.decode import File
from inspectline_models.errors import Failure, NotFoundError, StoreError
from inspectline_models.heatmap import AnomalyMap, Region
from inspectline_models.verdict import Verdict
from inspectline_service.results import Result, Span
from inspectline_service.settings import StoreSettings
from inspectline_service.store.archive import Archive
from inspectline_service.store.database import Database, locate
from inspectline_service.store.groups import Groups
from inspectline_service.store.marks import mark, set_mark
from inspectline_service.store.objects import Objects
from inspectline_service.store.schema import maps, receipts, results
from inspectline_service.store.sqlite import SqliteFile

_FIELDS = [field.name for field in dataclasses.fields(Result)]
# Statements of the hot path are built once: building one costs more than running it.
_INSERT_RESULT, _INSERT_MAP = results.insert(), maps.insert()
_INSERT_RECEIPT = receipts.insert()
_RECEIPTS = select(receipts.c.file, receipts.c.result_id)
_RECEIPTS = _RECEIPTS.where(receipts.c.file.in_(bindparam("files", expanding=True)))
_AT_STATION = select(results).filter_by(station=bindparam("station")).order_by(results.c.id.desc())
_PART = (results.c.part == bindparam("named"), results.c.station == bindparam("at"))
_OF_PART = select(results.c.id).where(*_PART).order_by(results.c.id.desc()).limit(1)
_WITHDRAWN = cast(func.coalesce(mark("withdrawn").scalar_subquery(), 0), BigInteger)
_OF_PART = _OF_PART.where(results.c.id > _WITHDRAWN)
_STANDING = select(results).filter_by(id=_OF_PART.where(~results.c.retired).scalar_subquery())
_LATEST_SCORED = _OF_PART.add_columns(results.c.recipe, results.c.version, results.c.digest).where(
    results.c.score.is_not(None)
)
_LATER = results.c.id > bindparam("key")
_REINSTATE = results.update().where(*_PART, results.c.id >= bindparam("key"))
_REINSTATE = _REINSTATE.where(results.c.retired != _LATER).values(retired=_LATER)
_RETIRE = results.update().where(*_PART, ~results.c.retired).values(retired=True)
_RETIRE = _RETIRE.where((results.c.id <= bindparam("key")) | (results.c.time <= bindparam("began")))
_BEGUN_WITHIN = _OF_PART.where(
    results.c.time > bindparam("began"), results.c.time <= bindparam("now")
)
_HOLD_PART = select(
    func.pg_advisory_xact_lock(func.hashtext(bindparam("at")), func.hashtext(bindparam("named")))
)
_NO_FILE = ~select(receipts).filter_by(result_id=results.c.id).exists()
_ASKED_SINCE = _OF_PART.where(results.c.time > bindparam("began"), _NO_FILE)
LAST_ID = select(func.max(results.c.id))
_FRAMES_BACK = 100
_LARGE_MAP_BYTES = 1 << 20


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
    values["belt"] = row.belt and Span(**row.belt)
    values["blind_columns"] = row.blind_columns and tuple(row.blind_columns)
    return Result(**values)


class ResultStore:
    def __init__(self, settings: StoreSettings, upgrade: bool = True) -> None:
        """Only a server may `upgrade` a store: an older one could be running on it."""
        place = locate(settings.data, settings.database)
        if not upgrade and isinstance(place, SqliteFile) and not place.size():
            raise NotFoundError(
                f"{settings.data} holds no store; give the server's --data or --database"
            )
        self.database = Database(settings.data, settings.database, upgrade)
        self.objects = Objects(settings.data, settings.objects)
        self.archive = Archive(self.database, self.objects)
        self._groups = Groups(self.database)
        # Large maps queue here first, so a small part never has more than one of them before it.
        self._large_turn = threading.Lock()
        self.last_id: int = self.database.value(LAST_ID) or 0  # that this server knows of

    @property
    def fault(self) -> str | None:
        return self.database.fault or self.objects.fault

    def close(self) -> None:
        self.database.close()

    def record(
        self,
        result: Result,
        heatmap: Heatmap | None,
        capture: Samples | Sequence[File] | None,
        last_check: Callable[[Connection], None] = lambda _: None,
        files: Sequence[str] = (),
    ) -> Result:
        """Returns once the result is on disk, with a receipt for each of `files`.

        `last_check` may veto it, with no write between.
        """
        row: dict[str, Any] = vars(result) | {
            "regions": [vars(region) for region in result.regions],
            "failure": result.failure and vars(result.failure),
            "belt": result.belt and vars(result.belt),
            "capture_bytes": None,
            "retired": result.late,
        }
        del row["id"]
        if capture is not None:
            row["capture"], row["capture_bytes"] = self.objects.keep_capture(capture)
        map_row = heatmap and _map_row(heatmap)
        large = heatmap is not None and heatmap.anomaly_map.cells.nbytes > _LARGE_MAP_BYTES

        def insert(connection: Connection) -> int:
            inserted: Any = connection.execute(_INSERT_RESULT, row).inserted_primary_key
            if map_row:
                connection.execute(_INSERT_MAP, map_row | {"result_id": inserted[0]})
            if files:
                rows = [{"result_id": inserted[0], "file": file} for file in files]
                connection.execute(_INSERT_RECEIPT, rows)
            return int(inserted[0])

        try:
            with self._large_turn if large else nullcontext():
                key = self._groups.write((result.station, result.part or ""), last_check, insert)
        except Exception:
            if row["capture"]:
                with suppress(StoreError):
                    self.objects.delete(row["capture"])
            raise
        self.last_id = max(self.last_id, key)
        return dataclasses.replace(result, id=key, capture=row["capture"])

    def probe(self) -> None:
        """Clear each fault once a row, or a capture, can be written again."""
        self.database.probe()
        if self.objects.fault:
            self.objects.probe()

    def get(self, key: int) -> Result:
        for row in self.database.rows(select(results).filter_by(id=key)):
            return result_of(row)
        raise NotFoundError(f"there is no result {key}")

    def receipts(self, files: Sequence[str]) -> dict[str, int]:
        """The result's id for each of these watched files that has one."""
        return dict(self.database.rows(_RECEIPTS, files=files))

    def standing(self, station: str, part: str) -> Result | None:
        """The part's outcome, as far as the store has been told."""
        rows = self.database.rows(_STANDING, at=station, named=part)
        return result_of(rows[0]) if rows else None

    def asked_since(self, station: str, part: str, began: float) -> bool:
        """Whether an attempt at the part began later, and not from a watched file."""
        return bool(self.database.rows(_ASKED_SINCE, at=station, named=part, began=began))

    def same_capture(self, result: Result) -> Result | None:
        """The part's latest scored attempt, if it had the same recipe version and pixels."""
        rows = self.database.rows(_LATEST_SCORED, at=result.station, named=result.part)
        same = rows and tuple(rows[0][1:]) == (result.recipe, result.version, result.digest)
        return self.get(rows[0].id) if same else None

    def last_frames(self, station: str) -> list[Result]:
        """The station's last results whose captures could be read, oldest first."""
        rows = self.database.rows(_AT_STATION.limit(_FRAMES_BACK), station=station)
        return [result_of(row) for row in reversed(rows) if row.digest]

    def overtaken_elsewhere(
        self, connection: Connection, station: str, part: str, began: float, now: float
    ) -> bool:
        """Whether another server has stored a later attempt. None can until this write ends."""
        if not self.database.shared:
            return False
        key = {"at": station, "named": part}
        connection.execute(_HOLD_PART, key)
        # Not beyond now, or a row that a wrong clock stamped would shut the part id out.
        return connection.scalar(_BEGUN_WITHIN, key | {"began": began, "now": now}) is not None

    def reinstate(self, result: Result, last_check: Callable[[Connection], None]) -> None:
        """Make it the part's outcome again, over the failures since."""
        with self.database.writing() as connection:
            last_check(connection)
            key = {"at": result.station, "named": result.part, "key": result.id}
            connection.execute(_REINSTATE, key)

    def retire(self, parts: Callable[[], Iterable[tuple[str, str, int, float]]]) -> None:
        """Keep each (station, part)'s results up to that id or time from answering look-ups.

        `parts` is called with no other write under way.
        """
        with self.database.writing() as connection:
            for station, part, last_id, began in parts():
                # Only another server can have stored a later attempt at the part.
                until = began if self.database.shared else math.inf
                self.retire_until(connection, station, part, until, last_id)

    def retire_until(
        self, connection: Connection, station: str, part: str, began: float, last_id: int = 0
    ) -> None:
        connection.execute(_RETIRE, {"at": station, "named": part, "key": last_id, "began": began})

    def retire_all(self) -> None:
        with self.database.writing(alone=True) as connection:
            set_mark(connection, "withdrawn", connection.scalar(LAST_ID) or 0)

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


def _map_row(heatmap: Heatmap) -> dict[str, object]:
    anomaly_map = heatmap.anomaly_map
    return {
        "height": anomaly_map.size[0],
        "width": anomaly_map.size[1],
        "stride": anomaly_map.stride,
        "calm": heatmap.calm,
        "cells": anomaly_map.cells.astype("<f4", copy=False).tobytes(),
    }
