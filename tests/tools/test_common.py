"""Cached environments are made once, and never left half made."""

import subprocess
from pathlib import Path

COMMON = Path(__file__).resolve().parents[2] / "tools" / "common.sh"


def test_once_redoes_what_was_interrupted_or_changed(tmp_path):
    def once(recipe, ending):
        fill = f"mkdir made && echo {recipe} >> log && {ending}"
        script = 'source "$0"; once "$PWD/made" "$1" sh -c "$2"'
        return subprocess.run(
            ["bash", "-c", script, COMMON, recipe, fill], cwd=tmp_path, check=False
        ).returncode

    assert once("a", "kill -9 $PPID") != 0
    assert once("a", "false") != 0
    assert [once("a", "true"), once("a", "true"), once("b", "true")] == [0, 0, 0]
    assert (tmp_path / "log").read_text().split() == ["a", "a", "a", "b"]
