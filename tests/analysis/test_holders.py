"""Holders are named as their user would name them, and their figures are what letting go would free."""

import pytest
from support.program import held_by, rows_naming, tensor_bytes

KIB = 1024
SOURCE = """
import collections, dataclasses, functools, logging.handlers, types
import numpy, torch
from torch import nn

def block(kib):
    return torch.ones(kib * 1024, dtype=torch.uint8)

def storage_bytes(tensors):
    return sum({t.storage().data_ptr(): t.storage().nbytes() for t in tensors}.values())

class Trainer:
    def __init__(self):
        self.history = {"loss": [block(1) for _ in range(30)], "accuracy": [block(2) for _ in range(30)]}
        self.batch = {"tokens": block(3), "mask": block(4)}
        self.by_file = {f"{index}.png": [block(1)] for index in range(40)}
        self.callbacks = [types.SimpleNamespace(trainer=self), Recorder()]

class Recorder:
    seen = [block(11)]
    def __init__(self):
        self.outputs = [block(5), block(5)]

@dataclasses.dataclass
class Record:
    data: object
    previous: object = None

trainer = Trainer()
records = [Record(block(6)) for _ in range(10)]
last_record = records[-1]
linked = None
for _ in range(500):
    linked = Record(block(1), linked)

first_owner = [block(7)]
second_owner = [first_owner[0], block(8)]
alias_a = alias_b = [block(9)]

model = nn.Sequential(collections.OrderedDict(
    stem=nn.Linear(64, 64), norm=nn.BatchNorm1d(64),
    layers=nn.ModuleList([nn.Linear(64, 64) for _ in range(3)])))
one_layer = model.layers[1]
model.layers[2].kept = [block(10)]
optimizer = torch.optim.Adam(model.parameters())
losses = []
for _ in range(100):
    loss = model.layers[0](model.norm(model.stem(torch.ones(4, 64)))).sum()
    loss.backward()
    optimizer.step()
    losses.append(loss)

def recur():
    hidden = torch.zeros(1, 8)
    cell, head = nn.RNNCell(8, 8), nn.Linear(8, 1)
    for _ in range(200):
        hidden = cell(torch.ones(1, 8), hidden)
        output = head(hidden)
        error = output.sum()
    yield
recurrent = recur()
next(recurrent)

def remember(item, memo=[]):
    memo.append(item)
remember(block(12))

@functools.lru_cache(maxsize=32)
def cached(kib):
    return block(kib)
cached(13), cached(14)

tagged = block(1)
tagged.extras = [block(15)]
hooked = nn.Linear(2, 2)
hooked.weight.register_hook((lambda grads: lambda grad: grads.append(grad))([block(16)]))

stack = nn.Sequential(*[nn.Linear(2, 2) for _ in range(6)])
for index in range(6):
    stack[index].maps = [block(3)]

heads = nn.ModuleDict({name: nn.Linear(2, 2) for name in "wxyz"})
for name in heads:
    heads[name].maps = [block(5)]

rehooked = nn.Linear(2, 2)
for _ in range(20):
    rehooked.weight.register_hook(lambda grad, mask=block(2): grad)
banked = nn.Linear(2, 2)
banked.register_buffer("bank", block(8192))

by_epoch = {f"epoch{index}": {"outputs": [block(7)]} for index in range(3)}
bound = functools.partial(lambda name, sink, item: sink.append(item), "name", [block(19)])

class Player:
    def __init__(self):
        self.frames = [block(1) for _ in range(40)]
class Settings(dict):
    pass
players = [Player() for _ in range(4)]
progress = collections.namedtuple("Progress", "step history")(0, [block(1) for _ in range(41)])
settings = Settings(weights=block(1), outputs=[block(1) for _ in range(42)])
shelf = types.SimpleNamespace(**{f"batch_{index}": block(1) for index in range(43)})

a_row = None
table = numpy.ones((1024, 256))
a_row = table[0]

log = logging.getLogger("training")
log.addHandler(logging.handlers.MemoryHandler(100, flushLevel=99))
log.warning("%s", block(2000))

class Batches:
    def __init__(self):
        self.cache = [block(17)]
    def __iter__(self):
        return self
    def __next__(self):
        return block(1)
numbered = enumerate(Batches())
next(numbered)

plain_log = [{"text": str(number) * 20} for number in range(20000)]
blob = bytes(3 << 20)
"""


