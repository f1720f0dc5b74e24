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


RENAMED = """
import torch, types

def blocks(count):
    return [torch.ones(1 << 16) for _ in range(count)]

class Player:
    def __init__(self):
        self.frames = blocks(20)

players, shelf, model = [Player() for _ in range(4)], types.SimpleNamespace(), torch.nn.Linear(512, 512)
vars(shelf).update({f"batch_{index}": block for index, block in enumerate(blocks(20))})
model.register_buffer("seen", torch.cat(blocks(24)))

def advance():
    for player in players:
        player.frames += blocks(20)
    vars(shelf).update({f"batch_{index}": block for index, block in enumerate(blocks(16), 20)})
    model.seen = torch.cat([model.seen, *blocks(12)])
"""


def test_a_holder_whose_path_changes_gives_only_its_growth(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python, RENAMED)
    old = dump(heapscope, job, tmp_path / "old")
    job.run("advance()")
    report = heapscope.json("diff", old, dump(heapscope, job, tmp_path / "new"))
    changes = {row["path"]: tensor_bytes(row) for row in report["growth"] if tensor_bytes(row)}
    assert changes == {
        "__main__.players[*].frames": 20 * MIB,
        "__main__.shelf.batch_*": 4 * MIB,
        "__main__.model.seen": 3 * MIB,
    }
    assert not changes.keys() & {row["path"] for row in heapscope.json("core", old)["holders"]}
    assert report["warnings"] == []


MOVED = """
import threading

def block():
    return bytearray(1 << 20)

def load(index):
    if index == 15:
        reached.set()
        resume.wait()
    return block()

def fill():
    global built
    built = [load(index) for index in range(16)]

reached, resume = threading.Event(), threading.Event()
filler = threading.Thread(target=fill)
filler.start()
reached.wait()
loading, pending, done = ([block() for _ in range(count)] for count in (32, 8, 1))
by_epoch = {f"epoch{index}": [block()] for index in range(2)}

def advance():
    global loading, samples
    samples = loading
    del loading
    resume.set()
    filler.join()
    done.extend(pending.pop() for _ in range(4))
    by_epoch.update({f"epoch{index}": [block()] for index in range(2, 5)})
"""


def test_an_object_that_only_gains_a_name_has_not_grown(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python, MOVED)
    old = dump(heapscope, job, tmp_path / "old")
    job.run("advance()")
    rows = heapscope.json("diff", old, dump(heapscope, job, tmp_path / "new"))["growth"]
    changes = {row["path"].removeprefix("__main__."): round(row["host_bytes"] / MIB) for row in rows}
    changed = {path: change for path, change in changes.items() if change}
    assert changed == {"built": 1, "done": 4, "pending": -4, "by_epoch": 3}


@pytest.mark.parametrize("leaks", [False, True])
def test_watching_names_a_leak_and_nothing_else(heapscope, start_job, one_python, leaks):
    job = start_job(one_python, SOURCE)
    # The swing turns round at each look, so that chance cannot make it a trend.
    job.run("sizes = itertools.cycle([3, 19]); random.randrange = lambda *_: next(sizes)")
    job.run(f"threading.Thread(target=keep_advancing, args=[{leaks}], daemon=True).start()")
    assert growth_paths(heapscope.attach(job, "--for", "2s")) == (["__main__.leak"] if leaks else [])


