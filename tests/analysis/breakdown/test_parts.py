"""Each part of resident memory moves by what the target itself says that it did."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow_on_other_pythons

MIB = 2**20

LIBC = """
import ctypes, mmap, os, random, sys, threading

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.memalign.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]

def touched(size):
    block = libc.malloc(size)
    ctypes.memset(block, 1, size)
    return block

class Block:
    def __init__(self, size):
        self.address = touched(size)
    def __del__(self):
        libc.free(self.address)
"""

MALLINFO = """
class Info(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in
                "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()]
libc.mallinfo2.restype = Info

def churn(seed):
    choice = random.Random(seed)
    blocks = [touched(choice.choice([24, 100, 700, 5000, 40000])) for _ in range(10000)]
    choice.shuffle(blocks)
    for block in blocks[:5000]:
        libc.free(block)
    ready.wait()
    threading.Event().wait()

ready = threading.Barrier(4)
for seed in range(3):
    threading.Thread(target=churn, args=[seed], daemon=True).start()
ready.wait()
for alignment in (64, 4096, 2**21):
    ctypes.memset(libc.memalign(alignment, 40 * 2**20), 1, 40 * 2**20)
"""

PYMALLOC_STATISTICS = """
def pymalloc_statistics():
    import re, tempfile
    with tempfile.TemporaryFile("w+") as out:
        saved = os.dup(2)
        os.dup2(out.fileno(), 2)
        sys._debugmallocstats()
        os.dup2(saved, 2)
        out.seek(0)
        lines = re.findall(r"^(.*?) *= *([0-9,]+)$", out.read(), re.M)
    return {re.sub(r"^\\d+ | \\* .*", "", name): int(figure.replace(",", "")) for name, figure in lines}
pymalloc_statistics()
"""


def memory_of(heapscope, job):
    return report_that_the_kernel_confirms(heapscope, job)["memory"]


def resident_bytes(job):
    return int(Path(f"/proc/{job.pid}/smaps_rollup").read_text().split("Rss:")[1].split()[0]) * 1024


def report_that_the_kernel_confirms(heapscope, job):
    """The kernel may take pages even from an idle job, so its count is read on both sides of the pause."""
    earlier = resident_bytes(job)
    report = heapscope.attach(job)
    least, most = sorted([earlier, resident_bytes(job)])
    memory = report["memory"]
    for total in memory["rss"], sum(size or 0 for size in memory["parts"].values()):
        assert least - MIB // 4 <= total <= most + MIB // 4
    return report


def groups(memory, part):
    return {group["name"]: group for group in memory["part_details"][part]["groups"]}


def test_the_walk_agrees_with_mallinfo2(heapscope, start_job, one_python):
    job = start_job(one_python, LIBC)
    if not job.eval("hasattr(libc, 'mallinfo2')"):
        pytest.skip("this C library has no mallinfo2")
    job.run(MALLINFO)
    job.run("info = libc.mallinfo2()")
    truth = job.eval("{name: getattr(info, name) for name, _ in Info._fields_}")
    report = report_that_the_kernel_confirms(heapscope, job)
    memory, free = report["memory"], groups(report["memory"], "malloc_free")
    assert (memory["allocator"], report["warnings"]) == ("glibc", [])
    assert truth["fordblks"] > 100 * MIB
    assert memory["parts"]["malloc_free"] == pytest.approx(truth["fordblks"], abs=2 * MIB)
    assert free["between live blocks"]["count"] == pytest.approx(truth["ordblks"], abs=50)
    assert free["in thread caches"]["count"] >= 3 * 7
    in_use = memory["parts"]["malloc_other"]
    assert truth["uordblks"] + truth["hblkhd"] - 8 * MIB < in_use < truth["uordblks"] + truth["hblkhd"]
    assert memory["parts"]["unattributed"] < 2 * MIB


def test_pools_agree_with_the_interpreters_statistics(heapscope, start_job, each_python):
    job = start_job(each_python, LIBC + PYMALLOC_STATISTICS)
    job.run("kept = [str(n) * 4 for n in range(600000)]; del kept[:300000:2]; del kept[200000:210000]")
    truth = job.eval("pymalloc_statistics()")
    memory = memory_of(heapscope, job)
    used = groups(memory, "python_objects")["in pymalloc's pools"]["bytes"]
    assert used == pytest.approx(truth["# bytes in allocated blocks"], rel=0.005)
    assert truth["# bytes in available blocks"] > 8 * MIB
    spare = truth["# bytes in available blocks"] + truth["unused pools"]
    assert memory["parts"]["pymalloc_free"] == pytest.approx(spare, abs=2 * MIB)


@pytest.fixture(scope="module")
def torch_job(start_module_job, each_python):
    return start_module_job(each_python, LIBC + "import torch, numpy, tempfile", needs=["numpy"])


@pytest.fixture(scope="module")
def before(heapscope, torch_job):
    torch_job.run("kept = None; torch.ones(2).share_memory_()")
    return memory_of(heapscope, torch_job)["parts"]


@pytest.mark.parametrize(
    ("source", "part"),
    [
        ("torch.ones(2**24)", "tensors"),
        ("torch.ones(2**24).share_memory_()", "tensors"),
        ("torch.from_numpy(numpy.ones(2**23))", "tensors"),
        ("torch.empty(2**28)[:2**24].fill_(1)", "tensors"),
        ("numpy.ones(2**23)", "arrays"),
        ("b'x' * 2**26", "python_objects"),
        ("Block(2**26)", "malloc_other"),
        ("mmap.mmap(-1, 2**26); kept[-1].write(b'x' * 2**26)", "shared"),
        ("mmap.mmap(-1, 2**26, mmap.MAP_PRIVATE); kept[-1].write(b'x' * 2**26)", "arrays"),
        (
            "tempfile.TemporaryFile(dir='/var/tmp'); kept[0].truncate(2**26); "
            "kept.append(mmap.mmap(kept[0].fileno(), 0)); kept[-1].write(b'x' * 2**26)",
            "files",
        ),
    ],
    ids=[
        "tensor",
        "shared-tensor",
        "borrowed",
        "untouched",
        "array",
        "bytes",
        "malloc",
        "shared",
        "private",
        "file",
    ],
)
def test_64_mib_go_to_one_part(heapscope, torch_job, before, source, part):
    torch_job.run("kept = None")
    expression, _, rest = source.partition("; ")
    torch_job.run(f"kept = [{expression}]; {rest}")
    after = memory_of(heapscope, torch_job)["parts"]
    change = {name: after[name] - before[name] for name in after}
    assert change == pytest.approx({**dict.fromkeys(after, 0), part: 64 * MIB}, abs=5 * MIB)


def test_cpp_objects_are_grouped_by_type(heapscope, torch_job):
    torch_job.run("kept = [torch.Generator() for _ in range(400)]")
    found = groups(memory_of(heapscope, torch_job), "malloc_other")
    assert found["at::CPUGeneratorImpl in libtorch_cpu.so"]["count"] >= 400


def test_a_corrupt_heap_is_admitted(heapscope, start_job, one_python):
    job = start_job(one_python, LIBC + "blocks = [touched(50000) for _ in range(1000)]")
    before = memory_of(heapscope, job)["parts"]
    job.run("ctypes.memset(blocks[500] - 8, 0x41, 8)")
    report = report_that_the_kernel_confirms(heapscope, job)
    after = report["memory"]["parts"]
    assert any("malloc's heap could not be followed" in warning for warning in report["warnings"])
    assert after["unattributed"] >= before["unattributed"] + 100000
    assert after["malloc_free"] <= before["malloc_free"] + MIB
    assert after["python_objects"] == pytest.approx(before["python_objects"], abs=MIB)
