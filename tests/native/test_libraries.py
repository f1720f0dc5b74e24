"""Native memory of real libraries: each holder's bytes against what is freed when it lets go."""

import contextlib
import functools
import re
from pathlib import Path

import pytest
from support.program import rows_naming

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
NEEDS = ("PIL", "pyarrow", "lxml", "av", "tokenizers", "matplotlib", "pandas", "h5py", "torch")
NEEDS += ("regex", "pydantic_core", "zmq")
HOLDERS = re.findall(r"@holder\ndef make_(\w+)", (FIXTURES / "native_libraries.py").read_text())
HOLDERS.remove("hdf5_files")
OTHERS = """
import pyarrow as pa, torch

def shard(kind):
    values = pa.array(range(400_000), pa.int64())
    columns = {
        "numbers": values,
        "strings": values.cast(pa.string()),
        "lists": pa.ListArray.from_arrays(pa.array(range(0, 400_001, 4), pa.int32()), values),
        "vectors": pa.FixedSizeListArray.from_arrays(values, 8),
    }
    return pa.table({"x": columns[kind]})

numbers = [shard("numbers").slice(100, 5) for _ in range(10)]
strings = [shard("strings").slice(100, 5) for _ in range(10)]
vectors = [shard("vectors").slice(100, 5) for _ in range(10)]
halves = [shard("lists").slice(0, 50_000) for _ in range(10)]
whole = [shard("numbers") for _ in range(10)]
previews = [table.slice(100, 5) for table in whole]
copies = [shard("numbers").take(list(range(5))) for _ in range(10)]

profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True)
profiler.start()
one = torch.ones(1)
for _ in range(20_000):
    one + one
"""


@pytest.fixture(scope="module")
def trial(heapscope, start_module_job, one_python):
    """trial(n): job n's reports before and after OTHERS reuses freed blocks, and what each holder frees."""

    @functools.cache
    def run(_number):
        start = f"import sys; sys.path.insert(0, {str(FIXTURES)!r}); import native_libraries as held"
        job = start_module_job(one_python, f"{start}; held.build(list(held.BUILDERS))", needs=NEEDS)
        first = heapscope.attach(job)
        job.eval(f"exec({OTHERS!r}, globals())")
        return first, heapscope.attach(job), job.eval("held.release_all()")

    return run


@pytest.fixture
def measured(trial):
    return trial(0)[1:]


def bytes_of(report, name):
    return sum(row["host_bytes"] for row in rows_naming(report, f"native_libraries.{name}"))


def holds_in_one_of_three_jobs(trial, check):
    """Which stale pointer meets which block differs from run to run. A fault of the scan shows in each."""
    for number in range(2):
        with contextlib.suppress(AssertionError):
            return check(*trial(number))
    return check(*trial(2))


@pytest.mark.parametrize("name", HOLDERS)
def test_a_holder_has_what_is_freed_when_it_lets_go(trial, name):
    def check(report, _, freed):
        assert freed[name] > 1_000_000
        assert bytes_of(report, name) == pytest.approx(freed[name], rel=0.15)

    holds_in_one_of_three_jobs(trial, check)


def test_stale_pointers_to_later_blocks_move_little(trial):
    def check(_, report, freed):
        errors = sorted((abs(bytes_of(report, name) / freed[name] - 1), name) for name in HOLDERS)
        assert errors[-2][0] < 0.15, errors
        assert sum(error * freed[name] for error, name in errors) < 0.05 * sum(freed.values()), errors

    holds_in_one_of_three_jobs(trial, check)


def test_memory_behind_an_integer_handle_is_the_librarys(measured):
    report, freed = measured
    (row,) = (row for row in report["holders"] if re.match(r"<libhdf5-", row["path"]))
    assert row["native_bytes"] == pytest.approx(freed["hdf5_files"], rel=0.15)
    assert "HDF5 files" in row["summary"]


def test_only_small_slices_of_buffers_that_nothing_else_uses_are_accused(measured):
    report, _ = measured
    findings = {finding["path"]: finding for finding in report["findings"]}
    assert set(findings) == {"__main__.numbers", "__main__.strings", "__main__.vectors"}
    assert all(finding["kind"] == "view-pins-storage" for finding in findings.values())
    assert "take(" in findings["__main__.numbers"]["fix"]
    assert sum(row["host_bytes"] for row in rows_naming(report, "copies")) < 200_000


def test_a_slice_shares_its_tables_buffers(measured):
    row = max(rows_naming(measured[0], "previews"), key=lambda row: row["native_bytes"])
    assert {row["path"], *row["also_held_by"]} == {"__main__.whole", "__main__.previews"}
    assert row["native_bytes"] == pytest.approx(32_000_000, rel=0.15)


def test_a_running_profiler_reads_as_that(measured):
    rows = [row for row in measured[0]["holders"] if row["summary"] == "events of a running profiler"]
    assert sum(row["native_bytes"] for row in rows) > 4_000_000
