"""jemalloc, tcmalloc and mimalloc are read as they see themselves: block by block, and in their statistics.

HEAPSCOPE_TEST_MALLOCS lists more builds to preload, like PATH. HEAPSCOPE_TEST_MIMALLOC_PYTHON is a CPython
from 3.13 on, if none of the Pythons under test is one.
"""

import ctypes.util
import os
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from conftest import PYTHONS
from support import cores

MIB = 2**20
FREE = ("free", "cached", "pages")
EXTRA = [path for path in os.environ.get("HEAPSCOPE_TEST_MALLOCS", "").split(os.pathsep) if path]
# Each would otherwise give freed pages back at some moment, which a test cannot wait for.
KEEP_FREED_PAGES = {
    "MALLOC_CONF": "dirty_decay_ms:-1,oversize_threshold:0",
    "JE_ARROW_MALLOC_CONF": "dirty_decay_ms:-1,muzzy_decay_ms:-1,oversize_threshold:0",
    "TCMALLOC_RELEASE_RATE": "0",
    "MIMALLOC_PURGE_DELAY": "-1",
    "MIMALLOC_ALLOW_DECOMMIT": "0",
}

MALLOC = """
import ctypes
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.malloc.argtypes = [ctypes.c_size_t]
libc.free.argtypes = libc.malloc_usable_size.argtypes = [ctypes.c_void_p]
libc.malloc_usable_size.restype = ctypes.c_size_t
release = libc.free

def allocate(size):
    address = libc.malloc(size)
    return address, libc.malloc_usable_size(address)

def statistic(name):
    value, size = ctypes.c_size_t(), ctypes.c_size_t(8)
    if hasattr(libc, "mallctl"):
        libc.mallctl(b"epoch", None, None, ctypes.byref(value), size)
        places = ctypes.byref(value), ctypes.byref(size)
        assert libc.mallctl(name.encode(), *places, None, ctypes.c_size_t(0)) == 0
    else:
        assert libc.MallocExtension_GetNumericProperty(name.encode(), ctypes.byref(value))
    return value.value
"""

# Threads that live on and threads that end each free half of their blocks, and the main thread some more.
CHURN = """
import ctypes, random, threading
SIZES = [8, 24, 100, 700, 5000] * 20 + [20000, 40000] * 4 + [200000, 600000]
kept, freed, foreign = {}, [], []

def churn(seed, lives_on):
    choice = random.Random(seed)
    sizes = [choice.choice(SIZES) for _ in range(2500)] + [3 * 2**20] * 8
    blocks = [allocate(size) for size in sizes]
    for (address, _), size in zip(blocks, sizes):
        ctypes.memset(address, 1, size)
    choice.shuffle(blocks)
    kept.update(blocks[1500:])
    foreign.extend(address for address, _ in blocks[1200:1500])
    freed.extend(address for address, _ in blocks[:1500])
    step.wait()
    for address, _ in blocks[:1200]:
        release(address)
    step.wait()
    if lives_on:
        threading.Event().wait()

step = threading.Barrier(4)
threads = [threading.Thread(target=churn, args=[seed, seed > 0], daemon=True) for seed in range(3)]
for thread in threads:
    thread.start()
kept.update([allocate(70 * 2**20)])
step.wait()
step.wait()
threads[0].join()
for address in foreign:
    release(address)
"""


class Blocks:
    """What print_blocks.c says of a job or a file."""

    def __init__(self, heapscope, source, addresses=()):
        program = Path(heapscope.path).with_name("print-blocks")
        asked = "".join(f"{address}\n" for address in addresses)
        done = subprocess.run([program, str(source)], input=asked, capture_output=True, text=True, check=True)
        self.totals, self.warnings, self.at = defaultdict(Counter), [], {}
        unanswered = iter(addresses)
        for kind, *fields in (line.split("\t") for line in done.stdout.splitlines()):
            if kind == "total":
                self.totals[fields[0]][fields[1]] += int(fields[2])
            elif kind == "block":
                self.at[next(unanswered)] = (fields[0], int(fields[1]))
            elif kind == "copied":
                self.copied = int(fields[0])
            else:
                self.warnings += fields


