"""What `run` and `watch` leave behind."""

import os
import resource
import signal
import socket

import pytest
from support.program import held_by, rows_naming
from support.supervised import status_of, tracers_of, wait_until

MIB = 2**20
PLAIN = "batches = [bytearray(b'x') * 100_000 for _ in range(100)]\n"
READY = "print(os.getpid(), flush=True); input()\n"
TORCH = """
import resource, torch

def train():
    outputs = [torch.ones(2**18) for _ in range(4)]
    print(os.getpid(), flush=True)
    ending = input()
    outputs += [torch.ones(2**18) for _ in range(60)]
    exec(ending)

def exhaust():
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 2**26
    resource.setrlimit(resource.RLIMIT_AS, (size, size))
    torch.ones(2**30)

train()
"""


def tell(process, line=""):
    print(line, file=process.stdin, flush=True)


@pytest.fixture
def torch_jobs(jobs, require):
    require(jobs.python, "torch")
    return jobs


@pytest.mark.parametrize(
    ("ending", "kind", "status", "words"),
    [
        ("os.kill(os.getpid(), 9)", "death", -signal.SIGKILL, "not by the kernel's OOM killer"),
        ("os.abort()", "death", -signal.SIGABRT, "SIGABRT"),
        ("exhaust()", "exception", 1, "can't allocate memory"),
    ],
)
def test_a_torch_job_that_fails_leaves_a_verdict_on_what_grew(torch_jobs, ending, kind, status, words):
    process = torch_jobs.start(TORCH, cwd=torch_jobs.folder)
    pid = int(process.stdout.readline())
    wait_until(lambda: torch_jobs.files("*.baseline"))
    tell(process, ending)
    verdict = torch_jobs.finish(process, status)[1].partition("heapscope: ")[2]
    assert words in verdict
    assert "train().outputs" in verdict.partition("What grew most")[2]
    assert held_by(torch_jobs.report(kind), "outputs")[0] == 64 * MIB
    for ending_of_name in ("txt", "html"):
        (report,) = torch_jobs.files(f"*-pid{pid}-{kind}.{ending_of_name}")
        assert "train().outputs" in report.read_text()


def test_a_healthy_torch_job_leaves_nothing(torch_jobs):
    process = torch_jobs.start(TORCH, env={"PYTHONWARNINGS": "ignore"})
    wait_until(lambda: torch_jobs.files("*.baseline"))
    tell(process, "pass")
    assert torch_jobs.finish(process, 0)[1] == ""
    assert not torch_jobs.out.exists()


def test_crossing_the_limit_is_reported_while_the_job_runs_on(torch_jobs):
    source = (
        f"import torch\noutputs = [torch.ones(2**28 + 2**24, dtype=torch.uint8) for _ in range(2)]\n{READY}"
    )
    process = torch_jobs.start(source, "--limit", "600M")
    pid = int(process.stdout.readline())
    wait_until(lambda: torch_jobs.files("*-limit.html"))
    assert held_by(torch_jobs.heapscope.json("attach", pid), "outputs")[0] == 544 * MIB
    tell(process)
    assert "--limit is 600 MiB" in torch_jobs.finish(process, 0)[1]
    report = torch_jobs.report("limit")
    assert report["totals"]["tensor_bytes"]["cpu"] >= 272 * MIB
    assert report["timeline"][-1]["rss"] > report["timeline"][0]["rss"] + 272 * MIB


@pytest.mark.slow
def test_under_torchrun_the_table_names_the_rank_that_leaks(torch_jobs):
    script = torch_jobs.script("""
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512))
        outputs = []
        for step in range(100):
            output = model(torch.ones(512, 512))
            output.sum().backward()
            if dist.get_rank() == 1:
                outputs.append(output.detach())
        if dist.get_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        dist.barrier()
    """)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc_per_node=2", f"--master_port={port}", script]
    process = torch_jobs.spawn(
        *torch_jobs.prefix(), torch_jobs.python, *torchrun, env={"GLOO_SOCKET_IFNAME": "lo"}
    )
    torch_jobs.finish(process, 1)
    assert [dump.stem.split("-")[-3::2] for dump in torch_jobs.files("*.dump")] == [
        ["rank0", "peer"],
        ["rank1", "death"],
    ]
    outlier = torch_jobs.heapscope.json("core", torch_jobs.out)["outlier"]
    assert (outlier["rank"], outlier["path"]) == (1, "__main__.outputs")


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGBUS])
def test_a_python_that_starts_late_and_dies_at_once_is_caught(jobs, number):
    script = jobs.script(f"{PLAIN}os.kill(os.getpid(), {number:d})")
    process = jobs.spawn(
        *jobs.prefix(), "sh", "-c", f"sleep 0.3; {jobs.python} {script}; exit 4", cwd=jobs.folder
    )
    assert number.name in jobs.finish(process, 4)[1]
    assert rows_naming(jobs.report("death"), "batches")


