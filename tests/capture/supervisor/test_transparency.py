"""A job under `heapscope run` behaves as it does without."""

import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.supervised import status_of, tracers_of, wait_until

# The wake-up descriptor gets a byte for each delivery, even where Python would run its handler only once.
ECHO_SIGNALS = """
    import threading
    if os.environ.get("THREADED"):
        threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    print(os.getpid(), flush=True)
    while True:
        print(os.read(reader, 1)[0], flush=True)
"""
UNTIL_TOLD = "print(os.getpid(), flush=True); sys.stdin.readline(); print('done'); sys.exit(7)"


def next_number(process):
    return int(process.stdout.readline())


@pytest.fixture(params=["", "1"], ids=["one thread", "two threads"])
def echoing(request, jobs):
    process = jobs.start(ECHO_SIGNALS, env={"THREADED": request.param})
    pid = next_number(process)
    wait_until(lambda: tracers_of(pid) and (status_of(pid, "TracerPid") == "0") == bool(request.param))
    return process, pid


def test_streams_and_exit_status_are_the_jobs_and_nothing_is_left(jobs, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")
    process = jobs.start("print(input()); sys.exit(42)", env={"TMPDIR": str(temporary)})
    process.stdin.write("hello\n")
    assert jobs.finish(process, 42) == ("hello\n", "")
    assert not jobs.out.exists()
    assert not list(temporary.iterdir())


def test_it_dies_by_the_jobs_signal(jobs):
    assert jobs.run("os.kill(os.getpid(), signal.SIGTERM)", status=-signal.SIGTERM) == ("", "")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(echoing, send):
    process, _ = echoing
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGTERM):
        send(process.pid, number)
        assert next_number(process) == number
    os.kill(process.pid, signal.SIGUSR2)
    assert next_number(process) == signal.SIGUSR2


@pytest.mark.parametrize("echoing", ["1"], indirect=True)
def test_group_signals_that_merge_in_a_slow_supervisor_are_not_repeated(echoing):
    process, pid = echoing
    supervisor = int(status_of(pid, "PPid"))
    os.kill(supervisor, signal.SIGSTOP)
    wait_until(lambda: status_of(supervisor, "State") == "T")
    for _ in range(2):
        os.killpg(process.pid, signal.SIGTERM)
        assert next_number(process) == signal.SIGTERM
        wait_until(lambda: not int(status_of(process.pid, "ShdPnd"), 16))
    os.kill(supervisor, signal.SIGCONT)
    os.kill(process.pid, signal.SIGUSR2)
    assert next_number(process) == signal.SIGUSR2


def test_a_group_signal_reaches_a_job_that_made_its_own_group(jobs):
    process = jobs.start(f"os.setpgid(0, 0); {UNTIL_TOLD}")
    next_number(process)
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait(60) == -signal.SIGTERM


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_it_stops_and_continues_with_the_job(echoing, send):
    process, pid = echoing
    for _ in range(2):
        send(process.pid, signal.SIGTSTP)
        wait_until(lambda: status_of(process.pid, "State") == "T")
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        assert status_of(pid, "State") in "Tt"
        send(process.pid, signal.SIGCONT)
        os.kill(pid, signal.SIGUSR1)
        assert next_number(process) == signal.SIGUSR1


def test_it_follows_a_job_that_is_stopped_directly(echoing):
    process, pid = echoing
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: status_of(process.pid, "State") == "T")
    os.kill(pid, signal.SIGCONT)
    os.kill(process.pid, signal.SIGUSR1)
    assert next_number(process) == signal.SIGUSR1


def test_it_stops_again_if_it_never_saw_the_job_continue(echoing):
    process, pid = echoing
    supervisor = int(status_of(pid, "PPid"))
    for stopped, follower in [(pid, process.pid), (supervisor, supervisor)]:
        os.kill(stopped, signal.SIGSTOP)
        wait_until(lambda follower=follower: status_of(follower, "State") == "T")
    os.kill(process.pid, signal.SIGCONT)
    os.kill(supervisor, signal.SIGCONT)
    wait_until(lambda: status_of(process.pid, "State") == "T")


def test_ctrl_c_on_a_terminal_arrives_once(jobs):
    keyboard, terminal = pty.openpty()

    def take_terminal():
        os.setsid()
        os.close(os.open(os.ttyname(terminal), os.O_RDWR))

    process = jobs.start(ECHO_SIGNALS, stdin=terminal, preexec_fn=take_terminal)
    next_number(process)
    os.write(keyboard, b"\x03")
    assert next_number(process) == signal.SIGINT
    os.kill(process.pid, signal.SIGUSR2)
    assert next_number(process) == signal.SIGUSR2
    os.close(terminal)
    os.close(keyboard)


