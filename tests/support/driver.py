"""Talks to tests/capture/driver.c, which `make check` builds beside heapscope."""

import contextlib
import json
import subprocess
import time
from pathlib import Path

import pytest


class Driver:
    def __init__(self, heapscope, prefix=(), **options):
        path = Path(heapscope.path).with_name("snapshot-driver")
        if not path.exists():
            pytest.skip(f"{path} is not built")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*prefix, path], start_new_session=True, **pipes, **options)
        self.pid = self.process.pid

    def send(self, *words):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        self.process.stdin.flush()

    def answer(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, *words):
        self.send(*words)
        return self.answer()

    def do(self, *words):
        answer = self.ask(*words)
        assert "error" not in answer, answer
        return answer

    def read(self, address, size):
        return self.process.stdout.read(size) if self.ask("read", address, size) else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()


def proc_fields(pid, name="status"):
    lines = Path(f"/proc/{pid}/{name}").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def proc_bytes(pid, key):
    """A figure from smaps_rollup, which the kernel counts page by page."""
    return int(proc_fields(pid, "smaps_rollup")[key].split()[0]) * 1024


def state(pid):
    return proc_fields(pid)["State"][0]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.001)


def need_command(*command):
    """Skips the test unless `command`, such as an unshare, works here."""
    try:
        works = subprocess.run([*command, "true"], capture_output=True, check=False).returncode == 0
    except OSError:
        works = False
    if not works:
        pytest.skip(f"`{' '.join(command)}` does not work here")
    return command
