"""CUDA out-of-memory errors under `heapscope run`, on the simulated GPU."""

from support.gpu import MIB

SEARCH = """
import torch
from torch import nn

blocks = (nn.Sequential(nn.Linear(512, 512), nn.Tanh()) for _ in range(8))
model = nn.Sequential(*blocks, nn.Linear(512, 4096)).cuda()

def step(batch):
    model(torch.empty(batch, 512, device="cuda")).sum(1).square().mean().backward()

def search():
    for attempt in range(40):
        try:
            step(1 << 20)
        except torch.cuda.OutOfMemoryError:
            pass

search()
"""


def run(jobs, gpu, source, status):
    command = [*jobs.prefix(), *gpu.prefix, jobs.python, jobs.script(source)]
    return jobs.finish(jobs.spawn(*command, env=gpu.settings), status)


def test_the_error_that_ends_a_job_is_captured_before_it_unwinds(jobs, simulated_gpu, each_python):
    jobs.python = each_python
    gpu = simulated_gpu(each_python, {"SIMGPU_MIB": "4096"})
    ending = """
torch.cuda.empty_cache()
logits = model(torch.empty(72_000, 512, device="cuda"))
loss = logits.softmax(1).sum()
print(torch.__version__, flush=True)
loss.backward()
"""
    output, log = run(jobs, gpu, SEARCH + ending, status=1)
    (dump,) = jobs.files("*.dump")
    report = jobs.heapscope.json("core", dump)
    failure, verdict = report["memory"]["gpu_failure"], report["findings"][0]
    message = next(
        line for line in log.splitlines() if "OutOfMemoryError: " in line and line.startswith("torch.")
    )
    assert message.partition(": ")[2].strip() in report["process"]["trigger"]
    # torch 2.0 cannot be observed safely, so there the figures are those of its message.
    assert failure["at_instant"] == (not output.startswith("2.0."))
    assert abs(failure["requested"] - 72_000 * 4096 * 4) < 10 * MIB
    assert "in the backward pass, at job.py:" in failure["summary"]
    assert verdict["kind"] == "gpu-activations"
    assert "This is not fragmentation" in verdict["message"]
    assert failure["summary"] in log
    assert "_observe_gpu" not in str(report["threads"])


def test_a_job_that_catches_its_errors_waits_for_few_and_leaves_no_dump(jobs, simulated_gpu, one_python):
    counting = """
hook, copies = sys.meta_path[0].find_spec.__globals__, []
hook["_send"] = lambda *details, send=hook["_send"]: copies.append(send(*details))
"""
    source = counting + SEARCH + "print(len(copies), torch.cuda.memory_stats()['num_ooms'])"
    output, log = run(jobs, simulated_gpu(one_python, {"SIMGPU_MIB": "4096"}), source, status=0)
    copies, errors = map(int, output.split())
    assert errors == 40
    assert 1 <= copies <= 3
    assert (jobs.files("*"), "heapscope" in log) == ([], False)
