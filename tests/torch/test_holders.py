"""Each way that torch can keep memory is charged, exactly, to the variable at its head."""

import ast
import subprocess
from pathlib import Path

import pytest
from support.program import rows_naming

SOURCE = Path(__file__).with_name("holders.py")
NAMES = [
    statement.name
    for statement in ast.parse(SOURCE.read_text()).body
    if isinstance(statement, ast.FunctionDef) and statement.decorator_list
]


@pytest.fixture(scope="module")
def inspected(each_python, start_module_job, heapscope):
    source = f"import sys; sys.path.insert(0, {str(SOURCE.parent)!r})\nimport holders"
    job = start_module_job(each_python, source, needs=["torch", "numpy"])
    truth = job.eval("holders.build_all(globals())")
    return job, truth, heapscope.attach(job)


@pytest.mark.parametrize("name", NAMES)
def test_holder_has_what_torch_says(inspected, name):
    job, truth, report = inspected
    if isinstance(truth[name], str):
        pytest.skip(truth[name])
    rows = rows_naming(report, f"__main__.{name}")
    found = {}
    for row in rows:
        for device, size in row["tensor_bytes"].items():
            found[device] = found.get(device, 0) + size
    assert {device: size for device, size in found.items() if size} == truth[name]
    # A compiled function's class also leads to the graph that was traced, which is in the compiler's row.
    nodes = sum(row["graph_nodes"] for row in rows if row["path"].startswith(f"__main__.{name}"))
    assert nodes == job.eval(f"holders.count_nodes({name!r}, {name})")


def test_counts_and_edges_agree(inspected):
    assert inspected[2]["warnings"] == []


def test_two_threads_read_what_one_reads(inspected, heapscope, tmp_path):
    job, _, report = inspected
    dump = tmp_path / "dump"
    heapscope.run("dump", job.pid, "-o", dump)
    program = Path(heapscope.path).with_name("read-in-parallel")
    alone, *together = subprocess.check_output([program, dump], text=True).splitlines()
    dump.unlink()
    assert together == [alone, alone]
    objects, places, tensors, saved, _ = map(int, alone.split())
    assert objects > places > 1000
    assert tensors >= report["totals"]["tensors"] > 0
    assert saved > 0
