"""The report is the same whatever cores and memory heapscope is given, and however deep the heap is."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.driver import need_command, proc_fields, state, wait_until
from support.program import held_by, rows_naming

MIB = 1 << 20
DEPTH = 200_000
SOURCE = f"""
import torch
records = [{{"id": 1000 + i, "text": f"sample {{i}}", "tags": [i * 0.5]}} for i in range(300_000)]
activations = [torch.ones(2**16) for _ in range(50)]
def accumulate():
    total = loss = torch.ones(1, requires_grad=True)
    for _ in range({DEPTH}):
        total = total + loss
    return total
total = accumulate()
nested = []
for _ in range({DEPTH}):
    nested = [nested]
"""


@pytest.fixture(scope="module")
def job(start_module_job, one_python):
    job = start_module_job(one_python, SOURCE)
    os.kill(job.pid, signal.SIGSTOP)
    wait_until(lambda: state(job.pid) == "T")
    return job


def attach(heapscope, job, folder, *arguments, prefix=(), **options):
    """What the report says of the heap, and the most anonymous memory that heapscope was seen to have."""
    path = Path(folder, "report.json")
    command = [heapscope.path, "attach", str(job.pid), "--format", "json", "--top", "0", "-o", path]
    peak = 0
    with subprocess.Popen([*prefix, *command, *arguments], **options) as process:
        while process.poll() is None:
            with contextlib.suppress(KeyError, OSError):
                peak = max(peak, int(proc_fields(process.pid)["RssAnon"].split()[0]) * 1024)
            time.sleep(0.005)
    assert process.returncode == 0
    report = json.loads(path.read_text())
    # The kernel may take back the pages of files at any time.
    parts = {key: size for key, size in report["memory"]["parts"].items() if key != "files"}
    return {"parts": parts, **{key: report[key] for key in ("totals", "holders", "findings")}}, peak


@pytest.fixture(scope="module")
def usual(heapscope, job, tmp_path_factory):
    report, peak = attach(heapscope, job, tmp_path_factory.mktemp("usual"))
    assert peak > 256 * MIB, "the limits below would test nothing"
    return report


def test_deep_heaps_are_walked_to_the_end(usual):
    assert held_by(usual, "total")[1] == DEPTH + 1
    assert sum(row["host_bytes"] for row in rows_naming(usual, "nested")) >= DEPTH * 64


def test_one_core_gives_the_report_of_many(heapscope, job, usual, tmp_path):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("there is only one core")
    need_command("taskset", "-c", str(min(cores)))
    assert attach(heapscope, job, tmp_path, prefix=["taskset", "-c", str(min(cores))])[0] == usual


def test_max_memory_gives_the_same_report_within_the_limit(heapscope, job, usual, tmp_path):
    report, peak = attach(heapscope, job, tmp_path, "--max-memory", "96M")
    assert report == usual
    assert peak <= 96 * MIB


def short_of_memory(folder, then="true"):
    """A prefix under which /proc/meminfo says that 128 MiB are left."""
    need_command("unshare", "--mount")
    meminfo = folder / "meminfo"
    meminfo.write_text("MemTotal: 8000000 kB\nMemAvailable: 131072 kB\n")
    script = f'mount --bind "$0" /proc/meminfo && {then} && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, meminfo]


def test_it_spools_by_itself_when_memory_is_short(heapscope, job, usual, tmp_path):
    spool = os.environ.get("TMPDIR", "/var/tmp")
    if subprocess.check_output(["stat", "-fc", "%T", spool], text=True).strip() == "tmpfs":
        pytest.skip(f"{spool} is in RAM")
    report, peak = attach(heapscope, job, tmp_path, prefix=short_of_memory(tmp_path))
    assert report == usual
    assert peak <= 96 * MIB


def test_it_does_not_spool_by_itself_into_ram(heapscope, job, tmp_path):
    prefix = short_of_memory(tmp_path, then='mount -t tmpfs none "$TMPDIR"')
    done = subprocess.run(
        [*prefix, heapscope.path, "attach", str(job.pid)],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert "TMPDIR" in done.stderr
