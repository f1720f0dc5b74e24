"""Programs written after public bug reports get the right first sentence, and the right fix."""

import subprocess
from pathlib import Path

import pytest

ACCEPTANCE = Path(__file__).parents[2] / "fixtures/acceptance"
# These two have a fix of their own, which no test of the table of advice covers.
QUICK = {"prefetch_threads_never_end", "sparse_momentum"}
PROGRAMS = [
    pytest.param(path, id=path.stem, marks=() if path.stem in QUICK else pytest.mark.slow)
    for path in sorted(ACCEPTANCE.glob("reported/*.py"))
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_first_finding_is_the_cause(heapscope, one_python, program):
    command = [one_python, ACCEPTANCE / "check.py", "--heapscope", heapscope.path, "--via", "looks", program]
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=300)
    assert "1 passed, 0 failed" in done.stdout, done.stdout + done.stderr
