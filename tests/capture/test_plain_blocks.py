"""Large blocks without pointers stay out of the copy, and those with any stay in."""

import ctypes.util

import pytest
from support.program import held_by, rows_naming

MIB = 2**20
MALLOCS = {
    "glibc": None,
    **{name: ctypes.util.find_library(name) for name in ("jemalloc", "tcmalloc_minimal", "mimalloc")},
}


@pytest.mark.parametrize("malloc", MALLOCS)
def test_data_is_counted_but_not_copied(heapscope, start_job, one_python, tmp_path, malloc):
    if malloc != "glibc" and not MALLOCS[malloc]:
        pytest.skip(f"{malloc} is not installed")
    source = "import os; shard = os.urandom(48 * 2**20); tiles = [os.urandom(2**20) for _ in range(32)]"
    job = start_job(one_python, source, env={"LD_PRELOAD": MALLOCS[malloc] or ""})
    heapscope.run("dump", job.pid, "-o", tmp_path / "dump")
    assert (tmp_path / "dump").stat().st_size < 8 * MIB
    report = heapscope.json("core", tmp_path / "dump")
    assert report["warnings"] == []
    for name, size in {"shard": 48 * MIB, "tiles": 32 * MIB}.items():
        assert sum(row["host_bytes"] for row in rows_naming(report, name)) == pytest.approx(size, rel=0.01)


def test_tables_that_are_nearly_empty_are_read_whole(heapscope, start_job, one_python):
    job = start_job(one_python, """
        import torch
        sparse, emptied = dict.fromkeys(range(600_000)), dict.fromkeys(range(600_000))
        sparse[300_017] = torch.ones(1000)
        for key in range(600_000):
            del emptied[key]
            if key != 300_017:
                del sparse[key]
    """)  # fmt: skip
    report = heapscope.attach(job)
    assert held_by(report, "__main__.sparse") == (4000, 0)
    assert report["warnings"] == []


def test_a_dicts_index_is_not_taken_for_data(heapscope, start_job, each_python):
    source = "tables = [{str(key): [] for key in range(size)} for size in range(5000, 45_000, 2000)]"
    assert heapscope.attach(start_job(each_python, source, env={"PYTHONMALLOC": "malloc"}))["warnings"] == []
