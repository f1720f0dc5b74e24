"""One engine serves every source, so one stopped torch process gives the same answer through each."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
from support import cores
from support.cores import answer
from support.program import held_by

SOURCE = """
import collections, functools, torch
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
losses = [model(torch.ones(8, 64)).sum() for _ in range(50)]
outputs = collections.deque(torch.ones(250_000) for _ in range(7))
Pair = collections.namedtuple("Pair", "left right")
odd = functools.partial(print, Pair(torch.ones(1000), slice(torch.ones(10))))
"""


def test_every_source_gives_the_same_holders(heapscope, start_job, each_python, tmp_path):
    job = start_job(each_python, SOURCE)
    cores.allow_any_tracer(job)
    # The job answers before it is back in its read, and gdb lets a stopped process go for an instant.
    while Path(f"/proc/{job.pid}/stat").read_text().rsplit(") ")[-1][0] != "S":
        time.sleep(0.01)
    os.kill(job.pid, signal.SIGSTOP)
    attached = heapscope.attach(job)
    assert held_by(attached, "outputs") == (7_000_000, 0)

    heapscope.run("dump", job.pid, "-o", tmp_path / "dump")
    dumped = heapscope.json("core", tmp_path / "dump")
    assert answer(dumped) == answer(attached)
    assert dumped["warnings"] == attached["warnings"]

    report, core = tmp_path / "report.json", tmp_path / "core"
    done = cores.gdb(
        heapscope, f"heapscope report --top 0 -o {report}", f"gcore {core}", arguments=["-p", job.pid]
    )
    assert report.exists(), done.stderr
    assert answer(json.loads(report.read_text())) == answer(attached)
    from_core = heapscope.json("core", core)
    assert cores.exact_answer(from_core) == cores.exact_answer(attached)
    assert from_core["totals"]["native_bytes"] == pytest.approx(attached["totals"]["native_bytes"], rel=0.02)
    core.unlink()

    os.kill(job.pid, signal.SIGCONT)
    (tmp_path / "crash").mkdir()
    core = cores.kernel_core(job, tmp_path / "crash")
    crashed = heapscope.json("core", core)
    core.unlink()
    for name in ("outputs", "losses", "model", "odd"):
        assert held_by(crashed, name) == held_by(attached, name)
    assert crashed["warnings"] == []