def test_the_job_inherits_dispositions_mask_and_descriptors(jobs):
    def odd_state():
        os.setpgrp()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    with open(os.devnull) as extra:
        for command in (
            ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"],
            ["ls", "/proc/self/fd"],
            ["env"],
        ):
            alone, supervised = (
                jobs.finish(jobs.spawn(*prefix, *command, preexec_fn=odd_state, pass_fds=[extra.fileno()]), 0)
                for prefix in ([], jobs.prefix("--no-hook"))
            )
            assert supervised == alone


def test_a_stream_that_the_job_closes_is_closed(jobs):
    process = jobs.start("os.close(1); sys.stdin.read()")
    assert process.stdout.read() == ""
    assert process.poll() is None


def test_the_job_outlives_heapscope_and_its_hook_does_not_wait(jobs):
    process = jobs.start(
        "print(os.getpid(), flush=True); input(); print('alive', flush=True); raise MemoryError"
    )
    pid = next_number(process)
    process.kill()
    wait_until(lambda: not tracers_of(pid))
    output, log = process.communicate("\n", timeout=60)
    assert output == "alive\n"
    assert log.endswith("MemoryError\n")


def test_signals_and_status_survive_the_supervisors_death(jobs):
    process = jobs.start(f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(9)); {UNTIL_TOLD}")
    pid = next_number(process)
    os.kill(int(status_of(pid, "PPid")), signal.SIGKILL)
    wait_until(lambda: int(status_of(pid, "PPid")) == process.pid)
    process.terminate()
    assert process.wait(60) == 9


def test_a_log_that_nobody_reads_does_not_hold_the_job(jobs):
    source = """
        import select
        while select.select([], [2], [], 0)[1]:
            os.write(2, b"." * 4096)
        batches = bytearray(b"x") * 2**26
        print(flush=True)
        signal.signal(signal.SIGUSR1, lambda *_: print("signalled", flush=True))
        input()
        signal.raise_signal(signal.SIGUSR1)
    """
    process = jobs.start(source, "--limit", "48M")
    process.stdout.readline()
    wait_until(lambda: jobs.files("*-limit.dump"))
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "signalled\n"
    assert "--limit is 48 MiB" in jobs.finish(process, 0)[1]


@pytest.fixture
def unshare():
    command = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], check=False).returncode:
        pytest.skip("no pid namespace can be made here")
    return command


def test_a_restarted_container_keeps_the_earlier_dump(jobs, unshare):
    for name in ("first", "second"):
        script = jobs.script(f"{name} = [bytearray(2**22)]; raise MemoryError")
        jobs.finish(jobs.spawn(*unshare, *jobs.prefix(), jobs.python, script), 1)
    holders = [jobs.heapscope.json("core", dump)["holders"][0]["path"] for dump in jobs.files("*.dump")]
    assert sorted(holders) == ["__main__.first", "__main__.second"]


def test_the_proc_of_another_pid_namespace_is_refused(jobs, unshare):
    unshare.remove("--mount-proc")
    assert "another pid namespace" in jobs.finish(jobs.spawn(*unshare, *jobs.prefix(), "true"), 1)[1]


def test_as_pid_1_it_reaps_orphans_and_passes_signals_on(jobs, unshare):
    script = jobs.script("""
        orphan = os.popen("sleep 0.1 & echo $!").read().strip()
        while os.path.exists(f"/proc/{orphan}"):
            time.sleep(0.01)
        os.kill(1, signal.SIGTERM)
        time.sleep(1000)
    """)
    jobs.finish(jobs.spawn(*unshare, *jobs.prefix(), jobs.python, script), 128 + signal.SIGTERM)


def test_threads_that_end_and_an_exec_do_not_hang(jobs):
    source = """
        import threading
        for seconds in (0.2, 1000):
            threading.Thread(target=time.sleep, args=[seconds], daemon=True).start()
            time.sleep(0.4)
        os.execv("/bin/sh", ["sh", "-c", "exit 5"])
    """
    assert jobs.run(source, status=5) == ("", "")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--", "no-such-command"], 127, "command not found"),
        (["--", os.devnull], 126, "Permission denied"),
        (["--limit", "lots", "--", "touch", "ran"], 2, "not a size"),
        (["--limit", "8", "--", "touch", "ran"], 2, "with its unit"),
        (["--out", "/proc/none", "--", "touch", "ran"], 1, "cannot write dumps"),
        (["--out", os.devnull, "--", "touch", "ran"], 1, "Not a directory"),
        ([], 2, "needs"),
    ],
)
def test_bad_input_is_refused_before_the_job_starts(heapscope, tmp_path, arguments, status, words):
    assert words in heapscope.run("run", *arguments, status=status, cwd=tmp_path).stderr
    assert not list(Path(tmp_path).iterdir())
