"""A small heap with live, free and cached blocks of many sizes, in malloc and the named Arrow pools."""

import ctypes
import sys
import threading

SIZES = [8, 100, 700, 5000] * 60 + [40000, 200000, 3 * 2**20] * 3
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
kept = []


def churn():
    blocks = [libc.malloc(size) for size in SIZES]
    for block in blocks[::3]:
        libc.free(block)
    kept.append(blocks[1::3])
    for name in sys.argv[1:]:
        import pyarrow

        pool = getattr(pyarrow, f"{name}_memory_pool")()
        kept.append([pyarrow.allocate_buffer(size, memory_pool=pool) for size in SIZES][::3])


thread = threading.Thread(target=churn)
thread.start()
thread.join()
for address in kept[0]:
    libc.free(address)
churn()
print(flush=True)
sys.stdin.read()
