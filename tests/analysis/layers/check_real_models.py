"""Layers and --peak on models of full size. `make check-models` runs this, and the default run does not.

HEAPSCOPE_TEST_PEAKS is the number of tries of --peak on each model.
"""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path

import pytest
from support.layers import IMPORTS, bytes_under, mismatches

TRIES = int(os.environ.get("HEAPSCOPE_TEST_PEAKS", "20"))
TIMED_PAIRS = 8
NAPS_ONCE_POLLING = 100
MAIN_MODELS = ["gpt2", "bert", "resnet50"]


def start_model(start_job, python, name):
    source = f"{IMPORTS}\nimport real\nrun = real.{name}(); model = run.model"
    return start_job(python, source, needs=["transformers", *["peft"] * ("lora" in name)])


def print_parts(report, truth, tracked):
    print(f"{'activations of':50}{'heapscope':>12}{'hooks':>12}{'MemTracker':>12}")
    for part, figures in truth["parts"].items():
        found = bytes_under(report, f"model.{part}")["activations"]
        print(f"{part:50}{found:12}{figures['activations']:12}{tracked.get(part, ''):>12}")


@pytest.mark.parametrize("name", [*MAIN_MODELS, "gpt2_lora", "gpt2_checkpointed"])
def test_each_block_has_what_hooks_count(heapscope, start_job, one_python, name):
    job = start_model(start_job, one_python, name)
    truth = job.eval("run.stand_still()")
    report = heapscope.attach(job)
    job.run("run.loss = None; run.optimizer.zero_grad()")
    # MemTracker fails on a frozen weight.
    print_parts(report, truth, {} if "lora" in name else job.eval("real.by_mem_tracker(run)"))
    assert mismatches(report, "model", truth) == []
    whole = truth["whole"]
    assert bytes_under(report, "model") == {
        **whole,
        "activations": pytest.approx(whole["activations"], rel=0.01),
    }


WRAPPERS = {
    "fsdp1": "call = flat_sharded(model)",
    "fsdp1-original-parameters": "call = flat_sharded(model, use_orig_params=True)",
    "fsdp2": "call = fully_sharded(model)",
    "ddp": "call = nn.parallel.DistributedDataParallel(model)",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_each_of_two_ranks_has_its_share(heapscope, start_job, each_python, wrapper, tmp_path):
    jobs = [start_job(each_python, IMPORTS) for _ in range(2)]
    oldest = {"fsdp2": "2.4", "ddp": "2.0"}.get(wrapper, "2.2")
    if jobs[0].eval(f"torch.__version__ < {oldest!r}"):
        pytest.skip(f"{wrapper} needs torch {oldest} to run on a CPU")
    for rank, job in enumerate(jobs):
        job.send(f"""
            start_process_group({rank}, 2, {str(tmp_path / "group")!r})
            model = Transformer()
            {WRAPPERS[wrapper]}
            run = Run(model, call=call)
            truth = run.stand_still()
        """)
    for job in jobs:
        job.answer()
    for job in jobs:
        report, truth = heapscope.attach(job), job.eval("truth")
        print_parts(report, truth, {})
        assert mismatches(report, "model", truth) == []


def test_a_model_that_inductor_compiles_whole_has_all_its_activations(heapscope, start_job, one_python):
    job = start_job(
        one_python, IMPORTS + "model = Transformer((128,)); run = Run(model, call=torch.compile(model))"
    )
    truth = job.eval("run.stand_still([])")
    report = heapscope.attach(job)
    assert bytes_under(report, "model") == truth["whole"]
    assert [row["path"] for row in report["layers"] if "compiled" in (row["note"] or "")] == [
        "__main__.model"
    ]


def processor_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def naps(pid):
    return int(
        re.search(r"^voluntary_ctxt_switches:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]
    )


def step_under_polling(heapscope, job):
    """With one step heapscope only polls, and never looks. Gives the step's times and the poller's."""
    command = [heapscope.path, "attach", str(job.pid), "--peak-wait", "10m"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as poller:
        while naps(poller.pid) < NAPS_ONCE_POLLING:
            assert poller.poll() is None
            time.sleep(0.05)
        before = processor_seconds(poller.pid)
        times = job.eval("training.step()")
        used = processor_seconds(poller.pid) - before
        poller.terminate()
    return [*times, used]


@pytest.mark.parametrize("name", MAIN_MODELS)
def test_peak_is_near_the_true_peak_and_leaves_the_job_alone(heapscope, start_job, one_python, name):
    job = start_model(start_job, one_python, name)
    true_peak = job.eval("run.peak()")
    job.run("training = real.Training(run)")
    reference = job.eval("[training.step() for _ in range(real.STEPS_IN_PERIOD)] and training.losses")
    assert len(set(reference)) == len(reference)

    pairs = [(job.eval("training.step()"), step_under_polling(heapscope, job)) for _ in range(TIMED_PAIRS)]
    clock, processor = (statistics.median(polled[at] / alone[at] for alone, polled in pairs) for at in (0, 1))
    share = sum(polled[2] for _, polled in pairs) / sum(polled[0] for _, polled in pairs)
    print(f"{name}: a polled step takes {clock:.3f} times as long, and {processor:.3f} times the CPU time;")
    print(f"  the poller uses {share:.1%} of one processor")

    job.run("training.start()")
    shares = []
    for _ in range(TRIES):
        start = time.monotonic()
        report = heapscope.attach(job, "--peak")
        shares.append(report["totals"]["tensor_bytes"]["cpu"] / true_peak)
        peak, pause = report["peak"], report["process"]["pause_seconds"]
        print(
            f"  {shares[-1]:.3f} of {true_peak:,}: {peak['phase']}, {peak['looks']} looks, "
            f"paused {pause:.2f} s, {time.monotonic() - start:.0f} s in all",
            flush=True,
        )
    job.run("training.stop()")
    losses = job.eval("training.losses")
    print(f"  {len(losses)} steps")
    assert losses == [reference[step % len(reference)] for step in range(len(losses))]
    assert sum(abs(share - 1) <= 0.1 for share in shares) >= 0.9 * TRIES
