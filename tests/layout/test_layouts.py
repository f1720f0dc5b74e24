"""`heapscope layouts`, and where a real process's layouts come from."""

import os
import pwd
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.program import rows_naming

FAKE_PATCH = 99
NOBODY = 65534
# Makes the process a patch release that has no shipped layout, wherever it records its version.
RENUMBER = f"""
import ctypes, mmap, sys
libc = ctypes.CDLL(None)
def renumber(address):
    page = ctypes.c_void_p(address & -mmap.PAGESIZE)
    libc.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    ctypes.c_uint8.from_address(address + 1).value = {FAKE_PATCH}
renumber(ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "Py_Version")))
if sys.version_info >= (3, 13):
    renumber(ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime")) + 8)
"""
SYSTEM_PYTHON = "/usr/bin/python3"


def ask(python, expression):
    source = f"import ctypes, platform, sys, sysconfig; print({expression})"
    return subprocess.run([python, "-c", source], capture_output=True, text=True, check=True).stdout.strip()


def has_dwarf(binary):
    return (
        ".debug_info"
        in subprocess.run(["readelf", "-S", binary], capture_output=True, text=True, check=True).stdout
    )


def need_headers(python):
    if not Path(ask(python, "sysconfig.get_path('include')"), "Python.h").exists():
        pytest.skip(f"{python} has no headers")


def share_with_twin(symbols):
    """Moves the types to a supplementary file, as distributions do."""
    if not shutil.which("dwz"):
        pytest.skip("needs dwz")
    twin = shutil.copy(symbols, symbols.with_name("twin.debug"))
    subprocess.run(["dwz", "-m", symbols.with_name("common.debug"), symbols, twin], check=True)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    return tmp_path / "cache" / "heapscope"


