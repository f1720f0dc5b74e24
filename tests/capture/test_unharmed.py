"""Whatever the process is doing, and whatever happens to heapscope, the process goes on as it would have."""

import contextlib
import json
import os
import re
import signal
from pathlib import Path

import pytest
from support.driver import Driver, proc_fields, state, wait_until

IMPORTS = "import ctypes, os, select, signal, subprocess, sys, threading, time"
# Enough to make a pause long enough to catch.
BALLAST = "ballast = b'x' * 2**28"

# What a snapshot may say of a process that is between two programs, or whose Python has not started yet.
EXEC_ERRORS = (
    r"exited while|was cut short|no running Python|has not started it|not running CPython|is a zombie"
)


@pytest.fixture
def driver(heapscope):
    with Driver(heapscope) as started:
        yield started


@pytest.fixture
def job(start_job, one_python):
    return start_job(one_python, IMPORTS)


def tracer_of(pid):
    return int(proc_fields(pid)["TracerPid"])


def guard_in(fields):
    """The tracer, safe to signal. During an attach or a detach, Linux names the parent: this test."""
    return 0 if fields["TracerPid"] == fields["PPid"] else int(fields["TracerPid"])


def is_free(pid):
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            if tracer_of(thread.name) or state(thread.name) in "tT":
                return False
    return True


def catch_pause(driver, job, limit_ms=600_000):
    """Keeps the driver taking snapshots, and returns the guard's pid at a moment when the job is paused."""
    for _ in range(200):
        driver.send("snapshot", job.pid, limit_ms)
    seen = {}
    wait_until(lambda: seen.update(proc_fields(job.pid)) or (seen["State"][0] == "t" and guard_in(seen)))
    return int(seen["TracerPid"])


@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT", "SIGTERM", "SIGSTOP"])
def test_a_signal_to_heapscopes_group_ends_the_pause(driver, job, name):
    job.run(BALLAST)
    catch_pause(driver, job)
    os.killpg(driver.pid, getattr(signal, name))
    wait_until(lambda: is_free(job.pid))
    assert job.eval("6 * 7") == 42
    if name == "SIGSTOP":
        os.killpg(driver.pid, signal.SIGCONT)
        assert [driver.answer().get("missing") for _ in range(2)] == [0, 0]


def test_the_pause_ends_even_if_the_guard_is_stopped_too(driver, job):
    job.run(BALLAST)
    guard = catch_pause(driver, job, limit_ms=1000)
    with contextlib.suppress(ProcessLookupError):
        os.kill(guard, signal.SIGSTOP)
    os.kill(driver.pid, signal.SIGSTOP)
    wait_until(lambda: is_free(job.pid))
    assert job.eval("6 * 7") == 42


def test_a_pause_that_reaches_its_limit_resumes_and_says_so(driver, job):
    job.run(BALLAST)
    answer = driver.ask("snapshot", job.pid, 1)
    assert "limit of 0.001 s" in answer["error"]
    assert "--max-pause" in answer["remedy"]
    assert is_free(job.pid)


def test_a_stopped_process_stays_stopped(driver, job):
    os.kill(job.pid, signal.SIGSTOP)
    wait_until(lambda: state(job.pid) == "T")
    job.send("6 * 7", "eval")
    bytes_read = proc_fields(job.pid, "io")["rchar"]
    for _ in range(3):
        driver.do("snapshot", job.pid)
    wait_until(lambda: state(job.pid) == "T")
    assert proc_fields(job.pid, "io")["rchar"] == bytes_read
    os.kill(job.pid, signal.SIGCONT)
    assert job.answer() == 42


@pytest.mark.parametrize("kill_guards", [False, True])
def test_no_signal_is_lost_or_doubled(driver, job, kill_guards):
    # Real-time signals queue, and Python's handler writes a byte for each one.
    job.run("""
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.signal(signal.SIGRTMIN, lambda *_: None)
        signal.set_wakeup_fd(writer)
        taken = 0
        def take(wanted):
            global taken
            while select.select([reader], [], [], 20 if taken < wanted else 0)[0]:
                taken += len(os.read(reader, 2**16))
            return taken
    """)
    sent = 0
    for _ in range(30):
        driver.send("snapshot", job.pid)
        for _ in range(2000):
            os.kill(job.pid, signal.SIGRTMIN)
            sent += 1
            guard = guard_in(proc_fields(job.pid)) if kill_guards else 0
            if guard:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(guard, signal.SIGKILL)
        assert "error" not in driver.answer() or kill_guards
        assert job.eval(f"take({sent})") == sent
    assert driver.do("snapshot", job.pid)["missing"] == 0


@pytest.mark.parametrize("call", ["usleep(700_000)", "poll(None, 0, 700)"])
def test_a_blocking_call_is_not_cut_short(driver, job, call):
    job.run("libc = ctypes.CDLL(None); now = time.monotonic")
    job.send(f"-now(), libc.{call}, now()", "eval")
    for _ in range(10):
        driver.do("snapshot", job.pid)
    start, result, end = job.answer()
    assert result == 0
    assert start + end >= 0.7


