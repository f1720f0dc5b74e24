"""The malloc-free finding: each cause, its advice applied, and healthy jobs with as much free memory."""

import re

import pytest

pytestmark = pytest.mark.slow_on_other_pythons

MIB = 2**20
TRIM = "import ctypes; ctypes.CDLL(None).malloc_trim(0)"

TRANSFORMER = """
import torch
from torch import nn

model = nn.Sequential(nn.Embedding(100, 32), nn.Linear(32, 1024), nn.GELU(), nn.Linear(1024, 32))

def train(lengths):
    for length in lengths:
        model(torch.randint(100, (8, length))).sum().backward()
"""
# The longest comes first, as malloc maps each block that is larger than any before it.
VARYING = "train([500, *range(100, 388, 12)])"

CONVOLUTIONS = """
import torch
from torch import nn

widths = [3, 16, 16, 24, 24, 32, 32, 40, 40, 48, 48, 56, 56, 64]
model = nn.Sequential(*(nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU())
                        for a, b in zip(widths, widths[1:])))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(4):
    model(torch.randn(8, 3, 64, 64)).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def malloc_findings(report):
    return [finding for finding in report["findings"] if finding["kind"] == "malloc-free"]


def test_varying_shapes_and_both_remedies(heapscope, start_job, each_python):
    job = start_job(each_python, TRANSFORMER + VARYING)
    if not job.eval("torch.backends.mkldnn.is_available() and __import__('platform').machine() == 'x86_64'"):
        pytest.skip("GELU does not run through oneDNN here")
    [finding] = malloc_findings(heapscope.attach(job))
    assert "25 shapes" in finding["message"]

    setting = dict(re.findall(r"(MALLOC_\w+)=(\d+)", finding["fix"]))
    assert setting
    report = heapscope.attach(start_job(each_python, TRANSFORMER + VARYING, env=setting))
    assert not malloc_findings(report)
    assert report["memory"]["parts"]["malloc_free"] < finding["bytes"] / 4

    padded = start_job(each_python, TRANSFORMER + "train([200, 400] * 3)")
    assert not malloc_findings(heapscope.attach(padded))


def test_activations_that_the_next_step_reuses_are_no_finding(heapscope, start_job, each_python):
    report = heapscope.attach(
        start_job(
            each_python,
            CONVOLUTIONS,
            env={"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)},
        )
    )
    assert report["memory"]["parts"]["malloc_free"] > 64 * MIB
    assert not malloc_findings(report)


def test_the_holder_that_pins_free_memory_is_named(heapscope, start_job, one_python):
    job = start_job(
        one_python,
        """
        pairs = [(b"x" * (40000 + n % 7), b"y" * (2000 + n % 7)) for n in range(3000)]
        summaries = [small for _, small in pairs]
        del pairs
        """,
    )
    [finding] = malloc_findings(heapscope.attach(job))
    assert finding["path"] == "__main__.summaries"
    assert "malloc_trim" in finding["fix"]

    resident = "int(open('/proc/self/statm').read().split()[1]) * __import__('mmap').PAGESIZE"
    before = job.eval(resident)
    job.run(TRIM)
    assert before - job.eval(resident) == pytest.approx(finding["bytes"], rel=0.03)
    assert not malloc_findings(heapscope.attach(job))


def test_a_list_with_few_items_between_large_holes(heapscope, start_job, one_python):
    source = """
        rows = [b"x" * (50000 + n % 7) for n in range(2000)]
        sample = rows[::25]
        del rows
    """
    [finding] = malloc_findings(heapscope.attach(start_job(one_python, source)))
    assert finding["path"] == "__main__.sample"


def test_a_known_leak_is_blamed_for_fewer_holes(heapscope, start_job, one_python):
    job = start_job(
        one_python,
        """
        import ctypes, torch
        M_MMAP_THRESHOLD = -3
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
        weight, losses, activations = torch.ones(1, requires_grad=True), [], []
        for _ in range(200):
            activations.append(b"x" * 2**20)
            loss = weight
            for _ in range(30):
                loss = loss.tanh()
            loss.backward()
            losses.append(loss)
        del activations
        """,
    )
    (finding,) = heapscope.attach(job)["findings"]
    assert (finding["kind"], finding["path"]) == ("graph-kept", "__main__.losses")
    assert "of freed memory resident" in finding["message"]
    job.run("losses = [loss.item() for loss in losses]")
    assert not malloc_findings(heapscope.attach(job))


def test_holes_between_native_blocks(heapscope, start_job, one_python):
    job = start_job(
        one_python,
        """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        blocks = [ctypes.memset(libc.malloc(30000), 1, 30000) for _ in range(4000)]
        for block in blocks[::2]:
            libc.free(ctypes.c_void_p(block))
        """,
    )
    [finding] = malloc_findings(heapscope.attach(job))
    assert finding["path"] == ""
    job.run(TRIM)
    assert not malloc_findings(heapscope.attach(job))
