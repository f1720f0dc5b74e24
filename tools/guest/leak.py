"""leak.py SECONDS [worker]: fills memory, and rests that long after each megabyte."""

import os
import sys
import time


def train(rest: float) -> None:
    batches = [bytearray(b"x") * 2**20]
    time.sleep(2.5)
    while True:
        batches.append(bytearray(b"x") * 2**20)
        time.sleep(rest)


if "worker" in sys.argv and os.fork():
    sys.exit(3 if os.WIFSIGNALED(os.wait()[1]) else 0)
train(float(sys.argv[1]))
