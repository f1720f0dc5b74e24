"""Holders whose names are easily lost: greenlets, coroutines, other interpreters, DLPack and new dtypes."""

import pytest
from support.program import held_by, rows_naming

MIB = 2**20
CASES = {
    "greenlet": (r"serve().kept", """
        import greenlet
        def wait():
            greenlet.getcurrent().parent.switch()
        def serve():
            kept = tensors()
            wait()
        server = greenlet.greenlet(serve)
        server.switch()
    """),
    "coroutine": ("__main__.waiting.kept", """
        import asyncio
        async def wait():
            kept = tensors()
            await asyncio.sleep(0)
        waiting = wait()
        waiting.send(None)
    """),
    "capsules": ("__main__.exported", "exported = list(map(torch.utils.dlpack.to_dlpack, tensors()))"),
    "consumer": ("__main__.arrays", "import numpy; arrays = list(map(numpy.from_dlpack, tensors()))"),
}  # fmt: skip


@pytest.fixture(scope="module")
def job(start_module_job, one_python):
    return start_module_job(
        one_python, "import torch; tensors = lambda: [torch.ones(2**18) for _ in range(8)]"
    )


@pytest.mark.parametrize("name", CASES)
def test_it_is_named(heapscope, job, one_python, require, name):
    require(one_python, *{"greenlet": ["greenlet"], "consumer": ["numpy"]}.get(name, []))
    path, source = CASES[name]
    job.run(source)
    size, nodes = held_by(heapscope.attach(job), path)
    # DLPack's tensors are found by a scan, which gives no name to one that a stale pointer also leads to.
    least = 6 * MIB if name in ("capsules", "consumer") else 8 * MIB
    assert least <= size <= 8 * MIB
    assert nodes == 0


def test_whole_tensors_of_any_dtype_are_no_small_views(heapscope, job):
    job.run("""
        for dtype in {each for each in vars(torch).values() if isinstance(each, torch.dtype)}:
            if "qint" not in str(dtype) and "quint" not in str(dtype):
                globals()[f"of_{str(dtype)[6:]}"] = [torch.empty(2**20, dtype=dtype) for _ in range(8)]
    """)
    report = heapscope.attach(job)
    assert held_by(report, "of_float64") == (64 * MIB, 0)
    assert [each for each in report["findings"] if each["kind"] == "view-pins-storage"] == []


def test_each_interpreter_has_its_own_paths(heapscope, start_job, one_python):
    job = start_job(one_python, """
        import importlib, sys
        name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
        interpreters = importlib.import_module(name)
        other = interpreters.create()
        interpreters.run_string(other, "kept = bytearray(2**22)")
        kept = bytearray(2**21)
    """)  # fmt: skip
    sizes = {row["path"]: row["host_bytes"] // MIB for row in rows_naming(heapscope.attach(job), "kept")}
    assert sizes == {"__main__.kept": 2, "__main__#2.kept": 4}
    assert heapscope.json("show", job.pid, "__main__#2.kept")["inspection"]["host_bytes"] // MIB == 4
