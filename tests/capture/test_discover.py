"""`heapscope ps`, and finding the Python below a launcher."""

import json
import os

import pytest
from support.driver import proc_bytes, wait_until

# Each rank forks a worker, and then says who they are.
RANK = """
import os, time
worker = os.fork()
if worker:
    os.write(1, f"{os.getpid()} {worker}\\n".encode())
time.sleep(600)
"""


@pytest.fixture(scope="module")
def launched(start_module_job, one_python):
    """A launcher, and the pids of each rank's main process and worker."""
    job = start_module_job(one_python, "import os, subprocess, sys")
    job.run(f"""
        def start(rank):
            command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", {RANK!r}]
            shell = subprocess.Popen(command, env=dict(os.environ, RANK=str(rank)), stdout=subprocess.PIPE)
            shells.append(shell)
            return [shell.pid, *map(int, shell.stdout.readline().split())]
        shells = []
    """)
    return job, job.eval("[start(rank) for rank in range(2)]")


def listed(heapscope):
    listing = json.loads(heapscope.run("ps", "--format", "json").stdout)
    return {row["pid"]: row for row in listing["processes"]}


def test_ps_gives_roles_ranks_and_memory(heapscope, launched):
    job, ranks = launched
    rows = listed(heapscope)
    assert (rows[job.pid]["role"], rows[job.pid]["torch"]) == ("launcher", False)
    assert rows[job.pid]["rss"] == pytest.approx(proc_bytes(job.pid, "Rss"), rel=0.25)
    for rank, (shell, main, worker) in enumerate(ranks):
        assert shell not in rows
        assert [(rows[pid]["role"], rows[pid]["rank"]) for pid in (main, worker)] == [
            ("main", rank),
            ("worker", rank),
        ]


def test_ps_as_text_is_inert(heapscope, start_job, one_python):
    job = start_job(one_python, "import os, sys")
    job.send("os.execv(sys.executable, [sys.executable, '-c', 'input()', '\\x1b[31mred'])")
    wait_until(lambda: "red" in listed(heapscope).get(job.pid, {}).get("command", ""))
    lines = heapscope.run("ps").stdout.splitlines()
    assert lines[0].split() == ["PID", "USER", "MEMORY", "RANK", "ROLE", "TORCH", "COMMAND"]
    (line,) = (line for line in lines if line.split()[0] == str(job.pid))
    assert line.endswith(r"\x1b[31mred")


def test_the_only_python_below_a_shell_is_taken(heapscope, launched):
    shell, main, _ = launched[1][0]
    assert heapscope.json("attach", shell)["process"]["pid"] == main


def test_a_worker_can_be_named(heapscope, launched):
    worker = launched[1][0][2]
    assert heapscope.json("attach", worker)["process"]["pid"] == worker


def test_torchrun_lists_its_ranks(heapscope, start_job, one_python, require, tmp_path):
    require(one_python, "torch")
    (tmp_path / "train.py").write_text(RANK)
    job = start_job(one_python, "import subprocess, sys", cwd=tmp_path)
    job.run("""
        options = ["--nproc_per_node=2", "--master_addr=127.0.0.1", "--master_port=0"]
        command = [sys.executable, "-m", "torch.distributed.run", *options, "train.py"]
        launcher = subprocess.Popen(command, stdout=subprocess.PIPE)
        pids = [list(map(int, launcher.stdout.readline().split())) for _ in range(2)]
    """)
    launcher, pids = job.eval("launcher.pid, pids")
    try:
        error = heapscope.run("attach", launcher, status=1).stderr
        assert f"attach --all {launcher}" in error
        assert [(f"pid {main} " in error, f"pid {worker} " in error) for main, worker in pids] == [
            (True, False)
        ] * 2
        assert listed(heapscope)[launcher]["role"] == "launcher"
    finally:
        for pid in (pid for pair in pids for pid in pair):
            os.kill(pid, 9)


def test_spawned_ranks_are_not_workers(heapscope, start_job, one_python, tmp_path):
    source = f"""
        import os, time
        import torch.distributed, torch.multiprocessing
        def train(rank):
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            torch.distributed.init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=2)
            open(f"{tmp_path}/ready{{rank}}", "w").close()
            time.sleep(600)
        ranks = torch.multiprocessing.start_processes(train, nprocs=2, join=False, start_method="fork")
    """
    job = start_job(one_python, source)
    wait_until(lambda: len(list(tmp_path.glob("ready*"))) == 2)
    if job.eval("torch.__version__ < '2.5'"):
        pytest.skip("this torch does not name the threads of a process group")
    rows = listed(heapscope)
    assert [rows[pid]["role"] for pid in [job.pid, *job.eval("ranks.pids()")]] == ["launcher", "main", "main"]


GROUP = """
import os, sys, torch.distributed, torch.multiprocessing
def train(rank):
    store = "file://" + os.path.abspath("store")
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    os.write(1, b"%d\\n" % os.getpid())
    os.read(os.pipe()[0], 1)
if __name__ == "__main__":
    torch.multiprocessing.start_processes(train, nprocs=2, start_method=sys.argv[1])
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_ranks_that_inherit_one_slurm_rank_are_ranks_without_it(
    heapscope, start_job, one_python, tmp_path, method
):
    (tmp_path / "group.py").write_text(GROUP)
    environment = {"SLURM_PROCID": "0", "GLOO_SOCKET_IFNAME": "lo"}
    job = start_job(one_python, "import subprocess, sys", needs=["torch"], env=environment, cwd=tmp_path)
    job.run(f"parent = subprocess.Popen([sys.executable, 'group.py', {method!r}], stdout=subprocess.PIPE)")
    ranks = job.eval("[int(parent.stdout.readline()) for _ in range(2)]")
    rows = listed(heapscope)
    assert [(rows[pid]["role"], rows[pid]["rank"]) for pid in ranks] == [("main", None)] * 2
    assert rows[job.eval("parent.pid")]["role"] == "launcher"


def test_a_worker_that_retitles_itself_stays_a_worker(heapscope, start_job, one_python):
    job = start_job(one_python, "import os, setproctitle, time", needs=["setproctitle"], env={"RANK": "1"})
    job.run("""
        ready, told = os.pipe()
        if not (worker := os.fork()):
            setproctitle.setproctitle("loader"), os.write(told, b"."), time.sleep(600)
        os.read(ready, 1)
    """)
    assert listed(heapscope)[job.eval("worker")]["role"] == "worker"
