"""The whole graph of a real heap, against what the interpreter says of it."""

import pytest
from support.walked import UNCOUNTED, Walked

# Most of the standard library's C types have an instance somewhere after these.
SETUP = """
import array, asyncio, collections, contextvars, datetime, decimal, functools, gc, io, itertools, json, os
import pickle, queue, re, sys, threading, time, types, typing, weakref

gc.collect()
gc.freeze()

class Point:
    def __init__(self, x):
        self.x, self.y = x, [x]

def counter():
    numbers = [1.5, "one" * 9]
    yield numbers

points = [Point(str(n) * 5) for n in range(100)]
vars(points[0])
points[1].__dict__ = {"z": []}
points[2].__dict__.update({f"extra{n}": [] for n in range(50)})
suspended, finished = counter(), counter()
next(suspended), list(finished)
others = [
    os.stat("."), time.localtime(), re.compile("(a)+").match("aa"), io.BytesIO(b"x" * 9000), iter([[]]),
    itertools.cycle([[]]), itertools.tee([[]]), decimal.Decimal(1), datetime.time(1), {1: []}.items(),
    types.MappingProxyType({1: []}), weakref.WeakKeyDictionary({points[3]: []}), memoryview(bytearray(99)),
    slice([], []), range(10**30), super(Point, points[4]), (OSError, dict), typing.List[Point],
]
sized = {
    "list": list(range(1000, 1100)), "dict": {n: None for n in range(-5, 200)}, "set": set(range(200)),
    "tuple": (None,) * 50, "deque": collections.deque([None] * 200), "bytearray": bytearray(5000),
    "bytes": os.urandom(5000), "str": "a".ljust(5000), "wide": "\\u20ac".ljust(5000), "int": 7 ** int("4000"),
    "array": array.array("d", range(1000)), "ordered": collections.OrderedDict.fromkeys(range(200)),
    "names": dict.fromkeys(dir(list)),
}
sized["list"][:] = [None] * 100
gc.disable()

def referents():
    # Weak references and code are compared by the absence of overcounts; the rest is exact.
    exact = (list, tuple, dict, set, frozenset, collections.deque, types.CellType, types.MethodType)
    return [
        (id(item), [id(target) for target in gc.get_referents(item) if gc.is_tracked(target)])
        for item in kept
        if type(item) in exact and item is not kept
        and not (type(item) is tuple and item and type(item[0]) is types.CellType)
    ]

gc.unfreeze()
kept = gc.get_objects()
gc.freeze()
"""


@pytest.fixture(scope="module")
def job(start_module_job, each_python):
    return start_module_job(each_python, SETUP)


@pytest.fixture(scope="module")
def walked(job, heapscope):
    return Walked(heapscope, job.pid)


def test_facts_about_the_interpreter(job, walked):
    assert walked.version == job.eval("__import__('platform').python_version()")
    assert not walked.collector_enabled


def test_a_healthy_heap_adds_up(walked):
    assert walked.warnings == []
    assert walked.overcounted() == []
    assert walked.overlaps() == []


def test_every_tracked_object_is_a_node_of_its_type(job, walked):
    tracked = job.eval("[(id(item), type(item).__name__) for item in kept]")
    assert len(tracked) > 10_000
    found = [(address, walked.at[address].type if address in walked.at else None) for address, _ in tracked]
    assert found == [(address, name.rpartition(".")[2]) for address, name in tracked]


def test_containers_have_the_collectors_edges(job, walked):
    truth = dict(job.eval("referents()"))
    tracked = set(job.eval("[id(item) for item in kept]"))
    assert len(truth) > 2000
    differing = [
        walked.at[address]
        for address, targets in truth.items()
        if set(targets) & tracked != {edge.target.address for edge in walked.at[address].edges} & tracked
    ]
    # Answering a request changes a few: the globals, linecache, and the interpreter's own tables.
    assert len(differing) < 10, differing


def test_nearly_every_count_is_explained(walked):
    found = dict.fromkeys(walked.nodes.values(), 0)
    for node in found:
        for edge in node.edges:
            found[edge.target] += "u" not in edge.flags
    mortal = [node for node in found if node.references != UNCOUNTED and node.type not in ("str", "int")]
    unexplained = [node for node in mortal if found[node] != node.references]
    assert len(unexplained) < len(mortal) / 50


def test_sizes_are_getsizeof_rounded_by_the_allocator(job, walked):
    truth = job.eval("{name: (id(value), sys.getsizeof(value)) for name, value in sized.items()}")
    for name, (address, size) in truth.items():
        node = walked.at[address]
        blocks = node.blocks + [
            block for edge in node.edges if not edge.label + edge.flags for block in edge.target.blocks
        ]
        # From 3.15 a bytearray's buffer is a bytes object, whose header getsizeof may leave out.
        assert size <= sum(length for _, length in blocks) < size + 16 * len(blocks) + 48, name


def test_small_leaves_are_parts_of_their_owner(start_job, each_python, heapscope):
    job = start_job(
        each_python, "import sys; rows = [f'row {n}' for n in range(5000)] + [n / 3 for n in range(5000)]"
    )
    walked = Walked(heapscope, job.pid)
    rows = walked.at[job.eval("id(rows)")]
    assert rows.edges == []
    assert walked.folded >= 10_000
    leaves = job.eval("sum(-(-sys.getsizeof(row) // 16) * 16 for row in rows)")
    # A free-threaded list has its capacity before its items, and both of its blocks are rounded.
    assert 0 <= rows.size - leaves - job.eval("sys.getsizeof(rows)") <= 16


def test_a_stale_pointer_does_not_own_the_interned_strings(start_job, each_python, heapscope):
    # Like the interpreter's own table: untracked, held from C, and not counted in its strings.
    source = """
        import ctypes
        words = [f"word {n}" for n in range(1000)]
        table = {word: word for word in words}
        for word in words * 2:
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(word))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(table))
        ctypes.pythonapi.PyObject_GC_UnTrack(ctypes.py_object(table))
        stale = ctypes.c_void_p(id(table))
        del table
    """
    assert heapscope.attach(start_job(each_python, source))["warnings"] == []


def test_a_count_and_a_class_in_native_memory_are_no_object(start_job, each_python, heapscope):
    source = """
        import ctypes
        class Record:
            __slots__ = ("field",)
        # Untracked, and with a field that leads nowhere: an instance of a class, and a misaligned tuple.
        words = (ctypes.c_uint64 * 64)(0, 0, 1, id(Record), 8, 0, 0, 0, 0, 1, id(tuple), 1, 8, 8)
        stale = [ctypes.c_void_p(ctypes.addressof(words) + 8 * index) for index in (2, 9)]
    """
    assert heapscope.attach(start_job(each_python, source))["warnings"] == []
