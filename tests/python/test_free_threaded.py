"""Free-threaded CPython, whose threads all run at once. `make matrix` runs the walkers' tests on it too."""

import os

import pytest
from support import cores
from support.program import rows_naming

SIZE = 8 << 20
ATTACHES = int(os.environ.get("HEAPSCOPE_TEST_ATTACHES", "10"))


@pytest.fixture(scope="module")
def python():
    if not os.environ.get("HEAPSCOPE_TEST_FREE_THREADED_PYTHON"):
        pytest.skip("HEAPSCOPE_TEST_FREE_THREADED_PYTHON does not name a Python")
    return os.environ["HEAPSCOPE_TEST_FREE_THREADED_PYTHON"]


def host_bytes(report, name):
    return sum(row["host_bytes"] for row in rows_naming(report, name))


AT_REST = f"""
import gc, sys, threading

class Record:
    def __init__(self, size):
        self.data = bytearray(size)

def wait():
    local = [bytearray({SIZE})]
    ready.set()
    threading.Event().wait()

def make():
    global handed_over
    handed_over = {{"record": Record(2 * {SIZE})}}

gc.disable()
ready = threading.Event()
threading.Thread(target=wait, daemon=True).start()
ready.wait()
# Its references are counted by a thread that has ended.
maker = threading.Thread(target=make)
maker.start()
maker.join()
cycle = [bytearray(3 * {SIZE})]
cycle.append(cycle)
del cycle
"""


def test_every_source_names_the_holders(heapscope, start_job, python, tmp_path):
    job = start_job(python, AT_REST)
    assert not job.eval("sys._is_gil_enabled()")
    cores.allow_any_tracer(job)
    heapscope.run("dump", job.pid, "-o", tmp_path / "dump")
    cores.gdb(heapscope, f"gcore {tmp_path / 'core'}", arguments=["-p", job.pid])
    reports = [heapscope.attach(job), *(heapscope.json("core", tmp_path / name) for name in ("dump", "core"))]
    (tmp_path / "core").unlink()
    for report in reports:
        assert report["warnings"] == []
        assert host_bytes(report, "local") == pytest.approx(SIZE, abs=1000)
        assert host_bytes(report, "handed_over") == pytest.approx(2 * SIZE, abs=1000)
        garbage = sum(row["host_bytes"] for row in report["holders"] if row["root"] == "garbage")
        assert garbage == pytest.approx(3 * SIZE, rel=0.05)


BUSY = f"""
import collections, gc, threading

planted = [bytearray({SIZE})]
table, rounds = {{}}, [0] * 8

def churn(index):
    kept = [bytearray({SIZE})]
    while True:
        ring = collections.deque(maxlen=50)
        for number in range(2000):
            table[index, number] = cycle = [{{number}}, str(number), (lambda: number), (x for x in ring)]
            cycle.append(cycle)
            ring.append(table.get(((index + 1) % 8, number)))
        assert all(table.pop((index, number))[1] == str(number) for number in range(2000))
        rounds[index] += 1

for index in range(8):
    threading.Thread(target=churn, args=(index,), daemon=True).start()
"""
ALL_GO_ON = """
import time
before = list(rounds)
while any(now == then for now, then in zip(rounds, before)):
    assert threading.active_count() == 9
    time.sleep(0.01)
"""


def test_eight_busy_threads_give_exact_figures_or_a_warning(heapscope, start_job, python):
    job = start_job(python, BUSY)
    job.run(ALL_GO_ON)
    truth = job.eval("planted.__sizeof__() + planted[0].__sizeof__()")
    warned = []
    for _ in range(ATTACHES):
        report = heapscope.attach(job)
        # No thread changes these, so they are exact even in a report that is partial.
        assert host_bytes(report, "planted") == pytest.approx(truth, abs=64)
        assert host_bytes(report, "kept") == pytest.approx(8 * truth, abs=8 * 64)
        assert not any(
            "native" in finding["kind"] or "reference" in finding["kind"] for finding in report["findings"]
        )
        warned += report["warnings"][:1]
    print(f"{len(warned)} of {ATTACHES} reports had a warning", *warned[:5], sep="\n")
    assert len(warned) <= ATTACHES / 2
    job.run(ALL_GO_ON)
