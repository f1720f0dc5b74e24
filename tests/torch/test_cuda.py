"""Real CUDA tensors, where there is a GPU."""

import json

import pytest
from support.program import held_by

MIB = 1 << 20
TRAINING = """
import torch
from torch import nn
model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
pinned = [torch.ones(8 << 20, dtype=torch.uint8).pin_memory()]
outputs = [torch.ones(32 << 20, dtype=torch.uint8, device="cuda") for _ in range(10)]
losses = []

def step():
    with torch.autocast("cuda"):
        loss = model(torch.ones(512, 1024, device="cuda")).square().mean()
    loss.backward()
    optimizer.step()
    losses.append(loss)
    return loss.item()

for _ in range(200):
    step()
"""


@pytest.fixture(scope="module")
def job(start_module_job, one_python):
    job = start_module_job(one_python, "import torch")
    if not job.eval("torch.cuda.is_available()"):
        pytest.skip("there is no GPU")
    job.run(TRAINING)
    return job


def test_device_bytes_are_what_torch_has_allocated(heapscope, job):
    job.run("torch.cuda.synchronize(); torch._C._cuda_clearCublasWorkspaces()")
    report = heapscope.attach(job)
    assert report["totals"]["tensor_bytes"]["cuda:0"] == job.eval(
        "torch.cuda.memory_stats()['requested_bytes.all.current']"
    )
    assert held_by(report, "outputs") == (320 * MIB, 0)
    assert held_by(report, "pinned") == (8 * MIB, 0)
    assert [finding["path"] for finding in report["findings"]] == ["__main__.losses"]
    assert report["warnings"] == []
    assert job.eval("step() >= 0")


def test_the_drivers_figure_stands_beside_the_tensors(heapscope, job):
    (gpu,) = heapscope.attach(job)["memory"]["gpus"]
    assert gpu["live_tensor_bytes"] < job.eval("torch.cuda.memory_reserved()") < gpu["process_bytes"]


@pytest.mark.usefixtures("job")
def test_a_real_out_of_memory_error_names_its_cause(heapscope, one_python, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import torch\n"
        "torch.cuda.set_per_process_memory_fraction(0.05)\n"
        "def train():\n"
        "    features = []\n"
        "    while True:\n"
        "        features.append(torch.ones(8 << 20, device='cuda'))\n"
        "train()\n"
    )
    done = heapscope.run("run", "--out", tmp_path / "out", "--", one_python, script, status=1)
    assert "OutOfMemoryError" in done.stderr
    (dump,) = (tmp_path / "out").glob("*.dump")
    first = json.loads(heapscope.run("core", dump, "--format", "json").stdout)["holders"][0]
    assert (first["path"], list(first["tensor_bytes"])) == ("train().features", ["cuda:0"])
    assert "train().features" in done.stderr
