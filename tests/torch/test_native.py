"""Memory that only C++ holds, memory that torch has freed, and a torch that is not all there."""

import ctypes.util
import functools
import json
import os

import pytest
from support.program import held_by, rows_naming, tensor_bytes

pytestmark = pytest.mark.slow_on_other_pythons

SETUP = """
import ctypes, gc, torch
import numpy as np
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.dlpack import to_dlpack

torch.ones(1, requires_grad=True).exp().sum().backward()
"""


@pytest.fixture(scope="module")
def job(each_python, start_module_job):
    return start_module_job(each_python, SETUP, needs=["torch", "numpy"])


def change(heapscope, job, source):
    """The report after `source`, and how its tensors, graph nodes and CPU tensor bytes have grown."""

    def figures(report):
        totals = report["totals"]
        return totals["tensors"], totals["graph_nodes"], totals["tensor_bytes"].get("cpu", 0)

    before = figures(heapscope.attach(job))
    job.run(source)
    report = heapscope.attach(job)
    assert report["warnings"] == []
    return report, tuple(new - old for old, new in zip(before, figures(report)))


def test_heap_scan_finds_a_tensor_that_python_cannot_reach(heapscope, job):
    # A capsule with another name is one that a consumer has taken, so it no longer frees its tensor.
    source = """
        USED = ctypes.c_char_p(b"used_dltensor")
        capsule = to_dlpack(torch.ones(777_000, dtype=torch.uint8))
        ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), USED)
        del capsule
    """
    report, (_, _, grown) = change(heapscope, job, source)
    assert grown == 777_000
    assert sum(tensor_bytes(row) for row in report["holders"] if row["root"] == "native") >= 777_000


def test_freed_objects_are_not_counted(heapscope, job):
    source = """
        weight = torch.ones(8, requires_grad=True)
        results = [(weight * 2).exp()[1:].sum() for _ in range(5000)]
        weak = [StorageWeakRef(result.storage()) for result in results[::7]]
        del results, weight
    """
    assert change(heapscope, job, source)[1] == (0, 0, 0)


def test_freed_objects_that_malloc_leaves_intact_are_not_counted(heapscope, start_job, each_python):
    library = ctypes.util.find_library("jemalloc")
    if not library:
        pytest.skip("jemalloc is not installed")
    job = start_job(each_python, SETUP, needs=["numpy"], env={"LD_PRELOAD": library})
    before = heapscope.attach(job)["totals"]
    # The kept nodes are of another size, so they take over the control blocks of the freed ones alone.
    job.run("""
        weight = torch.ones(2, 2, requires_grad=True)
        freed = [torch.addmm(weight, weight, weight) for _ in range(2000)]
        del freed
        kept = [weight.neg() for _ in range(2000)]
    """)
    after = heapscope.attach(job)["totals"]
    assert after["graph_nodes"] - before["graph_nodes"] == 2001
    assert after["tensors"] - before["tensors"] == 2001


def test_a_leaf_does_not_keep_its_accumulator(heapscope, job):
    report, grown = change(heapscope, job, "start = torch.ones(1000, requires_grad=True); end = start.neg()")
    assert grown == (2, 2, 8000)
    assert [row["graph_nodes"] for row in rows_naming(report, "end") if row["graph_nodes"]] == [2]
    assert not any(row["graph_nodes"] for row in report["holders"] if row["path"] == "__main__.start")


def test_an_array_under_a_tensor_is_counted_once(heapscope, job):
    source = "borrowed = [torch.from_numpy(np.ones(30_000_000, dtype=np.uint8))]"
    report, _ = change(heapscope, job, source)
    assert held_by(report, "borrowed") == (30_000_000, 0)
    assert sum(row["host_bytes"] for row in rows_naming(report, "borrowed")) < 10_000


def test_a_long_chain_needs_no_stack(heapscope, job):
    source = """
        chain = torch.ones(1, requires_grad=True)
        for _ in range(100_000):
            chain = chain.neg()
    """
    report, _ = change(heapscope, job, source)
    assert held_by(report, "chain") == (8, 100_001)


def test_safetensors_weights_count_their_own_part_of_the_file(heapscope, job, require, each_python, tmp_path):
    require(each_python, "safetensors")
    path = tmp_path / "weights.safetensors"
    job.run(f"""
        import safetensors.torch as safe
        safe.save_file({{name: torch.ones(50_000) for name in "abc"}}, {str(path)!r})
    """)
    source = f"weights = safe.load_file({str(path)!r}); del weights['b']"
    report, (_, _, grown) = change(heapscope, job, source)
    assert grown == job.eval("sum(weight.storage().nbytes() for weight in weights.values())") == 400_000
    assert held_by(report, "weights") == (grown, 0)


