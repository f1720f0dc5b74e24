"""`heapscope core` on real cores. torch adds nothing here but size; test_sources.py has it."""

import base64
import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import cores
from support.cores import answer
from support.program import rows_naming

SOURCE = """
import _decimal, threading
hoard = [bytes(100_000) + bytes([index]) for index in range(100)]
def wait_for_ever():
    started.set()
    threading.Event().wait()
started = threading.Event()
threading.Thread(target=wait_for_ever, daemon=True).start()
started.wait()
"""


def check_hoard(report):
    (row,) = rows_naming(report, "hoard")
    assert row["length"] == 100
    assert 10_000_000 < row["host_bytes"] < 10_100_000


@pytest.fixture(scope="module")
def crashed(start_module_job, one_python, tmp_path_factory):
    job = start_module_job(one_python, SOURCE, env={"RANK": "5"})
    job.command = Path(f"/proc/{job.pid}/cmdline").read_text().replace("\0", " ").strip()
    job.core = cores.kernel_core(job, tmp_path_factory.mktemp("crash"))
    return job


@pytest.fixture(scope="module")
def report(heapscope, crashed):
    return heapscope.json("core", crashed.core)


def test_a_kernel_core_tells_its_holders_and_how_it_ended(heapscope, crashed, report):
    check_hoard(report)
    assert report["warnings"] == []
    process = report["process"]
    assert (process["pid"], process["rank"], process["command"]) == (crashed.pid, 5, crashed.command)
    assert report["memory"]["rss"] is None
    assert "wait_for_ever" in json.dumps(report["threads"])
    assert "SIGABRT" in heapscope.run("core", crashed.core).stdout


