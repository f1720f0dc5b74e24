"""Each measure runs one thing on a target once, and gives its figures in seconds and bytes."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

from bench.targets import HERE, NotMeasuredError, Target, proc_bytes

Figures = dict[str, float]
MAX_MEMORY = "256M"
# A virtual machine's host takes back freed memory within seconds, and is slow to return it. Without a rest, a
# run would get some of the last one's memory, by chance.
REST_SECONDS = 6
INTERRUPTIONS = 10
POLL_SECONDS = 0.01
NOTABLE_BYTES = 1 << 20


def run(*command: object, env: dict[str, str]) -> Figures:
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors, env=env)
        ended = os.pidfd_open(process.pid)
        anonymous = 0
        while not select.select([ended], [], [], POLL_SECONDS)[0]:
            with contextlib.suppress(OSError):
                anonymous = max(anonymous, proc_bytes(f"{process.pid}/status", "RssAnon"))
        seconds = time.perf_counter() - start
        os.close(ended)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise NotMeasuredError(f"{command[0]} failed: {' '.join(errors.read().splitlines()[-2:])}")
    # On two cores, what is missing from twice the time is time in which at most one was at work.
    alone = 2 - (usage.ru_utime + usage.ru_stime) / seconds
    return {"seconds": seconds, "peak": usage.ru_maxrss * 1024, "anonymous": anonymous, "alone": alone}


@dataclass
class Measures:
    """The public methods are the measures. A round runs them in this order, since some use earlier ones."""

    target: Target
    heapscope: str
    release_program: str
    heapspy_command: str | None
    folder: Path

    def _watch(self, *command: object) -> Figures:
        time.sleep(REST_SECONDS)
        self.target.ask("gap")
        figures = run(*command, env=self.target.environment)
        return {**figures, "pause": self.target.ask("gap")}

    def _report(self, *arguments: object, program: str = "") -> Figures:
        path = self.folder / "report.json"
        figures = self._watch(program or self.heapscope, *arguments, "--format", "json", "-o", path)
        report = json.loads(path.read_text())
        if report["warnings"] and self.target.is_idle:
            raise NotMeasuredError(f"the report had a warning: {report['warnings'][0]}")
        self.target.payload_bytes = report["memory"]["parts"]["tensors"]
        # The ticking thread changes a few small objects between any two looks.
        rows = [row for row in report["holders"] if row["host_bytes"] >= NOTABLE_BYTES or row["tensors"]]
        return {
            **figures,
            "stated_pause": report["process"]["pause_seconds"] or 0,
            "digest": zlib.crc32(json.dumps([rows, report["findings"]]).encode()),
            "looks": report.get("growth_summary", {}).get("looks", 1),
            "other": self.target.other_bytes() + self.target.file_bytes,
            "other_anonymous": self.target.other_bytes(),
        }

    def attach(self) -> Figures:
        return self._report("attach", self.target.pid)

    def release(self) -> Figures:
        return self._report("attach", self.target.pid, program=self.release_program)

    def watch(self) -> Figures:
        """The looks of so short a watch follow each other at once. Its first costs what `attach` does."""
        first = self.attach()["seconds"]
        figures = self._report("attach", self.target.pid, "--for", "0.01s")
        return {"first": first, "seconds": (figures["seconds"] - first) / (figures["looks"] - 1)}

    def interrupted(self) -> Figures:
        """The longest that it takes to end, when it is told to at moments all through a report."""
        whole = self.attach()["seconds"]
        command = [self.heapscope, "attach", str(self.target.pid)]
        longest = 0.0
        for moment, kind in zip(range(INTERRUPTIONS), itertools.cycle([signal.SIGINT, signal.SIGTERM])):
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                time.sleep(whole * (moment + 0.5) / INTERRUPTIONS)
                start = time.perf_counter()
                process.send_signal(kind)
            longest = max(longest, time.perf_counter() - start)
        return {"seconds": longest}

    def unspooled(self) -> Figures:
        """Left to itself, heapscope would spool once it needed half of the free memory."""
        return self._report("attach", self.target.pid, "--max-memory", proc_bytes("meminfo", "MemAvailable"))

    def spooled(self) -> Figures:
        return self._report("attach", self.target.pid, "--max-memory", MAX_MEMORY)

    def collect(self) -> Figures:
        return {"seconds": self.target.ask("collect")}

    def floor(self) -> Figures:
        command = [sys.executable, HERE / "floor.py", self.target.pid, self.target.other_bytes()]
        return {"seconds": float(subprocess.check_output(list(map(str, command))))}

    def dump(self) -> Figures:
        path = self.folder / "dump"
        return {
            **self._watch(self.heapscope, "dump", self.target.pid, "-o", path),
            "size": path.stat().st_size,
        }

    def heapspy(self) -> Figures:
        if not self.heapspy_command:
            raise NotMeasuredError("no --heapspy command was given")
        return self._watch(*shlex.split(self.heapspy_command.format(pid=self.target.pid)))

    def _core_path(self) -> Path:
        return self.folder / f"core.{self.target.pid}"

    def gcore(self) -> Figures:
        self._core_path().unlink(missing_ok=True)
        if not shutil.which("gcore"):
            raise NotMeasuredError("gcore is not installed")
        if shutil.disk_usage(self.folder).free < 2 * proc_bytes(f"{self.target.pid}/status", "VmRSS"):
            raise NotMeasuredError("there is too little disk space for a core")
        figures = self._watch("gcore", "-o", self.folder / "core", self.target.pid)
        return {**figures, "size": self._core_path().stat().st_size}

    def core(self) -> Figures:
        path = self._core_path()
        time.sleep(REST_SECONDS)
        figures = run(self.heapscope, "core", path, "--format", "json", env=self.target.environment)
        # Or writing it back to disk would slow whatever is timed next.
        path.unlink()
        return figures

    def guppy(self) -> Figures:
        time.sleep(REST_SECONDS)
        return {"seconds": self.target.ask("guppy")}


ORDER = [name for name in vars(Measures) if not name.startswith("_")]