@pytest.fixture
def open_folder():
    """A folder that every user can reach and write to."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@pytest.fixture
def compiler_users(open_folder, monkeypatch):
    """Gives the user ids under which the C compiler has run."""
    log, wrapper = open_folder / "users", open_folder / "cc"
    log.touch()
    log.chmod(0o666)
    wrapper.write_text(f'#!/bin/sh\nid -u >>{log}\nexec {shutil.which("gcc")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    return lambda: [int(line) for line in log.read_text().split()]


@pytest.fixture
def stripped_python():
    if not Path(SYSTEM_PYTHON).exists() or ask(SYSTEM_PYTHON, "sys.version_info >= (3, 11)") != "True":
        pytest.skip("needs a system Python of 3.11 or later")
    notes = subprocess.run(
        ["readelf", "-n", SYSTEM_PYTHON], capture_output=True, text=True, check=True
    ).stdout
    symbols = [
        f"/usr/lib/debug/.build-id/{i[:2]}/{i[2:]}.debug" for i in re.findall(r"Build ID: (\w+)", notes)
    ]
    if has_dwarf(SYSTEM_PYTHON) or any(map(os.path.exists, symbols)):
        pytest.skip("the system Python has debug symbols")
    need_headers(SYSTEM_PYTHON)
    return SYSTEM_PYTHON


def origin(heapscope, job):
    return heapscope.attach(job)["process"]["python_layout"]


def test_every_supported_minor_is_listed(heapscope, cache):
    rows = [line.split() for line in heapscope.run("layouts").stdout.splitlines()]
    known = {(package, ".".join(version.split(".")[:2]), abi) for package, version, abi, *_ in rows}
    assert {("cpython", f"3.{minor}", "-") for minor in range(9, 16)} <= known
    assert {("torch", f"2.{minor}", "cxx11") for minor in range(17)} <= known
    assert {("torch", f"2.{minor}", "precxx11") for minor in range(7)} <= known
    assert ("torch", "1.13", "cxx11") in known


def test_build_agrees_with_what_python_says_of_its_types(heapscope, each_python, cache):
    need_headers(each_python)
    path = heapscope.run("layouts", "build", each_python, "cpython").stdout.split(": ")[1].strip()
    assert Path(path).parent == cache
    assert path in heapscope.run("layouts").stdout
    text = heapscope.run("layouts", "show", path).stdout
    assert f"\nversion {ask(each_python, 'platform.python_version()')}\n" in text
    sizes = {name: int(size) for size, name in re.findall(r"(?m)^struct \d+ size=(\d+) : (\w+)$", text)}
    assert sizes["PyListObject"] == int(ask(each_python, "list.__basicsize__"))
    # No header has this one: it comes from debug symbols, or from a shipped layout.
    assert sizes["dequeobject"] == int(ask(each_python, "__import__('collections').deque.__basicsize__"))
    opcode = ask(each_python, "__import__('dis').opmap['STORE_ATTR']")
    assert f"\nconstant {opcode} : STORE_ATTR\n" in text


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["build"], 2, "build PYTHON"),
        (["frobnicate"], 2, "build PYTHON"),
        (["build", "/no/such/python"], 1, "cannot find the program /no/such/python"),
        (["build", "true"], 1, "true is not a Python"),
        (["build", "true", "jax"], 2, "cpython, torch and numpy"),
        (["show", "torch-0.1"], 1, "no shipped layout"),
        (["show", __file__], 1, "heapscope-layout"),
    ],
)
def test_bad_input_gets_a_clear_error(heapscope, cache, arguments, status, words):
    assert words in heapscope.run("layouts", *arguments, status=status).stderr


def test_an_unknown_release_is_probed_once(heapscope, start_job, stripped_python, cache, compiler_users):
    job = start_job(stripped_python, RENUMBER)
    assert "probe" in origin(heapscope, job)
    runs = len(compiler_users())
    assert runs > 0
    assert "probe" in origin(heapscope, job)
    assert len(compiler_users()) == runs

    (kept,) = cache.iterdir()
    kept.write_bytes(kept.read_bytes()[:100])
    assert "probe" in origin(heapscope, job)
    assert len(compiler_users()) == 2 * runs


def test_a_cache_that_others_can_write_is_not_trusted(
    heapscope, start_job, stripped_python, cache, monkeypatch
):
    job = start_job(stripped_python, RENUMBER)
    assert "probe" in origin(heapscope, job)
    monkeypatch.setenv("CC", "/no/such/compiler")
    for path in (cache, *cache.iterdir()):
        mode = path.stat().st_mode
        path.chmod(mode | 0o020)
        assert "nearest" in origin(heapscope, job)
        path.chmod(mode)
    assert "probe" in origin(heapscope, job)


def test_nothing_is_compiled_for_a_core(
    heapscope, start_job, stripped_python, cache, compiler_users, tmp_path
):
    if not shutil.which("gcore"):
        pytest.skip("needs gcore")
    job = start_job(stripped_python, RENUMBER)
    subprocess.run(["gcore", "-o", tmp_path / "core", str(job.pid)], capture_output=True, check=True)
    assert "nearest" in heapscope.json("core", tmp_path / f"core.{job.pid}")["process"]["python_layout"]
    assert compiler_users() == []


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_compiles_another_users_headers_as_that_user(
    heapscope, start_job, stripped_python, cache, compiler_users
):
    user = pwd.getpwnam("daemon").pw_uid
    job = start_job(stripped_python, RENUMBER + f"import os; os.setuid({user})")
    assert "probe" in origin(heapscope, job)
    assert set(compiler_users()) == {user}

    # What came from that user's files does not serve root's own process.
    assert "probe" in origin(heapscope, start_job(stripped_python, RENUMBER))
    assert set(compiler_users()) == {user, 0}


@pytest.mark.parametrize("place", ["inside", "debug link", "dwz", "debuginfod"])
def test_own_debug_symbols_are_found(heapscope, start_job, each_python, cache, tmp_path, monkeypatch, place):
    maps = Path(f"/proc/{start_job(each_python).pid}/maps").read_text()
    library = re.search(r"/\S*/libpython3\.\d+\.so\S*", maps)
    if not library or not has_dwarf(library[0]):
        pytest.skip(f"{each_python} has no libpython with debug symbols")
    copy, symbols = tmp_path / Path(library[0]).name, tmp_path / "symbols.debug"
    shutil.copy(library[0], copy)
    if place != "inside":
        subprocess.run(["objcopy", "--only-keep-debug", copy, symbols], check=True)
        if place == "dwz":
            share_with_twin(symbols)
        subprocess.run(["objcopy", "--strip-debug", f"--add-gnu-debuglink={symbols}", copy], check=True)
    if place == "debuginfod":
        notes = subprocess.run(["readelf", "-n", copy], capture_output=True, text=True, check=True).stdout
        build_id = re.search(r"Build ID: (\w+)", notes)
        if not build_id or ask(each_python, "sys.version_info >= (3, 11)") != "True":
            pytest.skip("needs a build id, and Python 3.11 or later")
        served = tmp_path / "server" / "buildid" / build_id[1]
        served.mkdir(parents=True)
        symbols.rename(served / "debuginfo")
        monkeypatch.setenv("DEBUGINFOD_URLS", (tmp_path / "server").as_uri())
    job = start_job(each_python, RENUMBER if place == "debuginfod" else "", env={"LD_PRELOAD": str(copy)})
    assert "debug symbols" in origin(heapscope, job)
    assert len(list(cache.iterdir())) == 1


def test_an_unknown_numpy_is_probed_from_the_headers_beside_it(heapscope, start_job, one_python, cache):
    need_headers(one_python)
    source = "import numpy; numpy.__version__ = '99.0.0'; kept = numpy.ones(1 << 20)"
    job = start_job(one_python, source, needs=["numpy"])
    report = heapscope.attach(job)
    assert [path.name for path in cache.glob("numpy-99.0.0-*")]
    assert sum(row["host_bytes"] for row in rows_naming(report, "kept")) >= job.eval("kept.nbytes")
    assert not [warning for warning in report["warnings"] if "layout" in str(warning)]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_containers_headers_are_compiled_as_nobody(
    heapscope, start_job, stripped_python, cache, compiler_users
):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("cannot make a mount namespace")
    job = start_job(stripped_python, RENUMBER, prefix=["unshare", "--mount"])
    assert "probe" in origin(heapscope, job)
    assert set(compiler_users()) == {NOBODY}
