"""The one owner of a part's outcome, which is that of its latest attempt.

Every write of a result and every reading of an outcome goes through here. The architecture page
has the diagram. Methods that say "Blocks" use the store; the others suit the event loop.
"""

import itertools
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

from sqlalchemy import Connection

from inspectline_models.arrays import Samples
from inspectline_models.captures.decode import File
from inspectline_models.errors import (
    DeadlineError,
    InspectlineError,
    MixedAttemptsError,
    StoreError,
)
from inspectline_service.inspection.journal import EVERY_PART, Journal, Key
from inspectline_service.inspection.queues import ResultQueue
from inspectline_service.results import Order, Result
from inspectline_service.store.results import Heatmap, ResultStore

RETRY_SECONDS = 60  # later, the same pixels are no retry: the part id may have come round again
_MOST_UNSTORED = 50_000
_SETTLE_BATCH = 50


class State(Enum):
    OPEN = auto()  # it may store a verdict
    FAILED = auto()  # it may store only its failure
    OVERTAKEN = auto()  # by a later attempt at the part; it may store nothing


@dataclass(eq=False)
class Attempt:
    order: Order
    sequence: int
    began: float  # Unix seconds; its result carries this time
    state: State = State.OPEN
    claimed: bool = False  # it has had the store's writer, so the store may have its outcome

    @property
    def key(self) -> Key | None:
        """The part whose outcome it decides. One that has expired decides none."""
        order = self.order
        return None if order.part is None or order.expired else (order.station, order.part)

    def blank(self) -> Result:
        """Its result so far: undecided."""
        order = self.order
        named = (order.station, order.part, order.recipe or None)
        return Result(*named, time=self.began, lot=order.lot, late=bool(order.expired))

    def check_open(self) -> None:
        if self.state is State.FAILED:
            raise DeadlineError("this attempt has already been answered")
        self.check_not_overtaken()

    def check_not_overtaken(self) -> None:
        if self.state is State.OVERTAKEN:
            raise MixedAttemptsError("a later attempt at this part has already been answered")


@dataclass(frozen=True)
class _Unstored:
    """A part's latest outcome, a failure, that the store does not have."""

    attempt: Attempt
    result: Result
    last_id: int  # that the store had given out by then


@dataclass
class Panel:
    """What the fieldbus shows of a station."""

    busy: int = 0
    counter: int = 0
    recipe: str | None = None  # of its latest attempt
    result: Result | None = None
    sequence: int = 0  # of that result's attempt


