"""The workloads, and a process that runs one."""

from __future__ import annotations

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
FIXTURES = HERE.parent.parent / "fixtures"
GB = 1e9
# A workload's memory is estimated generously, as its own plus the most that heapscope or a peer adds.
TORCH_GB = 1.5
OBJECTS_GB = 2.3
PAYLOAD_GB = 4.2
GRAPH_NODE_GB = 1.6e-6
WIDE_ITEM_GB = 8e-6
SPARE_GB = 1.0


class NotMeasuredError(Exception):
    """Says why a figure is missing."""


def proc_bytes(path: str, key: str) -> int:
    found = re.search(rf"^{key}:\s+(\d+) kB", Path("/proc", path).read_text(), re.MULTILINE)
    return int(found[1]) * 1024 if found else 0


@dataclass(frozen=True)
class Workload:
    file: str
    function: str
    gigabytes: float
    settings: tuple[str, ...] = ()
    needs_gpu: bool = False

    def __str__(self) -> str:
        return " ".join([*self.settings, f"{self.file}:{self.function}"])

    def fits(self) -> bool:
        return (self.gigabytes + SPARE_GB) * GB <= proc_bytes("meminfo", "MemAvailable")


def reference(scale: float = 1, payload: float = 1) -> Workload:
    gigabytes = TORCH_GB + scale * (OBJECTS_GB + payload * PAYLOAD_GB)
    return Workload("reference.py", "train", gigabytes, (f"SCALE={scale:g}", f"PAYLOAD={payload:g}"))


def deep(function: str, depth: int) -> Workload:
    return Workload("extremes.py", function, TORCH_GB + depth * GRAPH_NODE_GB, (f"DEPTH={depth}",))


def wide(function: str, count: int) -> Workload:
    gigabytes = TORCH_GB + count * WIDE_ITEM_GB
    return Workload("wide.py", function, gigabytes, (f"COUNT={count}",), needs_gpu=function == "blocks")


SMALL = Workload("extremes.py", "small", TORCH_GB)
# One thread, as beside a GPU: on every core, it would be the scheduler that is timed.
FINETUNE = Workload("finetune.py", "__main__", 6, ("OMP_NUM_THREADS=1",))


class Target:
    def __init__(self, workload: Workload, python: str, peers: str, folder: Path) -> None:
        if not workload.fits():
            raise NotMeasuredError(f"it needs {workload.gigabytes + SPARE_GB:.0f} GB of free memory")
        command = [python, str(HERE / "inside.py"), str(FIXTURES / workload.file), workload.function, peers]
        # heapscope runs in it too, to find the simulated GPU's NVML.
        self.environment = {**os.environ, **dict(setting.split("=") for setting in workload.settings)}
        if workload.needs_gpu:
            subprocess.run([FIXTURES / "gpu" / "build", folder], check=True)
            command.insert(0, str(folder / "simgpu"))
            self.environment.update(SIMGPU_LEDGER=str(folder / "ledger"), LD_LIBRARY_PATH=str(folder))
        self.process = subprocess.Popen(
            command, env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.pid = self.process.pid
        Path(f"/proc/{self.pid}/oom_score_adj").write_text("1000")
        self.payload_bytes = 0
        self.file_bytes = 0
        self.is_idle = workload.function != "__main__"

    def ask(self, request: str) -> float:
        assert self.process.stdin and self.process.stdout
        try:
            print(request, file=self.process.stdin, flush=True)
            return float(self.process.stdout.readline())
        except (BrokenPipeError, ValueError):
            raise NotMeasuredError("the target ended") from None

    def wait_until_ready(self) -> None:
        self.ask("gap")
        # Taken once, because gcore makes all of the libraries resident.
        self.file_bytes = proc_bytes(f"{self.pid}/status", "RssFile")

    def other_bytes(self) -> int:
        """Its anonymous memory that is not tensor data, as the latest report counted that."""
        return proc_bytes(f"{self.pid}/status", "RssAnon") - self.payload_bytes

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
