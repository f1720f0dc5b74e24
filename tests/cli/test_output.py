"""`-o` destroys nothing, and options take their values as people type them."""

import gzip
import json
import os
import shutil
import subprocess

import pytest


@pytest.fixture(scope="module")
def job(start_module_job, one_python):
    return start_module_job(one_python, "kept = [bytearray(1000)]")


@pytest.fixture(scope="module")
def original(heapscope, job, tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "job.dump"
    heapscope.run("dump", job.pid, "-o", path)
    return path


@pytest.fixture
def folder(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("job.dump", "other.dump"):
        shutil.copy(original, name)
    os.symlink("job.dump", "soft")
    os.link("job.dump", "hard")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "core job.dump -o job.dump",
        "core job.dump -o soft",
        "core soft -o hard",
        "core . -o job.dump",
        "core - -o job.dump < job.dump",
        "core job.dump >> job.dump",
        "core job.dump -o /dev/fd/3 3>> job.dump",
        "core other.dump -o job.dump",
        "diff job.dump other.dump -o ./job.dump",
        "show job.dump kept -o job.dump",
    ],
)
def test_a_report_never_replaces_a_dump(heapscope, original, folder, command):
    done = subprocess.run(["sh", "-c", f'"$0" {command}', heapscope.path], capture_output=True, check=False)
    assert (done.returncode, b"would overwrite" in done.stderr) == (2, True)
    assert (folder / "job.dump").read_bytes() == original.read_bytes()


def test_nor_does_the_answer_to_a_question(heapscope, original, folder):
    answer = heapscope.run("query", "job.dump", input='["report", "-o", "job.dump"]\n').stdout
    assert "would overwrite" in answer
    assert (folder / "job.dump").read_bytes() == original.read_bytes()


def test_a_packed_core_is_told_from_an_earlier_profile(heapscope, folder):
    (folder / "core.pb.gz").write_bytes(gzip.compress(b"\x7fELF" + bytes(60)))
    heapscope.run("core", "job.dump", "-o", "core.pb.gz", status=2)
    for _ in range(2):
        heapscope.run("core", "job.dump", "-o", "heap.pb.gz")


@pytest.mark.parametrize("command", ["attach", "dump"])
@pytest.mark.parametrize("exists", [True, False])
def test_links_are_followed_and_kept(heapscope, job, tmp_path, command, exists):
    (tmp_path / "store").mkdir()
    (tmp_path / "latest").symlink_to("store/link")
    (tmp_path / "store/link").symlink_to("file")
    if exists:
        (tmp_path / "store/file").write_text("old")
    heapscope.run(command, job.pid, "-o", tmp_path / "latest")
    assert [(tmp_path / name).is_symlink() for name in ("latest", "store/link")] == [True, True]
    assert (tmp_path / "store/file").stat().st_size > 100


def test_a_loop_of_links_is_an_error(heapscope, folder):
    os.symlink("loop", "loop")
    assert "symbolic links" in heapscope.run("core", "job.dump", "-o", "loop", status=1).stderr


def test_a_private_report_stays_private(heapscope, folder):
    report = folder / ("r" * 255)
    report.touch(0o600)
    heapscope.run("core", "job.dump", "-o", report)
    assert (report.stat().st_mode & 0o777, "CPython" in report.read_text()) == (0o600, True)


def test_a_file_that_is_a_mount_point(heapscope, folder):
    script = 'touch inner outer && mount --bind outer inner && "$0" core job.dump -o inner'
    if subprocess.run(["unshare", "-m", "true"], check=False).returncode:
        pytest.skip("no mount namespace can be made")
    subprocess.run(["unshare", "-m", "sh", "-c", script, heapscope.path], check=True)
    assert "CPython" in (folder / "outer").read_text()
    assert not list(folder.glob("*.partial"))


def test_values_with_blanks_capitals_and_a_tilde(heapscope, job, tmp_path):
    options = ["--format", " JSON\r", "--top", "all", "--color", "Never", "--output=~/report\r"]
    heapscope.run("attach", f" {job.pid}\r", *options, env={"HOME": str(tmp_path)})
    assert json.loads((tmp_path / "report").read_text())["process"]["pid"] == job.pid