@pytest.fixture(scope="module")
def job(start_module_job, each_python):
    return start_module_job(each_python, SOURCE)


@pytest.fixture(scope="module")
def report(heapscope, job):
    return heapscope.attach(job)


def row_at(report, path):
    rows = [row for row in report["holders"] if row["path"] == path]
    assert len(rows) == 1, [row["path"] for row in report["holders"] if row["path"].startswith("__main__")]
    return rows[0]


@pytest.mark.parametrize(
    ("path", "kib"),
    [
        ("trainer.history['loss']", 30),
        ("trainer.history['accuracy']", 60),
        ("trainer.batch", 7),
        ("trainer.by_file", 40),
        ("trainer.callbacks[1].outputs", 10),
        ("Recorder.seen", 11),
        ("records", 60),
        ("linked", 500),
        ("model.layers[2].kept", 10),
        ("remember.__defaults__['memo']", 12),
        ("cached.cache", 27),
        ("tagged.extras", 15),
        ("hooked.weight._backward_hooks[0].<closure>.grads", 16),
        ("stack[*].maps", 18),
        ("heads.*.maps", 20),
        ("rehooked.weight._backward_hooks", 40),
        ("banked.bank", 8192),
        ("by_epoch", 21),
        ("players[*].frames", 4 * 40),
        ("progress.history", 41),
        ("settings['outputs']", 42),
        ("shelf.batch_*", 43),
        ("bound.args['sink']", 19),
        ("numbered.<Batches>.cache", 17),
    ],
)
def test_a_path_stops_at_what_the_user_would_edit(report, path, kib):
    assert tensor_bytes(row_at(report, f"__main__.{path}")) == kib * KIB


def test_rows_add_up_to_the_totals(report):
    rows, totals = report["holders"], report["totals"]
    assert sum(map(tensor_bytes, rows)) == tensor_bytes(totals)
    assert sum(row["graph_nodes"] for row in rows) == totals["graph_nodes"]
    assert report["warnings"] == []


def test_shared_memory_has_one_row_that_names_its_owners(report):
    (shared,) = rows_naming(report, "first_owner")
    assert {shared["path"], *shared["also_held_by"]} == {"__main__.first_owner", "__main__.second_owner"}
    assert tensor_bytes(shared) == 7 * KIB
    assert held_by(report, "second_owner") == (15 * KIB, 0)
    assert rows_naming(report, "alias_a") == rows_naming(report, "alias_b")
    assert held_by(report, "alias_a") == (9 * KIB, 0)


def test_an_array_is_named_before_its_view(report):
    assert row_at(report, "__main__.table")["also_held_by"] == ["__main__.a_row"]


def test_a_model_is_one_row_beside_its_optimizer(report, job):
    own = (
        "[*model.parameters(), *model.buffers(), *(p.grad for p in model.parameters() if p.grad is not None)]"
    )
    state = "[t for entry in optimizer.state.values() for t in entry.values()]"
    model = row_at(report, "__main__.model")
    assert tensor_bytes(model) == job.eval(f"storage_bytes({own})")
    assert "__main__.optimizer" in model["also_held_by"]
    assert tensor_bytes(row_at(report, "__main__.optimizer.state")) == job.eval(f"storage_bytes({state})")


def test_a_list_keeps_the_item_that_a_loop_variable_shares(report, job):
    job.run("""
        def count_nodes(tensors):
            seen, stack = set(), [tensor.grad_fn for tensor in tensors]
            while stack:
                node = stack.pop()
                if node is not None and node not in seen:
                    seen.add(node)
                    stack.extend(following for following, _ in node.next_functions)
            return len(seen)
    """)
    row = row_at(report, "__main__.losses")
    assert (row["also_held_by"], row["length"]) == (["__main__.loss"], 100)
    assert row["graph_nodes"] == job.eval("count_nodes(losses)")


def test_a_shared_chain_is_named_for_the_variable_at_its_head(report):
    row = max(rows_naming(report, "recurrent"), key=lambda row: row["graph_nodes"])
    assert row["path"] == "__main__.recurrent.hidden"
    assert set(row["also_held_by"]) == {"__main__.recurrent.output", "__main__.recurrent.error"}


def test_host_bytes_are_what_python_counts(report, job):
    job.run("import sys")
    counted = job.eval(
        "sys.getsizeof(plain_log) + sum(sys.getsizeof(d) + sys.getsizeof(d['text']) for d in plain_log)"
    )
    # The allocator rounds each block up to 16 bytes.
    assert counted <= row_at(report, "__main__.plain_log")["host_bytes"] <= counted + 3 * 16 * 20000
    assert row_at(report, "__main__.blob")["host_bytes"] == pytest.approx(3 << 20, abs=64)


