"""inside.py FILE FUNCTION PEERS [ARGUMENT...]: runs a workload, and times things from inside it on request.

A request is a line on standard input, and its answer a line with a number.
"""

from __future__ import annotations

import gc
import importlib
import os
import runpy
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import TextIO

TICK_SECONDS = 0.001


class Ticker(threading.Thread):
    """Sees a pause as the job does: as time in which a thread that wants to run does not."""

    longest = 0.0

    def run(self) -> None:
        last = time.perf_counter()
        while True:
            time.sleep(TICK_SECONDS)
            now = time.perf_counter()
            self.longest, last = max(self.longest, now - last), now

    def take_longest(self) -> float:
        time.sleep(20 * TICK_SECONDS)
        longest, self.longest = self.longest, 0.0
        return longest


class FirstLine:
    """Stands in for the output of a script, whose first line says that it has made a step."""

    def __init__(self, ready: threading.Event) -> None:
        self.ready = ready

    def write(self, text: str) -> int:
        self.ready.set()
        return len(text)

    def flush(self) -> None:
        pass

    def isatty(self) -> bool:
        return False


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_guppy() -> float:
    hpy = importlib.import_module("guppy").hpy
    return timed(lambda: str(hpy().heap()))


def serve(ready: threading.Event, answers: TextIO) -> None:
    ready.wait()
    ticker = Ticker(daemon=True)
    ticker.start()
    actions = {"gap": ticker.take_longest, "collect": lambda: timed(gc.collect), "guppy": time_guppy}
    try:
        for request in sys.stdin:
            print(actions[request.strip()](), file=answers, flush=True)
    except Exception:
        sys.excepthook(*sys.exc_info())
    # Freeing a deep heap takes long, and may overflow the stack.
    os._exit(0)


def main(path: str, function: str, peers: str, *arguments: str) -> None:
    sys.path.append(peers)
    ready = threading.Event()
    threading.Thread(target=serve, args=(ready, sys.stdout), daemon=True).start()
    sys.argv = [path, *arguments]
    if function == "__main__":
        sys.stdout = FirstLine(ready)
        runpy.run_path(path, run_name=function)
    else:
        steps = runpy.run_path(path)[function]()
        next(steps)
        ready.set()
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
