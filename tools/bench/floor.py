"""floor.py PID BYTES: prints how long one core takes to copy that much of a process, in the largest reads.

The buffer is faulted in beforehand. It is a program apart, so that its memory counts in no other figure.
"""

from __future__ import annotations

import ctypes
import mmap
import re
import sys
import time
from pathlib import Path

MAPPING = re.compile(r"^(\w+)-(\w+) rw-p \w+ 00:00 0 .*?^Rss: +(\d+) kB", re.MULTILINE | re.DOTALL)
LARGEST_READ = 1 << 30
Span = ctypes.c_size_t * 2


def resident_spans(pid: int) -> list[tuple[int, int]]:
    """Anonymous mappings that are nearly all in RAM: an untouched page would be quicker to read."""
    spans = []
    for first, last, resident in MAPPING.findall(Path(f"/proc/{pid}/smaps").read_text()):
        start, end = int(first, 16), int(last, 16)
        if int(resident) * 1024 >= 0.9 * (end - start):
            spans += [(at, min(end - at, LARGEST_READ)) for at in range(start, end, LARGEST_READ)]
    return spans


def copy_seconds(pid: int, size: int) -> float:
    read = ctypes.CDLL(None).process_vm_readv
    read.restype = ctypes.c_ssize_t
    buffer = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    buffer.madvise(mmap.MADV_HUGEPAGE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    ctypes.memset(base, 1, size)
    spans = resident_spans(pid)
    one, copied = ctypes.c_ulong(1), 0
    start = time.perf_counter()
    for address, length in spans:
        wanted = min(length, size - copied)
        copied += max(read(pid, Span(base + copied, wanted), one, Span(address, wanted), one, None), 0)
    return (time.perf_counter() - start) * size / copied


if __name__ == "__main__":
    print(copy_seconds(*map(int, sys.argv[1:])))
