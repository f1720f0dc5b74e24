"""--peak on jobs that train, infer or stand still."""

import json

import pytest
from support.layers import IMPORTS

TRAINER = """
import threading, time

losses, is_training = [], False

def keep_running(step):
    while is_training:
        losses.append(step())
        time.sleep(0.05)

def start(step):
    global is_training, thread
    is_training, thread = True, threading.Thread(target=keep_running, args=[step])
    losses.clear()
    thread.start()

def stop():
    global is_training
    is_training = False
    thread.join()

def new_run():
    torch.manual_seed(1)
    return Run(Transformer((256,) * 6), batch=16)

class SlowOptimizer(torch.optim.SGD):
    def step(self):
        scratch = torch.ones(2**25)
        time.sleep(0.2)

@torch.no_grad()
def infer():
    inferring(torch.ones(2**22))

class Inferring(nn.Module):
    def forward(self, x):
        time.sleep(0.05)
        wide = x.repeat(8)
        time.sleep(0.1)

inferring = Inferring()
"""


@pytest.fixture(scope="module")
def job(one_python, start_module_job):
    return start_module_job(one_python, IMPORTS + TRAINER)


def tensor_bytes(report):
    return report["totals"]["tensor_bytes"]["cpu"]


def test_it_looks_when_the_activations_are_whole_and_leaves_the_losses_alone(heapscope, job):
    true_peak = job.eval("new_run().peak()")
    job.run("run = new_run(); start(run.step)")
    # A poller that other tests keep off the cores is late. `make check-models` measures how often it hits.
    for _ in range(4):
        report = heapscope.attach(job, "--peak")
        if tensor_bytes(report) >= 0.9 * true_peak and report["peak"]["phase"] == "backward":
            break
    job.run("stop(); run = new_run()")
    assert 0.9 * true_peak <= tensor_bytes(report) <= 1.01 * true_peak
    peak = report["peak"]
    assert (peak["found"], peak["phase"], peak["gauge"]) == (True, "backward", "malloc")
    assert peak["location"].startswith("scenarios.py:")
    assert peak["tensor_bytes"] == pytest.approx(tensor_bytes(report), rel=0.001)
    assert 1 <= peak["looks"] <= 4
    assert job.eval("[run.step() for _ in losses] == losses")


def test_a_peak_in_the_optimizer_is_found_and_travels_in_a_dump(heapscope, job, tmp_path):
    job.run("run = Run(Transformer((128,)), optimizer=SlowOptimizer); start(run.step)")
    heapscope.run("dump", job.pid, "--peak", "-o", tmp_path / "peak.dump")
    job.run("stop()")
    report = heapscope.json("core", tmp_path / "peak.dump")
    assert tensor_bytes(report) >= 2**27
    assert report["peak"]["message"].startswith("This is the peak of a step: ")
    assert "in the optimizer's step" in report["peak"]["message"]
    assert report["peak"]["function"].endswith("step()")


def test_a_job_that_only_infers_has_a_peak_too(heapscope, job):
    job.run("run = None; start(infer)")
    report = heapscope.attach(job, "--peak-wait", "1s")
    job.run("stop()")
    assert report["peak"]["phase"] == "forward"
    assert tensor_bytes(report) >= 9 * 2**24


def test_without_a_step_it_says_so_and_gives_an_ordinary_report(heapscope, job):
    text = heapscope.run("attach", job.pid, "--peak", "--peak-wait", "300ms").stdout
    assert "No whole step showed in " in text
    assert "--peak-wait" in text
    assert "Resident memory" in text


def test_without_torch_it_does_not_wait(heapscope, start_job, one_python, tmp_path):
    done = heapscope.run("dump", start_job(one_python).pid, "--peak", "-o", tmp_path / "plain.dump")
    assert "has not imported torch" in done.stderr
    report = json.loads(heapscope.run("core", tmp_path / "plain.dump", "--format", "json").stdout)
    assert (report["peak"]["found"], report["peak"]["tensor_bytes"], report["layers"]) == (False, None, [])


def test_it_does_not_combine_with_for(heapscope):
    assert "--peak-wait" in heapscope.run("attach", "1", "--peak", "--for", "5s", status=2).stderr