def test_a_thousand_threads(driver, job):
    job.run("""
        threading.stack_size(2**18)
        for _ in range(1000):
            threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    """)
    assert len(driver.do("snapshot", job.pid)["threads"]) == 1001
    assert is_free(job.pid)


def test_threads_and_children_that_come_and_go(driver, job):
    job.run("""
        rounds, failures = [0, 0, 0], []
        def thread():
            started = threading.Thread(target=int)
            started.start()
            started.join()
        def fork():
            return os.waitpid(os.fork() or os._exit(0), 0)[1]
        def vfork():
            return os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)[1]
        def repeat(index, action):
            while True:
                failures.extend(filter(None, [action()]))
                rounds[index] += 1
        for pair in enumerate([thread, fork, vfork]):
            threading.Thread(target=repeat, args=pair, daemon=True).start()
    """)
    for _ in range(40):
        assert driver.do("snapshot", job.pid)["missing"] == 0
    assert is_free(job.pid)
    before = job.eval("rounds")
    wait_until(lambda: all(new > old for new, old in zip(job.eval("rounds"), before)))
    assert job.eval("failures") == []


def test_uninterruptible_sleep(driver, job, tmp_path):
    # The parent of a vfork sleeps uninterruptibly, here until its child can open a FIFO.
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    opening = f"(os.POSIX_SPAWN_OPEN, 9, {str(fifo)!r}, os.O_RDONLY, 0)"
    job.send(
        f"os.waitpid(os.posix_spawn('/bin/true', ['true'], {{}}, file_actions=[{opening}]), 0)[1]", "eval"
    )
    wait_until(lambda: state(job.pid) == "D")
    assert driver.do("snapshot", job.pid)["missing"] == 0
    assert tracer_of(job.pid) == 0
    fifo.write_bytes(b"")
    assert job.answer() == 0


def test_an_exited_main_thread(driver, job):
    job.run("other = threading.Thread(target=time.sleep, args=[600]); other.start()")
    other, list_type = job.eval("other.native_id, id(list)")
    job.send("ctypes.CDLL(None).pthread_exit(None)")
    wait_until(lambda: state(job.pid) == "Z")
    assert [thread[0] for thread in driver.do("snapshot", job.pid)["threads"]] == [other]
    assert driver.ask("symbol", "PyList_Type") == list_type
    assert is_free(job.pid)


def test_a_process_that_keeps_calling_exec(driver, job, tmp_path):
    script = tmp_path / "again.py"
    script.write_text(f"""{IMPORTS}
with open({str(tmp_path / "count")!r}, "a") as count:
    count.write(".")
    count_of_runs = count.tell()
# Most runs are shorter than a snapshot. Every fourth lasts until the test has had one that succeeded.
while count_of_runs % 4 == 0 and not os.path.exists(f"{tmp_path}/go{{count_of_runs}}"):
    time.sleep(0.001)
time.sleep(0.02)
threading.Thread(target=os.execv, args=[sys.executable, [sys.executable, __file__]]).start()
time.sleep(600)
""")
    job.send(f"os.execv(sys.executable, [sys.executable, {str(script)!r}])")
    wait_until((tmp_path / "count").exists)
    for held_run in range(4, 44, 4):
        while (tmp_path / "count").stat().st_size < held_run:
            answer = driver.ask("snapshot", job.pid, 600_000)
            assert answer.get("missing") == 0 or re.search(EXEC_ERRORS, answer["error"]), answer
        assert driver.do("snapshot", job.pid, 600_000)["missing"] == 0
        (tmp_path / f"go{held_run}").touch()
    wait_until(lambda: (tmp_path / "count").stat().st_size > held_run + 1)


def test_an_exit_during_the_pause(driver, job):
    job.run(BALLAST)
    catch_pause(driver, job)
    job.process.kill()
    assert job.process.wait(60) == -signal.SIGKILL
    answer = next(answer for answer in iter(driver.answer, None) if "error" in answer)
    assert "exited while" in answer["error"] or "zombie" in answer["error"] or "no such" in answer["error"]


def test_two_at_once(heapscope, driver, job):
    job.run("ballast = b'x' * 2**26")
    with Driver(heapscope) as second:
        for _ in range(10):
            driver.send("snapshot", job.pid)
            second.send("snapshot", job.pid)
            assert [driver.answer().get("missing"), second.answer().get("missing")] == [0, 0]
    assert is_free(job.pid)


def test_as_a_child_of_its_own_target(driver, job):
    job.run(f"path = {str(driver.process.args[-1])!r}")
    answer = job.eval("subprocess.check_output([path], input=f'snapshot {os.getpid()}', text=True)")
    assert json.loads(answer)["pid"] == job.pid
