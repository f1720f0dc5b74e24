"""Each way in which Python can hold an object, by the path that the walker's edges spell."""

import re

import pytest
from support.walked import Walked

SETUP = """
import asyncio, atexit, builtins, collections, contextvars, ctypes, dataclasses, functools, gc, queue, sys
import threading, types, weakref

gc.disable()
planted = {}

def plant(name):
    thing = bytearray(1)
    planted[name] = id(thing)
    return thing

listed = [0, plant("list")]
tupled = (plant("tuple"),)
keyed = {"a'b": plant("str key"), -2**40: plant("int key"), (0, "a"): plant("tuple key"),
         None: plant("none key"), 0.1: plant("float key"), True: plant("bool key"),
         b"\\xff": plant("bytes key"), "\\x1b\\u20ac": plant("odd key")}
ordered = collections.OrderedDict(a=plant("ordered"))
defaulted = collections.defaultdict(list, a=plant("defaultdict"))
ring = collections.deque(range(500), maxlen=300)
ring.append(plant("deque"))
waiting = queue.SimpleQueue()
for n in range(7):
    waiting.put(n)
for n in range(6):
    waiting.get()
waiting.put(0), waiting.put(plant("queue"))
named = collections.namedtuple("Named", "state reward")(0, plant("namedtuple"))
space = types.SimpleNamespace(a=plant("namespace"))
view = memoryview(plant("memoryview"))
if hasattr(builtins, "frozendict"):
    frozen = frozendict(a=plant("frozendict"))

class Plain:
    shared = plant("class")
    def method(self): pass
class Slotted:
    __slots__ = ("slot",)
class Mixed(Slotted): pass
class Listy(list): pass
class Tuply(tuple): pass
class Inty(int): pass
class Stringy(str): pass
class Meta(type): pass
class Made(metaclass=Meta):
    shared = plant("metaclass")

class Itself(Meta, metaclass=Meta):
    shared = plant("own instance")
Itself.__class__ = Itself

def holding(owner, name, attribute="a"):
    setattr(owner, attribute, plant(name))
    return owner

plain, opened = holding(Plain(), "instance"), holding(Plain(), "materialised")
vars(opened)
mixed = holding(holding(Mixed(), "slot", "slot"), "beside slots")
listy = holding(Listy([plant("list subclass")]), "list attribute")
tuply = holding(Tuply((1, 2, 3)), "tuple attribute")
inty, stringy = holding(Inty(-2**70), "int attribute"), holding(Stringy("text"), "str attribute")
members = {holding(Plain(), "set")}
bound = holding(Plain(), "method").method
appender = [plant("builtin method")].append
iterator = iter([plant("iterator")])
partial = functools.partial(print, plant("partial"))

def enclose(captured, other=0):
    def inner(default=plant("default"), *, keyword=plant("keyword")):
        return other, captured
    return inner
closure = enclose(plant("closure"))

@functools.lru_cache(maxsize=8)
def bounded(key): return plant("bounded cache")
@functools.lru_cache(maxsize=None)
def unbounded(key): return plant("unbounded cache")
bounded("k"), unbounded("k")

def generate():
    local, cell = plant("generator"), plant("generator cell")
    for _ in [lambda: cell, plant("generator stack")]:
        yield
generator = generate()
next(generator)

async def wait():
    local = plant("coroutine")
    await asyncio.sleep(0)
coroutine = wait()
coroutine.send(None)

async def stream():
    local = plant("async generator")
    yield
streaming = stream()
try:
    streaming.__anext__().send(None)
except StopIteration:
    pass

def fail():
    local = plant("traceback")
    raise ValueError(plant("argument"))
try:
    fail()
except ValueError as error:
    caught = error

ctypes.pythonapi.Py_IncRef(ctypes.py_object([plant("native")]))
cycle = [plant("garbage")]
cycle.append(cycle)
weak = weakref.ref(holding(Plain(), "weakly"), lambda _: None)
del cycle, planted["weakly"]
atexit.register(len, plant("atexit"))

per_thread = threading.local()
ready = threading.Event()

class Trainer:
    def fit(self):
        losses = []
        per_thread.a = plant("thread-local")
        for _ in self.batches():
            pass
        losses.append(print(end="", flush=True))
        losses = None

    def batches(self):
        batch = plant("running generator")
        try:
            raise KeyError
        except KeyError:
            (lambda local: ready.set() or lock.acquire())(plant("frame"))
        yield

lock = threading.Lock()
lock.acquire()
worker = threading.Thread(target=Trainer().fit, name="worker", daemon=True)
worker.start()
# After the start, since a free-threaded build's threads begin with a copy of the context.
variable = contextvars.ContextVar("request")
variable.set(plant("context"))
variable.get()
ready.wait()
while sys._current_frames()[worker.ident].f_code.co_name != "<lambda>":
    pass
"""

