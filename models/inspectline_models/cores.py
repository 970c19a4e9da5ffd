"""The CPU cores that inference may use, and keeping its threads apart on them."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MOST_CORES = 8  # these graphs gain nothing from more
_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def _allowed() -> list[int]:
    """Empty where the system cannot pin threads."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def usable_cores() -> int:
    cores = min(len(_allowed()) or os.cpu_count() or 1, _MOST_CORES)
    with suppress(OSError, ValueError):  # no container, or one without a limit
        quota, period = map(int, _QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def cores_to_pin(threads: int) -> list[int]:
    """One for each thread, if they need every core there is; else none.

    After an idle gap, Linux may wake a helper thread on its caller's core. Each then spins while
    it waits for the other, and a run takes five times as long.
    """
    allowed = _allowed()
    return allowed if len(allowed) == threads > 1 else []


@contextmanager
def on_first_of(cores: list[int]) -> Iterator[None]:
    """Hold the calling thread there. Cores that the system has since taken away are no error."""
    if cores:
        with suppress(OSError):
            os.sched_setaffinity(0, cores[:1])
    try:
        yield
    finally:
        if cores:
            with suppress(OSError):
                os.sched_setaffinity(0, cores)
