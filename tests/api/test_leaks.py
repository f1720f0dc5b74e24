"""assert_no_leaks and the pytest marker, inside real processes."""

import os
import subprocess
import sys

import pytest

SOURCE = """
    import collections, functools, types, heapscope
    def verdict(step, **options):
        try:
            return {"findings": [], "excused": heapscope.assert_no_leaks(step, **options)["excused"]}
        except heapscope.LeakError as error:
            return {"findings": error.report["findings"], "message": str(error)}
        except (TypeError, ValueError) as error:
            return repr(error)
"""


@pytest.fixture(scope="module")
def job(start_module_job, one_python, with_package):
    return start_module_job(one_python, SOURCE, env=with_package)


def messages(verdict):
    return {finding["path"]: finding["message"] for finding in verdict["findings"]}


def test_the_smallest_leaks_are_each_named(job, scratch):
    job.run("""
        state = types.SimpleNamespace(count=0, nones=[], by_step={}, swinging=[])
        text = types.SimpleNamespace(name="run", log="x" * 5000)
        chain = types.SimpleNamespace(name="run", last=None)
        def step():
            state.count += 1
            state.nones.append(None)
            state.by_step[state.count] = 0.5
            state.swinging = [object() for _ in range(state.count % 7)]
            chain.last = types.SimpleNamespace(previous=chain.last)
            text.log += "one more line of the log"
    """)
    found = messages(job.eval("verdict(step)"))
    assert sorted(found) == [
        f"__main__.{name}" for name in ("chain.last", "state.by_step", "state.nones", "text.log")
    ]
    assert "in 18 calls it gained 18 items" in found["__main__.state.nones"]
    assert job.eval("state.count") == 3 + 18
    assert job.eval("verdict(step, ignore=[state, text, chain])")["findings"] == []
    assert not list(scratch.iterdir())


def test_bounded_growth_garbage_and_a_cache_that_has_filled_pass(job):
    job.run("""
        window, seen, steps = collections.deque(maxlen=100), {}, iter(range(1000))
        square = functools.lru_cache(maxsize=128)(lambda number: [number])
        def step():
            number = next(steps)
            window.append([number])
            square(number)
            seen[number % 12] = [number]
            cycle = [bytearray(1000)]
            cycle.append(cycle)
    """)
    verdict = job.eval("verdict(step)")
    assert verdict["findings"] == []
    assert (
        "bounded at 100" in {each["path"]: each["reason"] for each in verdict["excused"]}["__main__.window"]
    )


def test_names_that_the_type_cache_keeps_are_no_leak(job):
    job.run("""
        import ctypes
        def step():
            for _ in range(10):
                ctypes.pythonapi.PyObject_HasAttrString(ctypes.py_object(step), b"no_such_attribute")
    """)
    assert job.eval("verdict(step)")["findings"] == []


@pytest.mark.slow
def test_a_full_window_does_not_excuse_a_chain_that_it_shares(job):
    job.run("""
        recent, last = collections.deque([[], []], maxlen=2), None
        def step():
            global last
            last = {"parent": last, "data": bytearray(100_000)}
            recent.append(last)
    """)
    (path,) = messages(job.eval("verdict(step)"))
    assert path.startswith("__main__.last")
    job.run("""
        import torch
        cell, hidden = torch.nn.Linear(64, 64), torch.zeros(8, 64)
        def step():
            global hidden
            hidden = cell(hidden).tanh()
            recent.append(hidden)
    """)
    (message,) = messages(job.eval("verdict(step)")).values()
    assert "__main__.hidden" in message and "54 graph nodes" in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("None", "pass step, not step()"),
        ("int, calls=2", "calls must be at least 3"),
        ("int, warmup=-1", "warmup must be at least 0"),
        ("int, calls='9'", "whole number"),
        ("int, ignore='log'", "list of objects"),
        ("int, ignore=['log']", "not their names"),
        ("lambda: (yield)", "only made a generator"),
    ],
)
def test_a_bad_argument_is_named(job, arguments, words):
    assert words in job.eval(f"verdict({arguments})")


def test_the_marker_counts_the_test_and_not_pytest(with_package, tmp_path):
    (tmp_path / "test_user.py").write_text(
        """
import logging, unittest, warnings, pytest
@pytest.fixture
def store():
    return []
@pytest.mark.no_leaks
def test_keeps(store):
    store.append(1.5)
@pytest.mark.no_leaks(calls=9)
def test_is_noisy(monkeypatch, capsys, caplog, request, record_property):
    print("x" * 100)
    logging.warning("loss %s", [1.5] * 10)
    warnings.warn("old", DeprecationWarning)
    monkeypatch.setattr(logging, "note", [1], raising=False)
    request.addfinalizer(lambda: None)
    record_property("loss", 1.5)
@pytest.mark.no_leaks
def test_fails_by_itself():
    assert 1 == 2
@pytest.mark.no_leaks(call=3)
def test_typo():
    pass
class Case(unittest.TestCase):
    @pytest.mark.no_leaks(calls=9)
    def test_method(self):
        self.assertTrue(True)
"""
    )
    command = [sys.executable, "-m", "pytest", "-p", "heapscope.pytest_plugin", "--strict-markers", "-rA"]
    done = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, **with_package}, capture_output=True, text=True, check=False
    )
    passed = [line.split("::")[-1] for line in done.stdout.splitlines() if line.startswith("PASSED")]
    assert passed == ["test_is_noisy", "test_method"], done.stdout
    assert "store'] grows with every call" in done.stdout
    assert (
        "assert 1 == 2" in done.stdout and "only the keywords warmup, calls, ignore, not call" in done.stdout
    )