def check_each_block(heapscope, job, source, *, sizes_are_exact=True):
    kept, freed = dict(job.eval("list(kept.items())")), job.eval("freed")
    blocks = Blocks(heapscope, source() if source else job.pid, [*kept, *freed])
    assert blocks.warnings == []
    assert Counter(blocks.at[address][0] for address in kept) == {"live": len(kept)}
    for address, size in kept.items():
        found = blocks.at[address][1]
        # A request is rounded up to its size class, or to whole pages of 512 KiB.
        assert size <= found <= (size if sizes_are_exact else 2 * size + 256)
    states = Counter(blocks.at[address][0] for address in freed)
    # The interpreter has taken a few of the freed blocks for itself since.
    assert sum(states[state] for state in FREE) >= len(freed) - 60, states
    return blocks


@pytest.fixture(scope="module", params=["jemalloc", "tcmalloc_minimal", "mimalloc", *EXTRA])
def preloaded(request, start_module_job, one_python):
    path = request.param if "/" in request.param else ctypes.util.find_library(request.param)
    if not path:
        pytest.skip(f"lib{request.param} is not installed")
    job = start_module_job(one_python, MALLOC + CHURN, env={"LD_PRELOAD": path, **KEEP_FREED_PAGES})
    job.malloc = Path(path).name[3:11]
    return job


def test_each_block_has_its_state_and_size(heapscope, preloaded):
    check_each_block(heapscope, preloaded, None)


def test_the_totals_are_the_allocators_own(heapscope, preloaded):
    def statistic(name):
        return pytest.approx(preloaded.eval(f"statistic({name!r})"), abs=MIB // 4)

    totals = Blocks(heapscope, preloaded.pid).totals[preloaded.malloc]
    if preloaded.malloc == "jemalloc":
        assert totals["live"] + totals["cached"] == statistic("stats.allocated")
        assert totals["cached"] > MIB // 2
    elif preloaded.malloc == "tcmalloc":
        assert totals["live"] == statistic("generic.current_allocated_bytes")
        in_heap = sum(totals[state] for state in ("live", *FREE))
        assert in_heap == pytest.approx(preloaded.eval("statistic('generic.heap_size')"), rel=0.01)
    else:
        # A release build of mimalloc counts no blocks. The interpreter's own take a few megabytes.
        assert 0 < totals["live"] - preloaded.eval("sum(kept.values())") < 6 * MIB


def test_every_source_gives_the_same_blocks(heapscope, preloaded, tmp_path):
    def dump():
        heapscope.run("dump", str(preloaded.pid), "-o", str(tmp_path / "dump"))
        return tmp_path / "dump"

    def core():
        cores.gcore(heapscope, preloaded, tmp_path / "core")
        return tmp_path / "core"

    try:
        for source in (dump, core):
            check_each_block(heapscope, preloaded, source)
    finally:
        (tmp_path / "core").unlink(missing_ok=True)


def test_freed_memory_is_counted_and_not_copied(heapscope, preloaded):
    preloaded.run("large = [allocate(2**23)[0] for _ in range(24)]")
    preloaded.run("for address in large: ctypes.memset(address, 1, 2**23)")
    before = heapscope.attach(preloaded)["memory"]["parts"]
    preloaded.run("for address in large[::2]: release(address)")
    report = heapscope.attach(preloaded)
    after = report["memory"]["parts"]
    assert (report["memory"]["allocator"], report["warnings"]) == (preloaded.malloc, [])
    assert after["malloc_free"] - before["malloc_free"] == pytest.approx(96 * MIB, abs=2 * MIB)
    assert before["malloc_other"] - after["malloc_other"] == pytest.approx(96 * MIB, abs=2 * MIB)
    assert after["unattributed"] < 2 * MIB
    assert Blocks(heapscope, preloaded.pid).copied < report["memory"]["rss"] - 96 * MIB


def test_a_list_that_was_overwritten_is_admitted(heapscope, start_job, one_python):
    path = ctypes.util.find_library("mimalloc")
    if not path:
        pytest.skip("libmimalloc is not installed")
    job = start_job(one_python, MALLOC, env={"LD_PRELOAD": path})
    job.run("blocks = [allocate(50000)[0] for _ in range(400)]; ctypes.memset(blocks[0], 1, 8)")
    job.run("for address in blocks[::2]: release(address); ctypes.memset(address, 0x41, 8)")
    blocks = Blocks(heapscope, job.pid, job.eval("blocks"))
    assert any("mimalloc's heap could not be followed" in warning for warning in blocks.warnings)
    assert {state for state, _ in blocks.at.values()} == {"gap"}


def test_an_unknown_version_is_named_and_not_read(heapscope, start_job, one_python, tmp_path):
    cores.require_program("cc")
    source = Path(__file__).with_name("bump_malloc.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-fno-builtin", source, "-o", tmp_path / "bump.so"], check=True)
    job = start_job(
        one_python, "kept = b'x' * 2**26; b'y' * len(kept)", env={"LD_PRELOAD": str(tmp_path / "bump.so")}
    )
    report = heapscope.attach(job)
    memory = report["memory"]
    assert memory["allocator"] == "jemalloc"
    assert any("jemalloc, in a version or build" in warning for warning in report["warnings"])
    assert memory["parts"].get("malloc_free") is None
    assert memory["parts"]["python_objects"] > 64 * MIB
    assert memory["parts"]["unattributed"] > 64 * MIB


