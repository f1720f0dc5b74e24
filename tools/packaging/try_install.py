"""try_install.py PREFIX JOB-PYTHON: uses each part of an installed heapscope on the leaking training job."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

INSTALLED = [
    "share/man/man1/heapscope.1",
    "share/bash-completion/completions/heapscope",
    "share/zsh/site-functions/_heapscope",
    "share/fish/vendor_completions.d/heapscope.fish",
]


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def expect_leak(report: str, way: str) -> None:
    holder = max(json.loads(report)["holders"], key=lambda row: row["graph_nodes"])
    if holder["path"] != "train().train_losses":
        raise SystemExit(f"{way} blames {holder['path']}")


def try_on(prefix: Path, pid: int) -> None:
    program, python = prefix / "bin" / "heapscope", prefix / "bin" / "python"
    expect_leak(output_of(program, "attach", pid, "--format", "json"), "attach")

    script = Path(output_of(program, "gdb-script").strip()).resolve()
    if not script.is_relative_to(prefix.resolve()):
        raise SystemExit(f"the gdb script is outside the install: {script}")
    in_gdb = output_of("gdb", "-nx", "-batch", "-p", pid, "-x", script, "-ex", "heapscope report")
    if "train().train_losses" not in in_gdb:
        raise SystemExit(f"gdb does not name the leak:\n{in_gdb}")

    if python.exists():
        source = f"import heapscope, json; print(json.dumps(heapscope.report({pid}).data))"
        expect_leak(output_of(python, "-c", source), "the Python API")


def main() -> None:
    prefix = Path(sys.argv[1])
    if missing := [name for name in INSTALLED if not (prefix / name).is_file()]:
        raise SystemExit(f"not installed: {missing}")
    with subprocess.Popen([sys.argv[2], "leaky_training.py"], stdout=subprocess.PIPE) as job:
        try:
            if not (job.stdout and job.stdout.readline()):
                raise SystemExit("the training job failed")
            try_on(prefix, job.pid)
        finally:
            job.kill()


if __name__ == "__main__":
    main()
