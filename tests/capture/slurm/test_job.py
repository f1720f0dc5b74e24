"""`--job` with stand-ins for Slurm's commands, which fail on demand. check_cluster.py has the real ones."""

import json
import os
import signal
import subprocess
import time

import pytest

JOB = str(os.getpid())
COMMANDS = {
    "squeue": 'printf "%b" "$QUEUE"',
    "scontrol": 'echo "$3" | tr , "\\n"',
    # Every process is on this machine, so only the node named "good" has any.
    "srun": """
        [ -z "$SLURM_NTASKS" ] || exit 9
        node=$5
        while [ "${1#/}" = "$1" ]; do shift; done
        case $node in
        good) exec "$@" ;;
        idle) echo '{"processes": []}' ;;
        noisy) echo welcome; exec "$@" ;;
        down) printf 'srun: error: \\033[2Jno route\\n' >&2; exit 1 ;;
        hung) trap '' TERM; echo $$ > "$0.pid"; exec sleep 600 ;;
        esac
    """,
}


@pytest.fixture(scope="module")
def ranks(start_module_job, one_python):
    def start(rank, job, size):
        variables = {"SLURM_JOB_ID": job, "SLURM_PROCID": str(rank), "SLURM_NTASKS": "2"}
        return start_module_job(one_python, f"kept = [bytearray({size})]", env=variables)

    start(0, f"{JOB}1", 2**26)
    return [start(0, JOB, 1), start(1, JOB, 2**25)]


@pytest.fixture
def slurm(tmp_path, ranks):
    """Gives the environment in which squeue prints `queue`."""
    for name, script in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    return lambda queue: {**os.environ, "PATH": path, "QUEUE": queue, "SLURM_NTASKS": "8"}


def running_on(nodes):
    return f"{JOB} N/A RUNNING {nodes}\\n"


def test_nodes_that_fail_are_named_and_the_rest_reported(heapscope, slurm, ranks):
    arguments = ["attach", "--job", f" {JOB}\r", "--node-wait", "10s", "--format", "json"]
    report = json.loads(heapscope.run(*arguments, env=slurm(running_on("hung,down,good,idle,noisy"))).stdout)
    assert [rank["process"]["pid"] for rank in report["ranks"]] == [rank.pid for rank in ranks]
    assert (report["outlier"]["rank"], report["outlier"]["path"]) == (1, "__main__.kept")
    reasons = {missing["host"]: missing["reason"] for missing in report["missing"]}
    assert set(reasons) == {"hung", "down", "idle", "noisy"}
    assert "no answer for 10" in reasons["hung"]
    assert "no route" in reasons["down"] and "\x1b" not in reasons["down"]
    assert "no Python process" in reasons["idle"]
    assert "other output" in reasons["noisy"]


def test_dumps_go_to_a_folder_that_core_reads(heapscope, slurm, tmp_path):
    done = heapscope.run("dump", "--job", JOB, "-o", tmp_path / "dumps", env=slurm(running_on("good,down")))
    assert "missing from node down" in done.stderr
    dumps = sorted((tmp_path / "dumps").iterdir())
    assert [(dump.name[:11], dump.stat().st_mode & 0o777) for dump in dumps] == [
        ("rank0-good-", 0o600),
        ("rank1-good-", 0o600),
    ]
    assert heapscope.json("core", *dumps)["outlier"]["rank"] == 1


def test_a_missing_rank_is_no_all_clear(heapscope, ranks, tmp_path):
    heapscope.run("dump", ranks[0].pid, "-o", tmp_path / "0.dump")
    (tmp_path / "1.dump").write_text("kubectl: connection lost")
    text = heapscope.run("core", tmp_path / "0.dump", tmp_path / "1.dump").stdout
    assert text.startswith("Part of the job is missing")
    assert "1.dump" in text


@pytest.mark.parametrize(
    ("queue", "status", "complaint"),
    [
        ("", 1, "no running job"),
        (f"{JOB} N/A PENDING \\n", 1, "is PENDING"),
        (f"1{JOB} 1 RUNNING good\\n{JOB} 2 RUNNING good\\n", 2, "is an array"),
        (running_on("down"), 1, "down: srun: error"),
        ("what?", 1, "not understood"),
    ],
    # The queues hold a pid, which differs between pytest's workers.
    ids=["ended", "pending", "array", "down", "garbled"],
)
def test_a_job_that_cannot_be_inspected_says_why(heapscope, slurm, queue, status, complaint):
    assert complaint in heapscope.run("attach", "--job", JOB, env=slurm(queue), status=status).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["attach", "--job", "12"], 1, "login node"),
        (["attach", "--job=-a"], 2, "a Slurm job's id"),
        (["attach", "--job", "12", "34"], 2, "does not expect '34'"),
        (["attach", "--node-wait", "1s", "34"], 2, "needs --job"),
        (["dump", "--job", "12"], 2, "needs -o FOLDER"),
    ],
)
def test_misuse(heapscope, tmp_path, arguments, status, complaint):
    assert complaint in heapscope.run(*arguments, env={"PATH": str(tmp_path)}, status=status).stderr


def test_an_interrupt_leaves_no_srun_behind(heapscope, slurm, tmp_path):
    command = subprocess.Popen([heapscope.path, "attach", "--job", JOB], env=slurm(running_on("hung")))
    note = tmp_path / "srun.pid"
    while not (note.exists() and note.read_text()):
        assert command.poll() is None
        time.sleep(0.05)
    command.terminate()
    assert command.wait() == -signal.SIGTERM
    assert not os.path.exists(f"/proc/{int(note.read_text())}")
