"""Each estimate of what would help, against what making the change really saves."""

import pytest
from support.layers import IMPORTS

TOLERANCE = 0.15

STEPS = {
    "uneven": ("Transformer(width=32, length=64)", "batch=16"),
    # The gradients set a floor under the peak, and autocast's copies of the weights keep their size.
    "autocast": ("Transformer((128,) * 6, width=32, length=16)", "batch=8, autocast=True"),
    "deep": ("Transformer((256,) * 6)", "batch=16"),
}


@pytest.fixture(scope="module")
def job(one_python, start_module_job):
    return start_module_job(one_python, IMPORTS + "import gc")


def savings_of(heapscope, job, model, options):
    job.run(f"run = None; gc.collect(); run = Run({model}, {options}); truth = run.stand_still()")
    job.run("run.optimizer.zero_grad()")
    savings = heapscope.attach(job)["model_memory"]["savings"]
    job.run("run.loss = None; run.optimizer.zero_grad()")
    return {saving["kind"]: saving for saving in savings}


@pytest.mark.parametrize("name", STEPS)
def test_a_smaller_batch_and_checkpointing_lower_the_peak_by_the_estimate(heapscope, job, name):
    savings = savings_of(heapscope, job, *STEPS[name])
    before = job.eval("run.peak()")
    job.run("run.batch //= 2")
    assert savings["smaller-batch"]["bytes"] == pytest.approx(before - job.eval("run.peak()"), rel=TOLERANCE)
    job.run("run.batch *= 2; run.model.reentrant = False")
    assert savings["checkpoint"]["path"] == "__main__.run.model.blocks[*]"
    assert savings["checkpoint"]["bytes"] == pytest.approx(before - job.eval("run.peak()"), rel=TOLERANCE)


def test_a_lighter_optimizer_saves_the_estimate(heapscope, job):
    savings = savings_of(heapscope, job, "Transformer(width=128, length=8)", "batch=1")
    assert set(savings) == {"optimizer-sgd", "optimizer-adafactor"}
    before = job.eval("truth['whole']['optimizer']")
    for kind, optimizer in [("sgd", "SGD(weights, 0.01, momentum=0.9)"), ("adafactor", "Adafactor(weights)")]:
        if not job.eval(f"hasattr(torch.optim, {optimizer.split('(')[0]!r})"):
            pytest.skip("this torch has no Adafactor")
        job.run(f"weights = run.model.parameters(); run.optimizer = torch.optim.{optimizer}; run.step()")
        after = job.eval("state_of(run.model, run.optimizer)['optimizer']")
        assert savings[f"optimizer-{kind}"]["bytes"] == pytest.approx(before - after, rel=0.001)


def test_a_graph_that_backward_has_mostly_freed_gets_no_estimate(heapscope, job):
    job.run("""
        import threading
        run = Run(Transformer((256,) * 6), batch=2)
        reached, resume = threading.Event(), threading.Event()
        run.model.blocks[3].norm1.weight.register_hook(lambda _: (reached.set(), resume.wait()) and None)
        thread = threading.Thread(target=run.step)
        thread.start()
        reached.wait()
    """)
    memory = heapscope.attach(job)["model_memory"]
    job.run("resume.set(); thread.join()")
    assert memory["devices"]["cpu"]["activations"] > 2 * 2**20
    assert memory["savings"] == []
