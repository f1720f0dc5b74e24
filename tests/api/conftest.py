from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def with_package(heapscope, scratch):
    """The environment of a process that uses the package from this source tree."""
    package = Path(__file__).resolve().parents[2] / "python"
    return {"PYTHONPATH": str(package), "HEAPSCOPE": str(heapscope.path), "TMPDIR": str(scratch)}
