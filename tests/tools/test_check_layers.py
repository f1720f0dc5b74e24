"""The check that includes go one way, on small trees made here."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).resolve().parents[2] / "tools" / "check_layers.py"
HEADERS = ["src/base/vec.h", "src/graph/graph.h", "src/torch/torch.h", "tests/support/unit.h"]


def check(root, source, text):
    for name in [*HEADERS, source]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"/* first */\n{text}\n" if name == source else "")
    return subprocess.run(
        [sys.executable, CHECK, source], cwd=root, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("name", ['"base/vec.h"', '"graph/graph.h"', '"graph.h"', "<torch/csrc/api.h>"])
def test_earlier_layers_and_foreign_headers_pass(tmp_path, name):
    assert check(tmp_path, "src/graph/a.c", f"#include {name}").returncode == 0


@pytest.mark.parametrize(
    "name", ['"torch/torch.h"', "<torch/torch.h>", '"../../torch/torch.h"', '"support/unit.h"']
)
def test_a_later_layer_fails_however_it_is_spelled(tmp_path, name):
    done = check(tmp_path, "src/graph/deep/a.c", f"#  include {name}")
    assert done.returncode == 1
    assert "src/graph/deep/a.c:2: graph may not include" in done.stderr


def test_a_new_folder_must_be_given_its_place(tmp_path):
    assert "is in no layer" in check(tmp_path, "src/extra/a.c", "").stderr


def test_tests_may_include_anything(tmp_path):
    assert check(tmp_path, "tests/base/a.c", '#include "torch/torch.h"').returncode == 0


def test_layers_that_are_kept_apart_fail_with_the_reason(tmp_path):
    (tmp_path / "src/target").mkdir(parents=True)
    (tmp_path / "src/target/memory.h").touch()
    assert (
        "knows nothing of a target" in check(tmp_path, "src/graph/a.c", '#include "target/memory.h"').stderr
    )


@pytest.mark.parametrize(("last", "status"), [("a.h", 1), ("c.h", 0)])
def test_modules_may_not_include_each_other_in_a_circle(tmp_path, last, status):
    folder = tmp_path / "src" / "graph"
    folder.mkdir(parents=True)
    for name, header in {"a": "b.h", "b": "c.h", "c": last}.items():
        (folder / f"{name}.h").touch()
        (folder / f"{name}.c").write_text(f'#include "{header}"\n')
    files = sorted(path.relative_to(tmp_path) for path in folder.iterdir())
    done = subprocess.run(
        [sys.executable, CHECK, *files], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == status
    assert ("src/graph/a -> src/graph/b" in done.stderr) == bool(status)