def test_running_frames_and_foreign_globals_are_named(heapscope, start_job, one_python):
    job = start_job(one_python, "import threading")
    job.run("""
        script = compile('''
        kept = [bytearray(1 << 20)]
        def work():
            local = [bytearray(2 << 20)]
            started.release()
            threading.Event().wait()
        work()
        ''', "script.py", "exec")
        started = threading.Semaphore(0)
        for _ in range(2):
            threading.Thread(target=lambda: exec(script, dict(threading=threading, started=started))).start()
            started.acquire()
    """)
    report = heapscope.attach(job)
    for path, mib in [("work().local", 2), ("work()#2.local", 2), ("<module>().kept", 1)]:
        assert row_at(report, path)["host_bytes"] >> 20 == mib
    assert row_at(report, "work().local")["location"] == "script.py:4"


def test_one_heavy_instance_of_a_common_class_is_looked_into(report):
    (row,) = [row for row in report["holders"] if tensor_bytes(row) == 2000 * KIB]
    assert row["path"].startswith("__main__.log.handlers[0].buffer")


def test_a_pause_inside_the_optimizer_does_not_split_its_state(heapscope, start_job, one_python):
    job = start_job(
        one_python,
        """
        import sys, threading, torch
        model = torch.nn.Sequential(*[torch.nn.Linear(32, 32, bias=False) for _ in range(4)])
        optimizer = torch.optim.Adam(model.parameters())
        model(torch.ones(32)).sum().backward()
        inside = threading.Event()
        def stop_inside(frame, event, _):
            is_in_step = event == "c_call" and "exp_avg_sq" in frame.f_code.co_varnames
            if is_in_step and "exp_avg_sq" in frame.f_locals:
                inside.set()
                threading.Event().wait()
        threading.Thread(target=lambda: sys.setprofile(stop_inside) or optimizer.step()).start()
        assert inside.wait(60)
        """,
    )
    report = heapscope.attach(job)
    state, model = row_at(report, "__main__.optimizer.state"), row_at(report, "__main__.model")
    assert (tensor_bytes(state), state["also_held_by"]) == (4 * (2 * 4 * KIB + 4), [])
    assert (tensor_bytes(model), model["also_held_by"]) == (4 * 2 * 4 * KIB, ["__main__.optimizer"])
    assert model["summary"] == "with 16 KiB of gradients"


HIDDEN = """
import atexit, contextvars, queue, threading
MIB = 1 << 20

class Writer:
    def __init__(self):
        self.lines = [bytearray(MIB)]
    def close(self):
        pass

def upload(payload):
    started.release()
    threading.Event().wait()

def fill():
    pending = queue.Queue()
    pending.put(bytearray(4 * MIB))
    yield

atexit.register(Writer().close)
timer = threading.Timer(3600, print, [bytearray(3 * MIB)])
timer.name, timer.daemon = "saver", True
timer.start()
del timer
filling = fill()
next(filling)
started = threading.Semaphore(0)
for _ in range(10):
    threading.Thread(target=lambda: upload(bytearray(MIB)), daemon=True).start()
    started.acquire()
# Last, since a free-threaded build's threads start with a copy of the context.
contextvars.ContextVar("spans").set([bytearray(2 * MIB)])
"""


def test_what_no_variable_holds_is_named_for_how_it_is_kept(heapscope, start_job, each_python):
    job = start_job(each_python, HIDDEN)
    report = heapscope.attach(job)
    large = {row["path"]: row["host_bytes"] >> 20 for row in report["holders"]}
    assert large["<thread MainThread>.context[spans]"] == 2
    assert large["<Thread(saver)>.args"] == 3
    assert large["upload()#*.payload"] == 10
    # From 3.14 the callbacks are a list, where a path ends.
    (lines,) = [path for path in large if path.endswith((".__self__.lines", "<atexit callbacks>.<list>"))]
    assert lines.startswith("<atexit callbacks>") or report["process"]["python"].startswith("3.9.")
    line = HIDDEN.splitlines().index("    pending.put(bytearray(4 * MIB))") + 1
    assert row_at(report, "__main__.filling.pending.queue")["location"].endswith(f":{line}")