class Attempts:
    def __init__(
        self,
        store: ResultStore,
        journal: Journal,
        stations: Sequence[str],
        clock: Callable[[], float] = time.time,
        queued: bool = False,
        veto: Callable[[Order], None] = lambda _: None,
    ) -> None:
        """`stations` are those that have a panel, and if `queued` a queue too.

        `veto` may raise at the last moment before a verdict is stored.
        """
        self._store, self._journal, self._clock = store, journal, clock
        self._panels = {name: Panel() for name in stations}
        self.queues = {name: ResultQueue() for name in stations if queued}
        self._veto = veto
        self._lock, self._sequence = threading.Lock(), itertools.count(1)
        self._under_way: dict[Key, list[Attempt]] = {}  # oldest first, and none overtaken
        self._unstored: OrderedDict[Key, _Unstored] = OrderedDict()
        self._unsettled: set[Key] = set()  # of those, where the store may still show an older one
        for key, began in journal.left.items():
            self._keep_lost(key, began)

    def begin(self, order: Order) -> Attempt:
        """From now on the part has no outcome, until this attempt or a later one ends."""
        attempt = Attempt(order, next(self._sequence), self._clock())
        if panel := self._panel_of(attempt):
            panel.busy, panel.recipe = panel.busy + 1, order.recipe or panel.recipe
        if key := attempt.key:
            if queue := self.queues.get(order.station):
                queue.withdraw(key[1])
            with self._lock:
                self._journal.add(key, attempt.began)
                self._under_way.setdefault(key, []).append(attempt)
                self._unsettled.discard(key)
                if earlier := self._unstored.pop(key, None):
                    earlier.attempt.state = State.OVERTAKEN
        return attempt

    def fill_in(self, attempt: Attempt, order: Order) -> None:
        """The capture has come for an attempt that began with only its part's id."""
        attempt.order = replace(order, part=attempt.order.part)
        if panel := self._panel_of(attempt):
            panel.recipe = order.recipe or panel.recipe

    def fail(self, attempt: Attempt) -> None:
        """It can no longer earn a verdict, and nor can any earlier attempt at the part."""
        with self._lock:
            if attempt.state is State.OPEN:
                attempt.state = State.FAILED
                self._overtake(attempt)

    def give_way(self, attempt: Attempt) -> None:
        """Leave the part to a later attempt that is under way, if there is one."""
        with self._lock:
            if attempt in (others := self._others(attempt))[:-1]:
                attempt.state = State.OVERTAKEN
                others.remove(attempt)

    def end(self, attempt: Attempt, result: Result, retry: bool = False) -> None:
        """Once for each attempt, before its answer leaves."""
        with self._lock:
            self._show(attempt, result, retry)
            if attempt.state is State.OVERTAKEN:
                return
            queue = self.queues.get(result.station)
            if queue is not None and self._is_latest(attempt):
                queue.add(result)
            if not (key := attempt.key):
                return
            self._overtake(attempt)
            self._under_way[key].remove(attempt)
            if self._under_way[key]:
                attempt.state = State.OVERTAKEN
                return
            del self._under_way[key]
            if result.id is None:
                self._keep(key, _Unstored(attempt, result, self._store.last_id))
            else:
                self._journal.remove(key)

    def _others(self, attempt: Attempt) -> list[Attempt]:
        return self._under_way.get(attempt.key, []) if attempt.key else []

    def _is_latest(self, attempt: Attempt) -> bool:
        return not attempt.order.expired and self._others(attempt)[-1:] in ([], [attempt])

    def _panel_of(self, attempt: Attempt) -> Panel | None:
        return None if attempt.order.expired else self._panels.get(attempt.order.station)

    def _overtake(self, attempt: Attempt) -> None:
        others = self._others(attempt)
        while others and others[0].sequence < attempt.sequence:
            others.pop(0).state = State.OVERTAKEN

    def _show(self, attempt: Attempt, result: Result, retry: bool) -> None:
        if (panel := self._panel_of(attempt)) is None:
            return
        panel.busy -= 1
        shown = panel.result
        # A retry is news only where it replaces another outcome of the same part.
        known = retry and shown and (shown.part != result.part or shown.id == result.id)
        if attempt.state is not State.OVERTAKEN and attempt.sequence > panel.sequence and not known:
            panel.result, panel.sequence = result, attempt.sequence
            panel.counter += 1

    def _keep(self, key: Key, unstored: _Unstored) -> None:
        self._unstored[key] = unstored
        self._unsettled.add(key)
        if len(self._unstored) > _MOST_UNSTORED:
            oldest = next(each for each in self._unstored if each != EVERY_PART)
            self._unstored.pop(oldest).attempt.state = State.OVERTAKEN
            if oldest in self._unsettled:  # no longer knowing which part, withhold them all
                self._journal.add(EVERY_PART, self._clock())
                self._journal.remove(oldest)
                self._unsettled.remove(oldest)
                self._keep_lost(EVERY_PART, self._clock())

    def _keep_lost(self, key: Key, began: float) -> None:
        attempt = Attempt(Order("", *key), 0, began, State.FAILED)
        failure = InspectlineError("the server stopped before it could store this attempt")
        result = replace(attempt.blank(), failure=failure.failure())
        self._keep(key, _Unstored(attempt, result, 0))

    def _claim(self, attempt: Attempt, connection: Connection, failure: bool = False) -> None:
        """Runs with the store's writer held, so rows reach it in the order of their attempts."""
        key, order, store = attempt.key, attempt.order, self._store
        if not failure:
            self._veto(order)
        late = key and store.overtaken_elsewhere(connection, *key, attempt.began, self._clock())
        with self._lock:
            if key and late and attempt in (others := self._others(attempt)):
                self._overtake(attempt)
                others.pop(0).state = State.OVERTAKEN
                if not others:
                    del self._under_way[key]
                    self._journal.remove(key)
            elif late:
                attempt.state = State.OVERTAKEN
            (attempt.check_not_overtaken if failure else attempt.check_open)()
            self._overtake(attempt)
            attempt.claimed = True
        if order.expired and order.part:  # an earlier pass must not outlive a later, expired try
            store.retire_until(connection, order.station, order.part, order.expired)

    def record(
        self,
        attempt: Attempt,
        result: Result,
        heatmap: Heatmap | None,
        capture: Samples | Sequence[File] | None,
    ) -> Result:
        """Blocks. Store what the attempt has earned, unless it has failed or been overtaken."""
        attempt.check_open()
        claim = partial(self._claim, attempt)
        return self._store.record(result, heatmap, capture, claim, attempt.order.receipts)

    def record_failure(
        self, attempt: Attempt, result: Result, capture: Samples | Sequence[File] | None
    ) -> Result:
        """Blocks. It may come after the attempt's end, when the answer could not wait."""
        attempt.check_not_overtaken()
        claim = partial(self._claim, attempt, failure=True)
        return self._store.record(result, None, capture, claim, attempt.order.receipts)

    def earlier_try(self, result: Result) -> Result | None:
        """Blocks. The result that an attempt with this recipe version and digest is a retry of."""
        earlier = None if result.part is None else self._store.same_capture(result)
        return earlier if earlier and abs(result.time - earlier.time) <= RETRY_SECONDS else None

    def repeat(self, attempt: Attempt, earlier: Result) -> Result:
        """Blocks. Make an earlier try's result the outcome of this attempt too."""
        if attempt.order.expired:
            return earlier
        if attempt.state is State.OVERTAKEN and (key := attempt.key):
            with self._lock:
                later = self._others(attempt)
                failed = key in self._unstored or any(a.state is State.FAILED for a in later)
            if not failed and self._store.standing(*key) == earlier:  # only by a copy of itself
                return earlier
        self._store.reinstate(earlier, partial(self._claim, attempt))
        return earlier

    def tell_replicas(self, key: Key) -> None:
        """Blocks. Withdraw in the store what the attempt under way at this part replaces.

        Other servers cannot see the attempt, and if this one dies they never hear of it.
        """
        if self._store.fault or not self.pending(key):
            return
        # After a failed write, the attempt's own write or `settle` withdraws them.
        with suppress(StoreError), self._store.database.writing() as connection:
            with self._lock:
                latest = self._under_way.get(key, [])[-1:]
            if latest and not latest[0].claimed:
                self._store.retire_until(connection, *key, latest[0].began)

    def settle(self) -> None:
        """Blocks. Have the store withdraw what the unstored failures have replaced."""
        try:
            while self._unsettled:
                self._settle_some()
        except StoreError:
            self._journal.sync()
            raise

    def _settle_some(self) -> None:
        batch: dict[Key, _Unstored] = {}

        def parts() -> Iterator[tuple[str, str, int, float]]:
            with self._lock:
                keys = itertools.islice(self._unsettled, _SETTLE_BATCH)
                batch.update({key: self._unstored[key] for key in keys if key != EVERY_PART})
            return ((*key, each.last_id, each.attempt.began) for key, each in batch.items())

        if everything := self._unstored.get(EVERY_PART):
            self._store.retire_all()
            batch[EVERY_PART] = everything
        else:
            self._store.retire(parts)
        with self._lock:
            for key, each in batch.items():
                if self._unstored.get(key) is each:
                    self._unsettled.remove(key)
                    self._journal.remove(key)
                    if key == EVERY_PART:
                        del self._unstored[key]

    def pending(self, key: Key) -> bool:
        return key in self._under_way

    def begun_since(self, key: Key, began: float) -> bool:
        """`ResultStore.asked_since` for the attempts that the store does not have."""
        with self._lock:
            unstored = self._unstored.get(key)
            known = [*self._under_way.get(key, ()), *([unstored.attempt] if unstored else ())]
        return any(each.began > began and not each.order.receipts for each in known)

    def outcome(self, key: Key, after: int = 0) -> Result | None:
        """Blocks. None while an attempt is under way, or if the outcome is no newer than `after`.

        An attempt that begins and ends during this call is not seen; the caller must watch for it.
        """
        with self._lock:
            pending, unstored = self.pending(key), self._unstored.get(key)
            withheld = EVERY_PART in self._unstored
        if pending:
            return None
        stored = None
        if not withheld and (unstored is None or self._store.database.shared):
            try:
                stored = self._store.standing(*key)
            except StoreError:
                if unstored is None:
                    raise
        # Another server may have stored a later attempt. In doubt, the failure stands.
        if unstored and not (
            stored and (stored.id or 0) > unstored.last_id and stored.time > unstored.attempt.began
        ):
            return unstored.result if unstored.last_id >= after else None
        return stored if stored and (stored.id or 0) > after else None

    def panel(self, station: str) -> Panel:
        """While the part shown is being inspected again, its earlier result is withdrawn."""
        panel = self._panels[station]
        part = panel.result and panel.result.part
        return replace(panel, result=None) if part and self.pending((station, part)) else panel
