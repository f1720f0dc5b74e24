"""Jobs under `heapscope run`, and what they leave behind."""

import contextlib
import os
import signal
import subprocess
import textwrap
import time
from pathlib import Path

PATIENCE = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)


def status_of(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{key}:"))


def tracers_of(pid):
    return {int(status_of(task.name, "TracerPid")) for task in Path(f"/proc/{pid}/task").iterdir()} - {0}


class Supervised:
    """Starts jobs in process groups of their own, with their dumps in one folder."""

    def __init__(self, heapscope, python, folder):
        self.heapscope, self.python, self.folder = heapscope, python, folder
        self.out = folder / "out"
        self.processes = []

    def script(self, source):
        path = self.folder / "job.py"
        path.write_text("import os, signal, sys, time\n" + textwrap.dedent(source))
        return path

    def prefix(self, *options):
        return [self.heapscope.path, "run", "--out", str(self.out), *options, "--"]

    def spawn(self, *command, env=None, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        options = {**pipes, "text": True, "preexec_fn": os.setpgrp, **options}
        environment = {**os.environ, "OMP_NUM_THREADS": "1", **(env or {})}
        self.processes.append(subprocess.Popen(list(map(str, command)), env=environment, **options))
        return self.processes[-1]

    def start(self, source, *options, **popen_options):
        return self.spawn(*self.prefix(*options), self.python, self.script(source), **popen_options)

    def finish(self, process, status):
        """Gives the rest of its output, and its log."""
        output, log = process.communicate(timeout=PATIENCE)
        assert process.returncode == status, log
        return output, log

    def run(self, source, *options, status, **popen_options):
        return self.finish(self.start(source, *options, **popen_options), status)

    def files(self, pattern):
        return sorted(self.out.glob(pattern))

    def report(self, kind):
        (dump,) = self.files(f"*-{kind}.dump")
        return self.heapscope.json("core", dump)

    def close(self):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(BrokenPipeError), process:
                pass
