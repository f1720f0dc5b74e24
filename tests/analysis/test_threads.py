"""A report is the same with any number of threads, and whether or not records are folded.

`make check-threads` runs these under ThreadSanitizer, which makes a race a failing exit status.
"""

import json
import os

import pytest
from support.program import rows_naming

RECORDS = 30_000
SOURCE = f"""
import ctypes, sys, numpy, torch
labels = [f"label {{index}}" for index in range(300)]
def record(index):
    row = {{"id": 1000 + index, "text": f"caf\\xe9 {{index}}", "label": labels[index % 300],
           "tokens": [index + 0.5] * (index % 90), "span": (index + 1000, [f"word {{index}}"])}}
    if index % 1000 == 500:
        row["image"] = torch.ones(256)
    return row
records = [record(index) for index in range({RECORDS})]
by_name = {{f"sample {{index}}": (f"path/{{index}}", index + 1000) for index in range({RECORDS})}}
del labels
favourite = records[15_001]
# Native memory that points at a record, and does not count that.
borrowed = (ctypes.c_void_p * 2)(id(records[15_002]), id(records[15_003]["span"]))
leaked = [[f"lost {{index}}" * 20] for index in range(2000)]
ctypes.pythonapi.Py_IncRef(ctypes.py_object(leaked))
del leaked

model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
losses = [model(torch.ones(2, 8)).sum() for _ in range(3000)]
arrays = [numpy.ones(index % 50) for index in range(3000)]
def count():
    yield arrays
generators = [count() for _ in range(1000)]
closures = [(lambda tensor: lambda: tensor)(torch.ones(4)) for _ in range(1000)]
"""


@pytest.fixture(scope="module")
def job(start_module_job, each_python):
    return start_module_job(each_python, SOURCE, needs=["numpy"])


@pytest.fixture(scope="module")
def dump(heapscope, job, tmp_path_factory):
    path = tmp_path_factory.mktemp("threads") / "job.dump"
    heapscope.run("dump", job.pid, "-o", path, env=with_threads(8))
    return path


def with_threads(count):
    return {**os.environ, "HEAPSCOPE_THREADS": str(count)}


@pytest.mark.slow_on_other_pythons
@pytest.mark.parametrize("form", ["json", "html"])
def test_reports_are_the_same_bytes_with_1_2_and_8_threads(heapscope, dump, form):
    command = ["core", dump, "--format", form, "--top", "0"]
    one, two, eight = (heapscope.run(*command, env=with_threads(count)).stdout for count in (1, 2, 8))
    assert "losses" in one
    assert one == two
    assert one == eight


def test_folded_records_have_the_figures_that_they_have_as_nodes(heapscope, dump):
    """`query` folds nothing, since any question may follow."""
    report = heapscope.json("core", dump)
    question = json.dumps(["report", "--format", "json", "--top", "0"])
    unfolded = json.loads(heapscope.run("query", dump, input=f"{question}\n").stdout.split("\n", 1)[1])
    assert not report["warnings"]
    for name in "records", "by_name":
        assert sum(row["host_bytes"] for row in rows_naming(report, name)) > RECORDS * 100
    assert rows_naming(report, "native list")
    assert report == unfolded


def test_why_finds_a_record_that_a_report_folds(heapscope, job, dump):
    question = json.dumps(["why", hex(job.eval("id(records[15_004])"))])
    answer = heapscope.run("query", dump, input=f"{question}\n").stdout
    assert "records[15004]" in answer


def test_a_thread_count_that_is_no_number_is_refused(heapscope):
    done = heapscope.run("attach", os.getpid(), env=with_threads("many"), status=2)
    assert "HEAPSCOPE_THREADS" in done.stderr
