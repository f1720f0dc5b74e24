"""How the Python API runs the program, with small scripts in its place."""

import os
import signal

import pytest

from heapscope import HeapscopeError, _program, dump


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    def write(script):
        program = tmp_path / "program"
        program.write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
        program.chmod(0o700)
        monkeypatch.setenv("HEAPSCOPE", str(program))

    return write


@pytest.fixture
def yama(tmp_path, monkeypatch):
    """Scope 1 as a file: the exception that is in force, and the list of those that were asked for."""
    asked = []

    def set_ptracer(pid):
        asked.append(pid)
        (tmp_path / "ptracer").write_text(str(pid))

    (tmp_path / "scope").write_text("1\n")
    monkeypatch.setattr(_program, "YAMA_SCOPE", tmp_path / "scope")
    monkeypatch.setattr(_program, "_set_ptracer", set_ptracer)
    return asked


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no such process >&2; exit 1", "no such process"),
        ("exit 3", "status 3"),
        ("kill -9 $$", "Killed"),
    ],
)
def test_a_failure_says_why(stand_in, script, message):
    stand_in(script)
    with pytest.raises(HeapscopeError, match=message):
        dump("unused")


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("HEAPSCOPE", str(tmp_path / "absent"))
    with pytest.raises(HeapscopeError, match=r"cannot run .*absent"):
        dump("unused")


def test_output_goes_to_no_pipe(stand_in):
    stand_in("test -f /proc/$$/fd/1 && test -f /proc/$$/fd/2 && head -c 1000000 /dev/zero")
    assert len(_program.run([])) == 1000000


def test_an_interrupt_ends_the_program(stand_in, tmp_path):
    stand_in("echo $$ > pid; sleep 1; kill -USR1 $PPID; exec sleep 600")
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            dump("unused")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_yama_is_opened_for_the_call_alone(stand_in, yama):
    stand_in('test "$(cat ptracer)" = $PPID')
    dump("unused")
    assert yama == [os.getpid(), 0]


def test_yama_is_closed_after_a_failure(stand_in, yama):
    stand_in("exit 1")
    with pytest.raises(HeapscopeError):
        dump("unused")
    assert yama == [os.getpid(), 0]


def test_an_exception_that_already_serves_is_left_alone(stand_in, yama):
    stand_in("exit 0")
    dump("unused")
    assert yama == []
