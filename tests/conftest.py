"""Fixtures for the tests that run heapscope on real processes.

HEAPSCOPE is the program under test. HEAPSCOPE_TEST_PYTHONS lists the Pythons to inspect, like PATH.
"""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import gpu
from support.jobs import Job
from support.program import Heapscope

ROOT = Path(__file__).resolve().parent.parent
PYTHONS = os.environ.get("HEAPSCOPE_TEST_PYTHONS", sys.executable).split(os.pathsep)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        python = item.callspec.params.get("each_python") if hasattr(item, "callspec") else None
        if python in PYTHONS[1:] and item.get_closest_marker("slow_on_other_pythons"):
            item.add_marker("slow")


@functools.cache
def has_module(python, name):
    probe = f"import importlib.util as u, sys; sys.exit(u.find_spec({name!r}) is None)"
    return subprocess.run([python, "-c", probe], check=False).returncode == 0


@pytest.fixture(scope="session")
def heapscope():
    return Heapscope(os.environ.get("HEAPSCOPE", ROOT / "build" / "heapscope"))


@pytest.fixture(scope="session", params=PYTHONS, ids=lambda python: Path(python).parent.parent.name)
def each_python(request):
    """For behaviour that depends on the version of Python or torch."""
    return request.param


@pytest.fixture(scope="session")
def one_python():
    """For behaviour that does not."""
    return PYTHONS[0]


@pytest.fixture(scope="session")
def require():
    def check(python, *modules):
        for name in modules:
            if not has_module(python, name):
                pytest.skip(f"{python} has no {name}")

    return check


def job_starter(require):
    jobs = []

    def start(python, source="", *, needs=(), **options):
        require(python, *needs, *(["torch"] if "import torch" in source else []))
        jobs.append(Job(python, **options))
        jobs[-1].run(source)
        return jobs[-1]

    yield start
    for job in jobs:
        job.close()


@pytest.fixture
def start_job(require):
    """start_job(python, source) gives a Job that has run `source`, and ends it after the test."""
    yield from job_starter(require)


@pytest.fixture(scope="module")
def start_module_job(require):
    """The same, for a job that a whole file shares: importing torch takes seconds."""
    yield from job_starter(require)


@pytest.fixture(scope="session")
def simulated_gpu(tmp_path_factory):
    """simulated_gpu(python, settings) gives devices of their own. It skips if torch is no CUDA build."""
    build = tmp_path_factory.mktemp("simgpu")
    subprocess.run([gpu.FIXTURES / "build", build], check=True)

    def make(python, settings):
        if not gpu.has_cuda_build(python):
            pytest.skip(f"{python} has no CUDA build of torch")
        return gpu.SimulatedGpu(build, tmp_path_factory.mktemp("ledger"), settings)

    return make
