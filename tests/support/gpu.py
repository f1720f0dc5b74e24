"""The simulated GPU of fixtures/gpu/, on which a stock CUDA build of torch runs its real allocator."""

import ast
import contextlib
import os
import pickle
import subprocess
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures" / "gpu"
MIB = 1 << 20
NEIGHBOUR = """
import ctypes, sys
size = ctypes.c_size_t(int(sys.argv[1]) << 20)
print(ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), size), flush=True)
sys.stdin.read()
"""


class SimulatedGpu:
    """Devices that no other test shares. heapscope must run in `environment` too, to find their NVML."""

    def __init__(self, build, folder, settings):
        self.prefix = [str(build / "simgpu")]
        self.settings = {
            "SIMGPU_LEDGER": str(folder / "ledger"),
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(build), os.environ.get("LD_LIBRARY_PATH")])),
            "PYTHONPATH": str(FIXTURES),
            "PYTORCH_CUDA_ALLOC_CONF": "",
            "OMP_NUM_THREADS": "1",
            **settings,
        }
        self.environment = {**os.environ, **self.settings}
        self.job_options = {"env": self.settings, "prefix": self.prefix}

    @contextlib.contextmanager
    def neighbour(self, python, mebibytes):
        """Another process, which holds so much of the first device."""
        command = [*self.prefix, python, "-c", NEIGHBOUR, str(mebibytes)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=self.environment, **pipes) as process:
            assert process.stdout.readline() == b"0\n"
            yield process.pid


def has_cuda_build(python):
    probe = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    done = subprocess.run([python, "-c", probe], capture_output=True, text=True, check=False)
    return done.returncode == 0 and Path(done.stdout.strip(), "lib", "libc10_cuda.so").exists()


def expectation(program):
    """A program's EXPECT, which has the settings to start it with and so is read without running it."""
    assignments = (node for node in ast.parse(program.read_text()).body if isinstance(node, ast.Assign))
    return next(ast.literal_eval(node.value) for node in assignments if node.targets[0].id == "EXPECT")


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        raise AssertionError(f"the snapshot refers to {module}.{name}")


def load_snapshot(path):
    with Path(path).open("rb") as file:
        return _PlainUnpickler(file).load()
