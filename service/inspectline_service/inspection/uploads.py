"""Assembling a capture that arrives one channel at a time. Event loop only."""

import time
from collections.abc import Awaitable
from dataclasses import dataclass, field

from inspectline_models.captures.decode import File, Hints
from inspectline_models.errors import (
    IncompleteUploadError,
    InspectlineError,
    MixedAttemptsError,
    OverloadedError,
    TooLargeError,
    WrongShapeError,
)
from inspectline_service.inspection.attempts import Attempt
from inspectline_service.inspection.inspector import Inspector
from inspectline_service.inspection.pipeline import Encoded
from inspectline_service.inspection.steps import Answer
from inspectline_service.recipes.catalog import Catalog
from inspectline_service.results import Order

_MOST_UPLOADS = 256
_Key = tuple[str, str | None]  # station, part


@dataclass
class _Upload:
    attempt: Attempt
    hints: Hints
    count: int
    channels: dict[int, bytes] = field(default_factory=dict)
    touched: float = field(default_factory=time.monotonic)
    last: int | None = None  # the channel that completed it

    @property
    def size(self) -> int:
        return sum(map(len, self.channels.values()))

    def source(self) -> Encoded:
        files = [File(f"channel {number}", data) for number, data in sorted(self.channels.items())]
        return Encoded(files, self.hints)


@dataclass(frozen=True)
class Progress:
    received: int
    channels: int


class Uploads:
    """Channel 0 always starts a new attempt, so channels of two attempts never meet."""

    def __init__(self, inspector: Inspector, catalog: Catalog, max_body: int) -> None:
        self._inspector, self._catalog, self._limit = inspector, catalog, max_body
        self._open: dict[_Key, _Upload] = {}
        # The last complete upload of each station, in case its answer was lost.
        self._complete: dict[str, _Upload] = {}

    async def put(
        self, order: Order, number: int, body: Awaitable[bytes], hints: Hints
    ) -> Answer | Progress:
        """An earlier pass is withdrawn from the first byte of channel 0, not its last."""
        inspector, key = self._inspector, (order.station, order.part)
        opening = inspector.begin(order) if number == 0 else None
        try:
            if opening and (replaced := self._open.pop(key, None)):
                await inspector.withdraw(replaced.attempt, "the upload restarted")
            data = await body
            if again := self._resent(order, number, data):
                return await inspector.inspect(opening or order, again.source())
            self._complete.pop(order.station, None)
            upload = self._add(order, number, data, hints, opening)
        except InspectlineError as error:
            return await (inspector.fail(opening, error) if opening else self.abort(order, error))
        if len(upload.channels) < upload.count:
            return Progress(len(upload.channels), upload.count)
        del self._open[key]
        upload.last, upload.attempt.order = number, order  # deadlines run from the last channel
        self._complete[order.station] = upload
        return await inspector.inspect(upload.attempt, upload.source())

    def _resent(self, order: Order, number: int, data: bytes) -> _Upload | None:
        upload = self._complete.get(order.station)
        if upload is None or (upload.last, upload.channels.get(number)) != (number, data):
            return None
        earlier = upload.attempt.order
        same = (earlier.recipe, earlier.part) == (order.recipe, order.part)
        return upload if same and (order.station, order.part) not in self._open else None

    def _channels(self, name: str) -> int:
        if name not in self._catalog.collecting or name in self._catalog.names():
            return self._catalog.get(name).recipe.manifest.input.own_shapes[-1][0]
        if (shape := self._catalog.collecting.get(name)) is None:
            raise WrongShapeError(f"to collect {name} by channel, give its shape in the console")
        return shape[0]

    def _add(
        self, order: Order, number: int, data: bytes, hints: Hints, opening: Attempt | None
    ) -> _Upload:
        key, limit = (order.station, order.part), self._limit
        count = self._channels(order.recipe)
        if number >= count:
            raise WrongShapeError(f"expected a channel from 0 to {count - 1}, got {number}")
        held = [*self._open.values(), *self._complete.values()]
        if len(held) >= _MOST_UPLOADS or sum(each.size for each in held) + len(data) > 2 * limit:
            self._complete.clear()
            crowded = len(self._open) >= _MOST_UPLOADS and number == 0
            if crowded or sum(each.size for each in self._open.values()) + len(data) > 2 * limit:
                raise OverloadedError(f"{len(self._open)} uploads are already under way")
        if opening:
            opening.check_not_overtaken()  # by another channel 0, while this one arrived
            if key in self._open:
                raise MixedAttemptsError("two uploads of this part began at once; start again")
            self._open[key] = _Upload(opening, hints, count)
        if (upload := self._open.get(key)) is None:
            raise MixedAttemptsError(f"expected channel 0 to start the upload, got {number}")
        same_job = (upload.attempt.order.recipe, upload.hints) == (order.recipe, hints)
        if not same_job or upload.channels.setdefault(number, data) != data:
            raise MixedAttemptsError(
                f"channel {number} does not belong with those before; start again at channel 0"
            )
        if upload.size > limit:
            raise TooLargeError(f"expected at most {limit:,} bytes in all channels together")
        upload.touched = time.monotonic()
        return upload

    async def abort(self, order: Order, error: InspectlineError) -> Answer:
        """A failed channel fails its whole attempt."""
        upload = self._open.pop((order.station, order.part), None)
        if upload is None:
            return await self._inspector.fail(self._inspector.begin(order), error)
        upload.attempt.order = order
        return await self._inspector.fail(upload.attempt, error, upload.source())

    async def expire(self, timeout: float) -> None:
        cutoff = time.monotonic() - timeout
        self._complete = {
            key: each for key, each in self._complete.items() if each.touched > cutoff
        }
        for key in list(self._open):
            if (upload := self._open.get(key)) and upload.touched <= cutoff:
                got = f"{len(upload.channels)} of {upload.count} channels"
                await self.abort(upload.attempt.order, IncompleteUploadError(f"only {got} arrived"))
