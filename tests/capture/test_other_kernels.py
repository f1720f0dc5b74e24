"""Jobs are read whole, and run on, where the kernel or the C library is older or newer than usual."""

import subprocess
from pathlib import Path

import pytest
from support.program import rows_naming
from support.supervised import Supervised

THREADED = """
import threading
thread = threading.Thread(target=threading.Event().wait, daemon=True)
thread.start()
kept = [bytearray(2**20) for _ in range(8)]
"""


@pytest.fixture(scope="module")
def old_kernel(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "old_kernel.so"
    source = Path(__file__).parent.parent / "support/old_kernel.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", source, "-o", library], check=True)
    return library


def assert_whole(report):
    assert (report["process"]["missing_bytes"], report["warnings"]) == (0, [])
    assert rows_naming(report, "kept")[0]["host_bytes"] >= 8 * 2**20


def test_attach_where_waitid_sees_no_threads(heapscope, start_job, one_python, old_kernel, monkeypatch):
    job = start_job(one_python, THREADED)
    monkeypatch.setenv("LD_PRELOAD", str(old_kernel))
    assert_whole(heapscope.attach(job))
    assert job.eval("len(kept)") == 8


@pytest.mark.parametrize(
    ("ending", "status", "kind"), [("raise MemoryError", 1, "exception"), ("os.abort()", -6, "death")]
)
def test_run_where_waitid_sees_no_threads(heapscope, one_python, old_kernel, tmp_path, ending, status, kind):
    """The job waits until its second thread is traced, and has a signal delivered through the tracer."""
    source = f"""{THREADED}
while "TracerPid:\\t0" in open(f"/proc/self/task/{{thread.native_id}}/status").read():
    time.sleep(0.01)
signal.signal(signal.SIGUSR1, lambda *_: None)
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
signal.pthread_kill(thread.ident, signal.SIGUSR1)
assert os.read(reader, 1) == bytes([signal.SIGUSR1])
{ending}
"""
    jobs = Supervised(heapscope, one_python, tmp_path)
    try:
        jobs.run(source, status=status, env={"LD_PRELOAD": str(old_kernel)}, cwd=tmp_path)
    finally:
        jobs.close()
    assert_whole(jobs.report(kind))


@pytest.mark.parametrize("is_old", [False, True])
def test_a_stack_that_starts_with_a_guard_region(
    heapscope, start_job, one_python, old_kernel, monkeypatch, is_old
):
    """glibc does this for every thread from 2.42."""
    job = start_job(one_python, THREADED)
    job.run("""
        import ctypes, mmap
        libc = ctypes.CDLL(None)
        attributes, bottom, size = ctypes.create_string_buffer(128), ctypes.c_void_p(), ctypes.c_size_t()
        libc.pthread_getattr_np(ctypes.c_ulong(thread.ident), attributes)
        libc.pthread_attr_getstack(attributes, ctypes.byref(bottom), ctypes.byref(size))
    """)
    if job.eval("libc.madvise(bottom, ctypes.c_size_t(mmap.PAGESIZE), 102)"):
        pytest.skip("MADV_GUARD_INSTALL needs Linux 6.13")
    if is_old:
        monkeypatch.setenv("LD_PRELOAD", str(old_kernel))
    assert_whole(heapscope.attach(job))
