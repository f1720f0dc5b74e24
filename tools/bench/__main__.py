"""Times heapscope beside its peers, one target at a time, and prints a table in Markdown."""

from __future__ import annotations

import argparse
import contextlib
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.measures import ORDER, Measures
from bench.rows import USUAL_GROUPS, Results, Row, all_rows, table
from bench.targets import NotMeasuredError, Target, Workload, proc_bytes

# The floor needs a report to tell payloads from the rest.
PREREQUISITES = {"floor": "attach", "core": "gcore"}
# The targets are set for two.
CORES = 2
VERSIONS = """
import importlib.metadata, platform
print(f"CPython {platform.python_version()}, torch {importlib.metadata.version('torch')}")
"""


def parse_options(groups: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__)
    parser.add_argument(
        "--rows", nargs="+", choices=groups, default=USUAL_GROUPS, help="default: %(default)s"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--heapscope", required=True, help="the program to time")
    parser.add_argument(
        "--release", required=True, help="the last release's program, which takes turns with it"
    )
    parser.add_argument("--python", required=True, help="the targets' Python, with torch and transformers")
    parser.add_argument("--peers", required=True, help="a folder with guppy3, built for that Python")
    parser.add_argument("--heapspy", metavar="COMMAND", help="how to run heapspy, with {pid} for the target")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def plan(rows: list[Row]) -> dict[Workload, list[str]]:
    wanted: dict[Workload, set[str]] = {}
    for figure in (figure for row in rows for figure in row.figures()):
        prerequisite = PREREQUISITES.get(figure.measure, figure.measure)
        wanted.setdefault(figure.workload, set()).update({figure.measure, prerequisite})
    return {workload: sorted(names, key=ORDER.index) for workload, names in wanted.items()}


def measure(workload: Workload, names: list[str], options: argparse.Namespace, results: Results) -> None:
    with (
        tempfile.TemporaryDirectory(
            prefix="heapscope-bench-", dir=os.environ.get("TMPDIR", "/var/tmp")
        ) as folder,
        contextlib.closing(Target(workload, options.python, options.peers, Path(folder))) as target,
    ):
        target.wait_until_ready()
        measures = Measures(target, options.heapscope, options.release, options.heapspy, Path(folder))
        for name in names * options.rounds:
            if (workload, name) in results.failures:
                continue
            try:
                figures = getattr(measures, name)()
            except NotMeasuredError as reason:
                results.failures[workload, name] = str(reason)
                continue
            results.rounds.setdefault((workload, name), []).append(figures)
            print(f"  {name}", *(f"{key}={value:.4g}" for key, value in figures.items()), file=sys.stderr)


def describe_machine(python: str) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    versions = subprocess.check_output([python, "-c", VERSIONS], text=True).strip()
    memory = proc_bytes("meminfo", "MemTotal") / (1 << 30)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release().split('-')[0]}; {versions}"
    )


def main() -> None:
    rows = list(all_rows())
    options = parse_options(list(dict.fromkeys(row.group for row in rows)))
    rows = [row for row in rows if row.group in options.rows]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    results = Results()
    start = time.monotonic()
    for workload, names in plan(rows).items():
        print(f"{time.monotonic() - start:.0f} s, load {os.getloadavg()[0]:.1f}: {workload}", file=sys.stderr)
        try:
            measure(workload, names, options, results)
        except NotMeasuredError as reason:
            results.failures.update({(workload, name): str(reason) for name in names})
    print(f"{describe_machine(options.python)}.")
    print(f"Medians of {options.rounds} rounds, with the least and the most.\n")
    print(table(rows, results))


if __name__ == "__main__":
    main()
