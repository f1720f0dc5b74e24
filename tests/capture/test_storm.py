"""A busy job under many attaches, and under a heapscope that is killed, is unharmed and rightly reported.

`make check-storm` runs the long form, through HEAPSCOPE_TEST_ATTACHES, _PAUSES and _KILLS.
"""

import collections
import contextlib
import os
import random
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from support.driver import Driver
from support.program import held_by

ATTACHES = int(os.environ.get("HEAPSCOPE_TEST_ATTACHES", "8"))
PAUSES = int(os.environ.get("HEAPSCOPE_TEST_PAUSES", "20"))
PAUSES_PER_PLAN = 50
KILLS = int(os.environ.get("HEAPSCOPE_TEST_KILLS", "12"))
PATIENCE_SECONDS = 20


@pytest.fixture
def job(start_job, one_python):
    return start_job(one_python, Path(__file__).with_name("storm_job.py").read_text())


@contextlib.contextmanager
def training(job):
    """Keeps the job training under a rain of signals, then checks its losses and its count of them."""
    undisturbed = job.eval("epoch()")
    job.send("train_until_stopped()", "eval")
    done, sent = threading.Event(), []

    def rain():
        while not done.wait(0.02):
            os.kill(job.pid, signal.SIGRTMIN)  # Real-time signals queue, so none may merge.
            sent.append(None)

    sender = threading.Thread(target=rain)
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join()
    os.kill(job.pid, signal.SIGUSR1)
    epochs, sequences = job.answer()
    assert sequences == [undisturbed]
    assert job.eval("count_signals()") == len(sent)
    print(f"{epochs} epochs with identical losses; {len(sent)} signals sent and received")


def is_held(pid):
    """Whether any thread is stopped or traced."""
    for status in Path(f"/proc/{pid}/task").glob("*/status"):
        with contextlib.suppress(OSError):
            fields = dict(line.split(":\t", 1) for line in status.read_text().splitlines() if ":\t" in line)
            if fields["State"][0] in "tT" or fields["TracerPid"] != "0":
                return True
    return False


def test_attaches_leave_the_job_alone_and_are_right(heapscope, job):
    planted = job.eval("PLANTED_BYTES")
    outcomes = collections.Counter()
    with training(job):
        for _ in range(ATTACHES):
            report = heapscope.attach(job)
            is_exact = held_by(report, "planted")[0] == planted
            assert is_exact or report["warnings"], [row["path"] for row in report["holders"][:10]]
            outcomes["exact" if is_exact else "inexact, with a warning"] += 1
            outcomes["with any warning"] += bool(report["warnings"])
            outcomes.update(f"warning: {text[:36]}" for text in report["warnings"])
            outcomes.update(f"finding: {finding['kind']}" for finding in report["findings"])
    print(f"{ATTACHES} attaches: {dict(outcomes)}")
    assert outcomes["inexact, with a warning"] <= max(1, ATTACHES // 100 - 1)


def test_pauses_in_quick_succession_leave_the_job_alone(heapscope, job):
    """An attach touches the job only to take its snapshot. Without the analysis, many more fit in a run."""
    with training(job), Driver(heapscope) as driver:
        for count in range(PAUSES):
            if count % PAUSES_PER_PLAN == 0:
                driver.do("plan", job.pid)
            assert driver.do("copy", 0)["copied"]
    print(f"{PAUSES} pauses")


def test_killing_heapscope_never_leaves_the_job_stopped(heapscope, job):
    chance = random.Random(0)
    during_pause = 0
    with training(job):
        for attempt in range(KILLS):
            command = [heapscope.path, "attach", str(job.pid)]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            with subprocess.Popen(command, start_new_session=True, **quiet) as attach:
                # The pause is a small part of an attach, so every other kill waits for it to begin.
                while attempt % 2 and attach.poll() is None and not is_held(job.pid):
                    time.sleep(0.002)
                time.sleep(chance.uniform(0, 0.03 if attempt % 2 else 0.3))
                during_pause += is_held(job.pid)
                with contextlib.suppress(ProcessLookupError):
                    send = chance.choice([os.kill, os.killpg])
                    send(attach.pid, chance.choice([signal.SIGKILL, signal.SIGINT, signal.SIGTERM]))
            deadline = time.monotonic() + PATIENCE_SECONDS
            while is_held(job.pid):
                assert time.monotonic() < deadline, f"still held after kill {attempt}"
                time.sleep(0.002)
    print(f"{KILLS} kills, {during_pause} of them during the pause")