def test_data_parallel_buckets_and_sharded_tensors(heapscope, job, tmp_path):
    if not job.eval("torch.distributed.is_available() and torch.distributed.is_gloo_available()"):
        pytest.skip("this torch has no gloo")
    job.run(f"""
        import os
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", "file://{tmp_path}/store", rank=0, world_size=1)
    """)
    source = "parallel = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(500, 500, bias=False))"
    report, (_, _, grown) = change(heapscope, job, source)
    # The weight, and a bucket of its size for the gradients; gloo may keep the last thing that it sent.
    assert grown >= 2 * 1_000_000
    assert held_by(report, "parallel")[0] >= 2 * 1_000_000

    job.run("import importlib.util as util")
    if not job.eval("util.find_spec('torch.distributed._tensor') is not None"):
        return
    job.run("from torch.distributed._tensor import DeviceMesh, DTensor, Shard; mesh = DeviceMesh('cpu', [0])")
    source = "sharded = [DTensor.from_local(torch.ones(5000), mesh, [Shard(0)], run_check=False)]"
    report, _ = change(heapscope, job, source)
    rows = {
        row["path"]: (tensor_bytes(row), row["also_held_by"]) for row in report["holders"] if row["tensors"]
    }
    assert sum(size for path, (size, _) in rows.items() if "sharded" in path) >= 20_000, rows


def test_a_pause_inside_backward(heapscope, job):
    job.run("""
        import threading
        entered, released = threading.Event(), threading.Event()

        def wait(grad):
            entered.set()
            released.wait()

        def step():
            first, second = (torch.ones(250_000, requires_grad=True) for _ in range(2))
            middle = first.neg()
            middle.register_hook(wait)
            (second.neg().neg() * middle).sum().backward()
    """)
    source = "thread = threading.Thread(target=step); thread.start(); entered.wait()"
    _, (_, nodes, grown) = change(heapscope, job, source)
    job.run("released.set(); thread.join()")
    # Three named tensors and the two gradients in flight, which only the engine holds.
    assert grown // 1_000_000 == 5
    assert nodes >= 7


def test_half_imported_torch_gets_a_report(heapscope, start_job, each_python):
    source = """
        import ctypes, importlib.util, pathlib
        folder = pathlib.Path(importlib.util.find_spec("torch").origin).parent
        found = list(folder.glob("lib/libc10.so"))
        library = found and ctypes.CDLL(str(found[0]))
    """
    job = start_job(each_python, source, needs=["torch"])
    if not job.eval("bool(found)"):
        pytest.skip("this torch keeps its libraries elsewhere")
    report = heapscope.attach(job)
    assert report["totals"]["tensors"] == 0
    assert any("import has not finished" in warning for warning in report["warnings"])


def attach_claiming(heapscope, job, cache, version):
    """Attaches with no compiler and no cache, while torch gives itself out as another version."""
    job.run(f"torch.version.__version__ = {version!r}")
    env = {**os.environ, "CXX": "false", "XDG_CACHE_HOME": str(cache)}
    return heapscope.run("attach", job.pid, "--format", "json", status=None, env=env)


def nightly_of(version):
    return ".".join([*version.split(".")[:2], "9", "dev20990101"])


@pytest.fixture
def attach_as(heapscope, job, tmp_path):
    real = job.eval("torch.version.__version__")
    job.run("saved = [torch.ones(9, requires_grad=True).exp().sin() for _ in range(20)]")
    yield functools.partial(attach_claiming, heapscope, job, tmp_path), real
    job.run(f"torch.version.__version__ = {real!r}")


def torch_totals(done):
    assert done.returncode == 0, done.stderr
    totals = json.loads(done.stdout)["totals"]
    return totals["tensors"], totals["graph_nodes"], totals["tensor_bytes"]


def test_an_unknown_nightly_is_read_with_the_nearest_layout(attach_as):
    attach, real = attach_as
    exact = attach(real)
    if exact.returncode:
        pytest.skip(f"no layout ships for torch {real}")
    nightly = attach(nightly_of(real))
    assert torch_totals(nightly) == torch_totals(exact)
    assert any("layout" in warning for warning in json.loads(nightly.stdout)["warnings"])


def test_freed_tensors_under_new_chunks_do_not_discredit_the_nearest_layout(
    heapscope, start_job, each_python, tmp_path
):
    job = start_job(each_python, "import ctypes, random, torch", needs=["torch"])
    before = heapscope.attach(job)["totals"]["tensors"]
    job.run("""
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.c_void_p
        freed = [torch.empty(0) for _ in range(20_000)]
        del freed
        for size in random.Random(0).choices([24, 40, 56, 72], k=60_000):
            ctypes.c_uint64.from_address(malloc(size)).value = 1
    """)
    nightly = attach_claiming(heapscope, job, tmp_path, nightly_of(job.eval("torch.version.__version__")))
    assert torch_totals(nightly)[0] == before


@pytest.mark.parametrize("claimed", ["2.0.1", "2.6.0", "2.16.0"])
def test_another_release_s_layout_is_never_believed(attach_as, heapscope, job, claimed):
    truth = torch_totals(heapscope.run("attach", job.pid, "--format", "json"))
    done = attach_as[0](claimed)
    if done.returncode:
        assert done.returncode == 1
        assert "layouts build" in done.stderr
    else:
        assert torch_totals(done) == truth
