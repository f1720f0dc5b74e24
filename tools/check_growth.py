#!/usr/bin/env python3
"""Watches a healthy and a leaking ResNet-18 loop, side by side, many times each.

The healthy one must never get a finding. The other must always open with one that names its leak.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEAPSCOPE = os.environ.get("HEAPSCOPE") or Path(os.environ.get("BUILD_DIR", ROOT / "build"), "heapscope")
EXPECTED = {"healthy": [], "leaking": [("growth", "train().features")]}


def is_judged_rightly(series: str, pid: int) -> bool:
    command = [str(HEAPSCOPE), "attach", str(pid), "--for", "10s", "--format", "json"]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    if done.returncode:
        print(f"WRONG: {series}, no report: {done.stderr}", flush=True)
        return False
    report = json.loads(done.stdout)
    findings, summary = report["findings"], report["growth_summary"]
    # After gigabytes of leak, the holes between the leaked tensors earn a second finding, which is true.
    blamed = findings[:1] + [finding for finding in findings[1:] if finding["kind"] != "malloc-free"]
    is_right = [(finding["kind"], finding["path"]) for finding in blamed] == EXPECTED[series]
    words = [finding["message"] for finding in findings] or ["No finding."]
    print(
        f"{'ok' if is_right else 'WRONG'}: {series}, {summary['looks']} looks in {summary['seconds']:.1f} s:",
        *words,
        *report["warnings"],
        flush=True,
    )
    return is_right


def count_right_runs(series: str, python: str, runs: int) -> int:
    command = [python, str(ROOT / "fixtures/resnet_training.py"), *["--leak"] * (series == "leaking")]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, start_new_session=True) as job:
        try:
            if not (job.stdout and job.stdout.readline()):
                sys.exit(f"The {series} job did not start. Does {python} have torch?")
            return sum(is_judged_rightly(series, job.pid) for _ in range(runs))
        finally:
            os.killpg(job.pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--python", help="one with torch; by default, that of `tools/environment newest`")
    arguments = parser.parse_args()
    python = (
        arguments.python or subprocess.check_output([ROOT / "tools/environment", "newest"], text=True).strip()
    )
    with ThreadPoolExecutor() as pool:
        counts = list(pool.map(lambda series: count_right_runs(series, python, arguments.runs), EXPECTED))
    for series, count in zip(EXPECTED, counts):
        print(f"{series}: {count} of {arguments.runs} runs were right")
    sys.exit(min(counts) < arguments.runs)


if __name__ == "__main__":
    main()
