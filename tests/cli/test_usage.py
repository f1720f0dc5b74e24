"""Bad usage gets one clear error and exit status 2; help works for every command."""

import os
import pty
import re
import subprocess

import pytest


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["atach", "1"], "heapscope attach"),
        (["4242"], "heapscope attach 4242"),
        (["attach"], "needs PID"),
        (["attach", "python"], "not a process id"),
        (["attach", "1", "2"], "does not expect '2'"),
        (["attach", "1", "--top", "-1"], "--top"),
        (["attach", "1", "--format", "xml"], "xml"),
        (["attach", "1", "--for", "soon"], "not a duration"),
        (["attach", "1", "--for"], "needs a value"),
        (["attach", "1", "--max-memory", "1M"], "too little"),
        (["core", "x", "--all"], "no option --all"),
        (["attach", "/etc/passwd"], "heapscope core /etc/passwd"),
        (["show", "1", ""], "path is empty"),
        (["dump", "1"], "needs -o"),
        (["\x1b[2J"], r"\x1b[2J"),
    ],
)
def test_bad_usage(heapscope, arguments, complaint):
    done = heapscope.run(*arguments, status=2)
    assert complaint in done.stderr
    assert done.stdout == ""


def test_every_command_has_help_with_an_example(heapscope):
    commands = re.findall(r"^  ([a-z-]+) ", heapscope.run("--help").stdout, re.MULTILINE)
    assert {"attach", "core", "dump", "diff", "show", "ps", "layouts"} <= set(commands)
    for command in commands:
        assert f"heapscope {command}" in heapscope.run(command, "--help").stdout.partition("Examples:")[2]


def test_an_unwritable_output_is_refused_before_the_process_is_looked_for(heapscope, tmp_path):
    assert (
        "cannot write" in heapscope.run("attach", 2**31 - 1, "-o", tmp_path / "no" / "file", status=1).stderr
    )


@pytest.mark.parametrize(("environment", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(heapscope, start_job, one_python, environment, has_colour):
    job = start_job(one_python)
    ours, theirs = pty.openpty()
    command = [heapscope.path, "attach", str(job.pid), "--top", "1"]
    with subprocess.Popen(command, stdout=theirs, env={"TERM": "xterm", **environment}) as process:
        os.close(theirs)
        shown = os.read(ours, 1 << 16)
    os.close(ours)
    assert process.returncode == 0
    assert (b"\x1b[" in shown) == has_colour


def test_a_pid_in_place_of_a_core(heapscope, tmp_path):
    assert "heapscope attach 4242" in heapscope.run("core", 4242, status=1, cwd=tmp_path).stderr


def test_help_offers_only_what_the_command_does(heapscope):
    assert "html" in heapscope.run("attach", "--help").stdout.partition("Options:")[2]
    assert "html" not in heapscope.run("ps", "--help").stdout
    assert "report's format" not in heapscope.run("dump", "--help").stdout
