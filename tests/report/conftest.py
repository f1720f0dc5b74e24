"""Two dumps of a leaking job, and two ranks, which the tests of every format read."""

from types import SimpleNamespace

import pytest

# The keys would end a script, clear a terminal, break UTF-8 and bloat a report, if they were not made inert.
JOB = r"""
import torch

class Trainer:
    def __init__(self):
        self.model = torch.nn.Linear(256, 256)
        self.losses = []
        self.cache = {"features": [torch.zeros(1 << 18) for _ in range(24)], "labels": torch.zeros(3 << 18)}

    def step(self, times):
        for _ in range(times):
            self.losses.append(self.model(torch.ones(4, 256)).tanh().sum())

trainer = Trainer()
keys = [
    "</script><script>window.broken=1</script>",
    "<img src=x onerror='window.broken=1'>\"",
    "\x1b[2J\r\u202e\udcff",
    "k" * (1 << 20),
    "缓存é",
]
for place, key in enumerate(keys):
    globals()[f"hostile{place}"] = {key: [torch.zeros(1 << 18) for _ in range(3)], "step": 1}
del key, keys
strange = type("<b>\x1b[31m</script>", (), {"__slots__": ["payload"]})()
strange.payload = torch.zeros(1 << 19)
"""


@pytest.fixture(scope="module")
def dumps(heapscope, start_module_job, one_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    job = start_module_job(one_python, JOB, env={"RANK": "0"})
    dumps = SimpleNamespace(job=job, before=folder / "before.dump", after=folder / "after.dump")
    job.run("trainer.step(1)")
    heapscope.run("dump", job.pid, "-o", dumps.before)
    job.run("trainer.step(3000)")
    heapscope.run("dump", job.pid, "-o", dumps.after)
    return dumps


@pytest.fixture(scope="module")
def ranks(heapscope, start_module_job, one_python, tmp_path_factory):
    """A folder with the dumps of two ranks, of which rank 1 leaks."""
    folder = tmp_path_factory.mktemp("ranks")
    for rank, items in enumerate((10, 800)):
        source = f"batches = [bytearray(100_000) for _ in range({items})]"
        job = start_module_job(one_python, source, env={"RANK": str(rank)})
        heapscope.run("dump", job.pid, "-o", folder / f"rank{rank}.dump")
    return folder
