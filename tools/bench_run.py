#!/usr/bin/env python3
"""Measures what `heapscope run` costs a training job: its throughput, and heapscope's own memory and time.

A job alone and a supervised one run at once on one core, so that changes in its speed fall on both.
So does heapscope's own time, which is therefore added to what the supervised job loses.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TRAINING = """
import sys, time, torch
torch.manual_seed(0)
# Threads that wait for each other, and denormals in a model that has converged, make the rate erratic.
torch.set_num_threads(1)
torch.set_flush_denormal(True)
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10))
optimizer = torch.optim.Adam(model.parameters())
inputs, labels = torch.randn(64, 256), torch.randint(10, (64,))

def train(seconds):
    steps, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        steps += 1
    return steps / (time.perf_counter() - start)

train(float(sys.argv[1]))
print("warm", flush=True)
print(train(float(sys.argv[2])), flush=True)
# The other job may still be measuring, and must not get the whole core.
train(float(sys.argv[1]))
"""
ALLOWED_PERCENT = 1.0


def own_processes(front: int) -> list[Path]:
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            stats[path.parent] = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
    return [folder for folder, fields in stats.items() if str(front) in (folder.name, fields[1])]


def processor_seconds(processes: list[Path]) -> float:
    fields = [(folder / "stat").read_text().rpartition(")")[2].split() for folder in processes]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def resident_megabytes(processes: list[Path]) -> float:
    pages = sum(int((folder / "statm").read_text().split()[1]) for folder in processes)
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure(prefix: list[str], options: argparse.Namespace) -> tuple[float, float, float]:
    """Steps a second, and heapscope's percent of a core and megabytes."""
    command = [*prefix, options.python, "-c", TRAINING, str(options.warm_up), str(options.seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        if not job.stdout or not job.stdout.readline():
            sys.exit(f"the job failed: does {options.python} have torch?")
        own = own_processes(job.pid) if prefix else []
        used, start = processor_seconds(own), time.monotonic()
        rate = float(job.stdout.readline())
        return (
            rate,
            (processor_seconds(own) - used) / (time.monotonic() - start) * 100,
            resident_megabytes(own),
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="one with torch")
    parser.add_argument("--pairs", type=int, default=10, help="of runs; at least 2")
    parser.add_argument("--seconds", type=float, default=10, help="that each run is measured for")
    parser.add_argument("--warm-up", type=float, default=5, help="seconds; the first baseline falls in them")
    options = parser.parse_args()
    if options.pairs < 2:
        parser.error("the noise cannot be told from fewer than 2 pairs")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    program = Path(os.environ.get("BUILD_DIR", Path(__file__).parent.parent / "build"), "heapscope")

    losses, loads, sizes = [], [], []
    with tempfile.TemporaryDirectory() as out, ThreadPoolExecutor(2) as pool:
        prefix = [str(program), "run", "--out", out, "--"]
        for _ in range(options.pairs):
            supervised = pool.submit(measure, prefix, options)
            alone = pool.submit(measure, [], options).result()[0]
            rate, load, size = supervised.result()
            print(f"alone {alone:7.1f} steps/s   supervised {rate:7.1f} steps/s", flush=True)
            losses.append((1 - rate / alone) * 100 + load)
            loads.append(load)
            sizes.append(size)
    loss, noise = statistics.mean(losses), 2 * statistics.stdev(losses) / len(losses) ** 0.5
    print(f"throughput lost: {loss:.2f}% +- {noise:.2f}% (two standard errors)")
    print(f"heapscope itself: {statistics.mean(loads):.2f}% of a core, at most {max(sizes):.1f} MB resident")
    return int(loss > max(ALLOWED_PERCENT, noise))


if __name__ == "__main__":
    sys.exit(main())
