"""Each entry of src/findings/advice_table.c is given first for a real leak in its library, and stops it.

An entry's proof is the program of its name in fixtures/advice. `make check-advice` runs the slow ones too.
"""

import ast
import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "fixtures/advice"
ENTRIES = re.findall(r'\.name = "([\w-]+)"', (ROOT / "src/findings/advice_table.c").read_text())
QUICK = {"logging-handlers", "executor-queue", "futures", "asyncio-tasks", "asyncio-waiting", "queues"}
QUICK |= {"atexit-callbacks", "finalizers", "context-variables", "warning-registry", "bound-methods"}
MIB = 1 << 20


def program_of(entry):
    return PROGRAMS / f"{entry.replace('-', '_')}.py"


def packages_of(source):
    imports = [node for node in ast.parse(source).body if isinstance(node, (ast.Import, ast.ImportFrom))]
    names = {getattr(node, "module", None) or node.names[0].name for node in imports}
    return {"tensorboard" if "tensorboard" in name else name.split(".")[0] for name in names}


def watch(heapscope, host, looks, folder):
    """The findings on one run, and by how much the job itself saw its memory grow."""
    dumps, sizes = [folder / f"{look}.dump" for look in range(looks)], []
    for dump in dumps:
        answer = host.stdout.readline().split()
        assert answer, "the program died"
        heapscope.run("dump", answer[0], "-o", dump)
        sizes.append(int(answer[1]))
        print("stop" if dump == dumps[-1] else "next", file=host.stdin, flush=True)
    findings = heapscope.json("diff", *dumps)["findings"]
    for dump in dumps:
        dump.unlink()
    return findings, sizes[-1] - sizes[0]


def test_every_entry_has_a_program_and_every_program_an_entry():
    assert set(map(program_of, ENTRIES)) == set(PROGRAMS.glob("*.py")) - {PROGRAMS / "host.py"}


@pytest.mark.parametrize("entry", ENTRIES)
def test_the_advice_comes_first_and_stops_the_growth(heapscope, one_python, require, tmp_path, entry):
    if entry not in QUICK and not os.environ.get("HEAPSCOPE_TEST_ALL_ADVICE"):
        pytest.skip("it is slow: `make check-advice` runs it")
    source = program_of(entry).read_text()
    require(one_python, *packages_of(source))
    looks = int(stated[1]) if (stated := re.search(r"^LOOKS = (\d+)", source, re.M)) else 2
    command = [one_python, PROGRAMS / "host.py", program_of(entry)]
    env = {**os.environ, "OMP_NUM_THREADS": "1", "TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as host, contextlib.ExitStack() as cleanup:
        cleanup.callback(host.kill)
        findings, leaked = watch(heapscope, host, looks, tmp_path)
        assert findings, f"no finding, though {leaked / MIB:.1f} MiB leaked"
        assert findings[0]["advice"] == entry, findings
        findings, left = watch(heapscope, host, looks, tmp_path)
    assert findings == []
    assert leaked > 2 * MIB
    assert left < leaked / 4
