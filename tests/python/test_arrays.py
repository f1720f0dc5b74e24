"""Numpy arrays: who owns a buffer, and what an array of objects holds."""

import pytest
from support.walked import Walked

SETUP = """
import numpy

owner = numpy.ones((256, 1024), "float32")
view = numpy.ones(100_000, "int16")[:10]
borrowed = numpy.frombuffer(bytearray(80_000))
objects = numpy.empty(3, object)
objects[2] = bytearray(1)
records = numpy.zeros(2, [("number", "int64"), ("thing", object)])
records["thing"][1] = bytearray(1)
"""


@pytest.fixture(scope="module")
def job(start_module_job, each_python):
    return start_module_job(each_python, SETUP, needs=["numpy"])


@pytest.fixture(scope="module")
def walked(job, heapscope):
    return Walked(heapscope, job.pid)


def test_a_buffer_is_counted_once_by_its_owner(job, walked):
    for array in ("owner", "view.base"):
        address, data, size = job.eval(f"id({array}), {array}.ctypes.data, {array}.nbytes")
        assert (data, size) in walked.at[address].blocks
    for array in ("view", "borrowed"):
        assert walked.at[job.eval(f"id({array})")].size < 200
    assert (walked.warnings, walked.overcounted(), walked.overlaps()) == ([], [], [])


def test_paths_go_through_bases_and_items(job, walked):
    paths = walked.paths()
    assert paths[walked.at[job.eval("id(view.base)")]] == "__main__.view.base"
    assert paths[walked.at[job.eval("id(objects[2])")]] == "__main__.objects[2]"
    assert paths[walked.at[job.eval("id(records['thing'][1])")]] == "__main__.records<member>"


def test_descriptions(job, walked):
    descriptions = [walked.at[job.eval(f"id({name})")].description for name in ("owner", "view", "objects")]
    assert descriptions == ["float32[256, 1024]", "int16[10]", "object[3]"]
