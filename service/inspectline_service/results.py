"""A request to inspect a part, and its result."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from inspectline_models.errors import DeadlineError, Failure
from inspectline_models.heatmap import Region
from inspectline_models.verdict import Verdict


@dataclass(frozen=True)
class Order:
    """Who asks about what, and since when."""

    recipe: str
    station: str = "default"
    part: str | None = None
    deadline_ms: float | None = None
    arrived: float = field(default_factory=time.perf_counter)
    lot: str | None = None
    receipts: tuple[str, ...] = ()  # of the files that it came in; stored with its result
    expired: float | None = None  # when the capture became too old to answer for its part

    def elapsed_ms(self) -> float:
        return 1000 * (time.perf_counter() - self.arrived)

    @asynccontextmanager
    async def within_deadline(self) -> AsyncIterator[None]:
        limit = self.deadline_ms
        try:
            async with asyncio.timeout(limit and (limit - self.elapsed_ms()) / 1000):
                yield
            if limit and self.elapsed_ms() > limit:  # the loop's timers are a millisecond coarse
                raise TimeoutError
        except TimeoutError:
            raise DeadlineError(f"no verdict within the deadline of {limit:g} ms") from None


@dataclass(frozen=True)
class Span:
    """The lines of one chunk's result."""

    first_line: int  # as it was sent
    next_line: int  # that the next chunk must start with
    from_line: int  # the verdict covers this line
    to_line: int  # and all before this one
    top: int  # the line in the first row of its heatmap and capture


@dataclass(frozen=True)
class Result:
    station: str
    part: str | None
    recipe: str | None
    verdict: Verdict = Verdict.UNDECIDED
    id: int | None = None  # None until it is stored, and only a stored result can pass
    time: float = field(default_factory=time.time)
    version: str | None = None
    score: float | None = None
    threshold: float | None = None
    regions: tuple[Region, ...] = ()
    failure: Failure | None = None
    latency_ms: float = 0.0
    graph: str | None = None  # precision and device, such as "fp32/cpu"
    references: int | None = None  # the refresh in force; None for the recipe's own
    digest: str | None = None  # of the pixels
    capture: str | None = None  # the kept capture's file
    sampled: float | None = None  # for a pass whose capture was kept, the chance of that
    label: str | None = None
    note: str | None = None
    boxes: Sequence[Sequence[int]] | None = None  # a reviewer's: x, y, width and height of each
    lot: str | None = None
    defect_class: str | None = None
    region_count: int | None = None
    sent: dict[str, Any] | None = None  # what the kept capture's file does not say of itself
    late: bool = False  # its order had expired, so it is only for the record
    belt: Span | None = None  # None for a part, and for a chunk that did not move its belt
    blind_columns: Sequence[int] | None = None  # in which dead pixels were masked

    @property
    def thousandths(self) -> int:
        """The score in thousandths of the threshold, rounded up: over 1000 exactly if rejected."""
        if self.score is None or self.threshold is None:
            return 0
        most = 1000 if self.verdict is Verdict.PASS else 2**31 - 1  # a size rule may excuse more
        return math.ceil(min(1000 * (self.score / self.threshold), most))
