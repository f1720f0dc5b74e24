"""Real cores of jobs, and gdb sessions with heapscope's script loaded."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "gdb" / "heapscope.py"


def require_program(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")


def allow_any_tracer(job):
    """Under Yama a process may otherwise be traced by its ancestors alone."""
    job.run("import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)")


def require_kernel_cores():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if pattern.startswith("|") or "/" in pattern or not pattern:
        pytest.skip(f"the kernel does not write cores to the working folder: core_pattern is {pattern!r}")


def kernel_core(job, folder, statement="os.abort()"):
    """Makes the job die in `folder`, which must be empty, and gives its core."""
    require_kernel_cores()
    job.run(f"import os, resource; os.chdir({str(folder)!r})")
    most = job.eval("resource.getrlimit(resource.RLIMIT_CORE)[1]")
    if most != -1:
        pytest.skip(f"cores are limited to {most} bytes")
    job.run("resource.setrlimit(resource.RLIMIT_CORE, (-1, -1))")
    job.send(statement)
    job.process.wait()
    (core,) = folder.iterdir()
    return core


def gdb_command(heapscope, *commands, arguments=()):
    require_program("gdb")
    library = Path(heapscope.path).with_name("libheapscope-gdb.so")
    settings = [f"HEAPSCOPE_GDB_LIBRARY={library}"] if library.exists() else []
    return [
        *["env", "DEBUGINFOD_URLS=", *settings, "gdb", "-batch", "-nx", "--readnever"],
        *["-iex", "set auto-solib-add off", "-iex", f"source {SCRIPT}", *map(str, arguments)],
        *[word for command in commands for word in ("-ex", command)],
    ]


def gdb(heapscope, *commands, arguments=()):
    command = gdb_command(heapscope, *commands, arguments=arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def gcore(heapscope, job, path):
    done = gdb(heapscope, f"gcore {path}", arguments=["-p", job.pid])
    assert path.exists(), done.stderr
    return path


def cut(path, size, copy):
    shutil.copyfile(path, copy)
    os.truncate(copy, size)
    return copy


def answer(report):
    """What must not depend on where the bytes came from."""
    # A core does not record which pages were resident.
    return report["totals"], [{**row, "untouched_bytes": None} for row in report["holders"]]


def exact_answer(report):
    """The same without the native scan: a core has libraries' constants, which can pass for pointers."""
    totals = report["totals"]
    rows = [(row["path"], row["tensor_bytes"], row["graph_nodes"]) for row in report["holders"]]
    return (
        totals["python_objects"],
        totals["host_bytes"] - totals["native_bytes"],
        [row for row in rows if any(row[1:])],
    )
