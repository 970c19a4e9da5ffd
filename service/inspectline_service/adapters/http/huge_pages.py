"""Room for a large body.

glibc reuses freed memory only up to 32 MB. Above that, each body gets fresh pages from the kernel,
and faulting them in 4 kB at a time takes longer than receiving it.
"""

import ctypes
import io
import mmap

import numpy as np

FRESH_BYTES = 32 << 20
PAGE_BYTES = 2 << 20


def on_huge_pages(start: bytes, size: int) -> io.BytesIO:
    """A stream of `size` bytes, positioned after `start`. It takes memory only as it is written."""
    room = bytes(size)
    if advice := getattr(mmap, "MADV_HUGEPAGE", None):
        address = np.frombuffer(room, np.uint8).ctypes.data
        skipped = -address % mmap.PAGESIZE
        span = ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped)
        ctypes.CDLL(None).madvise(*span, advice)  # if refused, the pages are just small
    stream = io.BytesIO(room)
    del room  # while another name holds it, a write would copy it
    stream.write(start)
    return stream