ARROW = """
import pyarrow
pool, buffers = pyarrow.{}_memory_pool(), dict()

def allocate(size):
    buffer = pyarrow.allocate_buffer(size, memory_pool=pool)
    buffers[buffer.address] = buffer
    return buffer.address, size

def release(address):
    del buffers[address]
"""


@pytest.mark.parametrize("name", ["mimalloc", "jemalloc"])
def test_an_allocator_inside_a_library(heapscope, start_job, one_python, name):
    job = start_job(one_python, ARROW.format(name) + CHURN, needs=["pyarrow"], env=KEEP_FREED_PAGES)
    blocks = check_each_block(heapscope, job, None, sizes_are_exact=False)
    assert 1 <= blocks.totals[name]["live"] / job.eval("pool.bytes_allocated()") < 1.2
    memory = heapscope.attach(job)["memory"]
    free = memory["part_details"]["malloc_free"]["groups"]
    assert memory["allocator"] == "glibc"
    assert sum(group["bytes"] for group in free if f"of {name} in libarrow" in group["name"]) > 40 * MIB
    assert memory["parts"]["unattributed"] < 3 * MIB


PYTHON_MEMORY = """
import ctypes
api = ctypes.pythonapi
api.PyMem_Malloc.restype = ctypes.c_void_p
api.PyMem_Free.argtypes = [ctypes.c_void_p]
release = api.PyMem_Free

def allocate(size):
    return api.PyMem_Malloc(ctypes.c_size_t(size)), size
"""


def test_the_mimalloc_inside_cpython(heapscope, start_job):
    environment = {"PYTHONMALLOC": "mimalloc", **KEEP_FREED_PAGES}
    candidates = [*PYTHONS, *filter(None, [os.environ.get("HEAPSCOPE_TEST_MIMALLOC_PYTHON")])]
    pythons = [
        python
        for python in candidates
        if subprocess.run([python, "-c", ""], env=environment, capture_output=True, check=False).returncode
        == 0
    ]
    if not pythons:
        pytest.skip("none of the Pythons has mimalloc")
    # The interpreter's small objects would take the places of freed blocks of their sizes.
    source = PYTHON_MEMORY + CHURN.replace("8, 24, 100, 700", "600, 700, 900, 1500")
    job = start_job(pythons[0], source, env=environment)
    check_each_block(heapscope, job, None, sizes_are_exact=False)
    assert heapscope.attach(job)["memory"]["parts"]["unattributed"] < 2 * MIB
