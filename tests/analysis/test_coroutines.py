"""An asyncio task's variables are named like a frame's, unless the tasks themselves pile up."""

import pytest

MIB = 1 << 20
SOURCE = """
import asyncio

async def score():
    logits = [bytearray(1 << 20) for _ in range(20)]
    await asyncio.sleep(1e6)

async def worker():
    results = [bytearray(1 << 20) for _ in range(10)]
    await score()

async def request():
    body = bytearray(1 << 20)
    await asyncio.get_running_loop().create_future()

loop = asyncio.new_event_loop()
loop.create_task(worker())
pending = [loop.create_task(request()) for _ in range(30)]
loop.run_until_complete(asyncio.sleep(0))
"""


@pytest.fixture(scope="module")
def holders(heapscope, start_module_job, each_python):
    return heapscope.attach(start_module_job(each_python, SOURCE))["holders"]


@pytest.mark.parametrize(
    ("path", "mib"), [("worker().results", 10), ("score().logits", 20), ("__main__.pending", 30)]
)
def test_holder(holders, path, mib):
    assert [row["path"] for row in holders if row["host_bytes"] // MIB == mib] == [path]
