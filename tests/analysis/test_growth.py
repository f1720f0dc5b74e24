"""`diff` and `attach --for` report what grew, and tell a leak from a swing or a full queue."""

import pytest
from support.program import rows_naming, tensor_bytes

MIB = 1 << 20
SOURCE = """
import collections, itertools, random, threading, time
leak, queue, swing = [bytearray(1 << 20)], collections.deque(maxlen=8), []

def advance(leaks):
    queue.append(bytearray(1 << 20))
    swing[:] = [bytearray(1 << 20) for _ in range(random.randrange(1, 20))]
    if leaks:
        leak.append(bytearray(100_000))

def keep_advancing(leaks):
    while True:
        advance(leaks)
        time.sleep(0.02)

for _ in range(8):
    advance(False)
"""


def growth_paths(report):
    return [finding["path"] for finding in report["findings"] if finding["kind"] == "growth"]


def dump(heapscope, job, path):
    heapscope.run("dump", job.pid, "-o", path)
    return path


def test_diff_gives_the_exact_change(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python, "import torch\nkept = [torch.ones(1 << 18)]\ngone = torch.ones(1 << 18)")
    old = dump(heapscope, job, tmp_path / "old")
    job.run("kept += [torch.ones(1 << 18) for _ in range(5)]; del gone")
    report = heapscope.json("diff", old, dump(heapscope, job, tmp_path / "new"))
    (kept,) = rows_naming(report, "kept", "growth")
    (gone,) = rows_naming(report, "gone", "growth")
    assert (tensor_bytes(kept), kept["length"], tensor_bytes(gone)) == (5 * MIB, 5, -MIB)
    assert growth_paths(report) == ["__main__.kept"]
    assert report["growth_summary"]["seconds_to_limit"] > 0


@pytest.mark.parametrize("leaks", [False, True])
def test_watching_names_a_leak_and_nothing_else(heapscope, start_job, one_python, leaks):
    job = start_job(one_python, SOURCE)
    # The swing turns round at each look, so that chance cannot make it a trend.
    job.run("sizes = itertools.cycle([3, 19]); random.randrange = lambda *_: next(sizes)")
    job.run(f"threading.Thread(target=keep_advancing, args=[{leaks}], daemon=True).start()")
    assert growth_paths(heapscope.attach(job, "--for", "2s")) == (["__main__.leak"] if leaks else [])


def test_the_wrong_order_and_different_programs_are_refused(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python)
    old, new = dump(heapscope, job, tmp_path / "old"), dump(heapscope, job, tmp_path / "new")
    assert "wrong order" in heapscope.run("diff", new, old, status=1).stderr

    twin = dump(heapscope, start_job(one_python), tmp_path / "twin")
    assert "different processes" in heapscope.json("diff", old, twin)["warnings"][0]

    with_flag = ["sh", "-c", 'python=$1; shift; exec "$python" -u "$@"', "sh"]
    other = dump(heapscope, start_job(one_python, prefix=with_flag), tmp_path / "other")
    assert "different programs" in heapscope.run("diff", old, other, status=1).stderr
