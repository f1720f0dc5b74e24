"""The forms in which CPython is found, the instants at which it is caught, and those that are refused."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support.program import rows_naming
from support.walked import Walked

SIZE = 8 << 20

EMBEDDING = """
#include <Python.h>
int main(void)
{
    Py_Initialize();
    PyObject *mine = PyList_New(0);
    /* Naming a type makes a program that is not position-independent take a copy of it. */
    if (Py_TYPE(mine) != &PyList_Type)
        return 1;
    PyList_Append(mine, PyBytes_FromStringAndSize(NULL, 2 * SIZE));
    Py_DECREF(PyList_GetItem(mine, 0));
    return PyRun_SimpleString("kept = [bytearray(" Py_STRINGIFY(SIZE) ")]; print(flush=True); input()");
}
"""


def host_bytes(report, name):
    return sum(row["host_bytes"] for row in rows_naming(report, name))


@pytest.fixture
def start_program():
    """Starts a command, and waits for its first line."""
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options))
        assert started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_embedded_in_a_program(start_job, start_program, each_python, heapscope, tmp_path):
    settings = start_job(each_python, "import sysconfig").eval("sysconfig.get_config_vars()")
    library = Path(settings["LIBDIR"], f"libpython{settings['LDVERSION']}.so")
    compiler = shlex.split(os.environ.get("CC", "cc"))
    if not (
        library.exists() and Path(settings["INCLUDEPY"], "Python.h").exists() and shutil.which(compiler[0])
    ):
        pytest.skip(f"embedding {each_python} needs its headers, its shared library and a compiler")
    program = tmp_path / "server"
    flags = [f"-DSIZE={SIZE}", f"-I{settings['INCLUDEPY']}", "-fno-pie", "-no-pie", "-s"]
    command = [
        *compiler,
        *flags,
        "-xc",
        "-",
        "-xnone",
        library,
        f"-Wl,-rpath,{library.parent}",
        "-o",
        program,
    ]
    subprocess.run(command, input=EMBEDDING, text=True, check=True)
    report = heapscope.attach(start_program(program, env={"PYTHONHOME": settings["installed_base"]}))
    assert SIZE < host_bytes(report, "kept") < SIZE + 1000
    assert any(row["root"] == "native" and row["host_bytes"] > 2 * SIZE for row in report["holders"])


def test_a_second_interpreter(start_job, each_python, heapscope):
    job = start_job(each_python, "import importlib.util")
    names = [
        name
        for name in ("_interpreters", "_xxsubinterpreters")
        if job.eval(f"bool(importlib.util.find_spec('{name}'))")
    ]
    if not names:
        pytest.skip(f"{each_python} cannot make interpreters")
    job.run(f"""
        import {names[0]} as interpreters
        first = [bytearray({SIZE})]
        other = interpreters.create()
        interpreters.run_string(other, "second = [bytearray({SIZE})]")
    """)
    report = heapscope.attach(job)
    assert [host_bytes(report, name) // 1000 for name in ("first", "second")] == [SIZE // 1000] * 2


IN_A_COLLECTION = f"""
import gc, threading

class Slow:
    def __del__(self):
        ready.set()
        lock.acquire()

gc.disable()
ready, lock = threading.Event(), threading.Lock()
lock.acquire()
slow, cycle = Slow(), [bytearray({SIZE})]
slow.itself = slow
cycle.append(cycle)
address = id(cycle)
del slow, cycle
threading.Thread(target=gc.collect, daemon=True).start()
ready.wait()
"""


def test_garbage_that_a_collection_has_taken_off_the_lists(start_job, each_python, heapscope):
    job = start_job(each_python, IN_A_COLLECTION)
    walked = Walked(heapscope, job.pid)
    assert ("garbage", "", walked.at.get(job.eval("address"))) in walked.roots
    assert walked.warnings == []


BUSY = f"""
import collections, gc, threading

def churn():
    kept = [bytearray({SIZE})]
    while True:
        table, ring = {{}}, collections.deque(maxlen=50)
        for number in range(3000):
            table[str(number)] = cycle = [{{number}}, (lambda: number), (item for item in ring)]
            cycle.append(cycle)
            ring.append(cycle)
        gc.collect(number % 3)
        kept.reverse()

threading.Thread(target=churn, daemon=True).start()
"""


def test_a_busy_job_gives_the_same_bytes_at_any_instant(start_job, each_python, heapscope):
    job = start_job(each_python, BUSY)
    job.run("import time\nwhile not gc.get_stats()[2]['collections']: time.sleep(0.01)")
    figures = {host_bytes(heapscope.attach(job), "kept") for _ in range(8)}
    assert len(figures) == 1
    assert SIZE < figures.pop() < SIZE + 1000


def test_a_running_job_is_opened_while_its_lists_and_threads_change(start_job, one_python, heapscope):
    job = start_job(
        one_python,
        """
        import gc, threading
        gc.collect()
        gc.freeze()
        def churn():
            while True:
                kept = [[] for _ in range(100)]
                gc.collect(0)
                kept = [[] for _ in range(100)]
                thread = threading.Thread(target=gc.collect, args=(1,))
                thread.start()
                thread.join()
        threading.Thread(target=churn, daemon=True).start()
    """,
    )
    for _ in range(15):
        assert Walked(heapscope, job.pid, "kept").threads[0].id == job.pid


def test_another_program_is_refused(start_program, heapscope):
    shell = start_program("sh", "-c", "echo; read line")
    assert "Python" in heapscope.run("attach", shell.pid, status=1).stderr


def test_an_old_python_is_refused(start_program, heapscope):
    if not os.environ.get("HEAPSCOPE_TEST_OLD_PYTHON"):
        pytest.skip("HEAPSCOPE_TEST_OLD_PYTHON does not name a Python")
    python = start_program(
        os.environ["HEAPSCOPE_TEST_OLD_PYTHON"], "-uc", "import sys; print(''); sys.stdin.read()"
    )
    assert "too old" in heapscope.run("attach", python.pid, status=1).stderr


def test_classes_that_c_objects_borrow_raise_no_alarm(heapscope, start_job, each_python):
    source = "import sqlite3; connections = [sqlite3.connect(':memory:') for _ in range(50)]"
    assert heapscope.attach(start_job(each_python, source, needs=["_sqlite3"]))["warnings"] == []
