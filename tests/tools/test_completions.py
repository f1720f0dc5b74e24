"""The completions read the program's --help, so a change to its form must not break them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "tools" / "completions"
SCRIPTS = {
    "bash": """source ./heapscope; COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
               _heapscope heapscope "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """,
    "fish": "source ./heapscope.fish; complete -C $LINE | cut -f 1",
}


@pytest.mark.parametrize("shell", SCRIPTS)
@pytest.mark.parametrize(
    ("line", "word"), [("att", "attach"), ("attach --dev", "--device"), ("attach --format j", "json")]
)
def test_completes(heapscope, shell, line, word):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    path = os.pathsep.join([str(Path(heapscope.path).resolve().parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "LINE": f"heapscope {line}"}
    assert subprocess.check_output([shell, "-c", SCRIPTS[shell]], cwd=FOLDER, env=env, text=True).split() == [
        word
    ]