def test_a_leak_that_begins_after_the_baseline_gets_a_finding_and_a_fix(jobs):
    process = jobs.start(
        f"{READY}\nbatches = [bytearray(1 << 20) for _ in range(40)]\nos.kill(os.getpid(), 9)"
    )
    wait_until(lambda: jobs.files("*-start.baseline"))
    tell(process)
    log = jobs.finish(process, -signal.SIGKILL)[1]
    assert "__main__.batches grew by 40 MiB" in log
    assert "deque(maxlen=...)" in log


def test_a_python_that_execs_another_is_followed(jobs):
    second = f"import os\n{PLAIN}os.kill(os.getpid(), 9)"
    jobs.run(f"os.execv(sys.executable, [sys.executable, '-c', {second!r}])", status=-signal.SIGKILL)
    assert rows_naming(jobs.report("death"), "batches")


@pytest.mark.parametrize("status", [0, 1])
def test_a_killed_worker_leaves_a_dump_only_if_the_job_fails(jobs, status):
    process = jobs.start(f"if os.fork():\n    os.wait()\n    sys.exit({status})\n{PLAIN}{READY}")
    worker = int(process.stdout.readline())
    wait_until(lambda: tracers_of(worker))
    os.kill(worker, signal.SIGKILL)
    log = jobs.finish(process, status)[1]
    assert ("__main__.batches" in log) if status else (log == "")
    assert jobs.out.exists() == bool(status)


def test_attach_works_and_the_job_is_still_watched_afterwards(jobs):
    process = jobs.start(PLAIN + READY, "--no-hook")
    pid = int(process.stdout.readline())
    wait_until(lambda: tracers_of(pid))
    assert rows_naming(jobs.heapscope.json("attach", process.pid), "batches")
    wait_until(lambda: tracers_of(pid) == {int(status_of(pid, "PPid"))})
    os.kill(pid, signal.SIGKILL)
    jobs.finish(process, -signal.SIGKILL)
    assert rows_naming(jobs.report("death"), "batches")


def test_a_capture_that_cannot_be_written_is_reported_and_harms_nothing(jobs):
    def limit_files():
        os.setpgrp()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    log = jobs.run(PLAIN + "raise MemoryError", status=1, preexec_fn=limit_files)[1]
    assert "It left no dump" in log
    assert not jobs.out.exists()


@pytest.fixture
def watched(jobs):
    job = jobs.spawn(jobs.python, jobs.script(PLAIN + READY))
    job.stdout.readline()
    watcher = jobs.spawn(jobs.heapscope.path, "watch", job.pid, "--out", jobs.out)
    wait_until(lambda: tracers_of(job.pid))
    return job, watcher


def test_watch_reports_a_death(jobs, watched):
    job, watcher = watched
    job.kill()
    assert job.wait(60) == -signal.SIGKILL
    assert "__main__.batches" in jobs.finish(watcher, 0)[1]
    assert rows_naming(jobs.report("death"), "batches")


def test_watch_lets_go_when_it_is_stopped_or_ended(jobs, watched):
    job, watcher = watched
    watcher.send_signal(signal.SIGTSTP)
    wait_until(lambda: status_of(watcher.pid, "State") == "T")
    assert not tracers_of(job.pid)
    watcher.send_signal(signal.SIGCONT)
    wait_until(lambda: tracers_of(job.pid))
    watcher.terminate()
    greeting = f"heapscope: watching process {job.pid} until it ends; any dumps go to {jobs.out}\n"
    assert jobs.finish(watcher, -signal.SIGTERM) == ("", greeting)
    tell(job)
    jobs.finish(job, 0)
    assert not jobs.out.exists()


def test_watch_refuses_what_is_not_python(jobs):
    sleeper = jobs.spawn("sleep", "100")
    assert "not Python" in jobs.heapscope.run("watch", sleeper.pid, "--out", jobs.out, status=1).stderr
