"""Modules, symbols and files of a live process, against what its own loader says."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.driver import Driver, need_command

LOADER = """
    import ctypes
    def address(library, name):
        return ctypes.addressof(ctypes.c_char.in_dll(library, name))
"""
# The text is long enough to have pages of its own, which the loader never touches.
LIBRARY = "const char text[1 << 20] = {[1 << 19] = MARK}; int one = 1; int two(void) { return 2; }"
WITHOUT_MAP_FILES = ("setpriv", "--bounding-set=-sys_admin,-checkpoint_restore")


@pytest.fixture
def driver(heapscope):
    with Driver(heapscope) as started:
        yield started


def build(path, *flags, mark=1, extra=""):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    command = ["cc", "-shared", "-fPIC", f"-DMARK={mark}", *flags, "-o", path, "-x", "c", "-"]
    subprocess.run(command, input=LIBRARY + extra, text=True, check=True)
    return str(path)


def load(job, path):
    """Gives the address of the library's mark."""
    job.run(f"library = ctypes.CDLL({str(path)!r})")
    return job.eval("address(library, 'text')") + 2**19


def test_symbols_are_where_the_loader_put_them(driver, start_job, each_python):
    job = start_job(each_python, LOADER)
    driver.do("live", job.pid)
    assert driver.ask("symbol", "PyList_Type") == job.eval("id(list)")
    assert driver.ask("symbol", "no_such_symbol") == 0
    # An executable may have copied `stdout`, and realpath has two versions.
    assert driver.ask("symbol", "stdout", "libc.so") == job.eval("address(ctypes.CDLL(None), 'stdout')")
    assert driver.ask("symbol", "realpath", "libc.so") == job.eval(
        "address(ctypes.CDLL('libc.so.6'), 'realpath')"
    )


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_hash_styles_and_build_ids(driver, start_job, one_python, tmp_path, style):
    path = build(tmp_path / "libsample.so", f"-Wl,--hash-style={style},--build-id=0xc0ffee00c0ffee")
    as_data = shutil.copy(path, tmp_path / "data.so")
    job = start_job(one_python, LOADER)
    load(job, path)
    job.run(f"import mmap; file = open({str(as_data)!r})")
    job.run("data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)")
    modules = driver.do("live", job.pid)["modules"]
    assert modules[path] == "c0ffee00c0ffee"
    assert str(as_data) not in modules
    for name in ["text", "one", "two"]:
        assert driver.ask("symbol", name, "libsample") == job.eval(f"address(library, {name!r})")
    assert driver.ask("symbol", "three", "libsample") == 0


@pytest.mark.parametrize("privileged", [True, False])
def test_a_library_that_was_upgraded(heapscope, start_job, one_python, tmp_path, privileged):
    prefix = () if privileged else need_command(*WITHOUT_MAP_FILES)
    job = start_job(one_python, LOADER)
    mark = load(job, build(tmp_path / "libsample.so", mark=1))
    Path(build(tmp_path / "new.so", mark=2)).replace(tmp_path / "libsample.so")
    with Driver(heapscope, prefix) as driver:
        assert str(tmp_path / "libsample.so") in driver.do("snapshot", job.pid)["modules"]
        assert driver.read(mark, 1) == b"\1"


def test_into_a_container(heapscope, start_job, one_python, tmp_path):
    # The same path leads to another file outside.
    outside, inside = build(tmp_path / "libsample.so", mark=1), build(tmp_path / "inside.so", mark=2)
    prefix = need_command("unshare", "--pid", "--fork", "--mount-proc")
    job = start_job(one_python, LOADER, prefix=prefix)
    job.run(
        f"import os, subprocess; subprocess.run(['mount', '--bind', {inside!r}, {outside!r}], check=True)"
    )
    mark = load(job, outside)
    assert job.eval("os.getpid()") == 1
    pid = heapscope.attach(job)["process"]["pid"]
    assert re.search(rf"^ *{pid} .*\[pid 1 in its container\]", heapscope.run("ps").stdout, re.MULTILINE)
    with Driver(heapscope, need_command(*WITHOUT_MAP_FILES)) as driver:
        driver.do("snapshot", pid)
        job.process.stdin.close()
        job.process.wait()
        assert driver.read(mark, 1) == b"\2"


@pytest.mark.parametrize(("extra", "is_copied"), [("", False), ("void PyErr_Clear(void) {}", True)])
def test_buffers_of_foreign_libraries_are_left_out(driver, start_job, one_python, tmp_path, extra, is_copied):
    job = start_job(one_python, LOADER)
    load(job, build(tmp_path / "libsample.so", extra=f"char buffer[1 << 25]; {extra}"))
    middle = job.eval("ctypes.memset(address(library, 'buffer') + 2**24, 7, 1)")
    driver.do("snapshot", job.pid)
    assert driver.read(middle, 1) == (b"\7" if is_copied else None)
