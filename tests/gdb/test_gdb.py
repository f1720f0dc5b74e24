"""The commands that gdb/heapscope.py adds to gdb."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import cores
from support.cores import answer, gdb

SOURCE = "table = {'a b': [bytes(100_000) + bytes([index]) for index in range(100)], 'other': bytes(2**20)}"
PATH = "__main__.table['a b']"


@pytest.fixture(scope="module")
def job(start_module_job, one_python):
    job = start_module_job(one_python, SOURCE)
    cores.allow_any_tracer(job)
    return job


def in_gdb(heapscope, job, *commands):
    return gdb(heapscope, *commands, arguments=["-p", job.pid])


@pytest.mark.parametrize("way", ["live", "core", "gdbserver"])
def test_the_report_is_that_of_attach(heapscope, job, tmp_path, way):
    expected = heapscope.attach(job)
    if way == "live":
        connect = f"attach {job.pid}"
    elif way == "core":
        connect = f"core-file {cores.gcore(heapscope, job, tmp_path / 'core')}"
    else:
        cores.require_program("gdbserver")
        connect = f"target remote | gdbserver --attach - {job.pid}"
    report = tmp_path / "the report.json"
    done = gdb(heapscope, connect, f"heapscope report --top=0 -o '{report}'")
    assert done.returncode == 0, done.stderr
    found = json.loads(report.read_text())
    assert answer(found) == answer(expected)
    assert found["process"]["pid"] == job.pid
    assert [warning for warning in found["warnings"] if way != "gdbserver" or "resident" not in warning] == []
    if way == "live":
        assert sum(found["memory"]["parts"].values()) == found["memory"]["rss"] > 10_000_000


def test_show_and_why_take_paths_addresses_and_expressions(heapscope, job):
    address = job.eval("id(table['a b'][7])")
    for command in (f"show {PATH} --top 3", f"why {address:#x}", f"why --top 3 (char *) {address + 8} - 8"):
        done = in_gdb(heapscope, job, f"heapscope {command}")
        assert done.returncode == 0, done.stderr
        assert PATH in done.stdout


def test_why_names_the_holder_of_tensor_data(heapscope, start_job, one_python):
    job = start_job(one_python, "import torch; kept = {'weights': torch.ones(2**20)}")
    cores.allow_any_tracer(job)
    addresses = job.eval("[id(kept['weights']), kept['weights']._cdata, kept['weights'].data_ptr() + 99_999]")
    done = in_gdb(heapscope, job, *[line for at in addresses for line in ("echo @@", f"heapscope why {at}")])
    answers = done.stdout.split("@@")[1:]
    assert ["__main__.kept['weights']" in text for text in answers] == [True] * 3, done.stderr


def test_errors_are_gdb_errors_and_the_session_goes_on(heapscope, job):
    problems = {
        "report --format xml": "xml",
        "report --bogus": "no option --bogus",
        "report extra": "does not expect 'extra'",
        "report --format pprof": "-o FILE",
        "show": "needs PATH",
        "show __main__.tabel": "tabel",
        "why no_such_symbol": "heapscope: No symbol",
        "why 0": "gives no address",
        f"why ((long (*)(void)) {job.eval('id(table)')})()": "may-call-functions is off",
        "bogus": "no command 'bogus'",
    }
    commands = [f"heapscope {command}" for command in problems]
    done = in_gdb(heapscope, job, *commands, "show may-call-functions", "heapscope report")
    for words in problems.values():
        assert words in done.stderr
    assert "Traceback" not in done.stderr and "Python Exception" not in done.stderr
    assert "is on" in done.stdout and "__main__.table" in done.stdout
    assert "no process or core" in gdb(heapscope, "heapscope report").stderr


@pytest.mark.parametrize("callback", ["read_memory", "tick"])
def test_ctrl_c_stops_a_report(heapscope, job, tmp_path, callback):
    """The signal is sent from the Python profiler, so that it always arrives in the middle of the work."""
    (tmp_path / "interrupt.py").write_text(
        "import os, signal, sys\n"
        "def interrupt(frame, event, _):\n"
        f"    if event == 'return' and frame.f_code.co_name == {callback!r}:\n"
        "        sys.setprofile(None)\n"
        "        os.kill(os.getpid(), signal.SIGINT)\n"
        "sys.setprofile(interrupt)\n"
    )
    stopped, later = tmp_path / "stopped", tmp_path / "later"
    commands = [
        f"source {tmp_path}/interrupt.py",
        f"heapscope report -o {stopped}",
        f"heapscope report -o {later}",
    ]
    done = in_gdb(heapscope, job, *commands)
    assert "Quit" in done.stderr and "Traceback" not in done.stderr
    assert (stopped.exists(), later.exists()) == (False, True)


def test_gdb_is_called_only_on_its_own_thread(heapscope, start_job, one_python, tmp_path):
    """The blocks are enough for the native scan to divide among threads, and no walker has read them."""
    job = start_job(
        one_python, "import ctypes; c = ctypes.CDLL(None)\nfor _ in range(100_000): c.malloc(200)"
    )
    cores.allow_any_tracer(job)
    (tmp_path / "threads.py").write_text(
        "import ctypes, threading\n"
        "callers, memmove = set(), ctypes.memmove\n"
        "ctypes.memmove = lambda *arguments: (callers.add(threading.get_ident()), memmove(*arguments))\n"
    )
    verdict = "python print('only its own:', callers == {threading.get_ident()})"
    done = in_gdb(heapscope, job, f"source {tmp_path}/threads.py", "heapscope report", verdict)
    assert "only its own: True" in done.stdout, done.stderr


def test_an_unchanged_inferior_is_analysed_once(heapscope, job, tmp_path):
    (tmp_path / "count.py").write_text(
        "import sys\n"
        "def count(frame, event, _):\n"
        "    if event == 'call' and frame.f_code.co_name == 'read_memory':\n"
        "        print('read')\n"
        "sys.setprofile(count)\n"
    )
    job.run("changing = [bytearray(2**20)] * 3")
    length = f"*(long *) {job.eval('id(changing)') + 16}"
    show = "heapscope show __main__.changing --format json -o"
    stages = [
        [f"heapscope report -o {tmp_path}/first.json"],
        ["heapscope report -o /dev/null --format html", f"heapscope report -o {tmp_path}/again.json"],
        [f"{show} {tmp_path}/3", f"set var {length} = 2", f"{show} {tmp_path}/2", f"set var {length} = 3"],
    ]
    commands = [command for stage in stages for command in (*stage, "echo @@")]
    done = in_gdb(heapscope, job, f"source {tmp_path}/count.py", *commands)
    first, again, changed, _ = (text.count("read\n") for text in done.stdout.split("@@"))
    assert again < first / 10 and changed > first / 2, done.stderr
    assert (tmp_path / "again.json").read_text() == (tmp_path / "first.json").read_text()
    assert [json.loads((tmp_path / name).read_text())["inspection"]["length"] for name in "32"] == [3, 2]


def test_help_and_completion(heapscope, job):
    typed = [
        "heapscope wh",
        "heapscope report --fo",
        "heapscope show --format j",
        "heapscope show __main__.ta",
    ]
    commands = [
        "heapscope report -o /dev/null",
        *[f"complete {text}" for text in typed],
        "help heapscope why",
    ]
    lines = in_gdb(heapscope, job, *commands).stdout.splitlines()
    assert {"heapscope why", "heapscope report --format", "heapscope show --format json"} <= {*lines}
    assert any(line.startswith("heapscope show __main__.table") for line in lines)
    assert "Usage: heapscope why [OPTIONS] ADDRESS-OR-EXPRESSION" in lines


def test_a_moved_installation_finds_its_script_and_library(heapscope, job, tmp_path):
    cores.require_program("gdb")
    library = Path(heapscope.path).with_name("libheapscope-gdb.so")
    if not library.exists():
        pytest.skip("the program under test is not in a build folder")
    for file, folder in {
        heapscope.path: "bin",
        cores.SCRIPT: "share/heapscope",
        library: "libexec/heapscope",
    }.items():
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(file, tmp_path / folder)
    script = subprocess.check_output([tmp_path / "bin/heapscope", "gdb-script"], text=True).strip()
    assert script == str(tmp_path / "share/heapscope/heapscope.py")
    command = ["gdb", "-batch", "-nx", "-p", str(job.pid), "-x", script, "-ex", "heapscope report"]
    assert "__main__.table" in subprocess.check_output(
        command, text=True, env={**os.environ, "DEBUGINFOD_URLS": ""}
    )
