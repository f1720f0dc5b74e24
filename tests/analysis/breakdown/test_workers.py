"""The process tree, what forked workers have copied, and each GPU's memory."""

import shutil
import subprocess
from pathlib import Path

import pytest

MIB = 2**20

WORKERS = """
import array, gc, os, subprocess, time

def fork(work):
    done, tell = os.pipe()
    pid = os.fork()
    if not pid:
        kept = work()
        os.write(tell, b".")
        time.sleep(3600)
    os.read(done, 1)
    return pid

def records():
    return [[n + 1000, n + 0.5] for n in range(400000)]
"""


def copies(report):
    return [finding["path"] for finding in report["findings"] if finding["kind"] == "worker-copies"]


def rollup(pid):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:]
    return {name.rstrip(":"): int(size) * 1024 for name, size, _ in map(str.split, lines)}


def test_the_container_that_workers_read_is_named(heapscope, start_job, one_python):
    job = start_job(one_python, WORKERS + "gc.disable(); read, unread = records(), records()")
    workers = job.eval("[fork(lambda: sum(a + b for a, b in read)) for _ in range(2)]")
    sleeper = job.eval("(sleeper := subprocess.Popen(['sleep', '3600'])).pid")
    report = heapscope.attach(job)
    assert copies(report) == ["__main__.read"]

    children = {child["pid"]: child for child in report["children"]}
    assert set(children) == {*workers, sleeper}
    assert children[sleeper]["copied_bytes"] == 0
    for pid in workers:
        truth, child = rollup(pid), children[pid]
        assert child["parent"] == job.pid
        assert child["rss"] == pytest.approx(truth["Rss"], abs=MIB)
        assert child["pss"] == pytest.approx(truth["Pss"], abs=4 * MIB)
        assert child["uss"] == pytest.approx(truth["Private_Dirty"] + truth["Private_Clean"], abs=MIB)
        assert child["copied_bytes"] == pytest.approx(child["uss"], rel=0.1)
    together = sum(rollup(pid)["Pss"] for pid in [job.pid, *children])
    assert report["memory"]["job_bytes"] == pytest.approx(together, rel=0.05)


def test_the_same_data_in_one_buffer_is_not_copied(heapscope, start_job, one_python):
    job = start_job(one_python, WORKERS + "read = array.array('d', range(5000000))")
    job.run("for _ in range(2): fork(lambda: sum(read))")
    report = heapscope.attach(job)
    assert not copies(report)
    assert [child["copied_bytes"] < 8 * MIB for child in report["children"]] == [True, True]


def test_what_each_made_after_the_fork_is_no_copy(heapscope, start_job, one_python):
    job = start_job(one_python, WORKERS)
    job.run("fork(lambda: [str(n) * 9 for n in range(800000)]); later = records()")
    report = heapscope.attach(job)
    assert not copies(report)
    assert report["children"][0]["uss"] > 64 * MIB > 16 * MIB > report["children"][0]["copied_bytes"]


def test_healthy_dataloader_workers(heapscope, start_job, each_python):
    job = start_job(
        each_python,
        """
        import gc, torch
        from torch.utils.data import DataLoader, TensorDataset
        loader = DataLoader(TensorDataset(torch.ones(100000, 100)), batch_size=64, num_workers=4,
                            multiprocessing_context="fork", worker_init_fn=lambda _: gc.collect())
        batches = iter(loader)
        for _ in range(50):
            next(batches)
        """,
    )
    report = heapscope.attach(job)
    assert len(report["children"]) >= 4
    assert not copies(report)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("no C compiler for the mock NVML")
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("mock_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libnvidia-ml.so.1"], check=True)
    shutil.copy(folder / "libnvidia-ml.so.1", folder / "libcuda.so.1")
    return folder


@pytest.mark.parametrize(
    ("visible", "model", "devices"),
    [
        (None, "same", ["cuda:2"]),
        ("2", "same", ["cuda:0"]),
        ("3,2", "same", ["cuda:1"]),
        ("GPU-0,GPU-1,GPU-3,GPU-2", "other", ["cuda:3"]),
        (None, "other", ["GPU-2222"]),
    ],
)
def test_gpus_are_numbered_as_the_target_does(
    heapscope, start_job, one_python, driver, monkeypatch, visible, model, devices
):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    job = start_job(one_python, "import ctypes, os")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver))
    monkeypatch.setenv("MOCK_PID", str(job.pid))
    monkeypatch.setenv("MOCK_FIRST_MODEL", model)
    assert heapscope.attach(job)["memory"]["gpus"] == []

    job.run(f"ctypes.CDLL({str(driver / 'libcuda.so.1')!r})")
    if visible:
        job.run(f"os.environ['CUDA_VISIBLE_DEVICES'] = {visible!r}")
    gpus = heapscope.attach(job)["memory"]["gpus"]
    assert [gpu["device"] for gpu in gpus] == devices
    assert (gpus[0]["process_bytes"], gpus[0]["total_bytes"]) == (700 * MIB, 8192 * MIB)
