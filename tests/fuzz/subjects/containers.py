"""A small process with one of everything that the CPython, malloc and pymalloc walkers read. Run with -S."""

import _collections
import _contextvars
import _functools
import _queue
import _thread
import array
import atexit
import gc
import os
import sys


class Plain:
    def __init__(self):
        self.items = [bytes(600), 2**70, 1.5, "é" * 300]
        self.other = self


class Slotted:
    __slots__ = ("__dict__", "first")


class Text(str):
    pass


class Number(int):
    pass


def numbers(start):
    held = [bytearray(9000)]
    while True:
        yield held, start


def closure():
    captured = [bytes(70_000)]
    return lambda: captured


def fail():
    local = bytes(3_000_000)
    raise ValueError(len(local))


def work(ready):
    per_thread.value = [bytes(2000 + size) for size in range(40)]
    del per_thread.value[::3]
    ready.release()
    os.read(0, 1)


def main():
    rows = []
    for index in range(20):
        rows.append({"index": index, "data": bytes(100_000)})
    try:
        fail()
    except ValueError as error:
        errors.append(error)
        print("ready", flush=True)
        os.read(0, 1)


slotted = Slotted()
slotted.first = slotted.second = [Plain(), Text("x" * 700), Number(2**90), array.array("d", range(300))]
keyed = {key: bytes(1_100_000) for key in (1, -(2**40), 2.5, "a'b", b"\xff", (1, "x"), None, True, Plain)}
queue = _queue.SimpleQueue()
queue.put([bytes(5000)])
variable = _contextvars.ContextVar("variable")
variable.set([bytes(1_500_000)])
cached = _functools._lru_cache_wrapper(bytes, 8, False, tuple)
cached(2_000_000)
generator = numbers(1)
next(generator)
kept = [
    slotted,
    _collections.deque(map(str, range(200)), 500),
    _collections.OrderedDict(a=[1], b=[2]),
    _collections.defaultdict(list, a=[bytes(900)]),
    set(map(str, range(40))),
    _functools.partial(print, bytes(800)),
    closure(),
    memoryview(bytes(4000)),
    sys.version_info,
]
errors = []
atexit.register(print, [bytes(1000)])
gc.freeze()
gc.disable()
garbage = [bytes(9_000_000)]
garbage.append(garbage)
del garbage

per_thread = _thread._local()
ready = _thread.allocate_lock()
ready.acquire()
_thread.start_new_thread(work, (ready,))
ready.acquire()
main()
