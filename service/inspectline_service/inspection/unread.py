"""Captures that were refused before they were read, as on overload.

A camera that freezes on such a frame would have it judged for the next part. Its pixels are not
known, so it is known by its bytes.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable

from inspectline_models.errors import FrozenCameraError
from inspectline_models.rows import FRAMES_COMPARED

_MOST_STATIONS = 1024


class Unread:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Each station's last captures, oldest first: the fingerprint and part of an unread one,
        # and None for one that was read. A station with no unread one is not listed.
        self._stations: OrderedDict[str, list[tuple[str, str] | None]] = OrderedDict()

    def add(self, station: str, part: str, fingerprint: str) -> None:
        with self._lock:
            self._push(station, (fingerprint, part))
            if len(self._stations) > _MOST_STATIONS:
                self._stations.popitem(last=False)

    def _push(self, station: str, capture: tuple[str, str] | None) -> None:
        last = [*self._stations.pop(station, ()), capture][-FRAMES_COMPARED:]
        if any(last):
            self._stations[station] = last

    def check(self, station: str, part: str | None, fingerprint: Callable[[], str]) -> None:
        """Raise if these bytes came for another part."""
        if station not in self._stations:
            return
        own = fingerprint()
        with self._lock:
            unread = filter(None, self._stations.get(station, ()))
            others = [other for each, other in unread if each == own and other != part]
            # While it comes again, it is not forgotten.
            self._push(station, (own, others[0]) if others else None)
        if others and part:
            raise FrozenCameraError(
                f"the camera may be frozen: the capture is the one sent for part {others[0]!r}"
            )