@pytest.mark.parametrize("program", ["zstd", "lz4", "gzip", "xz", "cat"])
def test_compression_is_known_by_content_in_a_file_or_a_pipe(heapscope, crashed, report, tmp_path, program):
    cores.require_program(program)
    command = [program] if program == "cat" else [program, "-1", "-c"]
    packed = subprocess.run(command, input=crashed.core.read_bytes(), capture_output=True, check=True).stdout
    (tmp_path / "misnamed.gz").write_bytes(packed)
    assert answer(heapscope.json("core", tmp_path / "misnamed.gz")) == answer(report)
    piped = heapscope.run("core", "-", "--format=json", "--top=0", input=packed, text=False)
    assert answer(json.loads(piped.stdout)) == answer(report)
    cut = heapscope.run("core", "-", input=packed[: len(packed) // 2], text=False, status=None)
    assert b"truncated" in cut.stdout + cut.stderr


def test_an_apport_report(heapscope, crashed, report, tmp_path):
    packed = gzip.compress(crashed.core.read_bytes(), 1)
    pieces = [packed[:10], *(packed[at : at + 100_001] for at in range(10, len(packed), 100_001))]
    lines = b"".join(b" " + base64.b64encode(piece) + b"\n" for piece in pieces)
    crash = tmp_path / "python.crash"
    crash.write_bytes(b"ProblemType: Crash\nSignal: 6\nCoreDump: base64\n" + lines + b"UserGroups: adm\n")
    assert answer(heapscope.json("core", crash)) == answer(report)
    crash.write_text("ProblemType: Crash\nTraceback:\n ValueError\n")
    assert "no core in it" in heapscope.run("core", crash, status=1).stderr


def test_a_truncated_core_says_first_how_much_is_missing(heapscope, crashed, tmp_path):
    size = crashed.core.stat().st_size
    short = cores.cut(crashed.core, size - 128 * 1024, tmp_path / "short")
    partial = heapscope.json("core", short)
    check_hoard(partial)
    assert "128 KiB are missing" in partial["warnings"][0]
    assert "KiB of the process's memory is missing" in heapscope.run("core", short).stdout.splitlines()[0]
    for tenths in range(1, 10):
        done = heapscope.run("core", cores.cut(crashed.core, size * tenths // 10, short), status=None)
        assert done.returncode in (0, 1)
        assert "truncated" in (done.stderr or done.stdout)


def test_a_gcore_file_that_lost_its_notes(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python, SOURCE)
    cores.allow_any_tracer(job)
    core = cores.gcore(heapscope, job, tmp_path / "core")
    whole = heapscope.json("core", core)
    assert whole["process"]["signal"] is None
    with core.open("rb") as file:
        file.seek(64 + 8)  # The first program header is the notes', and this is its offset.
        notes_at = int.from_bytes(file.read(8), "little")
    if notes_at < core.stat().st_size // 2:
        pytest.skip("this gdb writes the notes first")
    os.truncate(core, notes_at)
    recovered = heapscope.json("core", core, "--exe", os.path.realpath(f"/proc/{job.pid}/exe"))
    check_hoard(recovered)
    assert "truncated" in recovered["warnings"][0]


@pytest.fixture(scope="module")
def moved(heapscope, start_module_job, one_python, tmp_path_factory):
    """The core of a job whose executable and one library are no longer where they were."""
    root = tmp_path_factory.mktemp("moved")
    probe = start_module_job(one_python, "import sys")
    old, new = root / "old", root / "new"
    (old / "bin").mkdir(parents=True)
    shutil.copy(f"/proc/{probe.pid}/exe", old / "bin" / "python")
    maps = Path(f"/proc/{probe.pid}/maps").read_text().split()
    shutil.copy(next(word for word in maps if "/libm." in word or "/libm-" in word), old / "libextra.so")
    settings = {"PYTHONHOME": probe.eval("sys.base_prefix")}
    settings["LD_LIBRARY_PATH"] = f"{settings['PYTHONHOME']}/lib"
    source = f"{SOURCE}\nimport ctypes; extra = ctypes.CDLL({str(old / 'libextra.so')!r})"
    job = start_module_job(old / "bin" / "python", source, env=settings)
    job.core = cores.kernel_core(job, tmp_path_factory.mktemp("crash"))
    job.report = heapscope.json("core", job.core)
    job.old, job.new = old, old.rename(new)
    return job


def test_a_missing_executable_is_named(heapscope, moved):
    error = heapscope.run("core", moved.core, status=1).stderr
    assert f"{moved.old}/bin/python, is missing" in error
    assert "--sysroot" in error


def test_a_moved_environment_is_found_by_sysroot_or_exe(heapscope, moved, tmp_path):
    shutil.copytree(moved.new, tmp_path / moved.old.relative_to("/"))
    for option in (["--sysroot", tmp_path], ["--sysroot", moved.new], ["--exe", moved.new / "bin/python"]):
        found = heapscope.json("core", moved.core, *option)
        assert (answer(found), found["warnings"]) == (answer(moved.report), [])


def test_different_binaries_are_named_and_not_used(heapscope, moved, tmp_path):
    error = heapscope.run("core", moved.core, "--exe", heapscope.path, status=1).stderr
    assert "is not the executable that the core was made from" in error
    shutil.copy(moved.new / "bin/python", tmp_path)
    (missing,) = heapscope.json("core", moved.core, "--sysroot", tmp_path)["warnings"]
    assert "missing" in missing and "libextra.so" in missing
    shutil.copy(heapscope.path, tmp_path / "libextra.so")
    (different,) = heapscope.json("core", moved.core, "--sysroot", tmp_path)["warnings"]
    assert "differ" in different and "libextra.so" in different


def test_debuginfod_serves_a_missing_executable(heapscope, moved, tmp_path):
    cores.require_program("readelf")
    if subprocess.run(
        [sys.executable, "-c", "import ctypes; ctypes.CDLL('libdebuginfod.so.1')"], check=False
    ).returncode:
        pytest.skip("libdebuginfod is not installed")
    notes = subprocess.check_output(["readelf", "-n", moved.new / "bin/python"], text=True)
    if "Build ID:" not in notes:
        pytest.skip("this Python has no build id")
    served = tmp_path / "server" / "buildid" / notes.split("Build ID:")[1].split()[0]
    served.mkdir(parents=True)
    shutil.copy(moved.new / "bin/python", served / "executable")
    settings = {"DEBUGINFOD_URLS": f"file://{tmp_path}/server", "DEBUGINFOD_CACHE_PATH": f"{tmp_path}/cache"}
    done = heapscope.run("core", moved.core, "--format=json", "--top=0", env={**os.environ, **settings})
    check_hoard(json.loads(done.stdout))


def test_what_is_no_core_gets_a_clear_error(heapscope, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("hello\n")
    (tmp_path / "32").write_bytes(b"\x7fELF\x01\x01\x01".ljust(16, b"\0") + b"\x04\0\x03\0".ljust(100, b"\0"))
    for path, words in {
        tmp_path / "absent": "No such file",
        tmp_path / "empty": "is empty",
        tmp_path / "text": "not a core",
        tmp_path / "32": "32-bit",
        heapscope.path: "an executable",
        "/dev/zero": "not a core",
    }.items():
        assert words in heapscope.run("core", path, status=1).stderr
    (tmp_path / "folder").mkdir()
    assert str(tmp_path / "folder") in heapscope.run("core", tmp_path / "folder", status=1).stderr


def test_a_core_of_another_program(heapscope, start_job, one_python, tmp_path):
    core = cores.kernel_core(start_job(one_python), tmp_path, "os.execlp('sh', 'sh', '-c', 'kill -ABRT $$')")
    assert "(sh -c kill -ABRT $$) is not running CPython" in heapscope.run("core", core, status=1).stderr


def test_a_core_without_its_heap_names_the_filter(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python)
    Path(f"/proc/{job.pid}/coredump_filter").write_text("0x10")
    assert "coredump_filter" in heapscope.run("core", cores.kernel_core(job, tmp_path), status=1).stderr