# Four leaks, and then what fills in a healthy job while it warms up or is in the middle of a step.
PATTERNS = """
import collections, linecache, numpy, torch
from torch import nn

records, arrays, scalars, scores = [{}] * 10_000, {-1: numpy.ones(1 << 15)}, [], torch.ones(1 << 16)
small_replay = collections.deque([torch.ones(1 << 16)], maxlen=100)
key_value_cache = [(torch.ones(1 << 14), torch.ones(1 << 14)) for _ in range(4)]
model = nn.Sequential(*[nn.Linear(256, 256) for _ in range(8)])
optimizer = torch.optim.Adam(model.parameters())
cell, unrolled = nn.RNNCell(64, 64), [torch.ones(64, 64)]
for _ in range(100):  # The steps before the one that is under way.
    cell(unrolled[0])

def advance(look):
    global scores, key_value_cache
    records.extend({"loss": float(row)} for row in range(8000))
    arrays[look] = numpy.ones(1 << 18)
    scalars.extend(torch.ones(()) for _ in range(4000))
    scores = torch.cat([scores, torch.ones(1 << 19)])

    small_replay.append(torch.ones(1 << 16))
    key_value_cache = [tuple(torch.cat([old, old[: 1 << 14]]) for old in pair) for pair in key_value_cache]
    model[look](torch.ones(256)).sum().backward()
    optimizer.step()
    for _ in range(20):
        unrolled.append(cell(unrolled[0], unrolled[-1]))
    linecache.cache[str(look)] = (0, None, [str(line) for line in range(5000)], "")
"""
LEAKS = {"records": "clear it", "arrays": "clear it", "scalars": ".item()", "scores": "reset it"}


def test_what_a_healthy_job_fills_is_no_finding_and_each_leak_gets_its_fix(
    heapscope, start_module_job, one_python, tmp_path
):
    job = start_module_job(one_python, PATTERNS, needs=["numpy"])
    dumps = []
    for look in range(5):
        job.run(f"advance({look})")
        dumps.append(dump(heapscope, job, tmp_path / str(look)))
    for looks, leaks in [(dumps, LEAKS), (dumps[::4], LEAKS.keys() - {"scores"})]:
        report = heapscope.json("diff", *looks)
        fixes = {finding["path"]: finding["fix"] for finding in report["findings"]}
        assert fixes.keys() == {f"__main__.{name}" for name in leaks}
        assert all(LEAKS[name] in fixes[f"__main__.{name}"] for name in leaks)


def test_the_wrong_order_and_different_programs_are_refused(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python)
    old, new = dump(heapscope, job, tmp_path / "old"), dump(heapscope, job, tmp_path / "new")
    assert "wrong order" in heapscope.run("diff", new, old, status=1).stderr

    twin = dump(heapscope, start_job(one_python), tmp_path / "twin")
    assert "different processes" in heapscope.json("diff", old, twin)["warnings"][0]

    with_flag = ["sh", "-c", 'python=$1; shift; exec "$python" -u "$@"', "sh"]
    other = dump(heapscope, start_job(one_python, prefix=with_flag), tmp_path / "other")
    assert "different programs" in heapscope.run("diff", old, other, status=1).stderr


def test_the_items_of_each_threads_own_list_add_up(heapscope, start_job, one_python, tmp_path):
    job = start_job(
        one_python,
        """
        import concurrent.futures, threading
        local, together = threading.local(), threading.Barrier(4)
        pool = concurrent.futures.ThreadPoolExecutor(4)
        def add(count):
            together.wait()
            vars(local).setdefault("seen", []).extend(bytearray(1 << 16) for _ in range(count))
        list(pool.map(add, [20, 21, 22, 23]))
    """,
    )
    old = dump(heapscope, job, tmp_path / "old")
    job.run("list(pool.map(add, [30] * 4))")
    (row,) = rows_naming(
        heapscope.json("diff", old, dump(heapscope, job, tmp_path / "new")), "seen", "growth"
    )
    assert row["length"] == 120


@pytest.mark.slow
def test_a_hidden_state_that_lengthens_through_a_watch_is_a_finding(
    heapscope, start_job, one_python, tmp_path
):
    job = start_job(one_python, "import torch\ncell, hidden = torch.nn.Linear(64, 64), torch.zeros(8, 64)")
    dumps = []
    for look in range(5):
        job.run("for _ in range(100): hidden = cell(hidden).tanh()")
        dumps.append(dump(heapscope, job, tmp_path / str(look)))
    assert heapscope.json("core", dumps[-1])["findings"] == [], "at one look it may be one sequence"
    finding = heapscope.json("diff", *dumps)["findings"][0]
    assert finding["path"] == "__main__.hidden"
    assert "torch.no_grad()" in finding["fix"]