PATHS = {
    "list": "__main__.listed[1]",
    "tuple": "__main__.tupled[0]",
    "str key": r"__main__.keyed['a\'b']",
    "int key": "__main__.keyed[-1099511627776]",
    "tuple key": "__main__.keyed[(0, 'a')]",
    "none key": "__main__.keyed[None]",
    "bool key": "__main__.keyed[True]",
    "float key": "__main__.keyed[0.1]",
    "bytes key": r"__main__.keyed[b'\xff']",
    "odd key": "__main__.keyed['\\x1b\u20ac']",
    "ordered": "__main__.ordered['a']",
    "defaultdict": "__main__.defaulted['a']",
    "deque": "__main__.ring[299]",
    "queue": re.compile(r"__main__\.waiting\[\d\]"),
    "namedtuple": "__main__.named.reward",
    "namespace": "__main__.space.a",
    "memoryview": "__main__.view.obj",
    "frozendict": "__main__.frozen['a']",
    "class": "__main__.Plain.shared",
    "metaclass": "__main__.Made.shared",
    "own instance": "__main__.Itself.shared",
    "instance": "__main__.plain.a",
    "materialised": "__main__.opened.a",
    "slot": "__main__.mixed.slot",
    "beside slots": "__main__.mixed.a",
    "list subclass": "__main__.listy[0]",
    "list attribute": "__main__.listy.a",
    "tuple attribute": "__main__.tuply.a",
    "int attribute": "__main__.inty.a",
    "str attribute": "__main__.stringy.a",
    "set": "__main__.members<member>.a",
    "method": "__main__.bound.__self__.a",
    "builtin method": "__main__.appender.__self__[0]",
    "iterator": "__main__.iterator<member>[0]",
    "partial": "__main__.partial.args[0]",
    "closure": "__main__.closure.<closure>.captured",
    "default": "__main__.closure.__defaults__[0]",
    "keyword": "__main__.closure.__kwdefaults__['keyword']",
    "bounded cache": "__main__.bounded.cache['k']",
    "unbounded cache": "__main__.unbounded.cache['k']",
    "generator": "__main__.generator.local",
    "generator cell": "__main__.generator.cell",
    "generator stack": re.compile(r"__main__\.generator(<member>)?\[1\]"),
    "coroutine": "__main__.coroutine.local",
    "async generator": "__main__.streaming.local",
    "traceback": "__main__.caught.__traceback__.tb_next.tb_frame.local",
    "argument": "__main__.caught.args[0]",
    "context": "<thread MainThread>.context[request]",
    "native": "<native>[0]",
    "garbage": "<garbage>[0]",
    "atexit": re.compile(r"(<atexit callbacks>.*|<native>)\[0\]"),
    "thread-local": "__main__.per_thread.a",
    "running generator": re.compile(r"(Trainer\.)?batches\(\)\.batch"),
    "frame": re.compile(r"<lambda>\(\)\.local|batches\(\)"),  # the caller kept its copy until 3.11
}


@pytest.fixture(scope="module")
def job(start_module_job, each_python):
    return start_module_job(each_python, SETUP)


@pytest.fixture(scope="module")
def walked(job, heapscope):
    return Walked(heapscope, job.pid)


def line_of(text):
    return next(number for number, line in enumerate(SETUP.split("\n"), 1) if text in line)


def test_each_object_has_its_path(job, walked):
    paths = walked.paths()
    found = {name: paths.get(walked.at.get(address)) for name, address in job.eval("planted").items()}
    assert set(found) | {"frozendict"} == set(PATHS)
    wrong = {
        name: path
        for name, path in found.items()
        if not re.fullmatch(
            re.escape(PATHS[name]) if isinstance(PATHS[name], str) else PATHS[name], path or ""
        )
    }
    assert wrong == {}


def test_the_graph_adds_up(walked):
    assert walked.warnings == []
    assert walked.overcounted() == []
    assert walked.overlaps() == []


@pytest.mark.parametrize(
    ("name", "length", "capacity"),
    [
        ("ring", 300, 300),
        ("waiting", 3, None),
        ("bounded", 1, 8),
        ("unbounded", 1, None),
        ("members", 1, None),
    ],
)
def test_lengths_and_limits(job, walked, name, length, capacity):
    node = walked.at[job.eval(f"id({name})")]
    assert (node.length, node.capacity if node.capacity >= 0 else None) == (length, capacity)


def test_threads_and_their_frames(job, walked):
    main, worker = walked.threads
    assert (main.id, main.name, main.exception) == (job.pid, "MainThread", "")
    assert (worker.id, worker.name, worker.exception) == (job.eval("worker.native_id"), "worker", "KeyError")
    stack = job.eval(
        "[(f.f_code.co_name, f.f_code.co_filename, line) for f, line in "
        "__import__('traceback').walk_stack(sys._current_frames()[worker.ident])][::-1]"
    )
    assert [[frame.function.rpartition(".")[2], frame.file, frame.line] for frame in worker.frames] == stack


def test_the_line_that_fills_a_variable(job, heapscope):
    fit, batches, _ = Walked(heapscope, job.pid, "losses").threads[1].frames[-3:]
    assert (fit.changing_line, fit.changes) == (line_of("losses.append"), True)
    assert (batches.changing_line, batches.changes, fit.passes_keyword) == (0, False, False)
    assert Walked(heapscope, job.pid, "flush").threads[1].frames[-3].passes_keyword


WARM = """
import sys, threading
class Log:
    pass
def train(log, table):
    total = 0
    for step in range(10_000):
        total += step
        log.history[step % 2].append(step)
        table[step] = len(log.history)
    ready.set()
    lock.acquire()
log = Log()
log.history = [[], []]
ready, lock = threading.Event(), threading.Lock()
lock.acquire()
worker = threading.Thread(target=train, args=(log, {}), daemon=True)
worker.start()
ready.wait()
while sys._current_frames()[worker.ident].f_lineno != 12:
    pass
"""


def test_lines_are_found_in_specialised_code(start_job, each_python, heapscope):
    job = start_job(each_python, WARM)
    expected = {"total": (8, True), "history": (9, True), "table": (10, True), "lock": (12, False)}
    frames = {name: Walked(heapscope, job.pid, name).threads[1].frames[-1] for name in expected}
    assert {name: (frame.changing_line, frame.changes) for name, frame in frames.items()} == expected
