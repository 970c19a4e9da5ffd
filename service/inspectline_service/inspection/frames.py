"""Noticing a frozen camera: a capture that is, wholly or in part, one of the station's last."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from itertools import takewhile

import xxhash

from inspectline_models.arrays import Samples
from inspectline_models.errors import FrozenCameraError, RepeatedCaptureError
from inspectline_models.rows import FRAMES_COMPARED, Prints, RowCheck
from inspectline_service.inspection.attempts import RETRY_SECONDS
from inspectline_service.results import Result
from inspectline_service.store.results import ResultStore

_MOST_STATIONS = 1024
_MOST_PRINT_BYTES = 64 << 20


def digest(samples: Samples) -> str:
    """Of the pixels that are scored, whatever file or layout brought them."""
    hasher = xxhash.xxh3_128(f"{samples.shape} {samples.dtype.name}".encode())
    hasher.update(samples.data)
    return hasher.hexdigest()


def _subject(result: Result) -> tuple[str | None, int | None]:
    """What a capture is of: its part, and on a belt its first line."""
    return result.part, (result.sent or {}).get("first_line")


@dataclass
class _Frame:
    first: Result  # of the attempt that first brought these pixels
    rows: Prints | None  # None for one from before a restart, or once memory is short
    suspect: bool = False  # the camera was found frozen, so no part can claim these pixels

    def describe(self) -> str:
        part, line = _subject(self.first)
        if line is not None:
            return f"an earlier chunk of this station, from line {line}"
        return "an earlier capture of this station" + ("" if part is None else f", part {part!r}")


class Frames:
    """Kept in memory, since the part before may not have reached the store yet."""

    def __init__(self, store: ResultStore) -> None:
        self.store, self._lock = store, threading.Lock()
        # By digest, oldest first; the station that has been idle longest comes first too.
        self._stations: OrderedDict[str, dict[str | None, _Frame]] = OrderedDict()
        self._bytes = 0

    def _frames(self, station: str) -> dict[str | None, _Frame]:
        if (frames := self._stations.get(station)) is not None:
            return frames
        stored: dict[str | None, _Frame] = {}
        for result in self.store.last_frames(station):
            frame = stored.setdefault(result.digest, _Frame(result, None))
            frame.suspect |= bool(result.failure and result.failure.name == FrozenCameraError.name)
        with self._lock:
            return self._stations.setdefault(station, dict([*stored.items()][-FRAMES_COMPARED:]))

    def check_retry(self, result: Result) -> None:
        """A retry is no new frame, so the station's last ones stay what they were."""
        frames = self._frames(result.station)
        with self._lock:
            _is_retry(result, frames)

    def check(self, result: Result, samples: Samples, rows: Prints, check: RowCheck) -> None:
        """Take the capture as the station's newest, and raise if it is not wholly new."""
        frames = self._frames(result.station)
        with self._lock:
            # A retry is compared again, since its first try may not have got that far.
            frame = frames[result.digest] if _is_retry(result, frames) else _Frame(result, rows)
            before = takewhile(lambda each: each is not frame, frames.values())
            earlier = [(each, each.rows) for each in before if each.rows is not None][::-1]
            if result.digest not in frames:
                self._add(frame, rows.nbytes, frames)
        if found := check.stale(samples, rows, [prints for _, prints in earlier]):
            frame.suspect, (index, stale) = True, found
            source = earlier[index][0].describe()
            raise FrozenCameraError(f"the frame is incomplete: {stale} are left over from {source}")

    def _add(self, frame: _Frame, size: int, frames: dict[str | None, _Frame]) -> None:
        frames = self._stations.setdefault(frame.first.station, frames)
        self._stations.move_to_end(frame.first.station)
        frames[frame.first.digest] = frame
        self._bytes += size
        if len(frames) > FRAMES_COMPARED:
            self._forget_rows(frames.pop(next(iter(frames))))
        while len(self._stations) > _MOST_STATIONS:
            for each in self._stations.popitem(last=False)[1].values():
                self._forget_rows(each)
        if self._bytes > _MOST_PRINT_BYTES + size:
            aged = (
                (age, each)
                for station in self._stations.values()
                for age, each in enumerate(reversed(station.values()))
            )
            for _, each in sorted(aged, key=lambda pair: -pair[0]):
                if self._bytes > _MOST_PRINT_BYTES + size and each is not frame:
                    self._forget_rows(each)

    def _forget_rows(self, frame: _Frame) -> None:
        self._bytes -= 0 if frame.rows is None else frame.rows.nbytes
        frame.rows = None


def _is_retry(result: Result, frames: dict[str | None, _Frame]) -> bool:
    """Only the same part may send the same pixels again: soon, and before it sends others."""
    if (frame := frames.get(result.digest)) is None:
        return False
    first, subject = frame.first, _subject(frame.first)
    same_part = subject != (None, None) and _subject(result) == subject
    replaced = any(
        _subject(each.first) == subject and first.time < each.first.time < result.time
        for each in frames.values()
    )
    if frame.suspect or not same_part or replaced or abs(result.time - first.time) > RETRY_SECONDS:
        frame.suspect = True
        frames[result.digest] = frames.pop(result.digest)  # it is not forgotten while it comes
        named = _subject(result) != (None, None)
        raise (FrozenCameraError if named else RepeatedCaptureError)(
            f"the camera may be frozen: the pixels are those of {frame.describe()}. To judge "
            f"one file again, use the console's Try page or POST /v1/recipes/{result.recipe}/try"
        )
    return True
