"""Each refusal names its cause and its remedy."""

import errno
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.driver import need_command, state, wait_until
from support.program import Heapscope
from support.seccomp import failing

AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
WITHOUT_PTRACE = ("setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace")
PR_SET_DUMPABLE, PTRACE_SEIZE = 4, 0x4206


@pytest.fixture
def job(start_job, one_python):
    return start_job(one_python, "import ctypes, os; libc = ctypes.CDLL(None)")


def refusal(heapscope, pid, prefix=(), **options):
    command = [*prefix, heapscope.path, "attach", str(pid)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr


def assert_covers_containers(error):
    assert all(word in error for word in ["Shell:", "Docker:", "Kubernetes:", "SYS_PTRACE"])


def test_no_such_process(heapscope):
    error = refusal(heapscope, 2**22 + 1)
    assert "no such process" in error
    assert "heapscope ps" in error


def test_a_zombie(heapscope, job):
    job.process.kill()
    wait_until(lambda: state(job.pid) == "Z")
    assert "zombie" in refusal(heapscope, job.pid)


def test_not_python(heapscope):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat:
        assert "(cat) is not Python" in refusal(heapscope, cat.pid)


def test_already_traced(heapscope, job):
    child = job.eval("os.fork() or libc.pause()")
    assert job.eval(f"libc.ptrace({PTRACE_SEIZE}, {child}, 0, 0)") == 0
    name = Path(f"/proc/{job.pid}/comm").read_text().strip()
    assert f"already traced by {name} (pid {job.pid})" in refusal(heapscope, child)


def test_another_user(heapscope, job):
    prefix = need_command(*AS_NOBODY)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        error = refusal(Heapscope(shutil.copy(heapscope.path, folder)), job.pid, prefix)
    assert f"another user (uid {os.getuid()})" in error
    assert_covers_containers(error)


def test_root_without_the_capability(heapscope, job):
    error = refusal(heapscope, job.pid, need_command(*WITHOUT_PTRACE))
    assert "lacks CAP_SYS_PTRACE" in error
    assert_covers_containers(error)


def test_not_dumpable(heapscope, job):
    prefix = need_command(*AS_NOBODY) if os.getuid() == 0 else ()
    if prefix:
        job.run("os.setgid(65534); os.setuid(65534)")
    assert job.eval(f"libc.prctl({PR_SET_DUMPABLE}, 0, 0, 0, 0)") == 0
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        assert "not dumpable" in refusal(Heapscope(shutil.copy(heapscope.path, folder)), job.pid, prefix)


@pytest.mark.parametrize("errnum", [errno.EPERM, errno.ENOSYS])
def test_seccomp(heapscope, job, errnum):
    error = refusal(heapscope, job.pid, preexec_fn=failing(errnum, "ptrace", "process_vm_readv"))
    assert "seccomp" in error
    assert_covers_containers(error)


def test_the_proc_of_another_pid_namespace(heapscope, job):
    assert "another pid namespace" in refusal(heapscope, job.pid, need_command("unshare", "--pid", "--fork"))
