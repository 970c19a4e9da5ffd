"""The one entry point of every adapter. It has no HTTP in it, and runs on the event loop."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from inspectline_models.errors import (
    DeadlineError,
    IncompleteUploadError,
    InspectlineError,
    MixedAttemptsError,
    OverloadedError,
    StoreError,
)
from inspectline_service.inspection.attempts import Attempt, Attempts, Panel
from inspectline_service.inspection.collecting import CollectingError
from inspectline_service.inspection.journal import Key
from inspectline_service.inspection.lookups import LookUps
from inspectline_service.inspection.pipeline import Pipeline, Source, evidence, how_sent, size_of
from inspectline_service.inspection.queues import ResultQueue
from inspectline_service.inspection.steps import Answer, stamped
from inspectline_service.inspection.workers import Workers
from inspectline_service.monitoring.metrics import Metrics
from inspectline_service.names import check_names
from inspectline_service.recipes.catalog import WORKERS, Catalog
from inspectline_service.results import Order, Result
from inspectline_service.settings import Settings
from inspectline_service.store.results import ResultStore
from inspectline_service.store.selections import Selections

_FAILURE_RECORD_SECONDS = 0.25  # how long the answer to a missed deadline waits to be stored
log = logging.getLogger(__name__)


class Inspector:
    def __init__(
        self,
        settings: Settings,
        store: ResultStore,
        catalog: Catalog,
        attempts: Attempts,
        pipeline: Pipeline,
        metrics: Metrics,
        selections: Selections,
    ) -> None:
        self._store, self._catalog, self._attempts = store, catalog, attempts
        self._pipeline, self._metrics, self._selections = pipeline, metrics, selections
        self._announced: dict[str, Attempt] = {}  # by station; each waits for its capture
        self._workers = Workers(WORKERS, settings.max_queue, 4 * settings.max_body)
        most_waiting = max(settings.max_connections // 2, 1)
        self._look_ups = LookUps(attempts, most_waiting, poll=store.database.shared)
        self._recorder = ThreadPoolExecutor(1, "record")
        self._herald = ThreadPoolExecutor(1, "herald")
        self._recordings = asyncio.Semaphore(settings.max_queue)
        self._turns: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()
        self._subscribers: list[Callable[[Result], None]] = []
        metrics.ready.set_function(lambda: self.obstacle() is None)
        metrics.queue.set_function(lambda: self._workers.in_hand)
        metrics.watch(
            "recipe_ready",
            "1 when able to inspect with it",
            ["recipe"],
            lambda: {(name,): self.obstacle(name) is None for name in catalog.names()},
        )

    async def inspect(self, order: Order | Attempt, source: Source | Awaitable[Source]) -> Answer:
        """Judge a capture. Whatever goes wrong with it, the answer is an undecided result.

        While an awaitable `source` arrives, the part has no outcome and its deadline runs. An
        attempt from `begin` takes the place of the order where the capture comes in pieces.
        """
        attempt, arrived = order if isinstance(order, Attempt) else self.begin(order), None
        try:
            async with attempt.order.within_deadline():
                arrived = source if isinstance(source, Source) else await source
                self._selections.check(attempt.order)
                # Attempts at one part take turns, so that a retry finds what it is a retry of.
                turn = asyncio.Lock()
                async with self._turns.setdefault(attempt.key, turn) if attempt.key else turn:
                    work = partial(self._pipeline.run, attempt, arrived, time.perf_counter())
                    answer = await self._workers.run(attempt.order, size_of(arrived), work)
        except InspectlineError as error:
            return await self.fail(attempt, error, arrived)
        except Exception:
            log.exception("inspection failed")
            return await self.fail(attempt, InspectlineError("see the server's log"), arrived)
        except asyncio.CancelledError:
            self._end(attempt, self._refusal(attempt, InspectlineError("it was cancelled")))
            raise
        if not answer.retry:
            self._metrics.count(answer.result)
        return self._end(attempt, answer)

    def begin(self, order: Order) -> Attempt:
        """Start an attempt, which one call of `inspect`, `fail` or `withdraw` must then end."""
        check_names(order.station, order.part)
        attempt = self._announced.get(order.station)
        if attempt and order.part in (None, attempt.order.part) and not order.expired:
            del self._announced[order.station]
            # A later attempt at the part cannot have begun: it would have been this one.
            self._attempts.fill_in(attempt, order)
            return attempt
        attempt = self._attempts.begin(order)
        self._changed(attempt.key)
        return attempt

    def _changed(self, key: Key | None) -> None:
        """An attempt at the part has begun or ended. No part waits for the store to hear of it."""
        self._look_ups.wake(key)
        if key and self._store.database.shared and self._attempts.pending(key):
            self._herald.submit(self._attempts.tell_replicas, key)

    async def announce(self, station: str, part: str | None) -> None:
        """The station's next capture without a part id is of this part. None takes that back.

        Only one part can wait. With two, a missed trigger would give each the other's verdict.
        """
        order = Order(self._selections.recipe(station), station, part)
        if (waiting := self._announced.pop(station, None)) is None:
            if part:
                self._announced[station] = self.begin(order)
        elif part is None:
            await self.fail(waiting, IncompleteUploadError("the PLC gave up on the capture"))
        else:
            error = MixedAttemptsError(
                f"part {part!r} was announced before the capture of {waiting.order.part!r} came, "
                "so the next capture could be of either"
            )
            second = self.begin(order)
            await self.fail(waiting, error)
            await self.fail(second, error)
            raise error

    def announced(self, station: str) -> bool:
        return station in self._announced

    async def expire_announced(self, timeout: float) -> None:
        for station in list(self._announced):
            attempt = self._announced.get(station)
            if attempt and attempt.order.elapsed_ms() >= 1000 * timeout:
                error = IncompleteUploadError("the part was announced, but no capture came")
                await self.fail(self._announced.pop(station), error)

    async def fail(
        self, attempt: Attempt, error: InspectlineError, source: Source | None = None
    ) -> Answer:
        """End an attempt as undecided, stored unless the server is overloaded or cannot store."""
        answer = self._refusal(attempt, error)
        try:
            if source is not None:
                self._pipeline.turned_away(attempt, source)
            if not (isinstance(error, OverloadedError | StoreError) or self._recordings.locked()):
                patience = _FAILURE_RECORD_SECONDS if isinstance(error, DeadlineError) else None
                with suppress(StoreError, MixedAttemptsError, TimeoutError):
                    recording = await self._record(attempt, answer.result, source)
                    answer = Answer(await asyncio.wait_for(asyncio.shield(recording), patience))
        finally:
            self._end(attempt, answer)
        return answer

    async def withdraw(self, attempt: Attempt, why: str) -> None:
        """End an attempt that its sender has replaced with a later one."""
        self._attempts.give_way(attempt)
        await self.fail(attempt, MixedAttemptsError(why))

    def _refusal(self, attempt: Attempt, error: InspectlineError) -> Answer:
        self._attempts.fail(attempt)
        latency = attempt.order.elapsed_ms()
        return Answer(replace(attempt.blank(), failure=error.failure(), latency_ms=latency))

    async def _record(
        self, attempt: Attempt, result: Result, source: Source | None
    ) -> asyncio.Future[Result]:
        """It holds its place, and its capture, until it is written."""

        def written(recording: asyncio.Future[Result]) -> None:
            self._recordings.release()
            if not (recording.cancelled() or recording.exception()):
                self._metrics.count(recording.result())

        if entry := self._catalog.entries.get(attempt.order.recipe):
            result = stamped(result, entry)
        result = replace(result, sent=how_sent(source))
        await self._recordings.acquire()
        recording = asyncio.get_running_loop().run_in_executor(
            self._recorder, self._attempts.record_failure, attempt, result, evidence(source)
        )
        recording.add_done_callback(written)
        return recording

    def _end(self, attempt: Attempt, answer: Answer) -> Answer:
        result = answer.result
        self._attempts.end(attempt, result, answer.retry)
        self._changed(attempt.key)
        if answer.retry:
            self._metrics.retries.inc()
            return answer
        for stage, seconds in answer.stages.items():
            self._metrics.stage.labels(result.recipe, stage).observe(seconds)
        if (failure := result.failure) and failure.name != CollectingError.name:
            self._metrics.errors.labels(failure.name).inc()
            fields = {"error": failure.name, "id": result.id, "recipe": result.recipe}
            fields |= {"station": result.station, "part": result.part}
            log.warning(failure.detail, extra={"fields": fields})
        for subscriber in self._subscribers:
            try:
                subscriber(result)
            except Exception:
                log.exception("a subscriber to results failed")
        return answer

    @contextmanager
    def subscribed(self, subscriber: Callable[[Result], None]) -> Iterator[None]:
        """It gets each attempt's result but a retry's, before the answer leaves. It must not wait.

        These are this server's results. Those with an id are in the store, for replicas too.
        """
        self._subscribers = [*self._subscribers, subscriber]
        try:
            yield
        finally:
            self._subscribers = [each for each in self._subscribers if each is not subscriber]

    async def look_up(self, station: str, part: str, after: int, wait_ms: float) -> Result | None:
        """The outcome of the part's latest attempt; None while that is pending, or not newer."""
        check_names(station, part)
        return await self._look_ups.get((station, part), after, wait_ms)

    def stop_waiting(self) -> None:
        """The server is stopping, and a look-up that waits on would keep its successor out."""
        self._look_ups.stop_waiting()

    def panel(self, station: str) -> Panel:
        return self._attempts.panel(station)

    def queue(self, station: str) -> ResultQueue:
        """Only where a PLC may write, since it could not acknowledge otherwise."""
        return self._attempts.queues[station]

    @property
    def backlog(self) -> int:
        """Captures that wait for a thread. Other work should let them go first."""
        return self._workers.backlog

    def obstacle(self, recipe: str | None = None) -> str | None:
        """Why it cannot inspect with `recipe`; or, if it serves none so named, with any at all."""
        if fault := self._store.fault or self._catalog.fatal:
            return fault
        names = self._catalog.names()
        cause: str | None = "no recipe is loaded"
        for name in [recipe] if recipe and recipe in names else names:
            stall = "inference has stalled" if self._workers.stalled(name) else None
            if not (cause := self._catalog.fault(name) or stall):
                break
        return cause

    def close(self) -> None:
        self._workers.close()
        self._recorder.shutdown()
        self._herald.shutdown()
        self._look_ups.close()
