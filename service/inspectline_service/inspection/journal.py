"""The parts whose stored results may be out of date, in a file that outlasts the process.

It is needed when the store cannot be written, so it takes all its room beforehand and is only ever
overwritten in place. Syncing it would slow every part, so after a power cut it names every part.
"""

import os
import struct
import time
import uuid
from contextlib import suppress
from pathlib import Path

Key = tuple[str, str]  # station, part
EVERY_PART: Key = ("", "")
_SLOT = struct.Struct("<?d256s247s")  # in use, when its attempt began, station, part
_SLOTS = 1024  # the first is for EVERY_PART
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_CLOSED = bytes(16)  # after the slots; while the file is open, the machine's boot id stands there


def _boot_id() -> bytes:
    """Where it is unknown, every crash counts as a power cut."""
    try:
        return uuid.UUID(_BOOT_ID.read_text().strip()).bytes
    except (OSError, ValueError):
        return uuid.uuid4().bytes


class Journal:
    def __init__(self, path: Path, slots: int = _SLOTS, sole_record: bool = True) -> None:
        """It is not the `sole_record` where the store is told of each attempt as it begins."""
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        self._size = size = slots * _SLOT.size
        data = os.pread(self._file, size, 0)
        with suppress(OSError):  # a full disk must not keep the server from starting to clear it
            os.pwrite(self._file, bytes(size - len(data)), len(data))
        self._slots: dict[Key, int] = {}
        self.left: dict[Key, float] = {}  # by the process before, with when each began
        for slot, (used, began, *names) in enumerate(_SLOT.iter_unpack(data.ljust(size, b"\0"))):
            station, part = (name.rstrip(b"\0").decode(errors="replace") for name in names)
            if used and (station, part) in self._slots:
                self._write(slot, None)
            elif used:
                self._slots[station, part], self.left[station, part] = slot, began
        self._free = sorted(set(range(1, slots)) - set(self._slots.values()), reverse=True)
        # Parts without a slot of their own are covered by the first, as one.
        self._spilled = {key for key, slot in self._slots.items() if slot == 0}
        self._slots.pop(EVERY_PART, None)
        boot, opened_in = _boot_id(), os.pread(self._file, len(_CLOSED), size)
        if sole_record and opened_in not in (b"", _CLOSED, boot):
            self.left[EVERY_PART] = now = time.time()
            self.add(EVERY_PART, now)
        self._mark(boot)

    def _mark(self, boot: bytes) -> None:
        self.sync()  # the mark vouches for what is on the disk before it
        with suppress(OSError):
            os.pwrite(self._file, boot, self._size)
        self.sync()

    def _write(self, slot: int, key: Key | None, began: float = 0) -> None:
        names = (name.encode() for name in key or EVERY_PART)
        with suppress(OSError):  # it guards against a crash, and must not itself stop the line
            os.pwrite(self._file, _SLOT.pack(key is not None, began, *names), slot * _SLOT.size)

    def add(self, key: Key, began: float) -> None:
        if key != EVERY_PART and (key in self._slots or self._free):
            slot = self._slots[key] = self._slots.get(key) or self._free.pop()
            self._write(slot, key, began)
        else:
            self._spilled.add(key)
            self._write(0, EVERY_PART, began)

    def remove(self, key: Key) -> None:
        if slot := self._slots.pop(key, None):
            self._write(slot, None)
            self._free.append(slot)
        if key in self._spilled:
            self._spilled.remove(key)
            if not self._spilled:
                self._write(0, None)

    def sync(self) -> None:
        """Without this, an entry outlasts a crash of the process but not a power cut."""
        with suppress(OSError):
            os.fsync(self._file)

    def close(self) -> None:
        self._mark(_CLOSED)
        os.close(self._file)
