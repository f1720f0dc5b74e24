#!/usr/bin/env python3
"""Watches each healthy job in fixtures/healthy/ several times. No watch may give a finding."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEAPSCOPE = os.environ.get("HEAPSCOPE") or Path(os.environ.get("BUILD_DIR", ROOT / "build"), "heapscope")
JOBS = sorted(path for path in (ROOT / "fixtures/healthy").glob("*.py") if path.stem != "pace")


def is_quiet(name: str, pid: int, duration: str) -> bool:
    command = [str(HEAPSCOPE), "attach", str(pid), "--for", duration, "--format", "json"]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    if done.returncode:
        print(f"WRONG: {name}, no report: {done.stderr}", flush=True)
        return False
    report = json.loads(done.stdout)
    findings, summary = report["findings"], report["growth_summary"]
    words = [finding["message"] for finding in findings] or [report["conclusion"]["message"]]
    watch = f"{summary['looks']} looks in {summary['seconds']:.0f} s"
    print(f"{'WRONG' if findings else 'ok'}: {name}, {watch}:", *words, flush=True)
    return not findings


def count_quiet_watches(program: Path, options: argparse.Namespace) -> int:
    command = [options.python, "-B", str(program.resolve())]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w+b") as log:
        job = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=folder, env=environment, start_new_session=True
        )
        try:
            while b"warm\n" not in Path(folder, "log").read_bytes():
                try:
                    job.wait(timeout=0.5)
                except subprocess.TimeoutExpired:
                    continue
                print(f"WRONG: {program.stem} did not start:", Path(folder, "log").read_text(), flush=True)
                return 0
            return sum(is_quiet(program.stem, job.pid, options.duration) for _ in range(options.watches))
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)
                job.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--watches", type=int, default=5)
    parser.add_argument("--duration", default="5s", help="of each watch")
    parser.add_argument("--jobs", type=int, default=2, help="how many run at once")
    parser.add_argument("--python", help="by default, that of `tools/environment newest`")
    parser.add_argument("programs", nargs="*", type=Path, default=JOBS)
    options = parser.parse_args()
    if not options.python:
        options.python = subprocess.check_output([ROOT / "tools/environment", "newest"], text=True).strip()
    with ThreadPoolExecutor(options.jobs) as pool:
        quiet = sum(pool.map(lambda program: count_quiet_watches(program, options), options.programs))
    total = options.watches * len(options.programs)
    print(f"{quiet} of {total} watches gave no finding")
    sys.exit(quiet < total)


if __name__ == "__main__":
    main()
