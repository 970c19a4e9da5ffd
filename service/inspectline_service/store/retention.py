"""Keeping the store within its age limit and disk quota. Labelled results are never dropped."""

import shutil
import time

from sqlalchemy import ColumnElement, func, select

from inspectline_models.verdict import Verdict
from inspectline_service.metrics import Metrics
from inspectline_service.settings import Settings
from inspectline_service.store.results import ResultStore
from inspectline_service.store.schema import maps, results

_BATCH = 100  # rows for each transaction: a part waits for the writer meanwhile
_RESERVE_BYTES = 256 << 20
_UNLABELLED, _KEPT = results.c.label.is_(None), results.c.capture.is_not(None)
_HEADROOM = 0.03  # of the quota, freed beyond need: else a running line keeps retention busy


class Retention:
    def __init__(self, store: ResultStore, settings: Settings, metrics: Metrics) -> None:
        self._store, self._metrics, self._folder = store, metrics, settings.data
        self._max_age, self._quota = settings.keep_days * 86400, settings.max_disk_gb * 2**30
        metrics.quota.set(self._quota)
        metrics.max_age.set(self._max_age)

    def enforce(self, budget_seconds: float = 0.5) -> bool:
        """Whether it finished. It stops after the budget, so that other upkeep gets its turn."""
        stop = time.monotonic() + budget_seconds
        expired = results.c.time < time.time() - self._max_age
        while self._drop_results(expired, float("inf")):
            if time.monotonic() > stop:
                return False
        while time.monotonic() < stop:
            excess, free = self._measure()
            # When something else fills the disk, passes' captures give way, and nothing more does.
            if not (
                self._drop_captures(Verdict.PASS, max(excess, _RESERVE_BYTES - free))
                or self._drop_captures(Verdict.UNDECIDED, excess)
                or self._drop_captures(Verdict.REJECT, excess)
                or self._drop_oldest(excess)
            ):
                return True
        return False

    def _measure(self) -> tuple[float, int]:
        """Bytes to drop for the quota, and free bytes."""
        with self._store.database.reading() as connection:
            kept = connection.scalar(select(func.sum(results.c.capture_bytes)).where(_KEPT)) or 0
        rows, free = self._store.database.used_bytes(), shutil.disk_usage(self._folder).free
        self._metrics.store_bytes.labels("captures").set(kept)
        self._metrics.store_bytes.labels("results").set(rows)
        self._metrics.disk_free.set(free)
        excess = kept + rows - self._quota
        return excess + (_HEADROOM * self._quota if excess > 0 else 0), free

    def _drop_captures(self, verdict: Verdict, wanted: float) -> bool:
        """One verdict at a time, so that the index gives the oldest without a scan."""
        if wanted <= 0:
            return False
        query = select(results.c.id, results.c.capture, results.c.capture_bytes)
        query = query.where(results.c.verdict == verdict, _KEPT, _UNLABELLED)
        query = query.order_by(results.c.id).limit(_BATCH)
        dropped = []
        with self._store.database.writing() as connection:
            for key, name, size in connection.execute(query).all():
                if wanted > 0:
                    self._store.captures.delete(name)  # first: a full disk has no room to commit
                    dropped.append(key)
                    wanted -= size
            update = results.update().where(results.c.id.in_(dropped))
            connection.execute(update.values(capture=None, capture_bytes=None))
        self._metrics.dropped.labels(f"{verdict}_capture").inc(len(dropped))
        return bool(dropped)

    def _drop_oldest(self, wanted: float) -> bool:
        # The last minute stays whatever the quota: PLCs are still asking about those parts.
        return wanted > 0 and self._drop_results(results.c.time < time.time() - 60, wanted)

    def _drop_results(self, which: ColumnElement[bool], wanted: float) -> bool:
        query = select(results.c.id, results.c.capture, func.length(maps.c.cells)).outerjoin(maps)
        query = query.where(which, _UNLABELLED).order_by(results.c.time).limit(_BATCH)
        dropped, captures = [], []
        with self._store.database.writing() as connection:
            for key, name, size in connection.execute(query).all():
                if wanted > 0:
                    dropped.append(key)
                    captures += [name] if name else []
                    wanted -= size or 0
            connection.execute(results.delete().where(results.c.id.in_(dropped)))
        for name in captures:
            self._store.captures.delete(name)
        self._metrics.dropped.labels("result").inc(len(dropped))
        return bool(dropped)
