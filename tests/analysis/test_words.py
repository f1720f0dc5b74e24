"""A report speaks in Python's terms, and every path that it prints can be given to `show`."""

import contextlib
import json
import subprocess

import pytest
from support.program import rows_naming, tensor_bytes

MIB = 1 << 20
ODD = """
import collections, ctypes, functools, gc, types

def block():
    return bytearray(100_000)

class Link:
    def __init__(self, rest=None, **fields):
        vars(self).update(fields, rest=rest)

keys = {"it's": [block()], "y" * 200: {1: block()}, 'a\\n"b': collections.deque([block()])}
keys["a.b[0]"] = Link(x=block())
alike = {Link(**{f"field{name}": block()}): [block()] for name in "abcdefghij"}
spaced = Link(**{"not a name": [block()]})
chained = tail = Link(kept=[block() for _ in range(20)])
for _ in range(40):
    chained = Link(chained)
tail = tail.kept
Worker = type('Worker', (Link,), {})
workers = [Worker(frames=[block() for _ in range(40)]) for _ in range(4)]
hook = (lambda kept: lambda: kept)([block()])
partial = functools.partial(print, [block()], file=[block()])
suspended = (item for item in [block(), block()])
next(suspended)
gc.disable()
for name in "ab":
    cycle, lost = Link(**{name: [block()]}), [block()]
    cycle.rest = cycle
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(lost))
del cycle, lost

@functools.lru_cache(maxsize=None)
def load(name):
    return [block()]

@functools.lru_cache(maxsize=None)
def settings():
    return types.SimpleNamespace(history=[block()], other={0: block()})

for name in "abcdef":
    load(name)
settings()
"""
TORCH = """
import ctypes, torch
weight = torch.ones(512, 512, requires_grad=True)
loss = (weight * torch.ones(512, 512)).tanh().sum()
# A consumer of DLPack renames the capsule, and then has the tensor to itself.
capsule = torch.utils.dlpack.to_dlpack(torch.ones(1 << 20))
ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), used := b"used_dltensor")
del capsule
"""


@contextlib.contextmanager
def questions(heapscope, dump):
    """ask(word, ...) gives an answer's JSON, or its error as a string. The dump is analysed only once."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([heapscope.path, "query", dump], **pipes) as process:

        def ask(*words):
            process.stdin.write(json.dumps([*words, "--format", "json", "--top", "0"]).encode() + b"\n")
            process.stdin.flush()
            status, length = process.stdout.readline().split()
            answer = process.stdout.read(int(length)).decode()
            return json.loads(answer) if status == b"ok" else answer

        yield ask


def asker(source):
    @pytest.fixture(scope="module")
    def fixture(heapscope, start_module_job, one_python, tmp_path_factory):
        dump = tmp_path_factory.mktemp("words") / "job.dump"
        heapscope.run("dump", start_module_job(one_python, source).pid, "-o", dump)
        with questions(heapscope, dump) as ask:
            yield ask

    return fixture


ask_odd, ask_torch = asker(ODD), asker(TORCH)


def paths_in(row):
    contents = row.get("contents", {"children": [], "kept_by": []})
    chains = ["".join(step["step"] for step in chain["steps"]) for chain in contents["kept_by"]]
    return {row["path"], *row["also_held_by"], *chains, *(child["path"] for child in contents["children"])}


def show_all(ask, paths):
    """Shows each path, and returns the paths that the answers print."""
    answers = {path: ask("show", path) for path in paths}
    assert {path: answer for path, answer in answers.items() if isinstance(answer, str)} == {}
    return set().union(*(paths_in(answer["inspection"]) for answer in answers.values()))


def test_every_path_of_a_report_and_of_its_answers_can_be_shown(ask_odd):
    printed = set().union(*map(paths_in, ask_odd("report")["holders"]))
    further = show_all(ask_odd, printed) - printed
    show_all(ask_odd, further)
    for mark in ["[*]", " steps>", "<garbage Link>", ".__dict__[", "<closure>", "<native"]:
        assert any(mark in path for path in printed | further), mark
    for path in ["<garbage Link>.a", "<garbage Link>.b", "alike.<Link>.fielda", "alike.<Link>.fieldj"]:
        assert ask_odd("show", path)["inspection"]["host_bytes"] >= 100_000


def test_the_paths_of_torch_objects_can_be_shown(ask_torch):
    rows = ask_torch("report")["holders"]
    printed = set().union(
        *(paths_in(row) for row in rows if tensor_bytes(row) > MIB // 2 or row["graph_nodes"])
    )
    show_all(ask_torch, show_all(ask_torch, printed) - printed)


def test_the_entries_of_an_lru_cache_are_one_row(ask_odd):
    report = ask_odd("report")
    assert [(row["path"], row["length"]) for row in rows_naming(report, "load")] == [
        ("__main__.load.cache", 6)
    ]
    assert any(row["path"].endswith(".history") for row in rows_naming(report, "settings"))


def test_a_tensor_without_a_python_object_is_called_a_tensor(ask_torch):
    (row,) = (row for row in ask_torch("report")["holders"] if tensor_bytes(row) == 4 * MIB)
    assert (row["path"], row["type"]) == ("<native Tensor with no Python object>", "Tensor")
    assert tensor_bytes(ask_torch("show", "<native TensorImpl>")["inspection"]) == 4 * MIB


def test_saved_tensors_are_named_by_their_operation(ask_torch):
    shown = ask_torch("show", "loss")["inspection"]
    saved = {entry["name"]: entry["bytes"] for entry in shown["contents"]["saved_in_words"]}
    assert saved == {"output of tanh": MIB, "second input of mul": MIB}
    assert "Backward" not in shown["summary"]


def test_what_importing_costs_is_labelled(ask_torch):
    summaries = {row["path"]: row["summary"] for row in ask_torch("report")["holders"]}
    assert "cost of importing torch" in {summaries[path] for path in summaries if path.startswith("torch.")}
    assert "importing" not in summaries.get("__main__", "")
