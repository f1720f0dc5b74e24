"""`heapscope dump`: small, private, self-contained, and never half written."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

from support import cores
from support.cores import answer
from support.program import held_by


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy(source, destination)


def test_a_dump_lacks_payloads_and_outlives_its_environment(
    heapscope, start_job, require, one_python, tmp_path
):
    require(one_python, "torch")
    probe = start_job(one_python, "import importlib.util, sys")
    torch = Path(probe.eval("importlib.util.find_spec('torch').origin")).parent
    environment = tmp_path / "environment"
    shutil.copytree(
        torch, environment / "torch", copy_function=link_or_copy, ignore=shutil.ignore_patterns("include")
    )
    for neighbour in torch.parent.iterdir():
        if neighbour != torch:
            (environment / neighbour.name).symlink_to(neighbour)
    (environment / "torch" / "include").symlink_to(torch / "include")
    shutil.copy(f"/proc/{probe.pid}/exe", environment / "python-copy")
    home = probe.eval("sys.base_prefix")
    settings = {"PYTHONHOME": home, "PYTHONPATH": str(environment), "LD_LIBRARY_PATH": f"{home}/lib"}
    job = start_job(environment / "python-copy", env=settings)
    job.run("import torch; noise = [torch.rand(2**22) for _ in range(16)]")
    assert f"{environment}/torch/lib/libc10.so" in Path(f"/proc/{job.pid}/maps").read_text()

    dump = tmp_path / "job.dump"
    heapscope.run("dump", job.pid, "-o", dump)
    attached = heapscope.attach(job)
    job.close()
    shutil.rmtree(environment)
    assert dump.stat().st_mode & 0o777 == 0o600
    assert dump.stat().st_size < 2**28 // 3
    report = heapscope.json("core", dump)
    assert held_by(report, "noise") == (2**28, 0)
    assert answer(report) == answer(attached)
    assert sum(report["memory"]["parts"].values()) == report["memory"]["rss"]


def test_a_failed_write_leaves_the_older_dump(heapscope, start_job, one_python, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    job, dump = start_job(one_python), tmp_path / "job.dump"
    heapscope.run("dump", job.pid, "-o", dump)
    older = dump.read_bytes()
    error = heapscope.run("dump", job.pid, "-o", dump, status=1, preexec_fn=limit_file_size).stderr
    assert f"cannot write {dump}" in error
    assert (list(tmp_path.iterdir()), dump.read_bytes()) == ([dump], older)


def test_a_dump_is_an_elf_core_in_zstd(heapscope, start_job, one_python, tmp_path):
    cores.require_program("zstd")
    cores.require_program("readelf")
    packed, plain = tmp_path / "job.dump", tmp_path / "plain"
    heapscope.run("dump", start_job(one_python).pid, "-o", packed)
    subprocess.run(["zstd", "-qd", packed, "-o", plain], check=True)
    done = subprocess.run(["readelf", "-hln", plain], capture_output=True, text=True, check=True)
    assert "CORE" in done.stdout and "HEAPSCOPE" in done.stdout and not done.stderr
    assert answer(heapscope.json("core", plain)) == answer(heapscope.json("core", packed))


def test_a_dump_goes_through_a_pipe(heapscope, start_job, one_python):
    job = start_job(one_python, "hoard = bytearray(5 << 20)")
    dump = heapscope.run("dump", job.pid, "-o", "-", text=False).stdout
    assert b"__main__.hoard" in heapscope.run("core", "-", input=dump, text=False).stdout


def test_the_stump_of_a_dump_is_not_taken_for_another_program(heapscope, start_job, one_python):
    dump = heapscope.run("dump", start_job(one_python).pid, "-o", "-", text=False).stdout
    error = heapscope.run("core", "-", input=dump[: len(dump) // 8], text=False, status=1).stderr.decode()
    assert "truncated" in error and "copy it again" in error
    assert "not running CPython" not in error and "ulimit" not in error
