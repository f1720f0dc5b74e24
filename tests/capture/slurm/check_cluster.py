"""`--job` on Debian's Slurm with two nodes: `make check-slurm`, as root.

The cluster has a network of its own, and each node its own host name and process ids. It uses no cgroups.
"""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.program import Heapscope

NODES = ("node1", "node2")
CONFIGURATION = """
ClusterName=test
SlurmctldHost=login(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
NodeName=node1 NodeAddr=127.0.0.1 Port=17001 CPUs=2 RealMemory=4000
NodeName=node2 NodeAddr=127.0.0.1 Port=17002 CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
"""
TRAINING = """
import itertools, os, sys, time, torch

rank = int(os.environ["SLURM_PROCID"])
model, train_losses = torch.nn.Linear(256, 256), []
for step in itertools.count():
    loss = model(torch.ones(64, 256)).tanh().square().mean()
    loss.backward()
    if rank == 1:
        train_losses.append(loss)
    if step >= 1000:
        with open(f"{sys.argv[1]}/steps{rank}", "a") as steps:
            steps.write(".")
        time.sleep(0.01)
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return value


def child_of(pid):
    return int(wait_for(Path(f"/proc/{pid}/task/{pid}/children").read_text).split()[0])


class Cluster:
    def __init__(self, folder):
        self.folder, self.started = folder, []
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        self.prefix = ["env", f"SLURM_CONF={folder}/slurm.conf"]
        # getaddrinfo gives no IPv4 address to a host that has only 127.0.0.1.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo"
        controller = self.start("login", f"{network} && exec slurmctld -D", "--net")
        self.prefix += ["nsenter", f"--net=/proc/{controller}/ns/net"]
        self.daemons = {node: self.start(node, f"exec slurmd -D -N {node}") for node in NODES}
        wait_for(lambda: self.run("sinfo", "-hN", "-o%t", check=False).split() == ["idle"] * len(NODES))

    def start(self, host, command, *namespaces):
        """The kernel ends all that a node runs when its first process ends."""
        unshare = ["unshare", "--kill-child", "--pid", "--mount-proc", "--uts", *namespaces]
        script = f"hostname {host} && {command}"
        self.started.append(
            subprocess.Popen([*self.prefix, *unshare, "sh", "-c", script], stderr=subprocess.DEVNULL)
        )
        return child_of(self.started[-1].pid)

    def run(self, *command, check=True):
        words = [*self.prefix, *map(str, command)]
        return subprocess.run(words, capture_output=True, text=True, check=check, timeout=120).stdout

    def steps_done(self):
        return [len(path.read_text()) for path in sorted(self.folder.glob("steps?"))]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    assert os.geteuid() == 0 and shutil.which("slurmd"), "this needs root, and `tools/system-packages slurm`"
    made = Cluster(tmp_path_factory.mktemp("slurm"))
    yield made
    made.close()


@pytest.fixture(scope="module")
def job(cluster, one_python):
    script = cluster.folder / "train.py"
    script.write_text(TRAINING)
    size = ["--nodes=2", "--ntasks-per-node=2", "--mem=4000", f"--output={cluster.folder}/job.log"]
    command = f"OMP_NUM_THREADS=1 srun {one_python} {script} {cluster.folder}"
    number = cluster.run("sbatch", "--parsable", *size, "--wrap", command).strip()
    wait_for(lambda: len(cluster.steps_done()) == 4)
    yield number
    before = cluster.steps_done()
    wait_for(lambda: all(now > then for now, then in zip(cluster.steps_done(), before)))
    assert cluster.run("squeue", "-h", "-j", number, "-o%T").strip() == "RUNNING"


@pytest.fixture
def login(heapscope, cluster):
    """heapscope on the login node."""

    class OnLoginNode(Heapscope):
        def run(self, *arguments, **options):
            return super().run(*cluster.prefix[1:], heapscope.path, *arguments, **options)

    return OnLoginNode("env")


def places(report):
    return [(rank["process"]["rank"], rank["process"]["host"]) for rank in report["ranks"]]


def test_one_command_names_the_rank_and_its_variable(login, job):
    report = login.json("attach", "--job", job)
    assert places(report) == [(0, "node1"), (1, "node1"), (2, "node2"), (3, "node2")]
    assert report["missing"] == []
    assert (report["outlier"]["rank"], report["outlier"]["path"]) == (1, "__main__.train_losses")
    print(login.run("attach", "--job", job).stdout)


def test_growth_is_watched_on_every_node(login, job):
    report = login.json("attach", "--job", job, "--for", "5s")
    assert all(rank["growth_summary"]["looks"] > 2 for rank in report["ranks"])
    assert [bool(rank["findings"]) for rank in report["ranks"]] == [False, True, False, False]


def test_dumps_give_the_same_answer_later(login, heapscope, job, tmp_path):
    login.run("dump", "--job", job, "-o", tmp_path / "dumps")
    assert len(list((tmp_path / "dumps").iterdir())) == 4
    assert heapscope.json("core", tmp_path / "dumps")["outlier"]["rank"] == 1


def test_a_job_that_does_not_run_is_said_to(login, cluster, job):
    waiting = cluster.run("sbatch", "--parsable", "--hold", "--wrap", "true").strip()
    assert "PENDING" in login.run("attach", "--job", waiting, status=1).stderr
    assert "no running job 999" in login.run("attach", "--job", "999", status=1).stderr


@pytest.mark.parametrize("is_dead", [False, True], ids=["hangs", "refuses"])
def test_a_node_that_cannot_be_reached_is_named(login, cluster, job, is_dead):
    if is_dead:
        cluster.run("ip", "rule", "add", "pref", "1", "ipproto", "tcp", "dport", "17002", "prohibit")
        cluster.run("sh", "-c", "ip rule add pref 2 table local && ip rule del pref 0")
    else:
        os.kill(cluster.daemons["node2"], signal.SIGSTOP)
    try:
        done = login.run("attach", "--job", job, "--node-wait", "15s", "--format", "json")
    finally:
        os.kill(cluster.daemons["node2"], signal.SIGCONT)
    report = json.loads(done.stdout)
    print(report["missing"])
    assert [missing["host"] for missing in report["missing"]] == ["node2"]
    assert places(report) == [(0, "node1"), (1, "node1")]
    assert (report["outlier"]["rank"], report["outlier"]["path"]) == (1, "__main__.train_losses")
