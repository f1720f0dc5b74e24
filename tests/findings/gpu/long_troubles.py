"""Each job of fixtures/gpu/troubles/ gets its verdict, and finishes once fixed: `make check-gpu`."""

import contextlib
import re
import subprocess

import pytest
from support.gpu import FIXTURES, expectation

each_trouble = pytest.mark.parametrize(
    "program", sorted(FIXTURES.glob("troubles/*.py")), ids=lambda path: path.stem
)


@each_trouble
def test_the_first_finding_is_the_cause(heapscope, simulated_gpu, one_python, tmp_path, program):
    expect = expectation(program)
    gpu = simulated_gpu(one_python, expect["env"])
    taken = expect.get("neighbour_mib")
    with gpu.neighbour(one_python, taken) if taken else contextlib.nullcontext():
        command = ["run", "--out", tmp_path, "--", *gpu.prefix, one_python, program]
        log = heapscope.run(*command, env=gpu.environment, status=1).stderr
    (dump,) = tmp_path.glob("*.dump")
    first = heapscope.json("core", dump)["findings"][0]
    dump.unlink()
    assert first["kind"] == expect["finding"]
    assert re.search(expect["holder"] or "", first["path"])
    assert "cuda:0 ran out of memory" in log


@each_trouble
def test_the_fix_lets_it_finish(simulated_gpu, one_python, tmp_path, program):
    expect = expectation(program)
    text = program.read_text()
    for old, new in expect.get("fix", {}).items():
        text = text.replace(old, new)
    (tmp_path / "fixed.py").write_text(text)
    gpu = simulated_gpu(one_python, {**expect["env"], **expect.get("fix_env", {})})
    subprocess.run([*gpu.prefix, one_python, tmp_path / "fixed.py"], env=gpu.environment, check=True)
