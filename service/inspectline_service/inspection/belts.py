"""Each station's endless belt.

The store says how far a belt has come, and answers a retry. Memory holds only the overlap, which
is replaced once a chunk's result is stored. So a chunk that fails leaves the belt as it was.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import bindparam, func, select

from inspectline_models.belt import Place, Tail
from inspectline_service.inspection.attempts import RETRY_SECONDS
from inspectline_service.results import Result
from inspectline_service.store.results import ResultStore
from inspectline_service.store.schema import results

_MOST_BELTS, _MOST_BYTES = 256, 256 << 20
_GRACE_SECONDS = 0.1  # for a chunk that was sent earlier, and has been overtaken on its way
_NEWEST = select(func.max(results.c.id)).filter_by(station=bindparam("station"))


class Belt:
    def __init__(self, store: ResultStore, station: str, changed: threading.Condition) -> None:
        self._store, self._station = store, station
        self.in_hand: list[int] = []  # each chunk's first line
        self._changed, self._busy = changed, False
        self.tail = Tail()
        self._key: int | None = None  # the result that left this tail
        self._sure = False  # that this server has stored no later chunk

    @contextmanager
    def turn(self, first_line: int) -> Iterator[None]:
        """One chunk at a time, in the order of their lines. So a retry finds its first try."""
        patience = time.monotonic() + _GRACE_SECONDS
        with self._changed:
            while True:
                if self._busy or min(self.in_hand) < first_line:
                    self._changed.wait()
                elif self.tail.end < first_line and (left := patience - time.monotonic()) > 0:
                    self._changed.wait(left)
                else:
                    break
            self._busy = True
        try:
            yield
        finally:
            self._busy = False  # the others are woken as its chunk leaves `in_hand`

    def _current(self) -> bool:
        database = self._store.database
        if not (self._sure and database.shared):
            return self._sure
        return bool(database.rows(_NEWEST, station=self._station)[0][0] == self._key)

    def catch_up(self, result: Result, place: Place) -> Result | None:
        """Blocks. Learn what the store knows better, and give the result of an earlier try."""
        if place.first_line == self.tail.end and self._current():
            return None
        stored = reversed(self._store.last_frames(self._station))
        chunks = [(each, each.belt) for each in stored if each.belt]
        if chunks and chunks[0][0].id != self._key:
            newest, span = chunks[0]
            self.tail, self._key = Tail(span.next_line, span.to_line), newest.id
        self._sure = True
        wanted = place.first_line, result.digest, result.recipe, result.part
        for each, span in chunks:
            same = (span.first_line, each.digest, each.recipe, each.part) == wanted
            if same and abs(result.time - each.time) <= RETRY_SECONDS:
                return each
        return None

    def move_on(self, tail: Tail, record: Callable[[], Result]) -> Result:
        self._sure = False  # a write that fails may still have reached the store
        result = record()
        self.tail, self._key, self._sure = tail, result.id, True
        return result


class Belts:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._belts: OrderedDict[str, Belt] = OrderedDict()  # the longest idle comes first

    @contextmanager
    def handling(self, store: ResultStore, station: str, first_line: int) -> Iterator[Belt]:
        """Later chunks of the station wait for this one."""
        with self._changed:
            if (belt := self._belts.get(station)) is None:
                belt = self._belts[station] = Belt(store, station, self._changed)
            self._belts.move_to_end(station)
            belt.in_hand.append(first_line)
        try:
            yield belt
        finally:
            with self._changed:
                self._forget_idle()
                belt.in_hand.remove(first_line)
                self._changed.notify_all()

    def _forget_idle(self) -> None:
        """Such a belt goes on as after a restart."""
        size = sum(belt.tail.nbytes for belt in self._belts.values())
        for station, belt in list(self._belts.items()):
            if size <= _MOST_BYTES and len(self._belts) <= _MOST_BELTS:
                return
            if not belt.in_hand:
                size -= self._belts.pop(station).tail.nbytes
